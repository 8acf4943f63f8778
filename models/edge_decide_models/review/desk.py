"""Labelling a journal: its queue, and the labels given so far."""

import getpass
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from itertools import chain
from typing import Any

from msgspec import UNSET, UnsetType

from edge_decide import journal, labels
from edge_decide.errors import DataError, quoted
from edge_decide.journal import Entry, Line, entry_id
from edge_decide.labels import Label
from edge_decide.request.request import parse_question
from edge_decide.request.spelling import label_spelling
from edge_decide_models.review.coverage import by_coverage
from edge_decide_models.review.queue import Item, Place, items_of
from edge_decide_models.review.site import Site

FIRST_LOOK, WHOLE_LOOK = 1_000_000, 64_000_000
"""In bytes of the journal, newest first. The first is ranked at once, and the rest meanwhile."""
_LEAST_BYTES = 640
"""What a shorter line counts as, since its item takes the same memory."""


class Desk:
    """Thread-safe."""

    def __init__(self, site: Site, note: Callable[[str], None]) -> None:
        self.site, self._note = site, note
        self._lock = threading.RLock()
        self._labels: dict[str, Label] = {}
        self._stamp: object = None
        self._items: list[Item] = []
        self._known: dict[str, Item] = {}
        """By id: every item that has been shown, so that a late key press still finds it."""
        self._unlabelled: dict[str, Sequence[tuple[str, Entry]]] = {}
        """So that undoing that gives the whole item its label again."""
        self._older: Iterator[Line] = iter(())
        self.has_older = False

    def labels(self) -> dict[str, Label]:
        """Another process may have added some."""
        with self._lock:
            if (stamp := self._stamp_now()) != self._stamp:
                standing = labels.standing(self.site.journal, self._note)
                self._labels, self._stamp = {key: x for key, (_, x) in standing.items()}, stamp
            return self._labels

    def look(self, most_bytes: int = WHOLE_LOOK, *, further_back: bool = False) -> None:
        """Make the queue anew, from the newest decisions or from those before the last look."""
        lines = (
            self._older if further_back else journal.newest_first(self.site.journal, "decisions")
        )
        manifest, left = self.site.manifest(), most_bytes

        def some() -> Iterator[Line]:
            nonlocal left
            while left > 0 and (line := next(lines, None)):
                left -= max(len(line.text), _LEAST_BYTES)
                yield line

        fields = manifest.schema.situation if manifest and manifest.schema else {}
        items = by_coverage(items_of(some(), fields, {*self.labels()}, self.site.link))
        with self._lock:
            self._items, self._older, self.has_older = items, lines, left <= 0

    def waiting(self) -> list[Item]:
        with self._lock:
            given = self.labels()
            return [item for item in self._items if item.id not in given]

    def show(self, item: Item) -> None:
        self._known[item.id] = item

    def skip(self, item_id: str) -> None:
        with self._lock:
            self._items.sort(key=lambda item: item.id == item_id)

    def entry_at(self, place: Place) -> Entry | None:
        """None once the service has rotated it out."""
        with suppress(DataError):
            line = journal.line_at(place.path, place.start)
            return line.entry if entry_id(line.text) == place.id else None
        return None

    def label(
        self, item_id: str, answer: str | UnsetType | None, by: str | None, *, may_add: bool
    ) -> list[Label]:
        """Of an item, or of any one entry. UNSET takes the label away."""
        with self._lock:
            entries = self.entries_of(item_id)
            if isinstance(answer, str):
                answer = self._option_named(answer, entries[0][1], may_add)
            now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
            by = by or os.environ.get("SUDO_USER") or getpass.getuser()
            new = [
                Label(labels.VERSION, now, by, key, item_id, entry, answer)
                for key, entry in entries
            ]
            given = self.labels()
            labels.append(self.site.journal, new)
            for label in new:
                given.pop(label.id, None)
                if answer is not UNSET:
                    given[label.id] = label
            self._stamp = self._stamp_now()
            if answer is UNSET:
                self._unlabelled[item_id] = entries
            if answer is UNSET and (item := self._known.get(item_id)):
                self._items = [item, *(each for each in self._items if each.id != item_id)]
            return new

    def options_for(self, entry: Entry) -> list[dict[str, Any]]:
        """Those that were offered, likeliest first, and then the ones that labels have added."""
        question, manifest = parse_question(entry.request), self.site.manifest()
        trained = manifest.question.options if manifest and manifest.question else ()
        texts = {option.id: option.text for option in (*trained, *(question.options or ()))}
        shares: dict[str, float | None] = {option.id: None for option in question.options or ()}
        if entry.decision:
            shares = dict(sorted(entry.decision.probabilities.items(), key=lambda pair: -pair[1]))
        elif not shares:
            shares = dict.fromkeys(("yes", "no"))
        if question.type != "yesno":
            shares |= {name: None for name in self._added() if name not in shares}
        return [
            {"id": key, "text": texts.get(key, key), "probability": x} for key, x in shares.items()
        ]

    def _added(self) -> Iterable[str]:
        return {
            x.answer: None
            for x in self.labels().values()
            if x.answer and x.entry.decision and x.answer not in x.entry.decision.probabilities
        }

    def _option_named(self, name: str, entry: Entry, may_add: bool) -> str:
        options, spelling = self.options_for(entry), label_spelling(name)
        ids = [option["id"] for option in options]
        named = [x["id"] for x in options if spelling in map(label_spelling, (x["id"], x["text"]))]
        if name in ids or len(named) == 1:
            return name if name in ids else str(named[0])
        is_choice = (
            entry.request.get("type", "choice") == "choice"
            and entry.decision
            and entry.decision.score is None
        )
        if not (may_add and is_choice and {*ids} != {"yes", "no"}):
            advice = f"Use one of {quoted(ids)}" + ", or add it with --new" * bool(is_choice)
            raise DataError("bad_request", f"{quoted(name)} is not an option here. {advice}")
        parse_question({"options": [name.strip()]})
        return name.strip()

    def entries_of(self, item_id: str) -> Sequence[tuple[str, Entry]]:
        given = self.labels()
        if own := given.get(item_id):
            together = [x for x in given.values() if x.item == item_id] or [own]
            return [(label.id, label.entry) for label in together]
        if item_id in self._unlabelled:
            return self._unlabelled[item_id]
        item = self._known.get(item_id) or next((x for x in self._items if x.id == item_id), None)
        places = [place for place in item.places if place.id not in given] if item else []
        if entries := [(place.id, entry) for place in places if (entry := self.entry_at(place))]:
            return entries
        folder = self.site.journal
        for line in chain(*(journal.newest_first(folder, x) for x in ("answers", "decisions"))):
            if entry_id(line.text) == item_id and (entry := line.entry):
                return [(item_id, entry)]
        advice = "It may have been rotated out. `edge-decide review queue` lists ids"
        raise DataError("not_held", f"{folder} has no entry {quoted(item_id)}. {advice}")

    def _stamp_now(self) -> object:
        return [(path, path.stat().st_size) for path in journal.label_files(self.site.journal)]
