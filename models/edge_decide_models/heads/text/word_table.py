"""Fitting the table whose rows add up to the encoder's direction for a text.

The tokens' rows are one linear map of the encoder's own word vectors, so they also cover the words
that training never met. The phrases' rows then learn what that leaves.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edge_decide.encoders.session import quantized
from edge_decide.heads.words.stage import WordTable
from edge_decide.vectors import Floats
from edge_decide_models.heads.text.fit import Text, by_phrase

_WIDTH = 128
_WORD_RIDGE = 3.0
_PHRASE_RIDGE = 1.5


def fit_table(
    texts: Sequence[Text], vectors: NDArray[np.uint8] | None, token_count: int, seed: int
) -> WordTable:
    """`vectors` has a row for each token, on any scale. Without it, only the phrases count."""
    directions = np.array([text.direction for text in texts])
    directions -= directions.mean(axis=0)
    axes = np.linalg.eigh(directions.T @ directions)[1][:, -_WIDTH:]
    targets, of_tokens = directions @ axes, np.zeros((token_count, _WIDTH), np.float32)
    if vectors is not None:
        centre = vectors[np.concatenate([text.tokens for text in texts])].mean(axis=0, dtype="f")
        sums = np.array([(vectors[t.tokens] - centre).sum(0) / len(t.tokens) ** 0.5 for t in texts])
        mapping = _linear_map(sums, targets, axes)
        targets, of_tokens = targets - sums @ mapping, (vectors - centre) @ mapping
    buckets, rng = [text.buckets for text in texts], np.random.default_rng(seed)
    of_phrases = by_phrase(buckets, targets, _PHRASE_RIDGE, rng)
    steps, scale = quantized(np.concatenate([of_phrases, of_tokens]))
    return WordTable(np.ascontiguousarray(steps.T), scale)


def _linear_map(sums: Floats, targets: Floats, axes: Floats) -> Floats:
    """With few texts it stays near a plain scaling, since words and texts share one space."""
    plain = sums @ axes
    start = axes * ((plain * targets).sum() / max((plain * plain).sum(), 1e-30))
    gram = sums.T @ sums
    gram[np.diag_indices(len(gram))] += _WORD_RIDGE * gram.trace() / len(sums) + 1e-6
    mapping: Floats = start + np.linalg.solve(gram, sums.T @ (targets - sums @ start))
    return mapping
