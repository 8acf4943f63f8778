"""A delimited file's layout: its header, and which of its rows hold data."""

import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, groupby, islice, takewhile
from statistics import median_low, mode
from typing import NamedTuple

from edge_decide import limits
from edge_decide.errors import DataError, counted, quoted, suggestion
from edge_decide.request.spelling import folded
from edge_decide_models.data.files.cells import is_number
from edge_decide_models.data.files.lines import Lines

_SEPARATORS = ",;\t|"
_HEADER_LINES = 500
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\s]*', re.IGNORECASE)
_HEADER_COMMENT = re.compile(r'^# *(?!of )(?=[\w"])')  # "#" and "# of cycles" are names
_LABEL_UNIT = re.compile(r"-*|[\[(].*[\])]|text|string|smp", re.IGNORECASE)
_READING = re.compile(r"[-+]?\d[-+\d:./, TZ]*")
_MEASURED = re.compile(r"\[[-\d].*\]|-?\d+([.,]\d+)? ?[^\s\d:]{1,5}")
"""A burst, or a number with its unit."""
_WORD = re.compile(r"[^\W\d]{3}")


_ANNOTATION = re.compile(r"#(group|datatype|default),")  # InfluxDB's
_BLOCK = 10_000


class Cells(NamedTuple):
    line: int
    last_line: int
    cells: list[str]
    width: int
    """Not counting blank cells at the end."""

    def cell(self, position: int | None) -> str:
        return self.cells[position] if position is not None and position < self.width else ""


IsHeader = Callable[[list[str]], bool]


def _row_at(lines: Lines, start: int, separator: str, *, as_header: bool = False) -> Cells:
    first = lines[start].lstrip("\ufeff")  # joined files have one at each join
    if as_header:
        first = _HEADER_COMMENT.sub("", first)
    if '"' in first or separator == " " or len(first) > limits.TEXT_CHARACTERS:
        # Unless strict, a stray quote swallows the rows up to the next quote without a word.
        text = chain([first], lines.starting_at(start + 1))
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
        cells, spans = next(reader, []), reader.line_num
    else:
        cells, spans = first.split(separator), 1
    cells = list(map(str.strip, cells))
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return Cells(start + 1, start + spans, cells, width)


def _openings(lines: Lines) -> dict[str, list[Cells]]:
    """The first rows, under each separator that the file may have."""
    opening = lines.opening(_HEADER_LINES)
    declared = _SEPARATOR_LINE.fullmatch(opening[0]) if opening else None
    found: dict[str, list[Cells]] = {}
    for separator in declared[1] if declared else f"{_SEPARATORS} ":
        rows = []
        for start in range(bool(declared), len(opening)):
            with suppress(csv.Error):
                rows.append(_row_at(lines, start, separator, as_header=True))
        if rows := [row for row in rows if row.width]:
            found[separator] = rows
    # Spaces part columns only where nothing else does, and every row has as many.
    if not declared and " " in found:
        spaced = [row.width for row in found[" "]]
        is_aligned = median_low(spaced) > 1 and spaced.count(mode(spaced)) > 0.8 * len(spaced)
        others = (rows for separator, rows in found.items() if separator != " ")
        if not is_aligned or any(median_low(row.width for row in rows) > 1 for rows in others):
            del found[" "]
    return found


