"""A column's cells as numbers or as text, decided from the whole column."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from edge_decide import limits
from edge_decide.errors import DataError, quoted
from edge_decide.request.failures import NO_NUMBER, NO_READING_AMONG_NUMBERS
from edge_decide.vectors import Numbers

Value = str | float | None

_EMPTY_COLUMN = re.compile(rf"{NO_NUMBER.pattern}|#+|n/?a", re.IGNORECASE)
_IDENTIFIER = re.compile(r"0\d+|\d{16,}")
_CODE = re.compile(r"[A-Za-z]+[-_ ]?\d\w*|\d[\dA-Fa-f]*|0x\w+")
_EXCEL_TEXT = re.compile(r"""="([^"]*)"|'([-+=.]?\d[^']*)""")
_NUMBER = {
    mark: re.compile(
        r"(?![12]?\d?\d(?:\.[0-2]\d\d){3}$|0x)"  # an IP address or a hexadecimal code
        rf"(?P<sign>[-+\u2212\u2013]?)(?=[{mark}]?\d)"
        rf"(?P<whole>[1-9]\d{{0,2}}(?:[{other}\s'\u2019]\d{{3}})+|\d*)"
        rf"(?:[{mark}](?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d+)?"
        r"\s*(?P<unit>(?:[^\W\d]|[%‰°℃℉])[\w%°/·]{0,7})?"
    )
    for mark, other in (".,", ",.")
}


_PLAIN = {
    mark: re.compile(rf"-?(?:0|[1-9][0-9]{{0,14}})(?:[{mark}][0-9]+)?(?:[eE][-+]?[0-9][0-9]?)?")
    for mark in ".,"
} | {"": re.compile(r"-?(?:0|[1-9][0-9]{0,14})")}
_SHOWS_ITS_MARK = re.compile(r"[.,](\d\d?|\d{4,})\b|\b(0|\d{4,})[.,]")
_FEW_CELLS = 200
_PREFIXES = {"n": -9, "µ": -6, "μ": -6, "u": -6, "m": -3, "": 0, "k": 3, "K": 3, "M": 6, "G": 9}


def unwrapped(cell: str) -> str:
    """Without the ="007" or '007 by which Excel keeps a number as text."""
    match = _EXCEL_TEXT.fullmatch(cell)
    return (match[1] or match[2] or "").strip() if match else cell


def _number(text: str, mark: str) -> tuple[float, str] | None:
    """The value and its unit, with `mark` as the decimal mark."""
    match = _NUMBER[mark].fullmatch(text)
    if not match:
        return None
    sign, whole, fraction, exponent, unit = match.groups("")
    digits = whole if whole.isdecimal() else re.sub(r"\D", "", whole)
    value = float(f"{digits}.{fraction}{exponent}")
    return (value if sign in "+" else 0.0 - value), unit


def is_number(text: str) -> bool:
    return any((number := _number(text, mark)) and not number[1] for mark in ".,")


@dataclass(frozen=True)
class Values:
    """A column, with one entry for each row."""

    numbers: Numbers
    """NaN where the cell holds none."""
    codes: NDArray[np.int32] | None
    """For any other cell, its place in `others`. None if every cell is a number."""
    others: Sequence[Value]
    """A text, an empty one for a blank cell, or None for a failed reading."""

    def at(self, row: int) -> Value:
        if self.codes is None or self.codes[row] < 0:
            return float(self.numbers[row])
        return self.others[int(self.codes[row])]


