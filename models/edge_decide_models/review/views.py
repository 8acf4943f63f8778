"""Entries and items as the page and the commands show them."""

import base64
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from edge_decide import journal
from edge_decide.bundles import loader
from edge_decide.errors import DataError, RequestError
from edge_decide.explanation import drawn_over, explained
from edge_decide.files import reading
from edge_decide.journal import Entry, Line, entry_id
from edge_decide.labels import Label
from edge_decide.model import Model
from edge_decide.request.request import parse_request, parse_situation
from edge_decide.streams import Streams
from edge_decide_models.review.desk import Desk
from edge_decide_models.review.queue import Item, Place, facts_of
from edge_decide_models.review.site import Site

_AROUND, _AROUND_BYTES = 40, 400_000
_MOST_PLOTS = 8


def entry_view(key: str, entry: Entry) -> dict[str, Any]:
    try:
        situation = parse_situation(entry.request.get("situation"), may_be_empty=True)
        text = "" if situation.is_empty else situation.text
    except RequestError:  # someone has edited it
        text = str(entry.request.get("situation"))
    decision = entry.decision
    likeliest = sorted(decision.probabilities.items(), key=lambda x: -x[1])[:3] if decision else []
    return {
        "id": key,
        "time": entry.time,
        "link": entry.link,
        "text": text,
        "has_picture": "frames" in entry.request,
        "instructions": entry.request.get("instructions"),
        "choice": decision and decision.choice,
        "reason": decision and decision.reason,
        "likeliest": likeliest,
    }


def label_view(label: Label, count: int) -> dict[str, Any]:
    given = {"answer": label.answer, "by": label.by, "labelled": label.time, "count": count}
    return entry_view(label.item, label.entry) | given


def recent(desk: Desk, count: int) -> list[dict[str, Any]]:
    lines = islice(journal.newest_first(desk.site.journal, "decisions"), 50 * count)
    entries = ((line, entry) for line in lines if (entry := line.entry))
    ours = (
        entry_view(entry_id(line.text), x)
        for line, x in entries
        if desk.site.link in (None, x.link)
    )
    return list(islice(ours, count))


def item_view(desk: Desk, item: Item) -> dict[str, Any] | None:
    """With all that a person needs to judge it."""
    if not (entry := desk.entry_at(place := item.places[item.shown])):
        return None
    desk.show(item)
    plots = _plots(desk, item, place, entry) if item.is_stretch else []
    return whole_view(desk, item.id, entry) | {
        "count": len(item.places),
        "is_stretch": item.is_stretch,
        "plots": plots,
    }


def whole_view(desk: Desk, key: str, entry: Entry) -> dict[str, Any]:
    frames = entry.request.get("frames") or [None]
    more = {"options": desk.options_for(entry), "picture": frames[-1], "count": 1, "plots": []}
    return entry_view(key, entry) | more | {"map": _map(desk.site, entry)}


def _map(site: Site, entry: Entry) -> str | None:
    """For a model of good parts: the picture again, with where it differs, in base64."""
    manifest = site.manifest()
    if not (manifest and manifest.vision) or manifest.abilities.needs_labels:
        return None
    try:
        request = parse_request(entry.request)
        decision = explained(_loaded(site, site.model_id()), Streams(), request)
    except RequestError:  # it was put to another model
        return None
    assert decision.explanation
    drawing = drawn_over(request.frames[0], decision.explanation, manifest.vision)
    return base64.b64encode(drawing).decode()


@lru_cache(1)
def _loaded(site: Site, _: str | None) -> Model:
    return Model(loader.load(site.bundle()))


def _plots(desk: Desk, item: Item, place: Place, entry: Entry) -> list[dict[str, Any]]:
    """The readings that are blamed or furthest out come first."""
    manifest = desk.site.manifest()
    fields = manifest.schema.situation if manifest and manifest.schema else {}
    ranges = {key: (x.low, x.high) for key, x in fields.items() if x.kind == "quantity"}
    ranges |= manifest.recipe.usual if manifest and manifest.recipe else {}
    blamed = (
        {name.casefold().replace("_", " ") for name in entry.decision.blamed}
        if entry.decision
        else set()
    )
    now, ids = facts_of(entry), {each.id for each in item.places}
    rows = [(key, facts_of(each)) for key, each in _around(place, entry)]

    def oddness(key: str) -> tuple[bool, float]:
        low, high = ranges.get(key, (0, 0))
        value = now[key]
        assert isinstance(value, float)
        return key in blamed, abs(value - (low + high) / 2) / (high - low) if high > low else 0

    keys = [
        key
        for key, value in now.items()
        if isinstance(value, float) and (key in ranges or not ranges)
    ]
    return [
        {
            "name": key,
            "now": now[key],
            "range": ranges.get(key),
            "values": [x if isinstance(x := facts.get(key), float) else None for _, facts in rows],
            "marked": [each in ids for each, _ in rows],
        }
        for key in sorted(keys, key=oddness, reverse=True)[:_MOST_PLOTS]
    ]


def _around(place: Place, entry: Entry) -> Iterator[tuple[str, Entry]]:
    """Its neighbours in the same stream and file, oldest first."""
    before, after = deque[tuple[str, Entry]](maxlen=_AROUND), list[tuple[str, Entry]]()
    with suppress(DataError), reading(place.path) as file:
        at = file.seek(max(place.start - _AROUND_BYTES, 0))
        while len(after) <= _AROUND and at < place.start + _AROUND_BYTES:
            if not (text := file.readline(journal.LINE_BYTES)):
                break
            other = Line(place.path, at, text).entry
            if other and (other.link, other.request.get("stream")) == (
                entry.link,
                entry.request.get("stream"),
            ):
                (before if at < place.start else after).append((entry_id(text), other))
            at += len(text)
    return iter((*before, *after))
