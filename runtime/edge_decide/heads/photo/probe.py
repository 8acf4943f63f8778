"""A linear probe on what a backbone makes of a picture."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from edge_decide.encoders.picture import Seen, Vision
from edge_decide.heads.regression import as_logits
from edge_decide.inputs.pictures import Size
from edge_decide.vectors import Floats, Numbers, Stored, cosines, log_shares

LEADING = 8
"""The trees that weigh facts beside a picture see this many of its coordinates."""
_LAYOUT_SIDE = 4


@dataclass(frozen=True)
class Probe(Stored):
    """Ridge regression on the training pictures' principal axes."""

    mean: Floats
    scale: Floats
    """These two end with the summary, unless it matters where things are."""
    axes: Floats
    weights: Floats
    bias: Floats
    known: Floats
    """For each axis, from 0 to 1: how well the training pictures cover it."""

    prefix = "probe"

    def coordinates(self, vectors: Floats) -> Floats:
        directions = unit_rows((vectors[..., : len(self.mean)] - self.mean) * self.scale)
        return cosines(self.axes, directions) if vectors.ndim == 1 else directions @ self.axes.T

    def scores(self, coordinates: Floats) -> Floats:
        """Near 1 for the right label, and near 0 for the others."""
        return coordinates @ self.weights + self.bias

    def familiarity(self, coordinates: Floats, of_best: float) -> Floats:
        """The share of a picture that training explains, plus some of its best score."""
        best: Floats = self.scores(coordinates).max(axis=-1).clip(max=1)
        return np.square(coordinates) @ self.known + of_best * best


def vector_of(seen: Seen, vision: Vision) -> Floats:
    """The summary, and then a coarse layout of what is where."""
    return np.concatenate([seen.summary[0], (_pooling(vision.grid) @ seen.rows).ravel()])


def shares_of(scores: Floats, temperature: float) -> Numbers:
    return log_shares(as_logits(scores, is_yesno=False).astype(np.float64) / temperature)


def for_trees(shares: Numbers, coordinates: Floats | None, facts: Numbers) -> Numbers:
    leading = np.zeros(LEADING)
    if coordinates is not None:
        leading[: len(coordinates)] = coordinates[:LEADING]
    return np.concatenate([shares, leading, [coordinates is None], facts])


def unit_rows(rows: Floats) -> Floats:
    units: Floats = rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-9)
    return units


@cache
def _pooling(grid: Size) -> Floats:
    """Each cell counts towards the nearest parts, so that no border between two is sharp."""
    across, down = (
        np.clip(1 - abs(np.linspace(0, _LAYOUT_SIDE - 1, count) - parts), 0.01, 1)
        for parts in [np.arange(_LAYOUT_SIDE)[:, None]]
        for count in grid
    )
    shares = np.kron(down, across)
    return np.array(shares / shares.sum(axis=1, keepdims=True), np.float32)
