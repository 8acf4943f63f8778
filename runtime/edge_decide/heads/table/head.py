"""Boosted trees find thresholds, and Gaussians find broken correlations. This adds the two."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_decide.abstention.evidence import Scores
from edge_decide.abstention.modes import Modes
from edge_decide.cache import MIB, Cache
from edge_decide.encoders.base import WIDTH
from edge_decide.encoders.tokenizer import Tokens
from edge_decide.encoders.words import Word, Words
from edge_decide.heads.base import Head, HeadParts, Scorer, read_tensors
from edge_decide.heads.fixed import Openings, openings_for
from edge_decide.heads.table.blend import (
    VOTERS,
    Blend,
    is_settled,
    since_last_change,
    vote,
    with_trends,
)
from edge_decide.heads.table.forest import Forest
from edge_decide.inputs.features import Features
from edge_decide.inputs.history import trends
from edge_decide.inputs.rows import ABSENT, full_row
from edge_decide.request.menu import Ordered
from edge_decide.request.request import Question
from edge_decide.vectors import Numbers, State

_Tokenized = tuple[Features, Openings, dict[str, Word | Tokens]]
_Encoded = tuple[Features, Openings, list[Word]]


class TableScorer(Scorer[_Tokenized, _Encoded]):
    def __init__(self, parts: HeadParts) -> None:
        assert parts.reader
        weights = read_tensors(parts.weights)
        self._parts, self._reader, self._history = parts, parts.reader, parts.history
        self._words = Words(parts.text) if parts.text else None
        self._forest, self._states = Forest.of(weights), parts.states
        self._columns, self._projection = weights["columns"], weights["projection"]
        self._steady, self._usual = weights["steady"], weights["usual"]
        self._low, self._high = weights["low"], weights["high"]
        self._blend = Blend(*weights["blend"].tolist())
        self._reads_open = weights["reads_open"].item()
        self._voters = {
            name: (Modes.of(weights, name), weights[f"{name}.sharpness"].item())
            for name in VOTERS
            if f"{name}.means" in weights
        }
        self.blank = np.zeros((0, 0)) if parts.history else None
        self.menu_cache = Cache[Question, Openings](1 * MIB)

    def tokenize(self, features: Features, question: Question) -> _Tokenized:
        openings = openings_for(question, self._parts, self.menu_cache)
        if not self._words:
            return features, openings, {}
        texts = [form for form, _ in features.items if form.is_free_text]
        return features, openings, self._words.tokenize(texts)

    def encode(self, job: _Tokenized) -> _Encoded:
        features, openings, texts = job
        return features, openings, [*self._words.encode(texts).values()] if self._words else []

    def score(self, job: _Encoded, state: State) -> tuple[Ordered, Scores]:
        features, openings, words = job
        full = full_row(features.items, self._reader)
        if features.bad:
            self._stand_in(full, features)
        readings, more = full.take(self._steady), dict[str, Any]()
        parts: list[NDArray[Any]] = [full.take(self._columns), *[openings.open] * self._reads_open]
        if self._words:
            directions = [word.direction for word in words]
            parts.append(sum(directions, np.zeros(WIDTH)) @ self._projection)
            likeness = map(self._parts.topics.familiarity, directions)
            more["familiarity"] = min((each for each in likeness if each is not None), default=None)
            more["sign"] = None if all(word.readable for word in words) else "unreadable"
        row = np.concatenate(parts)
        if self._states:
            more["unknown_state"] = self._states.blame(features, readings)
        if self._history:
            shares, more["state"] = self._over_time(row, readings, features.time, state)
        else:
            shares = self._blend.shares(self._forest.logits(row), self._vote("rows", readings), 0)
        return openings.menu, openings.scores(shares, **more)

    def known_logits(self) -> tuple[float, ...]:
        row = np.resize(self._usual, self._forest.columns.max() + 1)
        return tuple(self._forest.logits(row)[:8].tolist())

    def _stand_in(self, full: Numbers, features: Features) -> None:
        """A failed reading counts as a usual one, and a far one as the nearest that was seen."""
        far, readings = full.copy(), full[self._steady]
        for scale, number in features.far:
            far[scale] = number
        far = far[self._steady]
        nearest = np.where(far == ABSENT, self._usual, far.clip(self._low, self._high))
        full[self._steady] = np.where(readings == ABSENT, nearest, readings)

    def _vote(self, voter: str, *parts: Numbers) -> Numbers | float:
        if voter not in self._voters:
            return 0.0
        modes, sharpness = self._voters[voter]
        return vote(modes.logits(modes.distances(np.concatenate(parts)[None]))[0], sharpness)

    def _over_time(
        self, row: Numbers, readings: Numbers, time: float, state: State
    ) -> tuple[Numbers, State]:
        """The state has a line for each of the last rows: its time, readings and vote."""
        assert self._history
        end, labels = 1 + len(readings), self._forest.roots.shape[1]
        earlier = self._history.earlier(state, time, end + labels)
        line = np.concatenate([[time], readings, np.zeros(labels)])
        if len(earlier) and "pairs" in self._voters:
            line[end:] = self._vote("pairs", readings, earlier[-1, 1:end])
        else:
            line[end:] = self._vote("rows", readings)
        lines, ages = np.concatenate([earlier, line[None]]), np.array([len(earlier) + 1])
        found = trends(lines[None, :, 1:end], ages)
        is_old = is_settled(len(lines), self._history)
        return self._blend.shares(
            self._forest.logits(with_trends(row[None], found, ages)[0]),
            vote(since_last_change(lines[1 - self._history.rows :, end:]), self._blend.carry),
            self._vote("windows", readings, found[0, 0]) if is_old else 0,
        ), lines


HEAD = Head(
    TableScorer, needs_encoder=False, reads_facts=True, has_fixed_options=True, most_options=256
)
