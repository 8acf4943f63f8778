"""The serial protocol on TCP, for PLCs and serial servers. Each connection is a line of its own."""

import logging
import re
import select
import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network

from edge_decide.errors import LinkError, quoted
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.links.base import Link, LinkConfig, Service
from edge_decide_bridge.links.line_server import LineServer
from edge_decide_bridge.links.listener import CONNECTIONS, ListeningLink
from edge_decide_bridge.protocol.counters import Counters, is_worth_logging
from edge_decide_bridge.protocol.settings import LineSettings
from edge_decide_bridge.transport import tcp
from edge_decide_bridge.transport.peers import Peer, address_of
from edge_decide_bridge.transport.stop import Stop, wait_for

_log = logging.getLogger(__name__)

_Networks = Sequence[IPv4Network | IPv6Network]
_HTTP = re.compile(rb"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) /")


class TcpConfig(LineSettings, LinkConfig, frozen=True, kw_only=True):
    """Its baud rate is that of the serial server's far side, for timing a half-duplex line."""

    address: str | int
    allow: tuple[str, ...] = ()
    model: str | None = None

    is_line = True
    example = """
        # The serial protocol on TCP, for PLCs. Only this device and the peers allowed may connect.
        #[[tcp]]
        #address = 5020
        #allow = ["192.0.2.7"]
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.direction != "auto":
            raise LinkError("bad_setting", "TCP has no RTS. Set direction in the serial server")

    def open(self, service: Service) -> Link:
        return TcpLink(str(self.address), self.allow, self)


class GuardedLink(ListeningLink):
    """For a protocol with no password: on loopback, unless its peers are named."""

    def __init__(self, address: str, allow: Sequence[str]) -> None:
        self._allowed, self._refusals = check_peers(address, allow), 0
        listener = tcp.listen(address, listening_host(self._allowed))
        super().__init__(tcp.name_of(listener), listener)

    def _admits(self, connection: socket.socket, peer: tuple[str, ...]) -> bool:
        address = address_of(peer[0])
        if self._allowed and not any(address in network for network in self._allowed):
            return self._refuse(f"{address} is not among the peers allowed")
        return len(self._workers) < CONNECTIONS or self._refuse(f"all {CONNECTIONS} are taken")

    def _refuse(self, cause: str) -> bool:
        self._refusals += 1
        if is_worth_logging(self._refusals):
            _log.warning("%s: refused a connection: %s", self.name, cause)
        return False


class TcpLink(GuardedLink):
    kind = "tcp"
    counters: Counters

    def __init__(self, address: str, allow: Sequence[str], settings: LineSettings) -> None:
        super().__init__(address, allow)
        self._server = LineServer(self.name, settings, gives_way=True)
        self.counters, self._connections = self._server.counters, 0

    def _admits(self, connection: socket.socket, peer: tuple[str, ...]) -> bool:
        if not super()._admits(connection, peer):
            return False
        self.counters.reconnects += self._connections > len(self._workers)
        self._connections = max(self._connections, len(self._workers) + 1)
        return True

    def _answer(self, connection: socket.socket, dispatcher: Dispatcher, stop: Stop) -> None:
        with suppress(LinkError, OSError):
            line = tcp.Connection(self.name, connection)
            if not wait_for(connection.fileno(), select.POLLIN, None, stop):
                return
            # Any web page can make a browser post a frame to loopback.
            if _HTTP.match(connection.recv(16, socket.MSG_PEEK)):
                self._refuse("it speaks HTTP, and this port takes the serial protocol")
            else:
                self._server.answer(line, dispatcher, stop, Peer(connection).check_may_report)


def listening_host(allowed: _Networks) -> str:
    """For an address that is only a port."""
    if not allowed:
        return tcp.LOOPBACK
    return "::" if any(network.version == 6 for network in allowed) else "0.0.0.0"


def check_peers(address: str, allow: Sequence[str]) -> _Networks:
    allowed = [_network(peer) for peer in allow]
    if not (allowed or tcp.is_loopback(address)):
        raise LinkError(
            "bad_setting",
            f"{address} would be open to the whole network, and the protocol has no password. "
            "List the peers with --allow, or with allow in the config",
        )
    return allowed


def _network(peer: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(peer)
    except ValueError:
        raise LinkError(
            "bad_setting",
            f"{quoted(peer)} is no address or network. "
            "Write it like 192.0.2.7, or like 192.0.2.0/24 with its host bits zero",
        ) from None
