"""An object or array as a flat, ordered list of facts."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from msgspec import Struct

from edge_decide import limits
from edge_decide.errors import RequestError
from edge_decide.values import checked_text, plain, wrong_type

Path = tuple[str | int, ...]


class Fact(Struct, frozen=True):
    path: Path
    value: str | float | None
    """A boolean is the word "true" or "false". None is for a bad reading: null, NaN or infinite."""

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def is_number(self) -> bool:
        return isinstance(self.value, float)

    @property
    def text(self) -> str:
        words = " ".join(part for part in self.path if isinstance(part, str))
        value = f"{self.value:.15g}" if self.is_number else str(self.value)
        return f"{words}: {value}" if words else value


def parse_facts(value: object, what: str) -> tuple[Fact, ...]:
    """Keys are sorted, so that their order never reaches the arithmetic."""
    found = list(islice(_walk(value, (), what), limits.FACTS + 1))
    if len(found) > limits.FACTS:
        raise RequestError(
            "too_many", f"{what} has more than the limit of {limits.FACTS} facts. Send fewer"
        )
    return tuple(fact for fact in found if fact is not None)


def bad_names(facts: Iterable[Fact]) -> list[str]:
    return [fact.name for fact in facts if fact.value is None]


def facts_text(facts: Iterable[Fact], what: str) -> str:
    """The facts written out for the encoder. A bad reading is left out."""
    texts, size = [], 0
    for fact in facts:
        if fact.value is not None:
            texts.append(fact.text)
            size += len(texts[-1])
            # Every fact repeats its parents' names, so a small request can spell a huge text.
            if size > limits.TEXT_CHARACTERS:
                raise limits.exceeded(what, size, "or more characters", limits.TEXT_CHARACTERS)
    return "; ".join(texts)


def _walk(value: object, path: Path, what: str) -> Iterator[Fact | None]:
    """Yields None for an empty container, so that those count towards the limit too."""
    value = plain(value)
    children: Iterable[tuple[str | int, object]]
    if isinstance(value, Mapping):
        named = ((_name(key, what), child) for key, child in value.items())
        children = sorted(named, key=lambda pair: pair[0])
    elif isinstance(value, list | tuple):
        children = enumerate(value)
    else:
        yield Fact(path, _reading(value, what))
        return
    if len(path) >= limits.NESTING:
        raise limits.too_deep(what)
    if not value:
        yield None
    for part, child in children:
        yield from _walk(child, (*path, part), what)


def _name(key: object, what: str) -> str:
    return checked_text(str(key) if type(key) is int else key, f"a name in {what}")


def _reading(value: object, what: str) -> str | float | None:
    if value is None:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return checked_text(value, f"a value in {what}")
    if not isinstance(value, int | float):
        raise wrong_type(f"a value in {what}", "a string, number, boolean or null", value)
    try:
        return float(value) + 0.0 if math.isfinite(value) else None  # -0.0 becomes 0.0
    except OverflowError:
        return None