class CellColumn:
    """Takes in a column's cells block by block, and at the end decides what they are.

    Plain numbers go straight into an array. Each other text is kept, and looked at, once.
    """

    def __init__(self, source: str, name: str, *, is_wanted: bool) -> None:
        self.source, self.name, self.is_wanted = source, name, is_wanted
        self._numbers: list[Numbers] = []
        self._codes: list[NDArray[np.int32] | None] = []
        self._texts = {"": 0}
        self._first_line: dict[str, int] = {}
        self._counts: Counter[str] = Counter()
        """Of the kept texts in labelled rows."""
        self._plain: Counter[str] = Counter()
        """How many plain numbers came, by their decimal mark or with none."""
        self.unwrapped = 0

    def add(self, cells: Sequence[str], lines: Sequence[int | None], separator: str) -> None:
        """The line of a row that has no label is None."""
        mark = _plain_mark(cells, separator) if self.is_wanted else None
        rest: Sequence[int] = range(len(cells))
        numbers, codes = np.full(len(cells), np.nan), np.full(len(cells), -1, np.int32)
        if mark is not None and _are_all_plain(joined := "\n".join(cells), mark, len(cells)):
            numbers, rest = np.fromstring(joined.replace(",", "."), sep="\n"), ()
            self._plain[mark] += len(cells)
        elif mark is not None:
            is_plain = np.fromiter(map(bool, map(_PLAIN[mark].fullmatch, cells)), bool, len(cells))
            plain = compress(cells, is_plain.tolist())
            numbers[is_plain] = list(
                map(float, (c.replace(",", ".") for c in plain) if mark == "," else plain)
            )
            self._plain[mark] += int(is_plain.sum())
            rest = np.flatnonzero(~is_plain).tolist()
        for at in rest:
            text, line = cells[at], lines[at]
            if self.is_wanted and text[:1] in "='" and text != unwrapped(text):
                text, self.unwrapped = unwrapped(text), self.unwrapped + 1
            codes[at] = self._texts.setdefault(text, len(self._texts))
            if text and line is not None:
                self._counts[text] += 1
                self._first_line.setdefault(text, line)
        self._numbers.append(numbers)
        self._codes.append(codes if rest else None)

    @property
    def is_empty(self) -> bool:
        return len(self._texts) == 1 and not self._plain.total()

    def look(self) -> None:
        """Once all cells are in."""
        counts = self._counts
        for text in (
            text for text in counts if self.is_wanted and len(text) > limits.TEXT_CHARACTERS
        ):
            problem = (
                f"has {len(text)} characters; the limit is {limits.TEXT_CHARACTERS}. Shorten it"
            )
            raise self._refusal(text, f"{problem}, or leave the column out with --ignore")
        self._failed = {text for text in counts if NO_READING_AMONG_NUMBERS.fullmatch(text)}
        self.ambiguous: list[str] = []
        units = Counter({"": self._plain.total()})
        marks = Counter({mark: count for mark, count in self._plain.items() if mark})
        words = []
        for text, count in counts.items():
            point = _number(text, ".")
            comma = _number(text, ",") if "." in text or "," in text else point
            if number := point or comma:
                units[number[1]] += count
                if not (point and comma):
                    marks["." if point else ","] += count
                elif point != comma:
                    self.ambiguous.append(text)
            if (not number or number[1]) and text not in self._failed:
                words.append(text)
        self._powers = _powers_of_ten(+units)
        self.numbers = sum(units[unit] for unit in self._powers)
        whole = not (marks or self.ambiguous)
        self._identifiers = whole and any(map(_IDENTIFIER.fullmatch, counts))
        codes = whole and "" in self._powers and any(map(_CODE.fullmatch, words))
        self._total = counts.total() + self._plain.total()
        self.is_numeric = not (self._identifiers or codes) and self._mostly_numbers()
        self.mark = marks.most_common(1)[0][0] if marks and self.is_numeric else None

    def _mostly_numbers(self) -> bool:
        if not self.numbers:
            return all(map(_EMPTY_COLUMN.fullmatch, self._counts))
        return self._total - self.numbers - self._failures() < self.numbers

    def _failures(self) -> int:
        return sum(self._counts[text] for text in self._failed)

    def read(self, file_mark: str | None) -> Values:
        """`file_mark` decides where the column itself shows no decimal mark."""
        if self.is_wanted and self.is_numeric:
            self.mark = self.mark or (file_mark if self.ambiguous else ".")
            if not self.mark:
                advice = "Give the decimal mark: --decimal . or --decimal ,"
                raise self._refusal(self.ambiguous[0], f"may be a decimal or thousands. {advice}")
        others = list(map(self._value, self._texts))
        numbers, blocks = (
            np.concatenate(self._numbers),
            zip(self._numbers, self._codes, strict=True),
        )
        codes = np.concatenate(
            [np.full(len(n), -1, np.int32) if c is None else c for n, c in blocks]
        )
        self._numbers, self._codes = [], []
        as_numbers = np.array([each if isinstance(each, float) else np.nan for each in others])
        numbers[codes >= 0] = as_numbers[codes[codes >= 0]]
        codes[~np.isnan(numbers)] = -1
        return Values(numbers, codes if (codes >= 0).any() else None, others)

    def _value(self, text: str) -> Value:
        if not (text and self.is_wanted):
            return text
        if not (self.is_numeric and self.mark):
            return text.lower() if text.lower() in ("true", "false") else text
        number = _number(text, self.mark)
        if number and number[1] in self._powers:
            value = float(f"{number[0] * 10.0 ** self._powers[number[1]]:.15g}")
            return value if math.isfinite(value) else None
        if text in self._failed or text not in self._counts:
            return None
        if not re.match(r"\W*\d", text):  # the survey decides whether such a word is a state
            return text
        advice = f"Fix the cell, or leave the column out with --ignore {quoted(self.name)}"
        raise self._refusal(text, f"is not a number like the others. {advice}")

    def remarks(self) -> dict[str, int]:
        """What `read` interpreted, with the number of cells of each kind."""
        wrapped = {'read without Excel\'s ="..." or leading apostrophe': self.unwrapped}
        if not self.is_numeric:
            mixed = self._identifiers or self.numbers * 5 >= self._total
            return wrapped | {
                "numbers kept as text, being identifiers or among words": mixed * self.numbers
            }
        grouped = rf"\d[\s'\u2019{',' if self.mark == '.' else '.'}]\d"
        commas = self._matching(",") + self._plain[","] if self.mark == "," else 0
        unit = min(self._powers, key=len, default="")
        return wrapped | {
            "read with a decimal comma": commas,
            "read with thousands separators": self._matching(grouped),
            f"converted to {unit}"
            if len(self._powers) > 1
            else "read without the unit that they carry": self.numbers * bool(unit),
            "failed readings (NaN, #N/A and the like)": self._failures(),
        }

    def _matching(self, pattern: str) -> int:
        return sum(self._counts[text] for text in filter(re.compile(pattern).search, self._counts))

    def _refusal(self, text: str, problem: str) -> DataError:
        place = f"{self.source}, line {self._first_line[text]}"
        return DataError(
            "bad_data", f"{place}: {quoted(text)} in column {quoted(self.name)} {problem}"
        )


