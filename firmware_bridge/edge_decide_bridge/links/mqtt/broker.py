"""The connection to a broker, on paho. It runs on its caller's thread."""

import select
import socket
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from edge_decide import limits
from edge_decide.errors import LinkError
from edge_decide_bridge.links.mqtt.settings import BrokerSettings
from edge_decide_bridge.secrets import read_secret

_KEEP_ALIVE_S, _CONNECT_S = 10, 2.0
_MOST_AT_ONCE = 256
_Message = paho.MQTTMessage


class Broker:
    def __init__(
        self, settings: BrokerSettings, topics: Sequence[str], take: Callable[[_Message], None]
    ) -> None:
        self._settings, self._topics, self._status = settings, topics, f"{settings.topic}/status"
        name = settings.client_id or f"{settings.topic}@{socket.gethostname()}".replace("/", "-")
        self._client = client = paho.Client(CallbackAPIVersion.VERSION2, name, protocol=paho.MQTTv5)
        client.connect_timeout = _CONNECT_S
        client.will_set(self._status, "offline", qos=1, retain=True)
        if settings.username:
            password = settings.password_file and read_secret(settings.password_file)
            client.username_pw_set(settings.username, password)
        if settings.uses_tls:
            client.tls_set_context(settings.tls_context())
        client.on_connect, client.on_subscribe = self._connected, self._subscribed
        client.on_message = lambda _, __, message: take(message)
        self.is_ready, self._refusal = False, ""

    @property
    def is_clogged(self) -> bool:
        """What was published last has not left yet."""
        return self._client.want_write()

    def connect(self) -> None:
        """With a clean start, so that the broker holds back no old request for it."""
        self.is_ready, self._refusal = False, ""
        properties = _properties(PacketTypes.CONNECT, MaximumPacketSize=2 * limits.REQUEST_BYTES)
        try:
            self._client.connect(
                *self._settings.place, _KEEP_ALIVE_S, clean_start=True, properties=properties
            )
            self._socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except ssl.SSLCertVerificationError as error:
            cause = f"has a certificate that fails ({error.verify_message})"
            raise self._lost(
                cause, "Check ca_file, and that the name is the certificate's"
            ) from None
        except (OSError, ValueError) as error:
            cause = f"cannot be reached ({getattr(error, 'strerror', None) or error})"
            raise self._lost(cause, "Check that it runs there, and whether it has TLS") from None

    def wait(self, seconds: float, *others: int) -> bool:
        """Whether something has come from the broker."""
        own, poller = self._socket(), select.poll()
        poller.register(own, select.POLLIN | (select.POLLOUT * self.is_clogged))
        for each in others:
            poller.register(each, select.POLLIN)
        if isinstance(own, ssl.SSLSocket) and own.pending():
            return True
        events = dict(poller.poll(1000 * min(max(seconds, 0), 1)))
        return bool(events.get(own.fileno(), 0) & ~select.POLLOUT)

    def turn(self, *, has_input: bool) -> None:
        """Take in what has come, and send what waits. Raises once the connection is lost."""
        client = self._client
        try:
            for _ in range(_MOST_AT_ONCE * has_input):
                if client.loop_read() or not self.wait(0):
                    break
            is_lost = bool((self.is_clogged and client.loop_write()) or client.loop_misc())
        except Exception:  # for a malformed packet, paho's errors share no narrower base
            is_lost = True
        if self._refusal:
            self.close()
            advice = (
                "Check username and password_file, what that user may do, and that it has MQTT 5"
            )
            raise self._lost(f"refuses {self._refusal}", advice)
        if is_lost:
            raise self._lost("has dropped the connection", "Check its log, and whether it has TLS")

    def publish(
        self, topic: str, payload: bytes, correlation: bytes | None = None, *, retain: bool = False
    ) -> None:
        """At most once. What is lost is never sent later, when it would be stale."""
        properties = correlation and _properties(PacketTypes.PUBLISH, CorrelationData=correlation)
        self._client.publish(topic, payload, retain=retain, properties=properties or None)

    def close(self) -> None:
        """It leaves with its will, which says that it is offline."""
        self.is_ready = False
        if own := self._client.socket():
            with suppress(OSError):
                own.close()

    def _connected(
        self, client: paho.Client, _: object, __: object, code: Any, ___: object
    ) -> None:
        if code.is_failure:
            self._refusal = f"the connection ({code})"
            return
        # A retained message is of unknown age, so it is never asked for.
        options = SubscribeOptions(0, True, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        client.subscribe([(topic, options) for topic in self._topics])

    def _subscribed(self, client: paho.Client, _: object, __: int, codes: Any, ___: object) -> None:
        for topic, code in zip(self._topics, codes, strict=False):
            self._refusal = f"the topic {topic} ({code})" if code.is_failure else self._refusal
        if not self._refusal:
            self.publish(self._status, b"online", retain=True)
            self.is_ready = True

    def _socket(self) -> socket.socket:
        own = self._client.socket()
        if not isinstance(own, socket.socket):
            raise self._lost("has dropped the connection", "Check its log, and whether it has TLS")
        return own

    def _lost(self, cause: str, advice: str) -> LinkError:
        self.is_ready = False
        return LinkError("port_missing", f"the broker {self._settings.broker} {cause}. {advice}")


def _properties(packet: int, **values: object) -> Properties:
    properties = Properties(packet)  # type: ignore[no-untyped-call]
    for name, value in values.items():
        setattr(properties, name, value)
    return properties
