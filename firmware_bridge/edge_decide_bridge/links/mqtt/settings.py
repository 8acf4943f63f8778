"""Where the broker is, and how to prove who this device is."""

from contextlib import suppress
from ipaddress import ip_address
from typing import TYPE_CHECKING

from msgspec import Struct

from edge_decide.errors import LinkError
from edge_decide_bridge.links.mqtt.sensors import check_topic
from edge_decide_bridge.transport import tcp

if TYPE_CHECKING:
    import ssl


class BrokerSettings(Struct, frozen=True, kw_only=True):
    broker: str
    topic: str = "edge-decide"
    client_id: str | None = None
    username: str | None = None
    password_file: str | None = None
    tls: bool | None = None
    """By default, for any broker but one on this device."""
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    def __post_init__(self) -> None:
        check_topic(self.topic)
        if "@" in self.broker or "/" in self.broker:  # it may hold a password, so it is not shown
            raise _bad("the broker is no address. Write HOST:PORT, and give username by itself")
        tcp.parse_address(self.broker)
        if (self.password_file and not self.username) or (self.key_file and not self.cert_file):
            raise _bad("password_file needs a username, and key_file a cert_file. Give both")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise _bad("certificates need TLS. Leave tls = false out")

    @property
    def place(self) -> tuple[str, int]:
        host, port = tcp.parse_address(self.broker)
        return host or tcp.LOOPBACK, port

    @property
    def uses_tls(self) -> bool:
        is_here = self.place[0] == "localhost"
        with suppress(ValueError):
            is_here = ip_address(self.place[0]).is_loopback
        return bool(self.ca_file or self.cert_file or not is_here) if self.tls is None else self.tls

    def tls_context(self) -> "ssl.SSLContext":
        import ssl  # a device with no broker has no use for it

        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            advice = "Give PEM files that the service may read, and a key with no password"
            raise _bad(f"cannot use the certificates of [[mqtt]]: {error}. {advice}") from None
        return context


def _bad(message: str) -> LinkError:
    return LinkError("bad_setting", message)
