"""Two stages: the words answer where they are sure, and the encoder runs for the rest.

Which stage answers depends on the request alone, and never on a cache.
"""

from typing import Any

import numpy as np
from msgspec import Struct, structs

from edge_decide.abstention.evidence import Glance, Scores
from edge_decide.abstention.thresholds import Gate
from edge_decide.cache import MIB, Cache
from edge_decide.encoders.tokenizer import Tokens
from edge_decide.heads.base import HeadParts, Scorer
from edge_decide.heads.regression import as_logits
from edge_decide.heads.words.stage import WordMenu, WordStage, menu_for
from edge_decide.inputs.features import Features
from edge_decide.request.menu import YES_NO_PREFIX, Ordered
from edge_decide.request.request import Question
from edge_decide.vectors import State

_LONGEST = 1000
"""In characters. In a longer text, the words that decide are drowned by the rest."""
_LEAST_MET = 0.9
"""Of a text's tokens, the share that training must have met. Other texts may be off its topics."""


class _Tokenized(Struct, frozen=True):
    features: Features
    question: Question
    menu: WordMenu
    windows: list[Tokens] | None
    """None where only the second stage can answer. It has then applied its own limits."""
    second: Any = None


class _Encoded(Struct, frozen=True):
    ordered: Ordered
    quick: Scores | None
    glance: Glance | None = None
    second: Any = None


class Cascade(Scorer[_Tokenized, _Encoded]):
    def __init__(self, first: WordStage, second: Scorer[Any, Any], parts: HeadParts) -> None:
        assert parts.text
        self._first, self.second, self._parts, self._text = first, second, parts, parts.text
        self._gates = parts.calibration.gates or {}
        self._is_option = np.array([not each.startswith(YES_NO_PREFIX) for each in parts.learned])
        self.menu_cache = Cache[Question, WordMenu](1 * MIB, keeps_one=True)

    def tokenize(self, features: Features, question: Question) -> _Tokenized:
        menu = menu_for(question, self._parts, self.menu_cache)
        if menu.is_plain and len(features.text) <= _LONGEST:
            return _Tokenized(features, question, menu, self._text.situation_windows(features.text))
        return _Tokenized(features, question, menu, None, self.second.tokenize(features, question))

    def encode(self, job: _Tokenized) -> _Encoded:
        ordered = job.menu.ordered
        if job.windows is None:
            return _Encoded(ordered, None, None, self.second.encode(job.second))
        glance = self._glance(job.windows, job.menu)
        if quick := settled(glance, self._gates.get(ordered.asked.type)):
            return _Encoded(ordered, quick)
        second = self.second.tokenize(job.features, job.question)
        return _Encoded(ordered, None, glance, self.second.encode(second))

    def score(self, job: _Encoded, state: State) -> tuple[Ordered, Scores]:
        if job.quick:
            return job.ordered, job.quick
        ordered, scores = self.second.score(job.second, None)
        return ordered, structs.replace(scores, glance=job.glance)

    def is_quick(self, job: _Tokenized) -> bool:
        gate = self._gates.get(job.menu.ordered.asked.type)
        return bool(job.windows and settled(self._glance(job.windows, job.menu), gate))

    def known_logits(self) -> tuple[float, ...]:
        return (*self.second.known_logits(), *self._first.known_logits())

    def _glance(self, windows: list[Tokens], menu: WordMenu) -> Glance:
        """An option must lead all that were learned, also the closed ones."""
        learned, met = self._first.read(windows)
        scores, is_yesno = learned.take(menu.columns), menu.ordered.asked.type == "yesno"
        if is_yesno:
            lead = abs(float(scores[0]))
        else:
            rivals = learned * self._is_option
            rivals[menu.columns[best := scores.argmax()]] = 0
            lead = float(scores[best] - rivals.max())
        return Glance(as_logits(scores, is_yesno=is_yesno), lead * (met >= _LEAST_MET))


def settled(glance: Glance, gate: Gate | None) -> Scores | None:
    if gate is None or glance.lead < gate.lead:
        return None
    return Scores((glance.logits * gate.scale).tolist(), is_quick=True)
