"""Following slow drift, so that a machine which only warms up raises no alarm.

Each reading has a level, which creeps toward its difference from the nearest mode. It may move
only so fast, so a step or a quick ramp stays a difference. A level counts as drift once it has
gone further than it did in training. During an alarm, only those that drifted in training go on.
"""

from dataclasses import dataclass

import numpy as np

from edge_decide.abstention.modes import Modes
from edge_decide.vectors import Numbers, Stored

_SPEED_MEMORY = 0.01
_OFF = 3.0
"""In standard deviations. During an alarm, a larger difference is the fault's, and no drift."""


@dataclass(frozen=True)
class Drift(Stored):
    deviations: Numbers
    eagerness: Numbers
    most_speed: Numbers
    """For each row."""
    wander: Numbers
    """How far each level strays by chance. Zero for a reading that drifted in training."""
    low: Numbers
    high: Numbers
    """No reading drifts beyond these."""

    prefix = "drift"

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

    def follow(self, held: Numbers, row: Numbers, mean: Numbers, *, is_alarm: bool) -> Numbers:
        """The next levels and speeds. `mean` is that of the row's mode."""
        levels, speeds = held
        behind = row.clip(self.low, self.high) - mean - levels
        steps = (self.eagerness * behind).clip(-self.most_speed, self.most_speed)
        if is_alarm:
            is_off = (np.abs(behind) > _OFF * self.deviations) & (self.wander > 0)
            steps = np.where(is_off, speeds * (speeds * behind > 0), steps)
            steps *= np.abs(levels) >= self.wander
        return np.array([levels + steps, speeds + _SPEED_MEMORY * (steps - speeds)])
