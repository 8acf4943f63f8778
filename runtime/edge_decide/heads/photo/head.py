"""A probe scores the picture. Where there are facts, boosted trees correct it for them."""

import numpy as np

from edge_decide.abstention.evidence import Scores
from edge_decide.cache import MIB, Cache
from edge_decide.encoders.picture import FRAMES, Seen
from edge_decide.heads.base import Head, HeadParts, Scorer, read_tensors
from edge_decide.heads.fixed import Openings, openings_for
from edge_decide.heads.photo.probe import Probe, for_trees, shares_of, vector_of
from edge_decide.heads.table.forest import Forest
from edge_decide.inputs.features import Features
from edge_decide.inputs.rows import full_row
from edge_decide.request.menu import Ordered
from edge_decide.request.request import Question
from edge_decide.vectors import State, log_shares

_Tokenized = tuple[Features, Openings]
_Encoded = tuple[Features, Openings, Seen | None]


class PhotoScorer(Scorer[_Tokenized, _Encoded]):
    def __init__(self, parts: HeadParts) -> None:
        assert parts.reader
        assert parts.pictures
        weights = read_tensors(parts.weights)
        self._parts, self._reader, self._pictures = parts, parts.reader, parts.pictures
        self._probe = Probe.of(weights)
        self._temperature, self._of_best, self._least_familiarity = weights["limits"].tolist()
        self._forest = Forest.of(weights) if "trees.roots" in weights else None
        self.menu_cache = Cache[Question, Openings](MIB // 4)

    def tokenize(self, features: Features, question: Question) -> _Tokenized:
        openings = openings_for(question, self._parts, self.menu_cache)
        if not features.pictures:
            self._pictures.check_unseen(openings.menu.asked)
        return features, openings

    def encode(self, job: _Tokenized) -> _Encoded:
        return *job, next(map(self._pictures.encode, job[0].pictures), None)

    def score(self, job: _Encoded, state: State) -> tuple[Ordered, Scores]:
        (features, openings, seen), probe = job, self._probe
        coordinates, scores, is_strange = None, np.zeros_like(probe.bias), False
        if seen:
            coordinates = probe.coordinates(vector_of(seen, self._pictures.vision))
            scores = probe.scores(coordinates)
            is_strange = bool(
                probe.familiarity(coordinates, self._of_best) < self._least_familiarity
                or (
                    self._parts.scenes and self._parts.scenes.is_strange(features.pictures[0], None)
                )
            )
        shares = shares_of(scores, self._temperature)
        if self._forest:
            facts = np.concatenate([full_row(features.items, self._reader), openings.open])
            shares = log_shares(shares + self._forest.logits(for_trees(shares, coordinates, facts)))
        return openings.menu, openings.scores(shares, strange_facts=(FRAMES,) * is_strange)

    def known_logits(self) -> tuple[float, ...]:
        return self._pictures.known_answers()


HEAD = Head(
    PhotoScorer,
    needs_encoder=False,
    reads_facts=True,
    reads_pictures=True,
    has_backbone=True,
    has_fixed_options=True,
    most_options=256,
)
