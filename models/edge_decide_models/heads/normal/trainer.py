"""Trains the `normal` head: find the drift and the modes, then set the alarm on held-out rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_decide.abstention.modes import Modes
from edge_decide.errors import DataError, counted, quoted
from edge_decide.heads.normal.drift import Drift
from edge_decide.heads.normal.head import Watch, shares_of
from edge_decide.heads.normal.leaps import EAGERNESS, Leaps
from edge_decide.vectors import Indexes, Numbers
from edge_decide_models.data import splits
from edge_decide_models.heads.base import Fit, LogTrainer, Validation
from edge_decide_models.heads.matrix import history_of
from edge_decide_models.heads.modes import distances_of, fit_modes

_FOLDS = 5
_MOST_MODES = 12
_MOST_NAMES = 64
_HELD_ROWS = 4000
_FALSE_ALARMS = 0.002
_BLOCKS = 12
_CREEP = 0.03
"""How fast any reading may drift, in standard deviations for each row."""
_FURTHEST = 4
"""How far a reading may go on drifting beyond its range, in that range's widths."""
_BLOCK_ROWS = 16


class NormalTrainer(LogTrainer):
    def fit(self, progress: Callable[[float], object]) -> tuple[Fit, Validation]:
        matrix, columns = self._matrix, self._columns()
        rows, length = matrix.take(columns), matrix.history.rows if matrix.history else 1
        is_first = matrix.ages(history_of(matrix.survey, 2)) == 1
        spans = np.split(np.arange(len(rows)), np.flatnonzero(is_first)[1:])
        trend, speeds, ahead = _trends(rows[:, : len(matrix.steady)], spans, len(columns))
        steady = rows.copy() if speeds.any() else rows
        steady[:, speeds > 0] -= trend
        modes = _modes_of(steady)
        nearest = (distances_of(modes, steady) / modes.limits).argmin(axis=1)
        drift = _drift_of(rows, steady - modes.means[nearest], speeds, ahead)
        leaps = _leaps_of(rows, is_first)
        # A mode is held out like a label, so that none is missing from a fit.
        folds, method = splits.by_runs(replace(matrix.log, labels=nearest.astype(object)), _FOLDS)
        held, means = list[int](), list[Numbers]()
        for fold in (parts := np.unique(folds)):
            # With no alarm to hold them, the levels follow as they will in normal running.
            watch = Watch(_modes_of(steady[folds != fold]), drift, leaps, np.full(length, np.inf))
            own = splits.in_spans(np.flatnonzero(folds == fold), _HELD_ROWS)
            held += own.tolist()
            means += self._mean_distances(watch, rows, own)
            progress(1 / len(parts))
        found = np.array(means)
        thresholds = np.array([_threshold(each[~np.isnan(each)]) for each in found.T])
        thresholds = np.fmax.accumulate(thresholds[::-1])[::-1]
        thresholds = np.where(np.isnan(thresholds), np.nanmin(thresholds), thresholds)
        counts = (~np.isnan(found)).sum(axis=1) - 1
        alarms = (found[np.arange(len(found)), counts] / thresholds[counts]).tolist()
        scores = [matrix.offers[0].scores(shares_of(alarm, matrix.learned)) for alarm in alarms]
        weights = (
            modes.tensors("modes") | drift.tensors() | leaps.tensors() | {"sparse": self._sparse()}
        )
        weights |= {"thresholds": thresholds, "columns": columns, "usual": np.median(rows, axis=0)}
        remarks = [f"it found {counted(len(modes.means), 'mode')} of normal running"]
        if keys := [matrix.reader.key_at(column) for column in columns[speeds > 0].tolist()]:
            remarks.append(f"these drift, so a slow change raises no alarm: {quoted(keys)}")
        validation = Validation(method, np.array(held), folds[held], folds[held], scores, remarks)
        return Fit(weights), validation

    def _columns(self) -> Indexes:
        """The readings and the states that every row has."""
        matrix, reader = self._matrix, self._matrix.reader
        if not len(matrix.steady) or len(matrix) < 10 * _FOLDS:
            cause = "there is too little to learn normal running from"
            advice = f"Give {10 * _FOLDS} or more rows, with a reading that all of them have"
            raise DataError("too_few_rows", f"{cause}. {advice}")
        required = {key for key, field in matrix.schema.situation.items() if field.required}
        names = matrix.columns[matrix.columns >= reader.scale_count].tolist()
        names = [at for at in names if reader.key_at(at) in required]
        return np.array([*matrix.steady, *names[: _MOST_NAMES * (len(names) <= _MOST_NAMES)]])

    def _sparse(self) -> Numbers:
        fields, found = self._matrix.schema.situation, []
        for key, scale in self._matrix.reader.own_scales[0].items():
            if not (field := fields[key]).required:
                margin = (field.high - field.low) / 2 or abs(field.high) / 10
                found.append((scale, field.low - margin, field.high + margin))
        return np.array(found).reshape(-1, 3)

    def _mean_distances(self, watch: Watch, rows: Numbers, own: Indexes) -> list[Numbers]:
        """For each of the rows `own`, over the last 1, 2, ... rows. NaN where there are fewer."""
        history, length = self._matrix.history, len(watch.thresholds)
        ages = self._matrix.ages(history)[own] if history else np.ones(len(own), np.intp)
        lines, means = np.zeros((0, watch.width)), []
        for row, age, is_next in zip(own, ages, np.diff(own, prepend=-2) == 1, strict=True):
            kept = min(age - 1, len(lines)) * is_next
            _, lines = watch.step(rows[row], lines[len(lines) - kept :], 0)
            recent = lines[::-1, 1].cumsum() / np.arange(1, len(lines) + 1)
            means.append(np.pad(recent, (0, length - len(lines)), constant_values=np.nan))
        return means


