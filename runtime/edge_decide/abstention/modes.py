"""The states that a machine was seen in, as Gaussians, and how far a row is from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_decide.inputs.features import FeatureReader, Features
from edge_decide.vectors import Floats, Indexes, Numbers, Stored

_HEAVY_TAILS = 30
"""Student's degrees of freedom. A plain Gaussian would be far too sure of a distant row."""
_MOST_BLAMED = 3


@dataclass(frozen=True)
class Modes(Stored):
    """Those of one label lie together, and each label has at least one."""

    means: Numbers
    whitening: Floats
    """[modes, readings, readings]: it turns a difference from the mean into standard deviations."""
    bias: Numbers
    starts: Indexes
    """Where each label's modes start."""
    limits: Numbers
    """Beyond this squared distance, a row is unlike that mode."""

    def distances(self, rows: Numbers) -> Numbers:
        """[rows, modes]: squared Mahalanobis distances."""
        differences = (rows - self.means[:, None]).clip(-1e15, 1e15)
        whitened = differences.astype(np.float32) @ self.whitening
        found: Numbers = np.einsum("mnd,mnd->nm", whitened, whitened, dtype=np.float64)
        return found

    def nearest(self, row: Numbers) -> tuple[int, float]:
        """The mode, and the row's distance over that mode's limit."""
        ratios = self.distances(row[None])[0] / self.limits
        return int(mode := ratios.argmin()), float(ratios[mode])

    def logits(self, distances: Numbers) -> Numbers:
        """[rows, labels]"""
        tails = (_HEAVY_TAILS + self.means.shape[1]) / 2 * np.log1p(distances / _HEAVY_TAILS)
        return np.maximum.reduceat(self.bias - tails, self.starts, axis=1)

    def shares(self, row: Numbers, mode: int) -> Numbers:
        """For each reading, how much of the distance would go if it alone were put right."""
        whitening = self.whitening[mode].astype(np.float64)
        pull = whitening @ ((row - self.means[mode]) @ whitening)
        shares: Numbers = pull * pull / np.einsum("ij,ij->i", whitening, whitening)
        return shares

    def is_like_any_without(self, row: Numbers, left_out: Indexes) -> bool:
        """Whether the other readings are familiar, whatever these may be."""
        for mean, whitening, limit in zip(self.means, self.whitening, self.limits, strict=True):
            difference = row - mean
            difference[left_out] = 0
            whitened, free = difference @ whitening, whitening[left_out].astype(np.float64)
            rest = whitened - np.linalg.solve(free @ free.T, free @ whitened) @ free
            if rest @ rest <= limit:
                return True
        return False


def blamed(shares: Numbers, names: Sequence[str]) -> tuple[str, ...]:
    worst = np.argsort(-shares, kind="stable")[:_MOST_BLAMED]
    return tuple(dict.fromkeys(names[at] for at in worst if shares[at] >= shares[worst[0]] / 3))


class KnownStates:
    """The combinations of readings that training met."""

    def __init__(self, experience: Mapping[str, NDArray[Any]], reader: FeatureReader) -> None:
        self.modes, self.scales = Modes.of(experience, "states"), experience["states.scales"]
        self._names = list(map(reader.key_at, self.scales.tolist()))
        self._places = {scale: at for at, scale in enumerate(self.scales.tolist())}

    def blame(self, features: Features, row: Numbers) -> tuple[str, ...]:
        """The readings behind an unknown state. None for a known one, or for a broken sensor.

        One reading that is far out, among others that are as usual, is a broken sensor. So is any
        number of them at zero. If the others have moved too, the machine has.
        """
        if len(features.bad) > len(features.far):
            return ()
        if not features.far:
            nearest, ratio = self.modes.nearest(row)
            return blamed(self.modes.shares(row, nearest), self._names) if ratio > 1 else ()
        far = np.array([self._places[s] for s, _ in features.far if s in self._places], np.intp)
        alive = [number for _, number in features.far if number]
        if len(alive) < 2 and (not len(far) or self.modes.is_like_any_without(row, far)):
            return ()
        return tuple(features.bad[:_MOST_BLAMED])
