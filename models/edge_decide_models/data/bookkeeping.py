"""The columns that say when or where a row was written, and nothing of the machine."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from edge_decide.errors import DataError, quoted
from edge_decide.inputs.numbers import spelled
from edge_decide.inputs.schema import WHOLE
from edge_decide.request.spelling import folded
from edge_decide.vectors import Indexes, Numbers
from edge_decide_models.data.columns import Column, ColumnChoices, check_known, covers
from edge_decide_models.data.log import Log
from edge_decide_models.data.times import as_times

TIMESTAMP = "a timestamp"
# No word here is a run of others ("ts" is "t" then "s"), or matching would take exponential time.
_CLOCK = re.compile(
    r"(\W*(time ?stamp|date|time|t|epoch|unix|millis|micros|uptime|tick|elapsed|log|system"
    r"|utc|local|minute|hour|x value|[mun]?s|sec(ond)?))+\W*"
)
_COUNTER = re.compile(
    r"(.*\b)?(id|idx|no\.?|nr\.?|seq ?(no)?|sequence|serial|ticket)"
    r"|(row|line|record|sample)( ?(number|#))?|index|n|#|column 1|unnamed.*"
)
# Seconds, milli-, micro- and nanoseconds since 1970, a spreadsheet's days, and 20261231(235959).
_DATES = [(6e8 * k, 4e9 * k) for k in (1, 1e3, 1e6, 1e9)]
_NAMED_DATES = [*_DATES, (33e3, 73e3), (19900101, 21000101), (19900101e6, 21000101e6)]
_TOTAL = re.compile(
    r"hours|count|total|[km]?wh\b|energy|meter|cycles|parts|pieces|time|zeit|volume"
)
_SERIAL = re.compile(r"[a-z#]+[ -]?\d[\w-]*|[\da-f-]{12,}")
_ENOUGH_ROWS = 20

_TIME_OF_DAY = re.compile(r"\D*\d\d?:[\d:.,]+\D*")
_DAY_S = 86_400
_TRIED_TIMES = 5000
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_UNITS_S = {
    r"milli|\bms\b": 1e-3,
    r"micro|\bus\b": 1e-6,
    "min": 60.0,
    "hour": 3600.0,
    r"sec|\bs\b|x value": 1.0,
}


@dataclass(frozen=True)
class Clock:
    times: Numbers
    """Of each row."""
    key: str | None
    """The column that has them, if one alone does."""
    unit_s: float | None
    has_dates: bool
    """Else it may start again with the logger, so it says nothing of the rows' order."""


def unwanted(log: Log, choices: ColumnChoices) -> dict[str, str]:
    known = [*log.columns, *map(folded, log.rows[0].picture_columns), *log.bursts]
    check_known(choices.use, known, "--use")
    check_known(choices.ignore, known, "--ignore")
    return {key: "as asked" for key in log.columns if not choices.wants(key)}


def left_out(log: Log, choices: ColumnChoices) -> dict[str, str]:
    """The columns that are not to be learned, each with the reason."""
    reasons, named = unwanted(log, choices), choices.use | choices.quantities | choices.names
    calendar, outcomes = _calendar(log), log.outcomes
    for key, column in log.columns.items():
        if not len(column):
            reasons[key] = "it has no values"
        elif key != WHOLE and not covers(named | log.bursts, key):
            of_rows = outcomes[column.rows], log.runs[column.rows]
            reason = TIMESTAMP if key in calendar else _bookkeeping(key, column, *of_rows)
            reasons |= {key: reason} if reason else {}
    if len(reasons) == len(log.columns) and not log.has_pictures:
        raise DataError(
            "bad_data", f"no column is left to learn from: {quoted(reasons)}. Name one with --use"
        )
    return reasons


def _calendar(log: Log) -> list[str]:
    """A logger with a real-time clock often gives each part of the time a column."""
    whole = [key for key in _CALENDAR if key in log.columns and log.columns[key].is_whole]
    return whole if whole[:3] == [*_CALENDAR[:3]] or whole[-3:] == [*_CALENDAR[-3:]] else []


def _bookkeeping(key: str, column: Column, outcomes: Indexes, runs: Indexes) -> str | None:
    numbers = _as_numbers(column)
    order = np.argsort(runs[: len(numbers)], kind="stable")
    steps = np.diff(numbers[order])[np.diff(runs[order]) == 0]
    if len(numbers) and _is_clock(key, numbers, steps, outcomes):
        return TIMESTAMP
    if not column.is_numeric:
        texts = list(map(spelled, column.values))
        if as_times(texts[:_TRIED_TIMES]):
            return TIMESTAMP
        is_serial = all(map(_SERIAL.fullmatch, texts)) and _is_unique(column)
        return "an identifier that no two rows share" if is_serial else None
    counts_up = len(steps) >= 3 and bool((steps > 0).all())
    is_long = len(steps) >= _ENOUGH_ROWS
    if is_long and numbers[0] in (0, 1) and (steps == 1).all():
        return "a row number"
    # It may start again with the logger, or wrap round in a ring buffer.
    by_one = is_long and (np.abs(steps) == 1).mean() > 0.9 and abs(np.sign(steps).mean()) > 0.8
    if _COUNTER.fullmatch(key) and column.is_whole and (counts_up or by_one or _is_unique(column)):
        return "a row number"
    # What only ever counts up cannot be why the label goes back and forth.
    is_total = is_long and steps.min() >= 0 and np.count_nonzero(steps) >= _ENOUGH_ROWS / 2
    labels = len(np.unique(outcomes)) if counts_up or is_total else 0
    is_idle = np.count_nonzero(np.diff(outcomes)) > 3 * labels or (labels == 1 and is_long)
    if (
        counts_up
        and is_idle
        and (steps.std() < 0.1 * steps.mean() or (column.is_whole and labels > 1))
    ):
        return "a counter or a clock"
    if is_total and is_idle and _TOTAL.search(key):
        return "a running total"
    return None


