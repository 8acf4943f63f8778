"""A limit or a range in a text, such as "at most 5 kg" or "450 g ± 3 g"."""

import re
from fractions import Fraction

from msgspec import Struct, structs

from edge_decide.heads.rules.quantities import Quantity, quantities_in
from edge_decide.heads.rules.units import Unit

_MORE = """more|greater|higher|larger|bigger|hotter|warmer|longer|faster|quicker|heavier|deeper
|wider|taller|older|thicker|louder|brighter|wetter|further|farther|later|stronger|fuller|steeper
|harder|better"""
_LESS = """less|fewer|lower|smaller|colder|cooler|shorter|slower|lighter|shallower|narrower|younger
|thinner|quieter|dimmer|darker|drier|closer|nearer|earlier|weaker|sooner|softer"""
_MORE, _LESS = _MORE.replace("\n", ""), _LESS.replace("\n", "")
_GAP = rf"(?: (?!(?:{_MORE}|{_LESS})\b)[\w-]+){{0,3}}?"
_BEFORE = {
    ">=": r">=|=>|≥|at (?:or|and) (?:above|over)|at least|min(?:imum)?(?: of)?|reach(?:e[sd]|ing)?"
    r"|hits?|made|meets?|after|every|from|for|enough for"
    rf"|(?:(?:{_MORE}) than|above|over) or equal to|equal to or (?:(?:{_MORE}) than|above|over)",
    "<=": r"<=|=<|≤|at (?:or|and) (?:below|under)|at most|max(?:imum)?(?: of)?|up to|down to|within"
    r"|(?:fall|drop)(?:s|en|ped)? to"
    rf"|(?:(?:{_LESS}) than|below|under) or equal to|equal to or (?:(?:{_LESS}) than|below|under)",
    "!=": r"!=|<>|≠|other than",
    ">": rf">|above|over|beyond|past|pass(?:e[sd])?|exceed(?:s|ed|ing)?|in excess of|tops?|topped"
    rf"|upwards of|north of|(?:{_MORE}){_GAP} than",
    "<": rf"<|below|under(?:neath)?|beneath|short of|shy of|before|inside|(?:{_LESS}){_GAP} than",
    "=": r"==?|exactly|equals?(?: to)?",
}
_AFTER = {
    ">=": r"\+|plus|min(?:imum)?|upwards?|at least"
    rf"|(?:or|and|&) (?:{_MORE}|above|over|up|beyond)",
    "<=": rf"max(?:imum)?|at most|tops|(?:or|and|&) (?:{_LESS}|below|under|down)",
}
_SIGNS = {f"s{at}": sign for at, sign in enumerate(_BEFORE)}
COMPARATOR = re.compile(
    "(?<![a-z])(?:"
    + "|".join(f"(?P<s{at}>{each})" for at, each in enumerate(_BEFORE.values()))
    + ")(?![a-z])"
)
_LEAD = re.compile(
    rf"{COMPARATOR.pattern}(?: (?:the|its|their|a|an|our|about|just)(?: [a-z]+ of)?)? ?$"
)
_TRAIL = re.compile(
    rf"(?: [a-z]+){{0,2}}? ?(?:(?P<more>{_AFTER['>=']})|{_AFTER['<=']})(?![a-z/])(?! ?-?\d)"
)
_SPREAD = re.compile(r" ?\(?(?:±|\+/?-|plus or minus|give or take) ?")
_TO = re.compile(
    r" ?(?:(?P<open>(?:up )?to (?:under|below|less than|<))"
    r"|[-\u2013\u2014]|\.\.+|(?:up )?to|through) ?"
)
_DENIAL = re.compile(
    r"(?:\bnot|\bno|\bnever|n['\u2019]t|\bcannot)"
    r"(?: (?:be|been|go|get|yet|drop|fall|rise|run|any|longer"
    r"|between|within|in|the|range|from)\w*){0,4} $"
)
_OUTSIDE = re.compile(r"\b(?:outside|out of)(?: (?:of|the|its|range|band|spec|limits|window))* $")
_WEAK = re.compile(r"after|every|from|for|before|made|within|inside|pass|down to|up to|min|max")
_RELATIVE = re.compile(
    rf" (?:(?:above|below|over|under|off|from) \w|(?:{_MORE}|{_LESS}) than"
    r"|of (?:the |its )?(?:rated|nominal|max|limit|set|target))"
)
_CHANGE = re.compile(
    r"\b(?:ris|rose|f[ae]ll|drop|gone|chang|differ|increas|decreas|gain|drift|exceed)\w*.* by $"
)


class Bound(Struct, frozen=True):
    """An interval. An end that is None is open without limit."""

    unit: Unit | None
    low: Fraction | None = None
    high: Fraction | None = None
    has_low: bool = True
    has_high: bool = True
    is_outside: bool = False
    is_weak: bool = False
    """Its wording also serves for other things, as "after 5" and "pump 2" do."""
    is_relative: bool = False
    """It is of a difference, as in "5 C above the setpoint"."""

    def side(self, value: Fraction) -> int:
        """-1 below the interval, 0 in it and 1 above it."""
        if self.low is not None and (value < self.low or (value == self.low and not self.has_low)):
            return -1
        return int(
            self.high is not None
            and (value > self.high or (value == self.high and not self.has_high))
        )

    def holds(self, quantity: Quantity) -> bool:
        return (self.side(quantity.in_unit(self.unit)) == 0) != self.is_outside

    def is_inside(self, other: "Bound") -> bool:
        if self.is_outside or other.is_outside or self == other:
            return False
        ends = [(self.low, other.low), (self.high, other.high)]
        return all(
            theirs is None if own is None else other.holds(Quantity(own, self.unit, 0, 0))
            for own, theirs in ends
        )


