"""What training found out about each fact: how it is read, and which values it took."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from edge_decide.errors import RequestError, quoted
from edge_decide.inputs.numbers import CODE, as_value
from edge_decide.request.facts import Fact
from edge_decide.request.failures import FAILURE_CODES, FULL_SCALES
from edge_decide.request.spelling import folded

Kind = Literal["quantity", "name", "text", "burst", "ignored"]
Keyed = list[tuple[str, float | str | None, Fact]]

WHOLE = ""
"""The key of a situation that is a string, and of an option's own text."""
ANY_WORD = "(any)"
OVERLOAD = 1e30  # instruments report one as 9.9e37, or as the largest float
_IN_TEXT = " AFTER "  # a folded name has no upper case


class Field(Struct, frozen=True, omit_defaults=True):
    """A fact, or a place in a text where a number stands."""

    kind: Kind
    required: bool = False
    """Every training row had it."""
    low: float = 0.0
    high: float = 0.0
    """A quantity's trained range."""
    names: tuple[str, ...] = ()
    """The values of a name that have a vector of their own."""
    closed: bool = False
    """Training met few new values of this name, so a new one is unfamiliar."""
    bars: bool = False
    """In this text, "|" parts clauses as ";" does."""
    lifts_codes: bool = False
    """This text's known codes leave its wording, as its numbers do."""

    def admits(self, number: float) -> bool:
        """Whether a quantity is more likely news than a failed sensor."""
        low, high = self.low, self.high
        if low <= number <= high:
            return True
        if is_failure_code(number):
            return False
        margin = max((high - low) / 2, abs(high) / 10)
        least, most = low - margin, high + margin
        # A dead sensor reads zero or changes its sign, so a range on one side of zero stays there.
        near_zero = (high - low) / 100
        if low >= 0:
            least = max(least, low / 2 if low > near_zero else 0)
        elif high <= 0:
            most = min(most, high / 2 if high < -near_zero else 0)
        return least <= number <= most


class Schema(Struct, frozen=True, omit_defaults=True):
    """Fields by key. A fact's key is its folded name."""

    situation: dict[str, Field]
    options: dict[str, Field] = {}
    reads_instructions: bool = False
    """Whether the instructions differed between training rows."""


def is_failure_code(number: float) -> bool:
    """For a number that lies outside its trained range."""
    return number in FAILURE_CODES or number in FULL_SCALES


def key_in_text(key: str, after: str) -> str:
    """The key of the numbers that follow a word in a text, or with ANY_WORD of all its numbers."""
    return f"{key}{_IN_TEXT}{after}"


def place_of(key: str) -> tuple[str, str | None]:
    """The key of a fact, and for numbers in its text the word before them."""
    fact, is_in_text, after = key.partition(_IN_TEXT)
    return fact, after if is_in_text else None


def is_in_text(key: str) -> bool:
    return _IN_TEXT in key


def is_own_text(key: str, field: Field) -> bool:
    """Of an option's fields, whether this only says which option it is."""
    return place_of(key)[0] == WHOLE and field.kind != "quantity"


def shown(key: str, whole: str = "the situation") -> str:
    fact, after = place_of(key)
    if after is None:
        return fact or whole
    numbers = {CODE: "codes", ANY_WORD: "numbers"}.get(after) or repr(f"{after} #".strip())
    return f"{numbers} in {fact or whole}"


def keyed(facts: Iterable[Fact]) -> Keyed:
    """Each fact with its key and folded value, sorted by key. Texts in one list share a key."""
    found = []
    owners: dict[str, Fact] = {}
    for fact in facts:
        path, value = fact.path, fact.value
        key = folded(path[0] if len(path) == 1 and isinstance(path[0], str) else fact.name)
        if (owner := owners.setdefault(key, fact)) is not fact:
            raise RequestError(
                "bad_request",
                f"the facts {quoted(owner.name)} and {quoted(fact.name)} have the same name but "
                "for letter case, spaces or _. Rename one",
            )
        if isinstance(value, str):
            value = as_value(value)
            if isinstance(value, str) and path and isinstance(path[-1], int):
                key = key.rpartition(".")[0]
        if isinstance(value, float) and abs(value) >= OVERLOAD:
            value = None
        found.append((key, value, fact))
    found.sort(key=lambda entry: entry[0])
    return found
