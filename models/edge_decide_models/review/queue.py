"""Which decisions to label first, with near twins and stretches of time as one item."""

import heapq
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from edge_decide.errors import RequestError
from edge_decide.inputs.schema import Field, keyed
from edge_decide.journal import Entry, Line, entry_id
from edge_decide.request.facts import parse_facts

_LONGEST_STRETCH = 200
_MOST_TWINS = 1000
_LONGEST_PAUSE = 5
"""Times the stretch's usual step."""
_MOST_MOVE = 0.2
"""Of a reading's trained range, or else of its size."""
_MOST_NOISE = 4
"""Times its usual change from one request to the next. A stretch may move by the larger."""
_CROWDING = 0.01
"""What each earlier item with the same best option adds to an item's rank."""
_HOPELESS = ("bad_reading", "no_memory")
_SMALL_TALK = frozenset(("a", "an", "the", "please", "pls", "thanks", "hi", "hello"))


class Place(NamedTuple):
    id: str
    path: Path
    start: int


@dataclass
class Item:
    places: list[Place]
    """Newest first."""
    best: str
    lead: float
    """Of the best option over the next, at its most doubtful."""
    reason: str | None
    is_stretch: bool
    line: Line | None
    """Of an abstention on a text, whose words have a say in the order."""
    shown: int = 0
    """The place of the most doubtful entry."""

    @property
    def id(self) -> str:
        return self.places[self.shown].id


@dataclass
class _Stretch:
    item: Item
    facts: Mapping[str, Any]
    latest: float
    earliest: float
    noise: dict[str, float]
    neighbour: Mapping[str, Any]
    """The facts of the entry before."""

    def take(self, facts: Mapping[str, Any], now: float) -> None:
        for key, value in facts.items():
            if isinstance(value, float) and isinstance(last := self.neighbour.get(key), float):
                usual, change = self.noise.get(key), abs(value - last)
                self.noise[key] = (
                    usual + (min(change, 3 * usual) - usual) / 10 if usual else change / 3
                )
        self.earliest, self.neighbour = now, facts


def facts_of(entry: Entry) -> dict[str, float | str | None]:
    """By the keys that a model's schema has. Empty for a text."""
    situation = entry.request.get("situation")
    try:
        facts = parse_facts(situation, "it") if isinstance(situation, dict | list) else ()
        return {key: value for key, value, _ in keyed(facts)}
    except RequestError:
        return {}


def items_of(
    lines: Iterable[Line], fields: Mapping[str, Field], labelled: Container[str], link: str | None
) -> list[Item]:
    """From lines that come newest first. The most useful item is first."""
    items: list[Item] = []
    twins: dict[int, Item] = {}
    stretches: dict[tuple[str, Any], _Stretch] = {}
    for place, line, entry in _open(lines, labelled, link):
        assert entry.decision
        request, decision = entry.request, entry.decision
        first, second, *_ = (*heapq.nlargest(2, decision.probabilities.values()), 0, 0)
        facts = {} if "frames" in request else facts_of(entry)
        is_readings = 2 * sum(isinstance(x, float) for x in facts.values()) > len(facts)
        is_text = not (is_readings or "frames" in request or decision.reason in _HOPELESS)
        kept = line if is_text and decision.reason else None
        new = Item([], decision.best, first - second, decision.reason, is_readings, kept)
        if is_readings:
            run, now = (
                (entry.link, str([request.get("stream"), request.get("instructions")])),
                entry.seconds or 0.0,
            )
            facts["(options)"] = str(list(decision.probabilities))
            last = stretches.get(run)
            if not (last and _goes_on(last, new, facts, now, fields)):
                carried = (last.noise, last.neighbour) if last else ({}, {})
                stretches[run] = _Stretch(new, facts, now, now, *carried)
            stretches[run].take(facts, now)
            item = stretches[run].item
        else:
            key = _twin_key(entry)
            if key not in twins or len(twins[key].places) == _MOST_TWINS:
                twins[key] = new
            item = twins[key]
        if item is new:
            items.append(new)
        elif new.lead < item.lead:
            item.lead, item.shown = new.lead, len(item.places)
        item.places.append(place)
    return ranked(items)


def ranked(items: Iterable[Item]) -> list[Item]:
    """Abstentions and close calls come first, spread over the options."""
    earlier = Counter[str]()
    ranks: list[tuple[float, int, Item]] = []
    for item in sorted(items, key=_doubt):
        ranks.append((_doubt(item) + _CROWDING * earlier[item.best], len(ranks), item))
        earlier[item.best] += 1
    return [item for *_, item in sorted(ranks)]


def _doubt(item: Item) -> float:
    if item.reason in _HOPELESS:  # a label teaches nothing where a sensor has failed
        return 10
    if item.reason is None:
        return 1 + item.lead
    return min(item.lead, 0.5) / float(len(item.places) ** 0.25)


def _open(
    lines: Iterable[Line], labelled: Container[str], link: str | None
) -> Iterator[tuple[Place, Line, Entry]]:
    for line in lines:
        place = Place(entry_id(line.text), line.path, line.start)
        entry = None if place.id in labelled else line.entry
        if entry and entry.decision and link in (None, entry.link):
            yield place, line, entry


def _twin_key(entry: Entry) -> int:
    """Letter case, punctuation and small talk make no other case. A number does."""
    assert entry.decision
    request = entry.request
    words = re.findall(
        r"[-+]?\d[\d.]*|\w+|[?<>=≤≥≠\u2212]|!=", str(request.get("situation", "")).casefold()
    )
    asked = [request.get(name) for name in ("frames", "instructions", "options")]
    said = [word for word in words if word not in _SMALL_TALK or words[-1] == word == "a"]
    return hash(msgspec.json.encode([said, asked, sorted(entry.decision.probabilities)]))


def _goes_on(
    stretch: _Stretch, new: Item, facts: Mapping[str, Any], now: float, fields: Mapping[str, Field]
) -> bool:
    item, pause = stretch.item, stretch.earliest - now
    count = len(item.places)
    usual = (stretch.latest - stretch.earliest) / (count - 1) if count > 1 else pause
    if (item.best, bool(item.reason)) != (new.best, bool(new.reason)) or count == _LONGEST_STRETCH:
        return False
    if pause > _LONGEST_PAUSE * usual + 1 or facts.keys() != stretch.facts.keys():
        return False
    for key, value in facts.items():
        first, known = stretch.facts[key], fields.get(key)
        if fields and key != "(options)" and (known is None or known.kind == "ignored"):
            continue
        if (
            isinstance(value, float)
            and isinstance(first, float)
            and (not known or known.kind == "quantity")
        ):
            low, high = (
                (min(known.low, first), max(known.high, first)) if known else (0, abs(first))
            )
            if abs(value - first) > max(
                _MOST_MOVE * (high - low), _MOST_NOISE * stretch.noise.get(key, 0)
            ):
                return False
        elif value != first:
            return False
    return True