def find_header(lines: Lines, source: str, label: str | None, other: IsHeader) -> tuple[Cells, str]:
    """The first row that names the label column, or else that `other` takes. With its separator."""
    key, openings = folded(label or ""), _openings(lines)
    candidates, guesses = [], []
    for separator, rows in openings.items():
        usual = median_low(row.width for row in rows)
        guesses.append(next(row for row in rows if row.width >= usual))
        naming = [at for at, row in enumerate(rows) if key and key in map(folded, row.cells)]
        recurs = len({tuple(rows[at].cells) for at in naming}) > 2
        for at in naming:
            row, above = rows[at], rows[at - 1]
            # The name can also be a value, as in `--label fault`, or be in the preamble.
            if row.line > guesses[-1].line and (
                any(map(_READING.fullmatch, row.cells))
                or (recurs and above.last_line + 1 == row.line and above.width == row.width)
            ):
                continue
            setting = row.width < max(2, min(3, usual)) and folded(row.cells[0]) == key
            echoed = at + 1 < len(rows) and rows[at + 1].cells[1:] == row.cells[1:]
            comment = echoed and lines[row.line - 1].startswith("#")
            candidates.append(((setting or comment, row), separator))
    taken = [
        (row, each) for each, rows in openings.items() for row in rows[:50] if other(row.cells)
    ]
    if taken and not any(
        rank[1].line <= taken[0][0].line and not rank[0] for rank, _ in candidates
    ):
        return taken[0]
    if candidates:
        rank, separator = min(candidates)
        return rank[-1], separator
    if not guesses:
        raise DataError("bad_data", f"{source} has no rows. It needs a header and rows under it")
    if label is None:
        return _above_the_numbers(openings, source)
    guess = max(guesses, key=lambda row: (row.width, -row.line))
    names = {name.lower(): name for name in guess.cells if name}
    raise DataError(
        "bad_data",
        f"{source} has no column {quoted(label)} in a header within its first {_HEADER_LINES} "
        f"lines. Line {guess.line} has {', '.join(map(quoted, list(names.values())[:40]))}"
        f"{', ...' * (len(names) > 40)}. For --label, {suggestion(label, names)}",
    )


def _above_the_numbers(openings: Mapping[str, list[Cells]], source: str) -> tuple[Cells, str]:
    """With no label to look for: the top one of the full rows of words just above the readings."""
    # A decimal comma is a false separator, which parts the rows but not their header.
    by_width = sorted(openings.items(), key=lambda each: -median_low(r.width for r in each[1]))
    for separator, rows in by_width:
        usual = median_low(row.width for row in rows)
        has_numbers = [
            any(map(_MEASURED.fullmatch, row.cells)) or any(map(is_number, row.cells))
            for row in rows
        ]
        is_data = [has and row.width >= usual for has, row in zip(has_numbers, rows, strict=True)]
        runs = [len(list(run)) * has for has, run in groupby(is_data)]
        start = sum(len(list(run)) for _, run in islice(groupby(is_data), runs.index(max(runs))))
        above = takewhile(lambda row: not any(map(is_number, row.cells)), reversed(rows[:start]))
        if full := [
            row
            for row in above
            if usual <= row.width <= usual + 1 and all(row.cells[1 : row.width])
        ]:
            is_own = [
                row for row in full[:3] if len({*row.cells}) >= usual and row.cells[0] != "TOA5"
            ]
            return (is_own or full)[-1], separator
    advice = "Put a row with the columns' names right above its readings"
    raise DataError("bad_data", f"{source} has no header. {advice}")


