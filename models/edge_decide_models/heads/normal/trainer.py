"""Trains the `normal` head: find the drift and the modes, then set the alarm on held-out rows."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from edge_decide.abstention.modes import Modes
from edge_decide.errors import DataError, counted, quoted
from edge_decide.heads.normal.drift import Drift
from edge_decide.heads.normal.head import Watch, shares_of
from edge_decide.vectors import Indexes, Numbers
from edge_decide_models.data import splits
from edge_decide_models.heads.base import Fit, LogTrainer, Validation
from edge_decide_models.heads.modes import distances_of, fit_modes

_FOLDS = 5
_MOST_MODES = 12
_MOST_NAMES = 64
_HELD_ROWS = 4000
_FALSE_ALARMS = 0.002
_BLOCKS = 12
_CREEP = 0.02
"""How fast any reading may drift, in standard deviations for each row."""
_SPANS_AT_THE_START = 5


class NormalTrainer(LogTrainer):
    def fit(self, progress: Callable[[float], object]) -> tuple[Fit, Validation]:
        matrix, columns = self._matrix, self._columns()
        rows, length = matrix.take(columns), matrix.history.rows if matrix.history else 1
        trend, speeds = _trends(rows[:, : len(matrix.steady)], matrix.log.runs, len(columns))
        steady = rows.copy() if speeds.any() else rows
        steady[:, speeds > 0] -= trend
        modes = _modes_of(steady)
        nearest = (distances_of(modes, steady) / modes.limits).argmin(axis=1)
        drift = _drift_of(rows, steady - modes.means[nearest], speeds)
        # A mode is held out like a label, so that none is missing from a fit.
        folds, method = splits.by_runs(replace(matrix.log, labels=nearest.astype(object)), _FOLDS)
        held, means = list[int](), list[Numbers]()
        for fold in (parts := np.unique(folds)):
            # With no alarm to hold them, the levels follow as they will in normal running.
            watch = Watch(_modes_of(steady[folds != fold]), drift, np.full(length, np.inf))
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
        weights = modes.tensors("modes") | drift.tensors()
        weights |= {"thresholds": thresholds, "columns": columns, "usual": np.median(rows, axis=0)}
        remarks = [f"it found {counted(len(modes.means), 'mode')} of normal running"]
        if keys := [matrix.reader.key_at(column) for column in columns[speeds > 0].tolist()]:
            remarks.append(f"these drift, so their level alone raises no alarm: {quoted(keys)}")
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

    def _mean_distances(self, watch: Watch, rows: Numbers, own: Indexes) -> list[Numbers]:
        """For each of the rows `own`, over the last 1, 2, ... rows. NaN where there are fewer."""
        history, length = self._matrix.history, len(watch.thresholds)
        ages = self._matrix.ages(history)[own] if history else np.ones(len(own), np.intp)
        lines, means = np.zeros((0, 2 + 3 * rows.shape[1])), []
        for row, age, is_next in zip(own, ages, np.diff(own, prepend=-2) == 1, strict=True):
            kept = min(age - 1, len(lines)) * is_next
            _, lines = watch.step(rows[row], lines[len(lines) - kept :], 0)
            recent = lines[::-1, 1].cumsum() / np.arange(1, len(lines) + 1)
            means.append(np.pad(recent, (0, length - len(lines)), constant_values=np.nan))
        return means


def _modes_of(rows: Numbers) -> Modes:
    return fit_modes(rows, np.zeros(len(rows), np.intp), 1, most=_MOST_MODES)


def _drift_of(rows: Numbers, differences: Numbers, speeds: Numbers) -> Drift:
    deviations, low, high = differences.std(axis=0), rows.min(axis=0), rows.max(axis=0)
    reach, most_speed = _SPANS_AT_THE_START * (high - low), np.fmax(_CREEP * deviations, 4 * speeds)
    free = Drift(deviations, most_speed, np.zeros_like(low), low - reach, high + reach)
    held, furthest = np.zeros((2, len(low))), 0.3 * deviations + 1e-30
    for row in differences[:_HELD_ROWS]:
        held = free.follow(held, row, is_alarm=False)
        furthest = np.maximum(furthest, np.abs(held[0]))
    return replace(free, wander=1.3 * furthest * (speeds == 0))


def _threshold(distances: Numbers) -> float:
    if not len(distances):
        return math.nan
    return 1.02 * float(np.quantile(distances, 1 - _FALSE_ALARMS, method="higher"))


def _trends(rows: Numbers, runs: Indexes, width: int) -> tuple[Numbers, Numbers]:
    """The course of each reading that only rises or only falls, and for all its greatest speed.

    A reading that does neither has the speed zero. A jump is a change of mode, and no drift.
    """
    courses, speeds = [], np.zeros(width)
    spans = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(runs)) + 1)
    for at, column in enumerate(rows.T):
        found = [_course(column[span]) for span in spans]
        if sum(len(course) for course, speed in found if speed) > len(rows) / 2:
            courses.append(np.concatenate([course for course, _ in found]))
            speeds[at] = max(speed for _, speed in found)
    return np.array(courses).reshape(-1, len(rows)).T, speeds


def _course(numbers: Numbers) -> tuple[Numbers, float]:
    """With its greatest speed, or zero if it does not go one way, with its jumps and without."""
    if len(numbers) < 5 * _BLOCKS:
        return np.full(len(numbers), np.median(numbers)), 0.0
    steps, everyone = np.diff(numbers, prepend=numbers[0]), np.arange(len(numbers))
    usual = np.quantile(np.abs(steps), 0.95) or np.abs(steps).max()
    without_jumps = numbers[0] + np.where(np.abs(steps) > 3 * usual, 0, steps).cumsum()
    places, levels, as_logged = (
        np.array([np.median(block) for block in np.array_split(each, _BLOCKS)])
        for each in (everyone, without_jumps, numbers)
    )
    slopes = np.diff(levels) / np.diff(places)
    ends = levels[0] - slopes[0] * places[0], levels[-1] + slopes[-1] * (len(numbers) - places[-1])
    course = np.interp(everyone, [0, *places, len(numbers)], [ends[0], *levels, ends[1]])
    noise = (without_jumps - course).std()
    is_drift = _is_one_way(levels, noise) and _is_one_way(as_logged, noise)
    return course, float(np.abs(slopes).max()) * is_drift


def _is_one_way(levels: Numbers, noise: float) -> bool:
    rise, changes = abs(levels[-1] - levels[0]), np.abs(np.diff(levels))
    return bool(rise > max(0.75 * changes.sum(), 1.25 * changes.max(), 3 * noise))