class Stated(Struct, frozen=True):
    bound: Bound
    start: int
    end: int


def limit(sign: str, quantity: Quantity) -> Bound:
    if sign == "!=":
        return Bound(quantity.unit, quantity.value, quantity.value, is_outside=True)
    low, high = (quantity.value if way in sign or sign == "=" else None for way in "><")
    return Bound(quantity.unit, low, high, "=" in sign, "=" in sign)


def sign_of(comparator: re.Match[str], unit: Unit | None) -> str:
    sign = _SIGNS[str(comparator.lastgroup)]
    return _turned(sign, comparator[0], unit)


def is_denied(before: str) -> bool:
    return bool(_DENIAL.search(before[-40:]))


def bounds_in(text: str) -> list[Stated]:
    """A bare number gives a weak bound of that very value."""
    found: list[Stated] = []
    quantities, lower = quantities_in(text), "".join(letter.lower()[0] for letter in text)
    while quantities:
        first = quantities.pop(0)
        begin = found[-1].end if found else 0
        stated = _range(lower, begin, first, quantities[0]) if quantities else None
        if stated:
            quantities.pop(0)
        stated = stated or _one_sided(lower, begin, first)
        bound, before = stated.bound, lower[begin : stated.start]
        denial = _DENIAL.search(before[-40:])
        is_range = bound.low is not None and bound.high is not None
        bound = structs.replace(
            bound,
            is_outside=bound.is_outside ^ bool(denial) ^ bool(is_range and _OUTSIDE.search(before)),
            is_relative=bool(_RELATIVE.match(lower, stated.end) or _CHANGE.search(before[-60:])),
        )
        if denial:
            stated = structs.replace(stated, start=stated.start - len(denial[0]))
        joined = (
            found
            and re.fullmatch(r",? ?(?:and|but|or)? ?", before)
            and _joined(found[-1].bound, bound, before)
        )
        if joined:
            found[-1] = Stated(joined, found[-1].start, stated.end)
        else:
            found.append(Stated(bound, stated.start, stated.end))
    return found


def _turned(sign: str, words: str, unit: Unit | None) -> str:
    """What is faster than 5 seconds takes less."""
    if unit and unit.dimension == "time" and re.search("faster|quicker|slower", words):
        return sign.translate(str.maketrans("<>", "><"))
    return sign


def _one_sided(text: str, begin: int, quantity: Quantity) -> Stated:
    lead = _LEAD.search(text, max(begin, quantity.start - 60), quantity.start)
    is_weak = bool(lead and _WEAK.match(lead[0]))
    if (trail := _TRAIL.match(text, quantity.end)) and (is_weak or not lead):
        sign = _turned(">=" if trail["more"] else "<=", trail[0], quantity.unit)
        return Stated(limit(sign, quantity), quantity.start, trail.end())
    if spread := re.search(
        r"(?:±|\+/-) ?$", text[begin : quantity.start + 1].rstrip("0123456789.")
    ):
        width = abs(quantity.value)
        return Stated(Bound(quantity.unit, -width, width), begin + spread.start(), quantity.end)
    if lead:
        bound = limit(sign_of(lead, quantity.unit), quantity)
        return Stated(
            structs.replace(bound, is_weak=lead[0].startswith(("for", "from"))),
            lead.start(),
            quantity.end,
        )
    return Stated(structs.replace(limit("=", quantity), is_weak=True), quantity.start, quantity.end)


def _range(text: str, begin: int, first: Quantity, second: Quantity) -> Stated | None:
    between, before = text[first.end : second.start], text[begin : first.start]
    unit = first.unit or second.unit
    if _SPREAD.fullmatch(between) or between.endswith("+/"):
        return around(first, second, first.start, second.end)
    if between.strip() == "of" and before.endswith("within "):
        return around(second, first, first.start - len("within "), second.end)
    if first.unit and second.unit and not first.unit.fits(second.unit):
        return None
    low, high = first.value, second.in_unit(unit)
    to = _TO.fullmatch(between)
    is_pair = between == " or " and high == low + 1
    if not (to or is_pair or (between == " and " and before.endswith("between "))):
        return None
    over = re.search(r"(?:over|above|more than|>) ?$", before)
    is_open = bool(to and to["open"])
    bound = Bound(unit, min(low, high), max(low, high), not over, not is_open)
    if low > high and unit and unit.dimension == "time of day":  # through midnight
        return Stated(Bound(unit, high, low, False, False, True), first.start, second.end)
    return Stated(bound, begin + over.start() if over else first.start, second.end)


def around(middle: Quantity, spread: Quantity, start: int, end: int) -> Stated | None:
    unit, width = middle.unit or spread.unit, abs(spread.value)
    if middle.unit and spread.unit and spread.unit.fits(middle.unit):
        width *= spread.unit.size / middle.unit.size
    elif spread.unit and spread.unit.dimension == "share":
        unit, width = middle.unit, abs(middle.value) * width / 100
    elif middle.unit and spread.unit:
        return None
    return Stated(Bound(unit, middle.value - width, middle.value + width), start, end)


def _joined(first: Bound, second: Bound, word: str) -> Bound | None:
    """ "Over 5 and under 9" is one range, and "under 5 or over 9" is its outside."""
    if (
        first.is_outside
        or second.is_outside
        or (first.unit and second.unit and first.unit != second.unit)
    ):
        return None
    above, below = (first, second) if first.high is None else (second, first)
    if above.high is not None or below.low is not None or above.low is None or below.high is None:
        return None
    unit = first.unit or second.unit
    if "or" in word:
        gap = Bound(unit, below.high, above.low, not below.has_high, not above.has_low, True)
        return gap if below.high <= above.low else None
    return Bound(unit, above.low, below.high, above.has_low, below.has_high)