def _are_all_plain(joined: str, mark: str, count: int) -> bool:
    """One match over a whole block is quicker than one for each cell."""
    pattern = f"(?:{_PLAIN[mark].pattern}\n)*"
    return joined.count("\n") == count - 1 and bool(re.fullmatch(pattern, f"{joined}\n"))


def _plain_mark(cells: Sequence[str], separator: str) -> str | None:
    """For a block of plain numbers, the decimal mark that it shows. "" for whole numbers."""
    if len(cells) < _FEW_CELLS:
        return None
    some = cells[:: len(cells) // 100]
    for mark in ("", ".", ","):
        plain = list(filter(_PLAIN[mark].fullmatch, some))
        is_shown = not mark or mark + separator == ".," or any(map(_SHOWS_ITS_MARK.search, plain))
        is_whole = mark or not any("." in cell or "," in cell for cell in cells)
        if 2 * len(plain) > len(some) and is_shown and is_whole:
            return mark
    return None


def _powers_of_ten(units: Counter[str]) -> dict[str, int]:
    """The commonest unit, and any that differ by a prefix, as Grafana writes W and kW."""
    if not units:
        return {}
    [(commonest, _)] = units.most_common(1)
    for base in filter(None, (commonest[1:], commonest)):
        related = {
            prefix + base: power for prefix, power in _PREFIXES.items() if prefix + base in units
        }
        if len(related) > 1 and commonest in related:
            return related
    return {commonest: 0}
