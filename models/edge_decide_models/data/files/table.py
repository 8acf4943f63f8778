"""A delimited file as columns of values, with a label for each row."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, TextIO

from edge_decide.errors import DataError, counted, quoted, suggestion
from edge_decide.request.spelling import folded
from edge_decide_models.data.files import long_form
from edge_decide_models.data.files.cells import CellColumn, Value, Values, unwrapped
from edge_decide_models.data.files.lines import Lines
from edge_decide_models.data.files.sheet import Cells, Sheet

_PAIR = re.compile(
    r"([^\W\d][^:=,;\t]*?)\s*[:=]\s*(\d[-\d T]*:\d\d:[\d.]+|[^:=,;\t]*?)"
    r"\s*(?:[,;\t]\s*|\s(?=[^\W\d]\S*[:=])|$)"
)
# Each logger is known by the first titles, and keeps columns of its own that match the second.
_OWN_COLUMNS = {
    ("result", "table"): r"|result|table|_start|_stop|_measurement",
    ("Millitm", "Marker"): r"Millitm|Marker|Sts_\d+",
    ("X_Value", "Comment"): r"Comment|X_Value_\d+",
}


@dataclass(frozen=True)
class Table:
    lines: list[int]
    """The physical line where each row starts."""
    labels: list[str]
    columns: dict[str, Values]
    notes: list[str]
    """One line for each kind of thing that was passed over or interpreted."""

    def values_at(self, row: int) -> dict[str, Value]:
        """A blank cell is left out. None is a failed reading in a column of numbers."""
        values = {name: column.at(row) for name, column in self.columns.items()}
        return {name: value for name, value in values.items() if value != ""}


def read_table(
    file: TextIO,
    source: str,
    label: str | None,
    *,
    decimal: Literal[".", ","] | None = None,
    wanted: Callable[[str], bool] = lambda name: True,
) -> Table:
    """`file` is opened with newline="". Columns that are not wanted stay raw text."""
    lines = Lines(file, source)
    names, blocks, separator = _layout(lines, source, label)
    label_at = _label_at(names, label, source)
    own = "|".join(kind for titles, kind in _OWN_COLUMNS.items() if {*titles} <= {*names})
    skipped = [name for name in names if own and re.fullmatch(own, name)]
    titles = {at: name.lstrip(";") or f"column {at + 1}" for at, name in enumerate(names)}
    found = {
        at: CellColumn(source, title, is_wanted=wanted(title))
        for at, title in titles.items()
        if at != label_at and names[at] not in skipped
    }
    numbers, labels, spellings = [], [], dict[str, str]()
    for rows in filter(None, blocks):
        cells = list(zip_longest(*[row.cells[: len(names)] for row in rows], fillvalue=""))
        cells += [("",) * len(rows)] * (len(names) - len(cells))
        own_labels = cells[label_at] if label_at is not None else ("",) * len(rows)
        labels += [spellings.setdefault(each, unwrapped(each)) for each in own_labels]
        numbers += [row.line for row in rows]
        labelled = [
            r.line if each or label_at is None else None
            for r, each in zip(rows, own_labels, strict=True)
        ]
        for at, column in found.items():
            column.add(_by_status(cells, names, at), labelled, separator)
    nameless = [at for at in found if not names[at]]
    columns = [
        column
        for at, column in found.items()
        if numbers and not (at in nameless and column.is_empty)
    ]
    if any(not found[at].is_empty for at in nameless):
        lines.noted["named a nameless column by its position"].append(numbers[0] - 1)
    notes = [
        f"{what}: {counted(len(at), 'line')}, starting at line {at[0]}"
        for what, at in lines.noted.items()
    ]
    notes += [f"skipped the logger's own columns {quoted(skipped)}"] * bool(skipped)
    values = _read(columns, decimal, separator, notes)
    return Table(numbers, labels, values, notes)


def _layout(
    lines: Lines, source: str, label: str | None
) -> tuple[list[str], Iterable[list[Cells]], str]:
    if pairs := _as_pairs(lines):
        return pairs[0], [pairs[1]], ","
    sheet = Sheet(lines, source, label, lambda cells: bool(long_form.positions(cells)))
    if sheet.label_at is None and long_form.positions(sheet.names):
        names, rows = long_form.widened(sheet)
        return names, [rows], sheet.separator
    return sheet.names, sheet.blocks(), sheet.separator


def _label_at(names: list[str], label: str | None, source: str) -> int | None:
    if label is None:
        return None
    matches = [at for at, name in enumerate(names) if folded(name) == folded(label)]
    if not matches:
        advice = f"For --label, {suggestion(label, names)}"
        raise DataError("bad_data", f"{source} has nothing named {quoted(label)}. {advice}")
    return next((at for at in matches if names[at] == label.strip()), matches[0])


def _as_pairs(lines: Lines) -> tuple[list[str], list[Cells]] | None:
    """As a board prints them for the serial plotter: `level:1.27,temp:9.1`."""

    def pairs_in(line: str) -> dict[str, str]:
        found, text = list(_PAIR.finditer(line.strip()[:10_000])), line.strip()
        is_whole = len(found) > 1 and sum(len(each[0]) for each in found) == len(text)
        return {each[1]: each[2] for each in found} if is_whole else {}

    opening = [line for line in lines.opening(100) if line.strip()]
    if not opening or sum(":" in line or "=" in line for line in opening) <= len(opening) / 2:
        return None
    [(usual, count)] = Counter(tuple(pairs_in(line)) for line in opening).most_common(1)
    if not usual or count < len(opening) / 3:
        return None
    rows: list[Cells] = []
    names = dict.fromkeys(usual)
    for number, line in enumerate(lines.starting_at(0), 1):
        found = pairs_in(line)
        is_ended = line.endswith(("\n", "\r")) or any(
            row.cells[len(usual) - 1] == found.get(usual[-1]) for row in rows
        )
        if found.keys() >= {*usual} and is_ended:
            names |= dict.fromkeys(found)
            rows.append(Cells(number, number, [found.get(name, "") for name in names], len(names)))
        elif line.strip():
            lines.noted["skipped, as cut off or with other names"].append(number)
    return list(names), rows


def _by_status(cells: Sequence[Sequence[str]], names: list[str], at: int) -> Sequence[str]:
    """FactoryTalk's status is blank for a good value, and a letter for a stale or failed one."""
    if not re.fullmatch(r"Sts_\d+", "".join(names[at + 1 : at + 2])):
        return cells[at]
    return ["null" if status else cell for cell, status in zip(*cells[at : at + 2], strict=True)]


def _read(
    columns: list[CellColumn], decimal: str | None, separator: str, notes: list[str]
) -> dict[str, Values]:
    for column in columns:
        column.look()
    shown = {column.mark for column in columns if column.mark}
    file_mark = decimal or (min(shown) if len(shown) == 1 else None)
    values, remarks = {}, defaultdict[str, dict[str, int]](dict)
    for column in columns:
        mark = file_mark
        # 1.234 is in doubt only where semicolons or other columns hint at decimal commas.
        pointed = column.ambiguous and not any("," in text for text in column.ambiguous)
        if pointed and not (mark or shown or column.mark or separator == ";"):
            mark = "."
            if separator != "," and column.is_wanted:
                remarks["read with a decimal point (see --decimal)"][column.name] = column.numbers
        values[column.name] = column.read(mark)
        for remark, count in column.remarks().items() if column.is_wanted else ():
            if count:
                remarks[remark][column.name] = count
    notes += [
        f"{what}: {counted(sum(counts.values()), 'cell')} in {quoted(list(counts))}"
        for what, counts in remarks.items()
    ]
    return values
