"""Where each scale of the `facts` head bends: at its quantiles, and where the label changes."""

from collections.abc import Container, Sequence

import numpy as np
from numpy.typing import NDArray

from edge_decide.heads.facts.head import Scales
from edge_decide.vectors import Indexes, Numbers

_QUANTILES = 52
_STEPS = 6
_ROWS_BESIDE_A_STEP = 8
_OUTCOMES = 32
# Every place among up to 7 options is a knot, and the first and last stand apart among any number.
_RANK_KNOTS = np.union1d(np.linspace(0, 1, 61), [0.001, 0.999])


def fit_scales(
    scales: Indexes,
    numbers: Numbers,
    outcomes: Indexes,
    count: int,
    ranks: Container[int],
    row: int,
    quantiles: int = _QUANTILES,
    reach: Sequence[float] = (),
) -> Scales:
    """From every number in training, with its scale and outcome. The knots' rows start at `row`.

    `reach` adds knots on both sides, at these multiples of the numbers' span (or else size).
    """
    order = np.lexsort((numbers, scales))
    bounds = np.searchsorted(scales[order], np.arange(count + 1))
    low, span, knots = np.zeros(count), np.ones(count), [np.array([-1.0])]
    for scale in range(count):
        own = order[bounds[scale] : bounds[scale + 1]]
        values, shares = _reined_in(numbers[own]), np.array([0.0, 1.0])
        if scale in ranks:
            shares = _RANK_KNOTS
        elif len(values) and (values[0] < values[-1] or reach):
            even = np.quantile(values, np.linspace(0, 1, quantiles + 1), method="nearest")
            past = np.multiply(reach, values[-1] - values[0] or abs(values[0]) or 1)
            steps = _steps(values, outcomes[own])
            bends = np.concatenate([even, steps, values[0] - past, values[-1] + past])
            low[scale], span[scale] = bends.min(), np.ptp(bends)
            shares = (bends - low[scale]) / span[scale]
        knots.append(np.unique(2 * scale + shares))
    axis = np.concatenate(knots)
    return Scales(low, span, axis, np.arange(row, row + len(axis), dtype=np.float64))


def _reined_in(values: Numbers) -> Numbers:
    """One wild value must not squeeze all the others into a single point of the axis."""
    distinct = np.unique(values)
    if len(distinct) < 4:
        return values
    low, high = np.quantile(distinct, [0.25, 0.75], method="nearest")
    reach = 1e6 * (high - low)
    return np.array(values.clip(low - reach, high + reach))


def _steps(values: Numbers, outcomes: Indexes) -> list[float]:
    """The values on each side of the best splits, so that 79.9 can be told from 80.1."""
    commonest = np.argsort(-np.bincount(outcomes), kind="stable")[:_OUTCOMES]
    totals = np.cumsum(outcomes[:, None] == commonest, axis=0, dtype=np.int32)
    totals = np.vstack([np.zeros(len(commonest), np.int32), totals])
    changes = np.flatnonzero(np.diff(values)) + 1

    def best_split(start: int, end: int) -> tuple[float, int, int, int]:
        cuts = changes[(changes >= start + _ROWS_BESIDE_A_STEP)]
        cuts = cuts[cuts <= end - _ROWS_BESIDE_A_STEP]
        if not len(cuts):
            return 0.0, start, start, end
        left, right = totals[cuts] - totals[start], totals[end] - totals[cuts]
        gains = _entropy(totals[end] - totals[start]) - _entropy(left) - _entropy(right)
        return float(gains.max()), start, int(cuts[gains.argmax()]), end

    splits, steps = [best_split(0, len(values))], []
    for _ in range(_STEPS):
        splits.sort()
        gain, start, cut, end = splits.pop()
        if gain < 1e-6:
            break
        steps += [values[cut - 1], values[cut]]
        splits += [best_split(start, cut), best_split(cut, end)]
    return steps


def _entropy(counts: NDArray[np.int32]) -> Numbers:
    """In nats, summed over the rows counted."""
    rows = counts.sum(axis=-1, keepdims=True)
    nats: Numbers = (counts * np.log(np.maximum(rows, 1) / np.maximum(counts, 1))).sum(axis=-1)
    return nats
