"""A stream's last rows: when they count, and what they say of level, spread and trend.

Training and serving share these functions, so a model meets the very features that it learned.
"""

import math
from contextlib import suppress
from datetime import datetime, timezone
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from edge_decide.inputs.numbers import as_value
from edge_decide.request.request import Request
from edge_decide.request.spelling import folded
from edge_decide.vectors import Indexes, Numbers, State

LONGEST = 256


class History(Struct, frozen=True, omit_defaults=True):
    rows: Annotated[int, Meta(ge=2, le=LONGEST)]
    gap: float | None = None
    """After a longer time between two rows, it begins anew. None if the log had no clock."""
    clock: str | None = None
    """The key of the fact that tells the time, in the same unit as the gap."""
    unit_s: float | None = None
    """That unit in seconds, if it is known."""

    def time_of(self, request: Request) -> float:
        """By the situation's own clock, or else by the request's arrival. NaN with neither."""
        initial = (self.clock or "")[:1]
        for fact in request.situation.facts if self.clock else ():
            # Folding every name would take as long as the trees do.
            is_like = len(fact.path) > 1 or str(fact.path[0])[:1].lower() == initial
            if (
                is_like
                and folded(fact.name) == self.clock
                and (told := _told(fact.value)) is not None
            ):
                return told
        return request.time / self.unit_s if request.time and self.unit_s else math.nan

    def is_gap(self, steps: Any) -> Any:
        """For one difference of two times, or an array of them. A clock may also start again."""
        return (steps < 0) | (steps > (self.gap or math.inf))

    def earlier(self, state: State, time: float, width: int) -> Numbers:
        """The rows of a stream that still count. The state's first column is their times."""
        if state is None or not len(state) or self.is_gap(time - state[-1, 0]):
            return np.zeros((0, width))
        return np.asarray(state[1 - self.rows :], np.float64)


def trends(windows: Numbers, ages: Indexes) -> Numbers:
    """From [n, rows, readings], oldest first, of which only the last `ages` rows count.

    Gives [n, 4, readings]: the mean, the last row less the mean, the spread and the slope.
    """
    steps = np.arange(1 - windows.shape[1], 1)
    weights = (steps > -ages[:, None]) / ages[:, None]
    from_middle = weights * (steps + (ages[:, None] - 1) / 2)
    slope = from_middle * 12 / np.maximum(ages * ages - 1, 1)[:, None]
    last = windows[:, -1]
    changes = windows - last[:, None]
    mean, slopes = (np.stack([weights, slope], axis=1) @ changes).swapaxes(0, 1)
    spread = np.sqrt(np.maximum((weights[:, None] @ (changes * changes))[:, 0] - mean * mean, 0))
    return np.stack([last + mean, -mean, spread, slopes], axis=1)


def _told(value: str | float | None) -> float | None:
    if not isinstance(value, str):
        return value
    with suppress(ValueError, OverflowError):
        if isinstance(number := as_value(value), float) or value.isdecimal():
            return float(number)
        moment = datetime.fromisoformat(value.strip().replace("Z", "+00:00"))
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    return None
