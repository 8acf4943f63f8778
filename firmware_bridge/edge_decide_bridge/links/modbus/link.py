"""A Modbus server for one PLC or several: on TCP, or with RTU on a serial port."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from msgspec import Meta

from edge_decide.errors import LinkError, require
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.links.base import Link, LinkConfig, Service
from edge_decide_bridge.links.modbus.exchange import Check, Exchange
from edge_decide_bridge.links.modbus.layout import Layout
from edge_decide_bridge.links.serial import PortLink
from edge_decide_bridge.links.tcp import GuardedLink, check_peers
from edge_decide_bridge.protocol.settings import Direction, LineSettings
from edge_decide_bridge.transport import tcp
from edge_decide_bridge.transport.line import Line
from edge_decide_bridge.transport.peers import Peer, address_of
from edge_decide_bridge.transport.stop import Stop

_MOST_PEERS = 256
_SILENCE_S = 0.1
"""After this, the bytes of an unfinished RTU frame are dropped. Adapters hold bytes for less."""
_LEAST_GAP_S = 0.00175
_WRITE_S = 2.0


class ModbusConfig(Layout, LinkConfig, frozen=True, kw_only=True):
    address: str | int | None = None
    allow: tuple[str, ...] = ()
    port: str | None = None
    unit: Annotated[int, Meta(ge=1, le=247)] = 1
    baud: int = 19200
    framing: str = "8E1"
    direction: Direction = "auto"
    echo: bool = False
    """The adapter hears what it sends."""
    menu: str = ""
    model: str | None = None

    example = """
        # A Modbus server. `edge-decide registers MODEL --toml` writes this table for your model.
        #[[modbus]]
        #address = 5502  # or for RTU, port = "/dev/serial/by-id/usb-example"
        #allow = ["192.0.2.7"]
        #facts = [{ name = "pressure", register = 105, type = "int16", scale = 0.01 }]
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.address is None) == (self.port is None) or (self.allow and self.port):
            advice = "Give address and any allow for TCP, or port for RTU"
            raise LinkError("bad_setting", f"a Modbus server is on TCP or on a port. {advice}")
        self.line_settings()

    def line_settings(self) -> LineSettings:
        return LineSettings(
            baud=self.baud, framing=self.framing, direction=self.direction, half_duplex=True
        )

    def check(self, *, on_device: bool) -> None:
        if on_device:
            require("pymodbus", "modbus", "Modbus")
        if self.address is not None:
            check_peers(str(self.address), self.allow)

    def open(self, service: Service) -> Link:
        self.check(on_device=True)
        return _RtuLink(self) if self.port else _TcpLink(self)

    @property
    def ports(self) -> tuple[str, ...]:
        return (self.port,) if self.port else ()


class _Server:
    """A PLC is known by its address, since some open a connection for each frame."""

    def __init__(self, config: ModbusConfig, link: str) -> None:
        from edge_decide_bridge.links.modbus import wire  # pymodbus is an extra

        self.wire, self._config, self._link = wire, config, link
        self._peers: dict[str, tuple[Exchange, threading.Lock]] = {}
        self._lock = threading.Lock()

    def join(self, dispatcher: Dispatcher) -> None:
        self._dispatcher, config = dispatcher, self._config
        dispatcher.expect(self._link, config.menu, [each.name for each in config.facts])

    def responder(self, peer: str, check_reporter: Check) -> Callable[[bytes], bytes]:
        with self._lock:
            if (held := self._peers.pop(peer, None)) is None:
                parts = self._config, self._dispatcher, self._link, self._config.menu, peer
                held = Exchange(*parts), threading.Lock()
            self._peers[peer] = exchange, lock = held
            if len(self._peers) > _MOST_PEERS:
                del self._peers[next(iter(self._peers))]

        def respond(body: bytes) -> bytes:
            with lock:
                return bytes(self.wire.respond(body, exchange, check_reporter))

        return respond


class _TcpLink(GuardedLink):
    kind = "modbus"

    def __init__(self, config: ModbusConfig) -> None:
        super().__init__(str(config.address), config.allow)
        self._server = _Server(config, self.name)

    def join(self, dispatcher: Dispatcher) -> None:
        self._server.join(dispatcher)

    def _answer(self, connection: socket.socket, dispatcher: Dispatcher, stop: Stop) -> None:
        with suppress(LinkError, OSError):
            line, framing = tcp.Connection(self.name, connection), self._server.wire.Framing(None)
            peer = str(address_of(connection.getpeername()[0]))
            respond = self._server.responder(peer, Peer(connection).check_may_report)
            try:
                while data := line.read(None, stop):
                    for message in framing.feed(data):
                        began = time.monotonic()
                        reply = framing.sealed(message._replace(body=respond(message.body)))
                        if not line.write(reply, _WRITE_S, stop):
                            return
                        dispatcher.pacer.space_out(began)
            except ValueError as error:
                self._refuse(str(error))


class _RtuLink(PortLink):
    kind = "modbus"

    def __init__(self, config: ModbusConfig) -> None:
        assert config.port
        super().__init__(config.port, config.line_settings())
        self._config, self._server = config, _Server(config, config.port)

    def join(self, dispatcher: Dispatcher) -> None:
        self._server.join(dispatcher)

    def _answer(self, port: Line, dispatcher: Dispatcher, stop: Stop) -> None:
        framing, echo, later = self._server.wire.Framing(self._config.unit), 0, b""
        respond = self._server.responder("plc", lambda: None)
        gap_s = max(self._settings.wire_seconds(3.5), _LEAST_GAP_S)
        while not stop.wait(0):
            if not (data := later or port.read(_SILENCE_S if framing.unread else None, stop)):
                framing.unread = b""
            later = b""
            data, echo, heard = data[echo:], max(echo - len(data), 0), time.monotonic()
            # A master that has spoken again has given up, and would misread a reply.
            for message in [*framing.feed(data)][-1:]:
                dispatcher.pacer.line_was_heard()
                reply = framing.sealed(message._replace(body=respond(message.body)))
                time.sleep(max(heard + gap_s - time.monotonic(), 0))
                later = port.read(0).lstrip(b"\0")  # a driver that lets go can leave a zero
                if not later and port.write(reply, _WRITE_S, stop):
                    echo = len(reply) * self._config.echo
