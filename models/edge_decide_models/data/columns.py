"""A column is a fact, down all the rows of a log."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_decide.errors import DataError, quoted, suggestion
from edge_decide.inputs.numbers import as_value
from edge_decide.inputs.schema import OVERLOAD, Keyed
from edge_decide.request.facts import Fact
from edge_decide.request.spelling import folded
from edge_decide.vectors import Indexes, Numbers
from edge_decide_models.data.files.cells import Values

_SAMPLE = 50_000


@dataclass
class Column:
    rows: Indexes
    """Where each value was found. A list of texts gives several values in one row."""
    numbers: Numbers
    """NaN where the value is a text."""
    texts: NDArray[np.object_] | None = None
    """Folded, and None where the value is a number. None as a whole if all are numbers."""
    failed: Indexes = field(default_factory=lambda: np.zeros(0, np.intp))
    """The rows in which it is null or NaN."""
    zero_padded: bool = False
    is_listed: bool = False
    """It is one position in a list."""

    @classmethod
    def of(cls, rows: Sequence[int], values: Sequence[float | str], **more: Any) -> "Column":
        numbers = np.array(
            [math.nan if isinstance(each, str) else each for each in values], np.float64
        )
        texts = np.array([each if isinstance(each, str) else None for each in values], object)
        has_texts = np.isnan(numbers).any()
        return cls(np.array(rows, np.intp), numbers, texts if has_texts else None, **more)

    @classmethod
    def joined(cls, parts: Sequence["Column"], starts: Sequence[int] | None = None) -> "Column":
        """`starts` has the row at which each part begins."""
        pairs = list(zip(parts, starts or [0] * len(parts), strict=True))
        texts = [
            np.full(len(p), None) if p.texts is None else p.texts
            for p in parts
            if any(q.texts is not None for q in parts)
        ]
        return cls(
            np.concatenate([part.rows + start for part, start in pairs]),
            np.concatenate([part.numbers for part in parts]),
            np.concatenate(texts) if texts else None,
            np.concatenate([part.failed + start for part, start in pairs]),
            any(part.zero_padded for part in parts),
            any(part.is_listed for part in parts),
        )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_numeric(self) -> bool:
        return self.texts is None and len(self) > 0

    @property
    def is_whole(self) -> bool:
        return self.is_numeric and bool((self.numbers % 1 == 0).all())

    @property
    def values(self) -> list[float | str]:
        each = (
            self.numbers
            if self.texts is None
            else np.where(np.isnan(self.numbers), self.texts, self.numbers)
        )
        values: list[float | str] = each.tolist()
        return values

    @property
    def novelty(self) -> float:
        """The chance that the next value is a new one: the share of values seen only once."""
        if self.texts is None:
            counts = np.unique(self.numbers[:_SAMPLE], return_counts=True)[1]
            return float((counts == 1).sum() / max(counts.sum(), 1))
        return list(Counter(self.values).values()).count(1) / len(self)

    def moved(self, places: Indexes) -> "Column":
        """`places` has each row's new place, or -1 to drop it."""
        rows = places[self.rows]
        kept = np.flatnonzero(rows >= 0)
        kept = kept[np.argsort(rows[kept], kind="stable")]
        numbers, failed = self.numbers[kept], places[self.failed]
        texts = self.texts[kept] if self.texts is not None and np.isnan(numbers).any() else None
        return replace(
            self, rows=rows[kept], numbers=numbers, texts=texts, failed=failed[failed >= 0]
        )


@dataclass(frozen=True)
class ColumnChoices:
    """The user's word on the columns, as folded names."""

    use: frozenset[str] = frozenset()
    ignore: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    quantities: frozenset[str] = frozenset()

    def wants(self, name: str) -> bool:
        key = folded(name)
        return not covers(self.ignore, key) and (not self.use or covers(self.use, key))


def covers(names: frozenset[str], key: str) -> bool:
    """A name stands for its nested facts too."""
    return any(key == name or key.startswith(f"{name}.") for name in names)


def check_known(names: Iterable[str], keys: Sequence[str], flag: str) -> None:
    for name in sorted(names):
        if not any(covers(frozenset([name]), key) for key in keys):
            hint = suggestion(name, keys) if any(keys) else "these rows have no columns"
            raise DataError(
                "bad_data", f"{flag} {quoted(name)} matches nothing in the data; {hint}"
            )


def columns_of(facts_by_row: Iterable[Keyed]) -> dict[str, Column]:
    found: defaultdict[str, list[tuple[int, Any, Fact]]] = defaultdict(list)
    for row, facts in enumerate(facts_by_row):
        for key, value, fact in facts:
            found[key].append((row, value, fact))

    def column(entries: list[tuple[int, Any, Fact]]) -> Column:
        good = [entry for entry in entries if entry[1] is not None]
        return Column.of(
            [row for row, _, _ in good],
            [value for _, value, _ in good],
            failed=np.array([row for row, value, _ in entries if value is None], np.intp),
            zero_padded=any(is_zero_padded(fact.value) for _, _, fact in good),
            is_listed=any(type(x) is float and type(fact.path[-1]) is int for _, x, fact in good),
        )

    return {key: column(entries) for key, entries in found.items()}


def column_of(cells: Values, every_row: Indexes) -> Column:
    """From a table's file, as `keyed` would give each cell."""
    numbers, rows, texts = cells.numbers, every_row, None
    is_failed = np.abs(numbers) >= OVERLOAD
    if cells.codes is not None:
        others = np.array(
            [*(as_value(x) if isinstance(x, str) else x for x in cells.others), 0.0], object
        )
        kinds = np.array([(x is None, x == "", isinstance(x, str)) for x in others])[cells.codes].T
        is_failed |= kinds[0]
        spelled_out = np.array([x if isinstance(x, float) else math.nan for x in others])
        numbers = np.where(cells.codes < 0, numbers, spelled_out[cells.codes])
        is_kept = ~(is_failed | kinds[1])
        if kinds[2][is_kept].any():
            texts = np.where(kinds[2], others[cells.codes], np.array(None))[is_kept]
    else:
        is_kept = ~is_failed
    if not is_kept.all():
        rows, numbers = rows[is_kept], numbers[is_kept]
    return Column(
        rows, numbers, texts, np.flatnonzero(is_failed), any(map(is_zero_padded, cells.others))
    )


def is_zero_padded(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"0\d+", value))
