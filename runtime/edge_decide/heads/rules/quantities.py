"""Finding the numbers in a text, each with its unit."""

import re
from collections.abc import Iterator
from fractions import Fraction

from msgspec import Struct

from edge_decide.heads.rules.units import Unit, rate, unit_named

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SPELLED = {word: at for at, word in enumerate(_SMALL.split())}
_SPELLED |= {word: 20 + 10 * at for at, word in enumerate(_TENS.split())}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 1_000_000}
_SHARES = {"half": 50, "a quarter": 25, "one quarter": 25, "three quarters": 75}
_WORD, _SCALE = "|".join([*_SPELLED, *_SCALES]), "|".join(_SCALES)
_NUMBER = re.compile(
    rf"""(?:(?<![\w.])|(?<=\.\.))(?<![a-z]-(?=\d))(?:
        (?P<clock>[012]?\d:[0-5]\d)(?![\d:])(?:\ ?(?P<noon>[ap]m)\b)?
      | (?P<sign>(?<![\d%°])[-\u2212+]|(?<![\d%°]\ )(?<!\S)\u2013|minus\ )?(?:
          (?P<digits>(?:[1-9]\d{{0,2}}(?:,\d{{3}}){{1,6}}(?!\d)|[1-9]\d?(?:\ 000){{1,3}}(?!\d)|0,\d+
            |\d{{1,18}}|(?=\.\d))
            (?:\.\d{{1,18}}|,\d\d?(?![\d,])|/[1-9]\d?(?![\d.]))?(?:e[-+]?\d\d?)?)(?!\d|\.\d)
          (?:(?P<scale>(?-i:k)|\ (?:{_SCALE}))\b)?
        | (?P<share>{"|".join(_SHARES)})(?:\ of)?(?P<of_one>\ an?)?\b
        | (?P<words>(?:{_WORD})(?:(?:[ -]|(?<=hundred)\ and\ )(?:{_WORD})){{0,6}}|twice)\b
        | (?P<one>an?)(?=\ [a-z]{{3}})
        | (?:(?<=below\ )|(?<=above\ ))(?P<freezing>freezing)
      )(?P<half>\ and\ a\ half)?
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_NAME = r"(?:%|[°º]|[^\W\d_]{1,12}[23²³]?(?![^\W_]))"
_UNIT = re.compile(rf"[ -]?({_NAME})( ?{_NAME})?")
_PER = re.compile(
    rf"(?:(?: [a-z]+)?(?: ?/ ?| per | an? (?=hour|minute|second|day)))({_NAME})", re.IGNORECASE
)
_ALSO_WORDS = re.compile(
    r" (?:(?:in|a|us)(?= (?!(?:now|and|or|to|deep|long|high|wide|thick)\b)\w)"
    r"|second(?= \w)(?! (?:or|and|to)\b))"
)
CLOCK = Unit("time of day")


class Quantity(Struct, frozen=True):
    value: Fraction
    unit: Unit | None
    start: int
    end: int

    def in_unit(self, unit: Unit | None) -> Fraction:
        """A bare number is taken to be in the unit that it is compared with."""
        return self.unit.convert(self.value, unit) if self.unit and unit else self.value


def quantities_in(text: str) -> list[Quantity]:
    found: list[Quantity] = []
    # After a unit, a dash is that of a range, as in "2 kg-5 kg".
    for each in _each_in(re.sub(r"(\d ?(?![eE]-)[a-zA-Z]{1,4})-(?=\d)", "\\1\u2013", text)):
        last = found[-1] if found else None
        if last and each.start < last.end:
            continue
        is_next = last and text[last.end : each.start] in ("", " ", " and ")[: 2 + (last.value > 0)]
        if last and is_next and last.unit and each.unit and _is_finer(each.unit, last.unit):
            value = last.value + each.in_unit(last.unit)  # as in "1 h 20 min"
            found[-1] = Quantity(value, last.unit, last.start, each.end)
        else:
            found.append(each)
    return found


def unit_of_key(words: list[str]) -> tuple[Unit | None, list[str]]:
    """From a name such as "speed m s" or "hours since wash". Also gives the other words."""
    if len(words) > 1 and (last := unit_named(words[-1])):
        before = words[:-1]
        if before[-1].lower() == "per":
            above = unit_named(before[-2]) if len(before) > 1 else None
            return rate(above, last), before[: -2 if above else -1]
        if both := unit_named(" ".join(words[-2:])):
            return both, words[:-2]
        above = (
            unit_named(before[-1])
            if before[-1].lower() not in ("in", "a", "c", "d", "f", "n")
            else None
        )
        if above and last.dimension in ("time", "volume", "area", "length") and above != last:
            return rate(above, last), before[:-1]
        return last, before
    for at, word in enumerate(words):
        if len(word) > 2 and word.lower() != "min" and (unit := unit_named(word)):
            return unit, words[:at] + words[at + 1 :]
    return None, words


def _is_finer(unit: Unit, other: Unit) -> bool:
    return unit.dimension == other.dimension in ("time", "length") and unit.size < other.size


def _each_in(text: str) -> Iterator[Quantity]:
    for number in _NUMBER.finditer(text):
        if number["clock"]:
            hours, minutes = map(int, number["clock"].split(":"))
            if number["noon"]:
                hours = hours % 12 + 12 * (number["noon"].lower() == "pm")
            yield Quantity(hours + Fraction(minutes, 60), CLOCK, *number.span())
            continue
        if number["freezing"]:
            yield Quantity(Fraction(0), unit_named("c"), *number.span())
            continue
        unit, end = _unit_at(text, number.end())
        if number["share"]:
            value = Fraction(_SHARES[number["share"].lower()], 100 if unit else 1)
            if not (unit or text.startswith(" full", end)):
                continue
            unit = unit or unit_named("%")
        elif number["one"]:
            value = Fraction(1)
            if unit is None or unit.dimension.startswith("/"):
                continue
        elif number["digits"]:
            if end == number.end() and text[end : end + 1].isalpha():  # a code, or "3rd"
                continue
            digits = re.sub(r"(?<!^0),(?=\d{3})| ", "", number["digits"]).replace(",", ".")
            scale = _SCALES.get(
                (number["scale"] or "").strip().lower(), 1000 if number["scale"] else 1
            )
            value = (Fraction(digits) if "/" not in digits else _ratio(digits)) * scale
        else:
            value = Fraction(_spelled(number["words"].lower()))
        value += Fraction(bool(number["half"]), 2)
        is_negative = number["sign"] not in (None, "+") or text.startswith(" below zero", end)
        if text.startswith(" below zero", end):
            end += len(" below zero")
        yield Quantity(-value if is_negative else value, unit, number.start(), end)


def _ratio(digits: str) -> Fraction:
    above, _, below = digits.partition("/")
    return Fraction(above) / Fraction(below)


def _spelled(words: str) -> int:
    total = part = 0
    for word in re.split(r"[ -]", words):
        if word in ("thousand", "million"):
            total, part = total + (part or 1) * _SCALES[word], 0
        elif word in _SCALES:
            part = (part or 1) * _SCALES[word]
        else:
            part += 2 if word == "twice" else _SPELLED.get(word, 0)
    return total + part


def _unit_at(text: str, at: int) -> tuple[Unit | None, int]:
    unit = None
    if (named := _UNIT.match(text, at)) and not _ALSO_WORDS.match(text, at):
        if named[2] and (unit := unit_named(named[1] + named[2])):
            at = named.end()
        elif unit := unit_named(named[1]):
            at = named.end(1)
    if (per := _PER.match(text, at)) and (below := unit_named(per[1])):
        return rate(unit, below), per.end()
    return unit, at
