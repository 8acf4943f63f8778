"""Sudden steps in a reading that otherwise moves slowly, such as a temperature.

Over its whole range, such a reading is often normal. So it is also compared with its own recent
past. What it leaps is held until it leaps back, or has plainly been moving back.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_decide.vectors import Numbers

EAGERNESS = 0.4
_FADING = 0.98
"""A leap that only just counts may be chance, so it fades."""
_PLAINLY = 0.45
"""Of the limit. Noise alone seldom moves a reading by this much."""


@dataclass(frozen=True)
class Leaps:
    limits: Numbers
    """How far each reading may be from its recent mean. Infinite for one that is not slow."""

    @classmethod
    def of(cls, tensors: Mapping[str, NDArray[Any]]) -> "Leaps":
        return cls(tensors["leaps.limits"])

    def tensors(self) -> dict[str, NDArray[Any]]:
        return {"leaps.limits": self.limits}

    def follow(self, means: Numbers, leaps: Numbers, row: Numbers) -> tuple[Numbers, Numbers]:
        """The next recent means, which leave the leaps out, and the next leaps."""
        change = row - leaps - means
        sizes = np.abs(change) / self.limits
        is_taken = (sizes > 1) | ((sizes > _PLAINLY) & (change * leaps < 0))
        later = leaps + change * np.where(sizes > 1, 1, EAGERNESS * is_taken)
        later *= np.where(np.abs(later) < 2 * self.limits, _FADING, 1)
        is_back = (np.abs(later) <= self.limits) | (np.abs(later) < -leaps * np.sign(later))
        moved = means + EAGERNESS * (row - later - means)
        return np.where(is_back, moved + later, moved), np.where(is_back, 0, later)
