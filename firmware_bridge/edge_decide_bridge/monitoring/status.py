"""What a running service says of itself."""

from msgspec import Struct

from edge_decide_bridge.dispatch.drift import Drift
from edge_decide_bridge.dispatch.stats import Traffic
from edge_decide_bridge.protocol.counters import Counters


class LastDecision(Struct, frozen=True):
    choice: str | None
    best: str
    probability: float
    reason: str | None
    time: float
    """In seconds since 1970."""


class LinkStatus(Struct):
    name: str
    kind: str
    model: str
    failure: str | None
    """Why it is down."""
    traffic: Traffic
    line: Counters | None
    """For a link that speaks the serial protocol."""
    drift: Drift | None = None
    last: LastDecision | None = None
    """For a source, which no machine asks."""


class ModelStatus(Struct, frozen=True):
    id: str
    head: str
    backend: str
    path: str | None
    """None for the stock model."""
    damage: str | None = None
    """What is wrong with the installed model, where an earlier one stands in."""


class JournalStatus(Struct):
    path: str
    max_bytes: int
    bytes: int = 0
    written: int = 0
    waiting: int = 0
    """Decisions that it has taken, and that are not in its files yet."""
    dropped: int = 0
    """Entries that it could not take, or no longer has."""
    rotated: int = 0
    """Those of them that went to make room."""
    write_errors: int = 0
    late_flushes: int = 0
    """Those that the disk finished after the flush interval."""
    failure: str | None = None


class Status(Struct):
    version: str
    pid: int
    uptime_s: float
    resident_bytes: int
    """Of the service and its HTTP process."""
    fault: str | None
    """Why decisions cannot be made."""
    models: list[ModelStatus]
    switches: int
    refused_switches: int
    last_refusal: str | None
    links: list[LinkStatus]
    journal: JournalStatus | None


class Served(Struct, frozen=True):
    """The reply to a check, switch or reload."""

    links: list[str]
