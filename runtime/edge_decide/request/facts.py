"""An object or array as a flat, ordered list of facts."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct

from edge_decide import limits
from edge_decide.request.failures import NO_READING
from edge_decide.request.values import checked_text, plain, wrong_type

Path = tuple[str | int, ...]

_EXACT = 10**15
_PLAIN_READINGS = 512
_SAMPLE_SIZE = 8
_READING = re.compile(r"true|false|\s*[-+]?\d[\d.,]*\s*", re.IGNORECASE)


class Fact(Struct, frozen=True):
    path: Path
    value: str | float | None
    """A boolean is the word "true" or "false". None is for a bad reading: null, NaN or infinite."""

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def is_reading(self) -> bool:
        return isinstance(self.value, float) or bool(_READING.fullmatch(self.value or ""))

    @property
    def text(self) -> str:
        words = " ".join(part for part in self.path if isinstance(part, str))
        value = f"{self.value:.15g}" if isinstance(self.value, float) else str(self.value)
        return f"{words}: {value}" if words else value

    @property
    def size(self) -> int:
        """Each fact repeats its parents' names, so a small request can spell a huge text."""
        return len(self.text) + len("; ")


def parse_facts(value: object, what: str) -> tuple[Fact, ...]:
    """Keys are sorted, so that their order never reaches the arithmetic."""
    if type(value) is dict and (readings := _plain_readings(value)):
        return readings
    facts: list[Fact] = []
    size = 0
    for fact in _walk(value, (), what):
        facts.append(fact)
        size += _SAMPLE_SIZE if _is_sample(fact) else fact.size
        if len(facts) > limits.FACTS:
            raise limits.exceeded(what, len(facts), "or more facts", limits.FACTS, "too_many")
        if size > limits.TEXT_CHARACTERS:
            raise limits.exceeded(what, size, "or more characters of facts", limits.TEXT_CHARACTERS)
    return tuple(facts)


def _plain_readings(table: dict[Any, Any]) -> tuple[Fact, ...]:
    """The quick way for steady telemetry: a few short names, each with an ordinary number."""
    if len(table) > _PLAIN_READINGS or {*map(type, table)} != {str}:
        return ()
    names = "".join(table)
    if not (names.isascii() and len(names) < limits.TEXT_CHARACTERS / 2):
        return ()
    if not ({*map(type, table.values())} <= {float, int}):
        return ()
    if not _are_ordinary(table.values()):
        return ()
    return tuple([Fact((name,), table[name] + 0.0) for name in sorted(table)])


def _is_sample(fact: Fact) -> bool:
    """A number in a list with a short name, which cannot spell a huge text."""
    path = fact.path
    return (
        len(path) == 2
        and type(fact.value) is float
        and type(path[1]) is int
        and len(str(path[0])) < 64
    )


def _are_ordinary(numbers: Iterable[float]) -> bool:
    return all([-_EXACT < number < _EXACT for number in numbers])  # noqa: C419


def bad_names(facts: Iterable[Fact]) -> list[str]:
    """Where no training says how the facts are read."""
    return [fact.name for fact in facts if fact.value is None or _says_it_failed(fact.value)]


def _says_it_failed(value: str | float) -> bool:
    return isinstance(value, str) and bool(NO_READING.fullmatch(value.strip()))


def facts_text(facts: Iterable[Fact]) -> str:
    """The facts written out for the encoder. A bad reading is left out."""
    return "; ".join(fact.text for fact in facts if fact.value is not None)


def nested(facts: Iterable[Fact]) -> object:
    """The object or array that `parse_facts` turns back into these facts."""
    root: dict[str | int, Any] = {}
    for fact in facts:
        node = root
        for part in fact.path[:-1]:
            node = node.setdefault(part, {})
        node[fact.path[-1]] = fact.value
    return _with_lists(root)


def _with_lists(node: dict[str | int, Any]) -> object:
    children = {at: _with_lists(each) if type(each) is dict else each for at, each in node.items()}
    return list(children.values()) if 0 in children else children


def _walk(value: object, path: Path, what: str) -> Iterator[Fact]:
    value = plain(value)
    children: Iterable[tuple[str | int, object]]
    if isinstance(value, Mapping):
        named = ((_name(key, what), child) for key, child in value.items())
        children = sorted(named, key=lambda pair: pair[0])
    elif isinstance(value, list | tuple):
        if (
            0 < len(path) < limits.NESTING
            and value
            and {*map(type, value)} <= {float, int}
            and _are_ordinary(value)
        ):
            yield from [
                Fact((*path, at), x + 0.0) for at, x in enumerate(value[: limits.FACTS + 1])
            ]
            return
        children = enumerate(value)
    else:
        yield Fact(path, _reading(value, what))
        return
    if len(path) >= limits.NESTING:
        raise limits.too_deep(what)
    if path and not value:
        yield Fact(path, "none")  # an empty list of alarms is news too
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
        if not math.isfinite(value):
            return None
    except OverflowError:
        return None
    if isinstance(value, int) and abs(value) >= _EXACT:
        return str(value)  # a serial number keeps every digit
    return float(value) + 0.0  # -0.0 becomes 0.0
