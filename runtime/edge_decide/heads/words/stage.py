"""Scoring a text by table look-ups, in a twentieth of the encoder's time.

Each token and each phrase has a row, and their sum is a guess at the encoder's own direction for
the text. That guess is scored as the true direction would be.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from edge_decide.cache import Cache
from edge_decide.encoders.tokenizer import Tokens
from edge_decide.heads.base import HeadParts
from edge_decide.heads.regression import BUCKETS, Regression, phrase_buckets
from edge_decide.request.menu import Ordered, complete, in_fixed_order
from edge_decide.request.request import Question
from edge_decide.vectors import Floats, Indexes

PREFIX = "words."
"""Of its tensors' names."""
_BLOCK = 64
"""BLAS would wake its spinning workers for a product with more rows."""


@dataclass(frozen=True)
class WordTable:
    steps: NDArray[np.int8]
    """A row for each bucket of phrases, and then one for each token."""
    scale: Floats

    def direction(self, tokens: Indexes, buckets: Indexes) -> Floats:
        rows = np.concatenate([buckets, tokens + BUCKETS])
        weights = self.scale.take(rows)
        weights[: len(buckets)] *= (len(tokens) / len(buckets)) ** 0.5
        total: Floats = weights @ self.steps.take(rows, axis=0).astype(np.float32)
        total /= max(float(total.dot(total)), 1e-30) ** 0.5
        return total


def tokens_in(windows: list[Tokens]) -> Indexes:
    """Without `[CLS]` and `[SEP]`."""
    return np.array([token for window in windows for token in window][1:-1], np.intp)


class WordStage:
    def __init__(self, tensors: Mapping[str, NDArray[Any]]) -> None:
        weights = {name.removeprefix(PREFIX): x for name, x in tensors.items() if PREFIX in name}
        self._table = WordTable(*[weights[f"table.{n}"] for n in WordTable.__dataclass_fields__])
        self._is_met = weights["is_met"]
        landmarks = (weights["landmarks.steps"] * weights["landmarks.scale"]).T
        padded = np.pad(landmarks, ((0, -len(landmarks) % _BLOCK), (0, 0)))
        blocks = np.ascontiguousarray(padded).reshape(-1, _BLOCK, landmarks.shape[1])
        self._regression = Regression(weights, lambda towards: (blocks @ towards).ravel())

    def read(self, windows: list[Tokens]) -> tuple[Floats, float]:
        """A score for all that was learned, and the share of the tokens that training met."""
        tokens, buckets = tokens_in(windows), phrase_buckets(windows)
        scores = self._regression.scores(self._table.direction(tokens, buckets), buckets)
        return scores, np.count_nonzero(self._is_met.take(tokens)) / len(tokens)

    def known_logits(self) -> tuple[float, ...]:
        return tuple(self.read([list(range(1000, 2000, 50))])[0][:8].tolist())


class WordMenu(Struct, frozen=True):
    ordered: Ordered
    columns: Indexes
    """Each option's place among what was learned, or -1."""
    untrained: tuple[str, ...]
    unused_facts: tuple[str, ...]
    is_plain: bool
    """Its options are all as they were in training."""

    @classmethod
    def of(cls, ordered: Ordered, learned: Sequence[str]) -> "WordMenu":
        menu, places = ordered.sorted, {each: at for at, each in enumerate(learned)}
        columns = np.array([places.get(each, -1) for each in menu.learned_ids], np.intp)
        unused = [f"{o.id}.{fact.name}" for o in menu.options for fact in o.facts]
        untrained = menu.untrained(places)
        is_plain = not (untrained or unused or any(option.enriched for option in menu.options))
        return cls(ordered, columns, untrained, tuple(unused), is_plain)


def menu_for(question: Question, parts: HeadParts, cache: Cache[Question, WordMenu]) -> WordMenu:
    if (menu := cache.get(question)) is None:
        menu = WordMenu.of(in_fixed_order(complete(question, parts.question)), parts.learned)
        cache.put(question, menu, 200 * len(menu.columns))
    return menu
