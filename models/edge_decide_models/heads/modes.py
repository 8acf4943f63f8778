"""Fitting the Gaussians: one for each label, or several where it has distinct modes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edge_decide.abstention.modes import Modes
from edge_decide.heads.base import Tensors
from edge_decide.vectors import Indexes, Numbers

_MOST_ROWS = 20_000
_LEAST_GAIN = 0.25
"""In nats for each row. Cutting a Gaussian, a ramp or a swing in two gains less."""
_RIDGE = 1e-5
_CHUNK = 2048
_MOST_STRETCH = 4.0


def fit_modes(
    rows: Numbers,
    labels: Indexes,
    label_count: int,
    *,
    most: int,
    doubt: float = 2,
    c: float = 4,
) -> Modes:
    """Each label gets up to `most` modes. More `doubt` draws their shapes closer together."""
    width, floor = rows.shape[1], _least_variances(rows)
    groups, starts = list[Numbers](), []
    for label in range(label_count):
        own = rows[labels == label]
        starts.append(len(groups))
        groups += _parted(own[:: -(-len(own) // _MOST_ROWS) or 1], floor, most)
    sizes = np.array([len(group) for group in groups])
    means = np.array([(group if len(group) else rows).mean(axis=0) for group in groups])
    shapes = np.array(
        [(g - m).T @ (g - m) / max(len(g) - 1, 1) for g, m in zip(groups, means, strict=True)]
    )
    shapes = _denoised(shapes + np.diag(floor), sizes, doubt)
    whitening = np.linalg.inv(np.linalg.cholesky(shapes)).swapaxes(1, 2)
    label_sizes = np.repeat(np.add.reduceat(sizes, starts), np.diff([*starts, len(sizes)]))
    bias = np.log(whitening.diagonal(axis1=1, axis2=2)).sum(axis=1)
    bias += np.log(np.maximum(sizes / np.maximum(label_sizes, 1), 1e-30))
    limits = [
        np.quantile((((group - mean) @ own) ** 2).sum(axis=1), 0.999) if len(group) else 1e-9
        for group, mean, own in zip(groups, means, whitening, strict=True)
    ]
    least = (width + 4.5 * math.sqrt(2 * width) + 4) * (sizes > 0)  # what chance alone gives
    return Modes(
        means, whitening.astype(np.float32), bias, np.array(starts), np.maximum(limits, least)
    )


def _denoised(shapes: Numbers, sizes: Indexes, doubt: float) -> Numbers:
    """Where a covariance differs from the usual one only as much as chance would, it is that one.

    A clear difference stays whole: a stuck valve or a broken correlation is how a fault shows.
    """
    width, weights = shapes.shape[1], sizes.astype(float)
    spare = _RIDGE + (width / (sizes.sum() + width)) ** 4
    for _ in range(4):
        usual = np.average(shapes, axis=0, weights=weights)
        usual += np.diag(spare * usual.diagonal())
        looseness = np.tensordot(shapes, np.linalg.inv(usual)) / width
        # A fault that swings widely would swamp a plain mean, so the tight groups count for more.
        weights = sizes / np.maximum(looseness, 1) ** 2
    root = np.linalg.cholesky(usual)
    unit = np.linalg.inv(root)
    ratios, axes = np.linalg.eigh(unit @ shapes @ unit.T)
    scarcity = (width / (sizes + width))[:, None]
    logs = np.log(ratios.clip(0) + scarcity**4 + 1e-9)
    logs *= 1 - np.exp(-(logs**2) / (doubt * scarcity))
    axes = root @ axes
    denoised: Numbers = (axes * np.exp(logs)[:, None]) @ axes.swapaxes(1, 2)
    denoised += np.diag(spare * usual.diagonal())
    return denoised


def distances_of(modes: Modes, rows: Numbers) -> Numbers:
    """In pieces, since each row takes a number for every mode and reading."""
    pieces = [modes.distances(rows[at : at + _CHUNK]) for at in range(0, len(rows), _CHUNK)]
    return np.concatenate(pieces) if pieces else np.zeros((0, len(modes.means)))


def _least_variances(rows: Numbers) -> Numbers:
    """A reading that never changed in some mode may still change by one step of its sensor."""
    some = np.sort(rows[:: -(-len(rows) // _MOST_ROWS)], axis=0)
    steps = np.where((gaps := np.diff(some, axis=0)) > 0, gaps, np.inf).min(axis=0, initial=np.inf)
    steps = np.where(np.isfinite(steps), steps, np.maximum(np.abs(some[0]) / 100, 1e-6))
    levels = (gaps > 0).sum(axis=0) + 1
    # Where there are only two or three levels, they are states, and far apart.
    least: Numbers = (steps / np.where(levels > 3, 3, 10)) ** 2 + 1e-10 * some.var(axis=0)
    return least


def _parted(rows: Numbers, floor: Numbers, most: int) -> list[Numbers]:
    """Cut in two, for as long as two Gaussians fit far better than one."""
    done, waiting = list[Numbers](), [rows]
    while waiting and len(done) + len(waiting) < most:
        waiting.sort(key=len)
        group = waiting.pop()
        is_above = _best_cut(group, floor, max(20, rows.shape[1] * 3 // 2, len(rows) // 200))
        if is_above is None:
            done.append(group)
        else:
            waiting += [group[is_above], group[~is_above]]
    return done + waiting


def _best_cut(rows: Numbers, floor: Numbers, least: int) -> NDArray[np.bool_] | None:
    """Along a reading, along the widest axis, or along one of those that change most seldom."""
    count, width = rows.shape
    if count < 2 * least:
        return None
    spread = np.sqrt(rows.var(axis=0) + floor)
    scaled, floor = (rows - rows.mean(axis=0)) / spread, floor / spread**2
    shape, steps = scaled.T @ scaled / count, np.diff(scaled, axis=0)
    unit = np.linalg.inv(np.linalg.cholesky(steps.T @ steps / count + np.diag(floor + 1e-6)))
    slowest = unit.T @ np.linalg.eigh(unit @ shape @ unit.T)[1][:, -3:]
    axes = np.concatenate([np.eye(width), np.linalg.eigh(shape)[1][:, -1:], slowest], axis=1)
    along, floor = scaled @ axes, floor @ axes**2
    ordered = np.sort(along, axis=0)
    sums, squares = ordered.cumsum(axis=0), (ordered**2).cumsum(axis=0)
    sizes = np.arange(least, count - least + 1)
    gains = np.log(squares[-1] / count + floor) / 2
    for size, total, square in (
        (sizes[:, None], sums[sizes - 1], squares[sizes - 1]),
        (count - sizes[:, None], sums[-1] - sums[sizes - 1], squares[-1] - squares[sizes - 1]),
    ):
        variance, share = (square / size - (total / size) ** 2).clip(0) + floor, size / count
        gains = gains + share * np.log(share / np.sqrt(variance))
    at, axis = np.unravel_index(gains.argmax(), gains.shape)
    middle = ordered[sizes[at] - 1 : sizes[at] + 1, axis].mean()
    # Where the cut falls among equal values, they all go to one side.
    sides = along[:, axis] > middle, along[:, axis] >= middle
    is_above: NDArray[np.bool_] = min(sides, key=lambda side: abs(count - side.sum() - sizes[at]))
    is_worth_it = gains[at, axis] > _LEAST_GAIN + 3 * width / count
    return is_above if is_worth_it and least <= is_above.sum() <= count - least else None


def strangeness_of(modes: Modes, distances: Numbers) -> Numbers:
    """[rows, labels]: above 1, a row is beyond the limit of each of that label's modes."""
    return np.minimum.reduceat(distances / modes.limits, modes.starts, axis=1)


def stretch_for(held_out: Iterable[Numbers]) -> float:
    """How far beyond the limits new rows will stray, from the strangeness in each held-out part.

    The median passes over a part such as a fault's onset, which the last fit will have seen.
    """
    worst = [np.quantile(part, 0.99) for part in held_out if len(part)]
    return float(np.clip(np.median(worst or 1), 1, _MOST_STRETCH))


def known_states(modes: Modes, scales: Indexes, stretches: Sequence[float]) -> Tensors:
    """With a stretch for each label."""
    limits = modes.limits * np.repeat(stretches, np.diff([*modes.starts, len(modes.limits)]))
    return replace(modes, limits=limits).tensors("states") | {"states.scales": scales}
