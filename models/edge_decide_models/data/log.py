"""All the labelled rows of some files, held by column. Each file is a run of its own."""

import math
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import overload

import numpy as np
from numpy.typing import NDArray

from edge_decide.errors import RequestError, counted
from edge_decide.inputs import bursts
from edge_decide.inputs.schema import WHOLE, Keyed, keyed
from edge_decide.request.facts import Fact
from edge_decide.request.menu import Menu
from edge_decide.vectors import Indexes, Numbers
from edge_decide_models.data.columns import Column, columns_of
from edge_decide_models.data.records import Note, blaming
from edge_decide_models.data.rows import Row

BLANK = ""
"""The label of a row that has none, and is kept only as the past of others."""


class Rows(Sequence[Row]):
    """Made only as they are asked for, since a million would not fit in memory."""

    def __init__(self, make: Callable[[int], Row], places: Indexes) -> None:
        self._make, self.places = make, places

    def __len__(self) -> int:
        return len(self.places)

    @overload
    def __getitem__(self, at: int) -> Row: ...
    @overload
    def __getitem__(self, at: slice | Indexes) -> "Rows": ...
    def __getitem__(self, at: int | slice | Indexes) -> "Row | Rows":
        if isinstance(at, slice | np.ndarray):
            return Rows(self._make, self.places[at])
        return self._make(int(self.places[at]))


@dataclass
class Log:
    rows: Rows
    columns: dict[str, Column]
    labels: NDArray[np.object_]
    """An answer's id, None where no option fits, or `BLANK`."""
    menus: list[Menu]
    menu_of: Indexes
    """Each row's place among those."""
    runs: Indexes
    times: Numbers
    """By a journal's clock, or by the log's own once that is found. NaN with neither."""
    bursts: frozenset[str] = frozenset()
    """The keys of the lists whose measures stand in the columns, in place of their samples."""
    has_pictures: bool = False

    @classmethod
    def of(cls, rows: Sequence[Row], is_burst: Callable[[str], bool] = lambda key: False) -> "Log":
        found: set[str] = set()

        def facts_of(row: Row) -> Keyed:
            situation, keys = bursts.summarized(row.situation, is_burst)
            found.update(keys)
            facts = situation.facts or [Fact((WHOLE,), situation.string)] * bool(situation.string)
            # A journal's row that no model can read is skipped later, and counted.
            with blaming(row.place) if row.time is None else suppress(RequestError):
                return keyed(facts)
            return []

        menus, runs = (
            {id(row.menu): row.menu for row in rows},
            _numbered(row.stream for row in rows),
        )
        return cls(
            Rows(rows.__getitem__, np.arange(len(rows))),
            columns_of(map(facts_of, rows)),
            np.array([row.label for row in rows], object),
            list(menus.values()),
            _numbered(id(row.menu) for row in rows),
            runs,
            np.array([math.nan if row.time is None else row.time for row in rows]),
            frozenset(found),
            any(row.frames for row in rows),
        )

    @classmethod
    def joined(cls, logs: Sequence["Log"]) -> "Log":
        """Their columns are used up."""
        if len(logs) == 1:
            return logs[0]
        starts = [0, *accumulate(map(len, logs))]
        menus = {id(menu): menu for log in logs for menu in log.menus}
        places = {key: at for at, key in enumerate(menus)}
        first_runs = accumulate((log.runs.max() + 1 for log in logs), initial=0)

        def row_at(place: int) -> Row:
            at = bisect_right(starts, place) - 1
            return logs[at].rows[place - starts[at]]

        log = cls(
            Rows(row_at, np.arange(starts[-1])),
            {},
            np.concatenate([log.labels for log in logs]),
            list(menus.values()),
            np.concatenate(
                [np.array([places[id(m)] for m in log.menus])[log.menu_of] for log in logs]
            ),
            np.concatenate(
                [log.runs + first for log, first in zip(logs, first_runs, strict=False)]
            ),
            np.concatenate([log.times for log in logs]),
            frozenset().union(*[log.bursts for log in logs]),
            any(log.has_pictures for log in logs),
        )
        everyone = np.arange(len(log))
        for key in dict.fromkeys(key for each in logs for key in each.columns):
            having = [at for at, each in enumerate(logs) if key in each.columns]
            parts = [logs[at].columns.pop(key) for at in having]
            log.columns[key] = _sharing(
                Column.joined(parts, [starts[at] for at in having]), everyone
            )
        return log

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def outcomes(self) -> Indexes:
        """A number for each row's label."""
        return _numbered(self.labels.tolist())

    def keep(self, rows: Indexes) -> None:
        """Only these rows, in this order. One column at a time, to save memory."""
        everyone = np.arange(len(rows))
        if len(rows) == len(self) and (rows == everyone).all():
            return
        places = np.full(len(self), -1)
        places[rows] = everyone
        for key, column in self.columns.items():
            self.columns[key] = _sharing(column.moved(places), everyone)
        used, self.menu_of = np.unique(self.menu_of[rows], return_inverse=True)
        self.rows, self.labels, self.menus = (
            self.rows[rows],
            self.labels[rows],
            [self.menus[at] for at in used],
        )
        self.runs, self.times = self.runs[rows], self.times[rows]

    def drop(self, rows: Indexes, why: str, note: Note) -> None:
        if len(rows := np.unique(rows)):
            first = self.rows[int(rows[0])].place
            note(f"skipped {counted(len(rows), 'row')} with {why} (first: {first})")
            self.keep(np.setdiff1d(np.arange(len(self)), rows))


def _sharing(column: Column, everyone: Indexes) -> Column:
    return replace(column, rows=everyone) if np.array_equal(column.rows, everyone) else column


def _numbered(values: Iterable[Hashable]) -> Indexes:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(each, len(numbers)) for each in values], np.intp)