class Sheet:
    def __init__(self, lines: Lines, source: str, label: str | None, other: IsHeader) -> None:
        self._lines, self._source, self.noted = lines, source, lines.noted
        self.header, self.separator = find_header(lines, source, label, other)
        self._preamble = set()
        for number, text in enumerate(lines.opening(self.header.line - 1), 1):
            if text.strip(f"{_SEPARATORS} \r\n") and not _SEPARATOR_LINE.fullmatch(text):
                self.noted["skipped above the header"].append(number)
                self._preamble.add(text.lstrip("\ufeff").split(self.separator)[0].strip('" \r\n'))
        if _HEADER_COMMENT.match(lines[self.header.line - 1]):
            self.noted["read the header without its #"].append(self.header.line)
        self.names = self._titles = self.header.cells[: self.header.width]
        self._before_a_restart: set[int] = set()
        self._rest = self._body()
        self._first = list(islice(self._rest, _BLOCK + 1))
        if self._has_row_names():
            self.names = ["", *self.names]
        matches = [
            at for at, name in enumerate(self.names) if label and folded(name) == folded(label)
        ]
        matches = [at for at in matches if self.names[at] == (label or "").strip()] or matches
        self.label_at = matches[0] if matches else None
        repeated = [name for name, count in Counter(self.names).items() if name and count > 1]
        for name in repeated or [self.names[at] for at in matches[1:]]:
            problem = f"more than one column is named {quoted(name)}. Rename one"
            raise self.refusal(self.header.line, problem)
        self._units = self._unit_rows()
        labelled = [row for row in self._first if self._has_label(row)]
        self._usual = mode(len(row.cells) for row in labelled) if labelled else len(self.names)
        worded = sum(bool(_WORD.search(row.cells[0])) for row in labelled)
        self._starts_with_words = 2 * worded >= len(labelled)
        self._labels: set[str] = set()

    def blocks(self) -> Iterator[list[Cells]]:
        """The rows that hold data, some thousands at a time."""
        rows, self._first = self._first, []
        while len(rows) > _BLOCK:
            yield self._data(rows[:-1], is_last=False)
            self._lines.forget_before(rows[-1].line - 1)
            rows = [rows[-1], *islice(self._rest, _BLOCK)]
        yield self._data(rows, is_last=True)

    def refusal(self, line: int, problem: str) -> DataError:
        return DataError("bad_data", f"{self._source}, line {line}: {problem}")

    def _has_label(self, row: Cells) -> bool:
        return bool(row.cell(self.label_at)) or (
            self.label_at is None and row.width >= len(self.names) - 1
        )

    def _body(self) -> Iterator[Cells]:
        names, lines, latest = self._titles, self._lines, 0
        known, start = set(names), self.header.last_line
        while lines.has(start):
            text = lines[start]
            if text.startswith("#"):
                # "#N/A" or "#3 pump" can start a row, so only its cells tell it from a comment.
                is_short = text.count(self.separator) < len(names) - 1
                if text.startswith("# ") or is_short or _ANNOTATION.match(text):
                    start += 1
                    self.noted["skipped as # comments"].append(start)
                    continue
                self.noted["read as a row despite a leading #"].append(start + 1)
            row = self._row(start)
            start = row.last_line
            if not row.width:
                continue
            again = [_HEADER_COMMENT.sub("", row.cells[0]), *row.cells[1 : row.width]]
            # A logger that restarts may write its header on the end of a row that was cut.
            is_glued = len(names) > 2 and row.cells[: row.width][1 - len(names) :] == names[1:]
            if is_glued or again == names:
                self.noted["skipped as a repeated header"].append(row.line)
                self._before_a_restart.add(latest)
            elif again[0] in known and sorted(again) == sorted(names):
                problem = "the columns change their order here. Put them in one order"
                raise self.refusal(row.line, problem)
            else:
                latest = row.line
                yield row

    def _row(self, start: int) -> Cells:
        try:
            return _row_at(self._lines, start, self.separator)
        except csv.Error as error:
            if not self._lines[start].endswith(("\n", "\r")) and "limit" not in str(error):
                self.noted["skipped as cut off"].append(start + 1)
                return Cells(start + 1, start + 1, [], 0)
            problem = (
                'a quote is not closed at the end of its cell. Close it, and write a " inside '
                'a quoted cell as ""'
            )
            if "field limit" in str(error):
                problem = (
                    f"a cell is over the limit of {limits.TEXT_CHARACTERS} characters, or its "
                    "quote is never closed. Shorten the cell or close the quote"
                )
            raise self.refusal(start + 1, problem) from None

    def _has_row_names(self) -> bool:
        """R writes them, quoted or counting up, with no cell above them in the header."""
        rows = self._first
        if not rows or mode(row.width for row in rows) != len(self.names) + 1:
            return False
        firsts = [row.cells[0] for row in rows]
        counting = [str(number) for number in range(len(firsts) + 1)]
        in_quotes = all(self._lines[row.line - 1].startswith('"') for row in rows)
        distinct = len(set(firsts)) == len(firsts)
        return firsts in (counting[1:], counting[:-1]) or (in_quotes and distinct)

    def _unit_rows(self) -> list[list[str]]:
        """Up to two rows of words stand above the numbers, and again after each restart."""
        rows = self._first
        first = next((at for at, row in enumerate(rows) if any(map(is_number, row.cells))), 0)
        labels = {
            row.cell(self.label_at)
            for row in rows[first:]
            if row.cells not in [r.cells for r in rows[: min(first, 2)]]
        }

        def is_units(row: Cells) -> bool:
            label = row.cell(self.label_at)
            above = [row.cell(at) for at, cell in enumerate(rows[first].cells) if is_number(cell)]
            is_no_label = _LABEL_UNIT.fullmatch(label) or (
                label not in labels and sum(map(bool, above)) > 1
            )
            return bool(is_no_label) and any(above) and not any(map(_READING.fullmatch, row.cells))

        return [row.cells for row in rows[: min(first, 2)] if is_units(row)]

    def _data(self, rows: list[Cells], *, is_last: bool) -> list[Cells]:
        """Refuse a row whose cells may have moved. Drop a banner, a footer, or what was cut off."""
        width, kept, cut = len(self.names), [], list[int]()
        most = max(self._usual, width, len(self.header.cells))
        # LabVIEW names a last column, Comment, for which its rows have no cell.
        least = width - (self.names[-1] == "Comment")
        final = max((row.line for row in rows if self._has_label(row)), default=math.inf)
        for row in rows:
            count, has_label, first = len(row.cells), self._has_label(row), row.cells[0]
            if row.cells in self._units:
                self.noted["skipped as units"].append(row.line)
                continue
            # Spare blank cells can hide a shift, unless the label closes the row.
            spare = count <= most or self.label_at == width - 1
            enough = count >= least or (count > (self.label_at or width) and not has_label)
            fits = enough and row.width <= width and spare
            worded = not fits and _WORD.search(first)
            recurs = first in self._preamble and re.search(r"^\W*[^\W\d]|[^\W\d]{3}", first)
            is_banner = recurs and not (fits and self._starts_with_words)
            if fits and not is_banner:
                kept.append(row)
                continue
            is_ended = self._lines[row.last_line - 1].endswith(("\n", "\r"))
            footer = (
                is_last and row.line > final and (is_ended or first.lower().startswith("total"))
            )
            has_no_numbers = not has_label or not any(map(is_number, row.cells))
            remark = worded and not self._starts_with_words and has_no_numbers
            if is_banner or remark or (footer and (worded or not first)):
                self.noted["skipped as a remark or footer"].append(row.line)
            elif row.line in self._before_a_restart or not is_ended:
                self.noted["skipped as cut off"].append(row.line)
            elif count < least and len(cut) < len(rows) // 25:
                cut.append(row.line)
                self.noted["skipped as cut off"].append(row.line)
            else:
                remedy = "Add the missing cells, or delete the line"
                if count > width:
                    remedy = (
                        f"Put quotes round a cell holding {self.separator!r}, or name every column"
                    )
                cells = counted(row.width if row.width > width else count, "cell")
                raise self.refusal(
                    row.line, f"the row has {cells}; the header has {width}. {remedy}"
                )
        return self._without_cut_labels(kept)

    def _without_cut_labels(self, rows: list[Cells]) -> list[Cells]:
        """A power loss inside the last cell leaves the right number of cells."""
        is_unended = rows and self._lines[rows[-1].last_line - 1][-1:] not in "\r\n"
        if self.label_at != len(self.names) - 1:
            sizes = [len(row.cell(len(self.names) - 1)) for row in rows] if is_unended else []
            if len(sizes) > 20 and sizes[-1] < min(sizes[:-1]):
                self.noted["skipped as cut off"].append(rows.pop().line)
            return rows
        suspects = self._before_a_restart | ({rows[-1].line} if is_unended else set())
        self._labels |= {row.cell(self.label_at) for row in rows if row.line not in suspects}

        def is_cut(label: str) -> bool:
            return label not in self._labels and any(
                each.startswith(label) for each in self._labels
            )

        cut = {row.line for row in rows if row.line in suspects and is_cut(row.cell(self.label_at))}
        if cut:
            self.noted["skipped as cut off"] += sorted(cut)
        return [row for row in rows if row.line not in cut]
