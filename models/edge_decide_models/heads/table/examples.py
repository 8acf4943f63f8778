"""Rows of a log as the trees and the Gaussians of a `table` head read them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from edge_decide.heads.table.blend import is_settled, with_trends
from edge_decide.inputs.history import History, trends
from edge_decide.vectors import Floats, Indexes, Numbers
from edge_decide_models.data import splits
from edge_decide_models.heads.matrix import Matrix

_CHUNK_CELLS = 2_000_000
_YOUNG_SHARE = 0.1
_WINDOWS_TO_A_CHANGE = 10


@dataclass(frozen=True)
class Examples:
    matrix: Matrix
    history: History | None
    rows: Indexes
    ages: Indexes
    own: Indexes
    """How many rows of each window are the row's own past. The earlier ones end at `before`."""
    before: Indexes

    @classmethod
    def of(cls, matrix: Matrix, history: History | None, rows: Indexes, seed: int) -> "Examples":
        """A log of staged faults never shows one state giving way to another, as a machine will.

        So there, every so often, a row is given the past of another.
        """
        ages = matrix.ages(history)[rows] if history else np.ones(len(rows), np.intp)
        if not (history and splits.is_staged(matrix.log)):
            return cls(matrix, history, rows, ages, ages, rows)
        pieces, places = np.divmod(rows, _WINDOWS_TO_A_CHANGE * history.rows)
        others = np.random.default_rng(seed).integers(len(rows), size=pieces.max() + 1)[pieces]
        own = np.minimum(ages, places + 1)
        return cls(
            matrix, history, rows, np.minimum(own + ages[others], history.rows), own, rows[others]
        )

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        each = zip(*[(p.rows, p.ages, p.own, p.before) for p in parts], strict=True)
        return cls(parts[0].matrix, parts[0].history, *map(np.concatenate, each))

    def some_younger(self, seed: int) -> "Examples":
        """For training, since a stream's first rows are few in a log, and must be answered too."""
        chance, share = np.random.default_rng(seed).random((2, len(self.rows)))
        young = np.ceil(self.ages * share**2).astype(np.intp).clip(1)
        ages = np.where(chance < _YOUNG_SHARE, young, self.ages)
        return replace(self, ages=ages, own=np.minimum(self.own, ages))

    def __getitem__(self, some: Indexes | slice | NDArray[np.bool_]) -> "Examples":
        each = self.rows, self.ages, self.own, self.before
        return Examples(self.matrix, self.history, *[numbers[some] for numbers in each])

    @property
    def labels(self) -> Indexes:
        return self.matrix.labels[self.rows]

    def for_trees(self) -> Floats:
        found = np.empty((len(self.rows), self[:1]._with_trends().shape[1]), np.float32)
        for chunk in self.chunks(len(self.matrix.columns)):
            found[chunk] = self[chunk]._with_trends()
        return found

    def can_vote(self, voter: str) -> NDArray[np.bool_]:
        if voter == "rows" or not self.history:
            return np.full(len(self.rows), voter == "rows" and len(self.matrix.steady) > 0)
        return self.ages > 1 if voter == "pairs" else is_settled(self.ages, self.history)

    def to_fit(self, voter: str) -> "Examples":
        """A Gaussian is of one state, so it learns from no borrowed past."""
        unmixed = replace(self, ages=self.own)
        return unmixed[unmixed.can_vote(voter)]

    def for_voter(self, voter: str) -> Numbers:
        matrix = self.matrix
        parts = [matrix.take(matrix.steady, self.rows)]
        if voter == "pairs":
            earlier = np.where(self.own > 1, self.rows - 1, self.before)
            parts.append(matrix.take(matrix.steady, earlier))
        elif voter == "windows":
            chunks = self.chunks(len(matrix.steady))
            parts.append(np.concatenate([self[each]._trends()[:, 0] for each in chunks]))
        return np.concatenate(parts, axis=1)

    def past(self) -> Indexes:
        """[n, rows]: the rows in each one's window, of which the last `ages` count."""
        assert self.history
        lags, own = np.arange(self.history.rows)[::-1], self.own[:, None]
        ends = np.where(lags < own, self.rows[:, None], self.before[:, None] + own)
        return np.maximum(ends - lags, 0)

    def chunks(self, width: int) -> list[slice]:
        """Small enough for their windows to fit in memory."""
        step = max(_CHUNK_CELLS // (self.history.rows if self.history else 1) // (width or 1), 1)
        return [slice(at, at + step) for at in range(0, len(self.rows), step)]

    def _trends(self) -> Numbers:
        return trends(self.matrix.take(self.matrix.steady, self.past()), self.ages)

    def _with_trends(self) -> Numbers:
        rows = self.matrix.rows(self.rows)
        return with_trends(rows, self._trends(), self.ages) if self.history else rows
