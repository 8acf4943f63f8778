"""Kernel ridge scores of a text, from its direction and its phrases.

`edge_decide_models.heads.text.fit` fits them with the same functions.
"""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_decide.encoders.tokenizer import Tokens
from edge_decide.vectors import Floats, Indexes, cosines

BUCKETS = 2**14
_SHARPNESS = 1.5
_NOISE = 0.12


def kernel(cosine: Floats) -> Floats:
    """In place."""
    cosine -= 1
    cosine *= _SHARPNESS
    similarity: Floats = np.exp(cosine, out=cosine)
    return similarity


def phrase_buckets(windows: list[Tokens]) -> Indexes:
    """Each token, and each pair of tokens that are one or two apart, hashed."""
    phrases = []
    for tokens in windows:
        phrases += tokens[1:-1]
        phrases += [a * 40_000 + b for a, b in pairwise(tokens)]
        phrases += [-a * 40_000 - b for a, b in zip(tokens, tokens[2:], strict=False)]
    return np.fromiter({(phrase * 2654435761 & 0xFFFFFFFF) >> 18 for phrase in phrases}, np.intp)


def as_logits(scores: Floats, *, is_yesno: bool) -> Floats:
    """A score is more like a probability than a logit, so away from zero it counts by its log."""
    return scores if is_yesno else np.arcsinh(scores / _NOISE)


class Regression:
    """Scores each learned option: near 1 for the right one, and near 0 for a wrong one."""

    def __init__(
        self, weights: Mapping[str, NDArray[Any]], nearness: Callable[[Floats], Floats]
    ) -> None:
        """`nearness` gives a direction's cosine to each landmark, and may add spare ones."""
        self._by_landmark, self._by_phrase = weights["by_landmark"], weights["by_phrase"]
        self._by_direction, self._nearness = weights["by_direction"], nearness
        # Format 5 and earlier have the phrases in half precision, which is slow to widen.
        self._phrase_step = weights["phrase_step"].item() if "phrase_step" in weights else 1.0

    def scores(self, towards: Floats, buckets: Indexes) -> Floats:
        nearness = self._nearness(towards)[: self._by_landmark.shape[1]]
        scores = cosines(self._by_landmark, kernel(nearness))
        phrases = self._by_phrase.take(buckets, axis=0).astype(np.float32)
        scores += np.add.reduce(phrases) * (self._phrase_step / len(buckets) ** 0.5)
        scores += cosines(self._by_direction, towards)
        return scores
