"""An MQTT client: it answers requests, decides on sensors' facts, and publishes decisions."""

import logging
import math
import time
from collections import deque
from typing import Annotated, Any

from msgspec import Meta, structs

from edge_decide.errors import LinkError, require
from edge_decide.request import jsonlines
from edge_decide.request.decision import Decision
from edge_decide.request.request import Request, parse_situation
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.links.base import Link, LinkConfig, Service
from edge_decide_bridge.links.mqtt.discovery import announcement
from edge_decide_bridge.links.mqtt.requests import Asked, Requests
from edge_decide_bridge.links.mqtt.sensors import Readings, Sensor, check_topic, is_topic
from edge_decide_bridge.links.mqtt.settings import BrokerSettings
from edge_decide_bridge.links.source import Source, check_fact_names, check_name
from edge_decide_bridge.secrets import read_secret
from edge_decide_bridge.transport.stop import Stop

_log = logging.getLogger(__name__)

_MOST_WAITING = 64
_FIRST_TRY_S, _RETRY_S = 2.0, (0.1, 5.0)


class MqttConfig(BrokerSettings, LinkConfig, frozen=True, kw_only=True):
    name: str = "mqtt"
    reports: bool = False
    """Whoever may publish a request may also report answers, which become training rows."""
    facts: tuple[Sensor, ...] = ()
    every_ms: Annotated[float, Meta(ge=1, le=86_400_000)] | None = None
    menu: str = ""
    discovery: str | None = None
    """Home Assistant's prefix."""
    model: str | None = None

    example = """
        # It answers on TOPIC/request, and publishes decisions under TOPIC/decision.
        #[[mqtt]]
        #broker = "broker.example:8883"
        #topic = "edge-decide"
        #username = "cabinet"
        #password_file = "/etc/edge-decide/mqtt-password"
        #facts = [{ name = "pressure", topic = "pump/pressure", max_age_s = 10 }]
        #discovery = "homeassistant"
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        check_name(self.name)
        check_fact_names([each.name for each in self.facts])
        if self.discovery is not None:
            check_topic(self.discovery)
        if (self.every_ms or self.menu) and not self.facts:
            raise LinkError("bad_setting", "every_ms and menu are for facts. Give some, or neither")

    def check(self, *, on_device: bool) -> None:
        if on_device:
            require("paho", "mqtt", "MQTT")
            if self.password_file:
                read_secret(self.password_file)
            if self.uses_tls:
                self.tls_context()

    def open(self, service: Service) -> Link:
        self.check(on_device=True)
        return MqttLink(self, service.queueing.max_wait_ms / 1000)


class MqttLink(Source):
    kind = "mqtt"

    def __init__(self, config: MqttConfig, max_wait_s: float) -> None:
        from edge_decide_bridge.links.mqtt.broker import Broker  # paho is an extra

        self.name, self._config, self._max_wait_s = config.name, config, max_wait_s
        self._readings, self._asked_on = Readings(config.facts), f"{config.topic}/request"
        self._broker = Broker(config, [self._asked_on, *self._readings.topics], self._take)
        self._waiting, self._turned_away = deque[Asked](), deque[Asked](maxlen=_MOST_WAITING)
        self._decisions: dict[str, tuple[bytes, float]] = {}
        """Each source's latest, until it is published."""
        self._news = Stop()
        self._decided: tuple[object, str] | None = None
        self._due = self._heard_since = time.monotonic()
        try:
            self._connect(self._news)
        except LinkError as error:
            self.failure = error

    def join(self, dispatcher: Dispatcher) -> None:
        config = self._config
        self._requests = Requests(dispatcher, self.name, may_report=config.reports)
        dispatcher.listeners.append(self._hear)
        if config.facts:
            dispatcher.sources.append(self.name)
            dispatcher.expect(self.name, config.menu, [each.name for each in config.facts])

    def serve(self, dispatcher: Dispatcher, stop: Stop) -> None:
        pause_s = _RETRY_S[0]
        while not stop.wait(0):
            began = time.monotonic()
            try:
                if not self._broker.is_ready:
                    self._connect(stop)
                    _log.info("%s: connected to %s", self.name, self._config.broker)
                self.failure = None
                self._answer(dispatcher, stop)
            except LinkError as error:
                if str(self.failure) != str(error):
                    _log.error("%s", error)
                self.failure, has_lasted = error, time.monotonic() > began + _RETRY_S[1]
                self._waiting.clear()
                pause_s = _RETRY_S[0] if has_lasted else min(2 * pause_s, _RETRY_S[1])
                stop.wait(pause_s)

    def close(self) -> None:
        self._broker.close()

    def _connect(self, stop: Stop) -> None:
        broker, end = self._broker, time.monotonic() + _FIRST_TRY_S
        broker.connect()
        while not broker.is_ready:
            if time.monotonic() > end or stop.wait(0):
                advice = "Check its port, and whether it has TLS"
                raise LinkError(
                    "port_missing", f"the broker {self._config.broker} is silent. {advice}"
                )
            self._heard_since = time.monotonic()
            broker.turn(has_input=broker.wait(0.1))

    def _answer(self, dispatcher: Dispatcher, stop: Stop) -> None:
        broker, config, self._decided = self._broker, self._config, None
        for source in dispatcher.sources if config.discovery else ():
            broker.publish(*announcement(config.discovery or "", config.topic, source), retain=True)
        while not stop.wait(0):
            # What came while it was working may have come at the start of that work.
            if not (has_input := broker.wait(0)):
                has_input = broker.wait(self._rest_s(), stop.fileno(), self._news.fileno())
                self._heard_since = time.monotonic()
            broker.turn(has_input=has_input)
            self._heard_since = time.monotonic()
            if self._news.wait(0):
                self._news.clear()
            if not broker.is_clogged:
                self._work(dispatcher)

    def _rest_s(self) -> float:
        if self._broker.is_clogged:
            return math.inf
        if self._waiting or self._turned_away or self._decisions:
            return 0
        now, config = time.monotonic(), self._config
        return (self._due if config.every_ms else self._readings.next_expiry(now)) - now

    def _work(self, dispatcher: Dispatcher) -> None:
        while self._turned_away:
            self._reply(self._turned_away.popleft(), is_turned_away=True)
        if self._waiting:
            asked, began = self._waiting.popleft(), time.monotonic()
            self._reply(asked, is_turned_away=began > asked.expires)
            dispatcher.pacer.space_out(began)
        if self._config.facts:
            with self.noting_errors(dispatcher):
                self._decide_on_facts(dispatcher)
        for source in [*self._decisions]:
            payload, made = self._decisions.pop(source)
            if time.monotonic() < made + _RETRY_S[1]:
                self._broker.publish(f"{self._config.topic}/decision/{source}", payload)

    def _decide_on_facts(self, dispatcher: Dispatcher) -> None:
        """At its rate, or else whenever a fact has changed. So a repeated message does nothing."""
        now, every_ms = time.monotonic(), self._config.every_ms
        facts = self._readings.at(now)
        state = facts, dispatcher.assigned(self.name).model.id
        if now >= self._due if every_ms else state != self._decided:
            self._due, self._decided = max(self._due + (every_ms or 0) / 1000, now), state
            self.decide(dispatcher, self._config.menu, parse_situation(facts))

    def _reply(self, asked: Asked, *, is_turned_away: bool) -> None:
        reply = self._requests.answer(asked, is_turned_away=is_turned_away)
        self._broker.publish(asked.reply_to, reply, asked.correlation)

    def _take(self, message: Any) -> None:
        if message.retain:
            return
        if message.topic != self._asked_on:
            self._readings.take(message.topic, message.payload, self._heard_since)
            return
        said, own = vars(message.properties), self._config.topic
        reply_to = said.get("ResponseTopic", "")
        # A request must not have the service pose as itself, or as a sensor.
        is_ours = reply_to.startswith((f"{own}/decision/", f"{self._config.discovery}/"))
        is_ours |= reply_to in (self._asked_on, f"{own}/status", *self._readings.topics)
        wait_s = min(self._max_wait_s, said.get("MessageExpiryInterval", math.inf))
        asked = Asked(
            message.payload,
            reply_to if is_topic(reply_to) and not is_ours else f"{own}/reply",
            said.get("CorrelationData"),
            self._heard_since + max(wait_s, 0.01),
        )
        (self._waiting if len(self._waiting) < _MOST_WAITING else self._turned_away).append(asked)

    def _hear(self, source: str, request: Request, decision: Decision) -> None:
        """On that source's thread."""
        payload = jsonlines.encode_reply(structs.replace(decision, id=round(time.time(), 3)))
        self._decisions[source] = payload, time.monotonic()
        if not self._news.wait(0):
            self._news.set()