def _is_unique(column: Column) -> bool:
    return len(column) >= _ENOUGH_ROWS and column.novelty > 0.95


def _as_numbers(column: Column) -> Numbers:
    """Also those of so many digits that they are kept as text. Empty for any other texts."""
    if column.texts is None:
        return column.numbers
    is_long = all(isinstance(text, str) and text.isdecimal() for text in column.texts)
    return column.texts.astype(np.float64) if is_long else np.zeros(0)


def _is_clock(key: str, numbers: Numbers, steps: Numbers, outcomes: Indexes) -> bool:
    # A log may have the newest row first, and a clock may restart with the logger.
    restarts, ticks = sorted([int((steps > 0).sum()), int((steps < 0).sum())])
    one_way = ticks >= 3 and restarts <= ticks / 20
    low, high = numbers.min(), numbers.max()
    if not _CLOCK.fullmatch(key):
        dates = _NAMED_DATES if re.search("time|date", key) else _DATES
        return one_way and any(a <= low <= high <= b for a, b in dates)
    if any(a <= low <= high <= b for a, b in _NAMED_DATES):
        return True
    if not one_way or (key == "hour" and high <= 24):
        return False
    # The time into a machine's cycle restarts too, and then the label follows it.
    by_chance = 1 - np.square(np.bincount(outcomes) / len(outcomes)).sum()
    changes = np.count_nonzero(np.diff(outcomes[np.argsort(numbers, kind="stable")])) / len(
        outcomes
    )
    return not (restarts > 1 and changes < 0.7 * by_chance)


def clock_of(log: Log, reasons: Mapping[str, str]) -> Clock | None:
    """From the columns of dates and times that every row has."""
    keys = [k for k, c in log.columns.items() if reasons.get(k) == TIMESTAMP and len(c) == len(log)]
    if calendar := [key for key in _calendar(log) if key in keys]:
        return _of_calendar({key: log.columns[key].numbers for key in calendar})
    written: dict[str | None, list[str]] = {}
    for key in keys:
        if len(numbers := _as_numbers(log.columns[key])):
            epochs = zip(_DATES, (1, 1e-3, 1e-6, 1e-9), strict=True)
            epoch = next((unit for (a, b), unit in epochs if a <= numbers.min() <= b), None)
            unit = epoch or next((s for name, s in _UNITS_S.items() if re.search(name, key)), None)
            return Clock(numbers, key, unit, any(a <= numbers.min() <= b for a, b in _NAMED_DATES))
        written[key] = list(map(spelled, log.columns[key].values))
    days = [texts for texts in written.values() if ":" not in texts[0]]
    hours = [texts for texts in written.values() if _TIME_OF_DAY.fullmatch(texts[0])]
    if days and hours:
        written = {None: list(map(" ".join, zip(days[0], hours[0], strict=True)))}
    clocks = [
        Clock(np.array(times), key, 1.0, max(times) > _DAY_S)
        for key, texts in written.items()
        if (times := as_times(texts))
    ]
    clock = max(clocks, key=lambda each: (each.has_dates, len({*each.times})), default=None)
    # Where the dates are in doubt, only the rows' order is known.
    if clock and np.array_equal(clock.times, np.arange(len(log))):
        return Clock(clock.times, None, None, has_dates=False)
    return clock


def _of_calendar(parts: Mapping[str, Numbers]) -> Clock:
    units = {"day": _DAY_S, "hour": 3600, "minute": 60, "second": 1}
    times = np.sum([parts[key] * seconds for key, seconds in units.items() if key in parts], axis=0)
    if "year" in parts:
        months = (parts["year"] % 100 + 30) * 12 + parts["month"] - 1
        times += months.astype(int).astype("datetime64[M]").astype("datetime64[s]").astype(float)
    return Clock(times, None, 1.0, "year" in parts)


def in_time_order(log: Log, clock: Clock) -> Indexes:
    """The rows of each run, oldest first."""
    times = clock.times
    if not clock.has_dates:
        steps = np.sign(np.diff(times)) * (np.diff(log.runs) == 0)
        is_reversed = np.bincount(log.runs[1:], steps, log.runs.max() + 1) < 0
        times = np.arange(len(log), dtype=float) * np.where(is_reversed[log.runs], -1.0, 1.0)
    return np.lexsort((times, log.runs))
