"""Fitting the `text` head, top to bottom: kernel ridge regression, in NumPy alone.

Two texts are alike by the cosine of their pooled rows and by the phrases that they share. The
solution is written over a bounded number of landmark rows, so time grows only linearly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_decide.encoders.session import quantized
from edge_decide.heads.text.head import BUCKETS, LANDMARKS, kernel
from edge_decide.vectors import Floats, Indexes

_PILOT_ROWS = 1024
_BLOCK_ROWS = 1024
_PHRASE_WEIGHT = 0.15
_PHRASE_PASSES = 4
_OWN_WORDS_WEIGHT = 0.1
_RIDGES = (0.03, 0.1, 0.3, 1.0, 3.0)


@dataclass(frozen=True)
class Text:
    direction: Floats
    buckets: Indexes


@dataclass(frozen=True)
class RidgeTask:
    """Texts that compete for the same columns: all the options, or one yes/no question."""

    texts: Sequence[Text]
    columns: list[int]
    targets: Floats
    """[texts, columns]"""

    @property
    def blocks(self) -> list[slice]:
        return [slice(at, at + _BLOCK_ROWS) for at in range(0, len(self.texts), _BLOCK_ROWS)]


def fit(
    tasks: Sequence[RidgeTask], option_directions: Floats, seed: int
) -> dict[str, NDArray[Any]]:
    rng = np.random.default_rng(seed)
    total, columns = sum(len(task.texts) for task in tasks), len(option_directions)
    landmarks: list[Floats] = []
    by_landmark: list[Floats] = []
    by_phrase = np.zeros((BUCKETS, columns), np.float32)
    for task in tasks:
        share = 1 + (LANDMARKS - len(tasks)) * len(task.texts) // total
        chosen, weights, ridge = _solve(task, share, rng)
        if len(chosen) < len(task.texts):
            by_phrase[:, task.columns] += _remainder_by_phrase(task, chosen, weights, ridge, rng)
        for text, own in zip(chosen, weights, strict=True):
            spread = np.zeros(columns, np.float32)
            spread[task.columns] = own
            landmarks.append(text.direction)
            by_landmark.append(spread)
            # The phrases' part of the kernel is linear, so it folds into one table.
            by_phrase[text.buckets] += spread * (_PHRASE_WEIGHT / len(text.buckets) ** 0.5)
    steps, scale = quantized(np.array(landmarks))
    return {
        "landmarks.steps": steps,
        "landmarks.scale": scale,
        "by_landmark": np.ascontiguousarray(np.array(by_landmark).T),
        "by_phrase": by_phrase.astype(np.float16),
        "by_direction": option_directions * np.float32(_OWN_WORDS_WEIGHT),
    }


class _Likeness:
    """The kernel between any texts and some fixed ones."""

    def __init__(self, fixed: Sequence[Text]) -> None:
        self._directions = np.array([text.direction for text in fixed])
        self._norms = np.array([len(text.buckets) ** -0.5 for text in fixed], np.float32)
        self._holds = np.zeros((BUCKETS, len(fixed)), np.uint8)
        for column, text in enumerate(fixed):
            self._holds[text.buckets, column] = 1

    def to(self, texts: Sequence[Text]) -> NDArray[np.float64]:
        likeness = kernel(np.array([text.direction for text in texts]) @ self._directions.T)
        for row, text in zip(likeness, texts, strict=True):
            shared = self._holds[text.buckets].sum(axis=0, dtype=np.uint16)
            row += shared * self._norms * (_PHRASE_WEIGHT / len(text.buckets) ** 0.5)
        return likeness.astype(np.float64)


def _solve(
    task: RidgeTask, most: int, rng: np.random.Generator
) -> tuple[list[Text], Floats, float]:
    """The landmarks, each one's weight for each column, and the ridge."""
    texts, targets = task.texts, task.targets
    blocks = task.blocks
    sample = rng.permutation(len(texts))[:_PILOT_ROWS]
    pilot = [texts[index] for index in sample]
    likeness = _Likeness(pilot)
    ridge, pilot_weights = _best_ridge(likeness.to(pilot), targets[sample])

    # A row's exact weight is its error over the ridge, so the rows to keep are the hard ones.
    landmarks = list(texts)
    if len(texts) > most:
        errors = np.concatenate(
            [np.square(likeness.to(texts[b]) @ pilot_weights - targets[b]).sum(1) for b in blocks]
        )
        errors[sample[: most // 4]] = np.inf
        landmarks = [texts[index] for index in np.argsort(-errors, kind="stable")[:most]]

    # The weights must suit the landmarks as they will be stored.
    steps, scale = quantized(np.array([text.direction for text in landmarks]))
    stored = zip((steps * scale).T, landmarks, strict=True)
    landmarks = [Text(direction, text.buckets) for direction, text in stored]
    likeness = _Likeness(landmarks)
    gram = likeness.to(landmarks)
    gram *= ridge
    gram[np.diag_indices(len(gram))] += 1e-5
    moments = np.zeros((len(gram), targets.shape[1]))
    for block in blocks:
        features = likeness.to(texts[block])
        gram += features.T @ features
        moments += features.T @ targets[block]
    return landmarks, np.linalg.solve(gram, moments).astype(np.float32), ridge


def _remainder_by_phrase(
    task: RidgeTask,
    landmarks: Sequence[Text],
    weights: Floats,
    ridge: float,
    rng: np.random.Generator,
) -> Floats:
    """The table of phrases can learn from every row, at no cost to a decision.

    This is ridge regression onto what the landmarks get wrong, solved one row at a time.
    """
    likeness = _Likeness(landmarks)
    scores = np.concatenate([likeness.to(task.texts[block]) @ weights for block in task.blocks])
    errors = (task.targets - scores).astype(np.float32)
    table = np.zeros((BUCKETS, len(task.columns)), np.float32)
    for _ in range(_PHRASE_PASSES):
        for row in rng.permutation(len(errors)):
            buckets = task.texts[row].buckets
            norm = len(buckets) ** -0.5
            step = (errors[row] - norm * table[buckets].sum(axis=0)) / (_PHRASE_WEIGHT + ridge)
            errors[row] -= ridge * step
            table[buckets] += _PHRASE_WEIGHT * norm * step
    return table


def _best_ridge(likeness: NDArray[np.float64], targets: Floats) -> tuple[float, NDArray[Any]]:
    """By each row's error when it is left out, which has a closed form. Noisy labels need more."""
    strengths, axes = np.linalg.eigh(likeness)
    trials = []
    for ridge in _RIDGES:
        damped = axes / (strengths + ridge)
        weights = damped @ (axes.T @ targets)
        left_out = weights / (damped * axes).sum(axis=1, keepdims=True)
        trials.append((np.square(left_out).sum(), ridge, weights))
    return min(trials, key=lambda trial: trial[0])[1:]
