"""The worker that serves one serial port, and finds it again when it has been away."""

import logging
import os
from abc import abstractmethod
from contextlib import closing, suppress
from weakref import WeakSet

from edge_decide.errors import LinkError, quoted
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.links.base import Link, LinkConfig, Service
from edge_decide_bridge.links.line_server import LineServer
from edge_decide_bridge.protocol.counters import Counters
from edge_decide_bridge.protocol.settings import LineSettings
from edge_decide_bridge.transport.line import Line
from edge_decide_bridge.transport.serial_port import Port, lasting_name
from edge_decide_bridge.transport.stop import Stop

_log = logging.getLogger(__name__)

_REOPEN_EVERY_S = 1.0
_links: "WeakSet[PortLink]" = WeakSet()


class SerialConfig(LineSettings, LinkConfig, frozen=True, kw_only=True):
    port: str
    model: str | None = None

    is_line = True
    example = """
        # One table for each serial port. A name under /dev/serial/by-id survives a replug.
        #[[serial]]
        #port = "/dev/serial/by-id/usb-example"
        #baud = 115200
        #framing = "8N1"
        #encoding = "utf-8"
        #half_duplex = false  # true for two-wire RS-485
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.port.strip() or "*" in self.port:  # such a port would be waited for in vain
            advice = "Give its whole name; a pattern matches only once it is plugged in"
            raise LinkError("bad_setting", f"{quoted(self.port)} is no serial port. {advice}")

    def open(self, service: Service) -> Link:
        return SerialLink(self.port, self)

    @property
    def ports(self) -> tuple[str, ...]:
        return (self.port,)


class PortLink(Link):
    """Whatever the protocol on it."""

    needs_own_caches = True

    def __init__(self, name: str, settings: LineSettings) -> None:
        self.name = name
        self.adapter: str | None = None
        """The lasting name of the adapter that it had last."""
        self._settings = settings
        self._port: Port | None = None
        self._openings = 0
        _links.add(self)
        try:
            self._port = self._open()
        except LinkError as error:
            self.failure = error

    def serve(self, dispatcher: Dispatcher, stop: Stop) -> None:
        """Answer until the stop. A port that is away is tried again until it is back."""
        while True:
            try:
                port, self._port = self._port or self._open(), None
                if self.failure:
                    how = "open again" if self._openings > 1 else "open now"
                    _log.info("%s: %s, as %s", self.name, how, os.path.realpath(port.name))
                self.failure = None
                with closing(port):
                    self._answer(port, dispatcher, stop)
            except LinkError as error:
                if self.failure is None or self.failure.code != error.code:
                    _log.error("%s: %s", error.code, error)
                self.failure = error
            except Exception:
                _log.exception("%s: failed, and starts again", self.name)
            if stop.wait(_REOPEN_EVERY_S):
                return

    def close(self) -> None:
        _links.discard(self)
        if self._port:
            self._port.close()

    @abstractmethod
    def _answer(self, port: Line, dispatcher: Dispatcher, stop: Stop) -> None:
        """Until the stop, or until the port is lost."""

    def _open(self) -> Port:
        port = self._follow_adapter() or self._open_by_name()
        if self.counters:
            self.counters.reconnects = self._openings
        self._openings += 1
        return port

    def _follow_adapter(self) -> Port | None:
        if self.adapter:
            with suppress(LinkError):
                return Port(self.adapter, self._settings)
        return None

    def _open_by_name(self) -> Port:
        adapter = lasting_name(self.name)
        away = (link.adapter for link in list(_links) if link is not self and link.failure)
        if adapter and adapter in away:
            cause = "another link's adapter has its number"
            raise LinkError("port_missing", f"serial port {self.name} is missing: {cause}")
        port, self.adapter = Port(self.name, self._settings), adapter
        return port


class SerialLink(PortLink):
    kind = "serial"
    counters: Counters

    def __init__(self, name: str, settings: LineSettings) -> None:
        self._server = LineServer(name, settings)
        self.counters = self._server.counters
        super().__init__(name, settings)

    def _answer(self, port: Line, dispatcher: Dispatcher, stop: Stop) -> None:
        self._server.answer(port, dispatcher, stop)
