"""Following slow drift, so that a machine which only warms up raises no alarm.

Each reading has a level, which creeps toward its difference from the nearest mode. It may move
only so fast, so a step or a quick ramp stays a difference. A level counts as drift once it has
gone further than it did in training. During an alarm, only the levels that count go on moving.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_decide.abstention.modes import Modes
from edge_decide.vectors import Numbers

_EAGERNESS = 0.1
_SPEED_MEMORY = 0.01
_OFF = 3.0
"""In standard deviations. During an alarm, a larger difference is the fault's, and no drift."""


@dataclass(frozen=True)
class Drift:
    deviations: Numbers
    most_speed: Numbers
    """For each row."""
    wander: Numbers
    """How far each level strays by chance. Zero for a reading that drifted in training."""
    low: Numbers
    high: Numbers
    """A stream may begin with those readings anywhere between these."""

    @classmethod
    def of(cls, tensors: Mapping[str, NDArray[Any]]) -> "Drift":
        return cls(*[tensors[f"drift.{name}"] for name in cls.__dataclass_fields__])

    def tensors(self) -> dict[str, NDArray[Any]]:
        return {f"drift.{name}": each for name, each in vars(self).items()}

    def start(self, row: Numbers, modes: Modes) -> Numbers:
        """The levels and their speeds, for a stream's first row."""
        if self.wander.all():
            return np.zeros((2, len(row)))
        levels = (row.clip(self.low, self.high) - modes.means) * (self.wander == 0)
        distances = modes.distances(row - levels).diagonal()
        return np.stack([levels[(distances / modes.limits).argmin()], np.zeros(len(row))])

    def offsets(self, levels: Numbers) -> Numbers:
        """What to take off the readings: the drift that training saw, or else all that counts.

        The nearer of the two is judged, so that following a drift never raises an alarm itself.
        """
        sizes = np.abs(levels)
        counted = np.copysign((2 * (sizes - self.wander)).clip(0, sizes), levels)
        return np.array([levels * (self.wander == 0), counted])

    def follow(self, held: Numbers, differences: Numbers, *, is_alarm: bool) -> Numbers:
        """The next levels and speeds, from the row's differences from its mode."""
        levels, speeds = held
        behind = differences - levels
        steps = (_EAGERNESS * behind).clip(-self.most_speed, self.most_speed)
        if is_alarm:
            steps = np.where(np.abs(behind) < _OFF * self.deviations, steps, speeds)
            steps *= np.abs(levels) >= self.wander
        return np.array([levels + steps, speeds + _SPEED_MEMORY * (steps - speeds)])
