"""Facts that are gathered from sensors' own topics, each until it is too old. No I/O."""

import math
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from edge_decide.errors import LinkError, RequestError, quoted
from edge_decide.request import jsonlines
from edge_decide_bridge.protocol.values import read_value

_NO_VALUE = ("", "unavailable", "unknown")
_LONGEST_BYTES = 64 * 1024


class Sensor(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(pattern=r"\S")]
    topic: str
    key: str | None = None
    """Where the message is a JSON object. Dots lead into nested ones."""
    max_age_s: Annotated[float, Meta(gt=0, le=10**7)]

    def __post_init__(self) -> None:
        check_topic(self.topic)

    def value_in(self, payload: bytes) -> object:
        """None is a failed reading."""
        try:
            if len(payload) > _LONGEST_BYTES:
                return None
            value = jsonlines.decode(payload) if self.key else payload.decode().strip()
        except (RequestError, ValueError):
            return None
        for part in self.key.split(".") if self.key else ():
            value = value.get(part) if isinstance(value, dict) else None
        if isinstance(value, str):
            return None if value.lower() in _NO_VALUE else read_value(value)
        return None if isinstance(value, dict) else value


class Readings:
    def __init__(self, sensors: Sequence[Sensor]) -> None:
        self._by_topic: dict[str, list[Sensor]] = {}
        for each in sensors:
            self._by_topic.setdefault(each.topic, []).append(each)
        self._held: dict[str, tuple[object, float]] = {x.name: (None, 0.0) for x in sensors}

    @property
    def topics(self) -> list[str]:
        return [*self._by_topic]

    def take(self, topic: str, payload: bytes, came: float) -> None:
        for each in self._by_topic.get(topic, ()):
            self._held[each.name] = each.value_in(payload), came + each.max_age_s

    def at(self, now: float) -> dict[str, object]:
        return {name: value if now < end else None for name, (value, end) in self._held.items()}

    def next_expiry(self, now: float) -> float:
        return min((end for _, end in self._held.values() if end > now), default=math.inf)


def is_topic(topic: str) -> bool:
    """One that can be published to."""
    is_plain = topic.isprintable() and not {"+", "#"} & {*topic}
    return is_plain and 0 < len(topic.encode()) < 1024 and not topic.startswith("$")


def check_topic(topic: str) -> None:
    if not is_topic(topic):
        advice = "Give one whole topic, with no + or #"
        raise LinkError("bad_setting", f"{quoted(topic)} cannot be used as a topic. {advice}")
