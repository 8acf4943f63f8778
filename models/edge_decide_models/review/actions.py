"""What the page can ask for. Each public method is a path under `api/`."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from edge_decide.bundles import installer, loader
from edge_decide.bundles.bundle import MANIFEST_NAME, read_manifest
from edge_decide.errors import DataError
from edge_decide.explanation import explained
from edge_decide.model import Model
from edge_decide.request.request import parse_request
from edge_decide.streams import Streams
from edge_decide_models.review import views
from edge_decide_models.review.desk import FIRST_LOOK, Desk
from edge_decide_models.review.jobs import Job
from edge_decide_models.review.site import Site

Document = dict[str, Any]
_LISTED = 30


class Actions:
    def __init__(
        self, site: Site, candidate: Path, retraining: Sequence[str], note: Callable[[str], None]
    ) -> None:
        """`retraining` are more arguments for `review retrain`."""
        self._site, self._candidate, self._retraining = site, candidate, retraining
        self._desk = Desk(site, note)
        self._desk.look(FIRST_LOOK)
        self._looking = threading.Thread(target=self._desk.look, daemon=True)
        if self._desk.has_older:
            self._looking.start()
        self._model: Model | None = None
        self._training: Job | None = None
        self._shadow: Job | None = None
        self._lock = threading.Lock()

    def now(self) -> Document:
        model = self._site.model_id()
        ours = [
            decision.choice == label.answer
            for label in self._desk.labels().values()
            if (decision := label.entry.decision) and decision.choice
            if model in (None, decision.model)
        ]
        return {
            "journal": str(self._site.journal),
            "status": self._site.status(),
            "decisions": views.recent(self._desk, _LISTED),
            "labelled_choices": [sum(ours), len(ours)],
        }

    def ask(self, request: object) -> Any:
        """It is not journalled, and no machine hears of it."""
        with self._lock:
            bundle = self._site.bundle()
            if self._model is None or self._model.id != bundle.id:
                self._model = Model(loader.load(bundle))
            return explained(self._model, Streams(), parse_request(request))

    def next(self) -> Document:
        desk = self._desk
        waiting, given = desk.waiting(), desk.labels()
        view = next(filter(None, (views.item_view(desk, item) for item in waiting)), None)
        counts = Counter(label.item for label in given.values())
        latest = {label.item: label for label in reversed(given.values())}
        return {
            "item": view,
            "waiting": len(waiting),
            "labelled": len(given),
            "is_looking": self._looking.is_alive(),
            "has_older": desk.has_older,
            "latest": [
                views.label_view(x, counts[x.item]) for x in islice(latest.values(), _LISTED)
            ],
        }

    def open(self, id: str) -> Document:
        """Any entry or labelled item, to label it again."""
        entries = self._desk.entries_of(id)
        label = self._desk.labels().get(id)
        view = views.whole_view(self._desk, id, entries[0][1]) | {"count": len(entries)}
        return self.next() | {"item": view | ({"answer": label.answer} if label else {})}

    def look(self, further_back: bool = False) -> Document:
        if not self._looking.is_alive():
            self._desk.look(further_back=further_back)
        return self.next()

    def label(
        self, id: str, answer: str | UnsetType | None = UNSET, by: str | None = None
    ) -> Document:
        self._desk.label(id, answer, by, may_add=True)
        return self.next()

    def skip(self, id: str) -> Document:
        self._desk.skip(id)
        return self.next()

    def rollout(self) -> Document:
        site, job = self._site, self._training
        is_training = bool(job and job.is_running)
        outcome = job.outcome() if job and not is_training else {}
        stored = self._candidate / "comparison.json"
        has_candidate = (
            stored.exists() and (self._candidate / MANIFEST_NAME).exists() and not is_training
        )
        shadowed = [*self._shadow.results] if self._shadow else []
        return {
            "model": site.model_id(),
            "can_roll_back": site.has_model and bool(installer.earlier(site.folder)),
            "labels": len(self._desk.labels()),
            "is_training": is_training,
            "notes": [*job.notes] if job else [],
            "failure": outcome.get("error"),
            "comparison": msgspec.json.decode(stored.read_bytes()) if has_candidate else None,
            "candidate": read_manifest(self._candidate).id if has_candidate else None,
            "shadow": self._shadow
            and {
                **(shadowed[-1] if shadowed else {}),
                "changes": [x["change"] for x in shadowed if x.get("change")][:-9:-1],
            },
        }

    def retrain(self) -> Document:
        with self._lock:
            if not (self._training and self._training.is_running):
                self.shadow(on=False)
                words = (*self._site.arguments, f"--out={self._candidate}", *self._retraining)
                self._training = Job("review", "retrain", *words)
        return self.rollout()

    def shadow(self, on: bool) -> Document:
        if self._shadow:
            self._shadow.stop()
        self._shadow = (
            Job("review", "shadow", str(self._candidate), *self._site.arguments) if on else None
        )
        return self.rollout()

    def install(self, force: bool = False) -> Document:
        forced = ["--force"] * force
        return self._switch(
            "install", str(self._candidate), f"--journal={self._site.journal}", *forced
        )

    def roll_back(self) -> Document:
        return self._switch("rollback")

    def close(self) -> None:
        for job in filter(None, (self._training, self._shadow)):
            job.stop()

    def _switch(self, *words: str) -> Document:
        served = [f"--socket={self._site.socket}"] * bool(self._site.status())
        outcome = Job("model", *words, f"--folder={self._site.folder}", *served).outcome()
        if error := outcome.get("error"):
            raise DataError(error["code"], error["message"])
        self.shadow(on=False)
        return self.rollout() | {"switched": outcome}