def _modes_of(rows: Numbers) -> Modes:
    return fit_modes(rows, np.zeros(len(rows), np.intp), 1, most=_MOST_MODES)


def _drift_of(rows: Numbers, differences: Numbers, speeds: Numbers, ahead: Numbers) -> Drift:
    deviations, low, high = differences.std(axis=0) + 1e-30, rows.min(axis=0), rows.max(axis=0)
    width, is_drift = high - low, speeds > 0
    reach = np.where(is_drift, width / 2, np.inf)
    further = (_FURTHEST * ahead).clip(-_FURTHEST * width, _FURTHEST * width)
    bounds = low - reach + further.clip(max=0), high + reach + further.clip(0)
    pace = (speeds / deviations).clip(0.1, 0.8), np.fmax(_CREEP * deviations, 4 * speeds)
    free, means = Drift(deviations, *pace, np.zeros_like(low), *bounds), rows - differences
    held, furthest = np.zeros((2, len(low))), 0.3 * deviations
    for row, mean in zip(rows[:_HELD_ROWS], means, strict=False):
        held = free.follow(held, row, mean, is_alarm=False)
        furthest = np.maximum(furthest, np.abs(held[0]))
    return replace(free, wander=1.3 * furthest * ~is_drift)


def _leaps_of(rows: Numbers, is_first: NDArray[np.bool_]) -> Leaps:
    means, largest = rows[0], np.zeros(rows.shape[1])
    for row, begins in zip(rows, is_first.tolist(), strict=True):
        change = row - means
        means = row if begins else means + EAGERNESS * change
        largest = largest if begins else np.maximum(largest, np.abs(change))
    is_slow, margin = 7 * largest < np.ptp(rows, axis=0), 1.5 + 250 / len(rows)
    return Leaps(np.where(is_slow, margin * largest + 1e-30, np.inf))


def _threshold(distances: Numbers) -> float:
    if not len(distances):
        return math.nan
    return 1.02 * float(np.quantile(distances, 1 - _FALSE_ALARMS, method="higher"))


def _trends(rows: Numbers, spans: list[Indexes], width: int) -> tuple[Numbers, Numbers, Numbers]:
    """The course of each reading that only rises or only falls, within each span of time.

    Also gives every reading's greatest speed, and how far its last speed would take it in as long
    again. Both are zero for any other. A jump is a change of mode, and no drift.
    """
    courses, (speeds, ahead) = [], np.zeros((2, width))
    for at, column in enumerate(rows.T):
        found = [_course(column[span]) for span in spans]
        drifts = [course for course, is_drift in found if is_drift]
        if sum(map(len, drifts)) > len(rows) / 2:
            courses.append(np.concatenate([course for course, _ in found]))
            steps = (np.abs(c[_BLOCK_ROWS * 3 :] - c[: -_BLOCK_ROWS * 3]).max() for c in drifts)
            speeds[at] = max(steps) / (_BLOCK_ROWS * 3)
            ahead[at] = max((4 * (c[-1] - c[-len(c) // 4]) for c in drifts), key=abs)
    return np.array(courses).reshape(-1, len(rows)).T, speeds, ahead


def _course(numbers: Numbers) -> tuple[Numbers, bool]:
    """With whether it goes one way, both with its jumps and without."""
    if len(numbers) < 5 * _BLOCKS:
        return np.full(len(numbers), np.median(numbers)), False
    steps = np.diff(numbers, prepend=numbers[0])
    usual = np.quantile(np.abs(steps), 0.99) or np.abs(steps).max()
    without_jumps = numbers[0] + np.where(np.abs(steps) > 2.5 * usual, 0, steps).cumsum()
    coarse, fine = (
        _smoothed(without_jumps, n) for n in (_BLOCKS, max(len(steps) // _BLOCK_ROWS, 4))
    )
    # A quick warm-up bends within one of the long blocks.
    bend = (without_jumps - coarse).std() / ((without_jumps - fine).std() or 1)
    course = fine if bend > 1.3 else coarse
    noise = (without_jumps - course).std()
    return course, all(_is_one_way(each, noise) for each in (without_jumps, numbers))


def _smoothed(numbers: Numbers, blocks: int) -> Numbers:
    everyone = np.arange(len(numbers))
    places, levels = (_medians(each, blocks) for each in (everyone, numbers))
    slopes = np.diff(levels) / np.diff(places)
    ends = levels[0] - slopes[0] * places[0], levels[-1] + slopes[-1] * (len(numbers) - places[-1])
    course: Numbers = np.interp(everyone, [0, *places, len(numbers)], [ends[0], *levels, ends[1]])
    return course


def _medians(numbers: NDArray[Any], blocks: int) -> Numbers:
    size = len(numbers) // blocks
    medians: Numbers = np.median(numbers[: len(numbers) // size * size].reshape(-1, size), axis=1)
    return medians


def _is_one_way(numbers: Numbers, noise: float) -> bool:
    levels, closer = _medians(numbers, _BLOCKS), _medians(numbers, 5 * _BLOCKS)
    rise, changes = abs(levels[-1] - levels[0]), np.abs(np.diff(levels))
    is_gradual = np.ptp(closer) > 2 * np.abs(np.diff(closer)).max()
    return bool(is_gradual and rise > max(0.75 * changes.sum(), 3 * noise))
