"""Fitting the `text` head, top to bottom: kernel ridge regression, in NumPy alone.

Two texts are alike by the cosine of their pooled rows and by the phrases that they share. The
solution is written over a bounded number of landmark rows, so time grows only linearly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_decide.encoders.session import quantized
from edge_decide.heads.regression import BUCKETS, kernel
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
    tokens: Indexes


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
    tasks: Sequence[RidgeTask], option_directions: Floats, most: int, seed: int
) -> dict[str, NDArray[Any]]:
    rng = np.random.default_rng(seed)
    total, columns = sum(len(task.texts) for task in tasks), len(option_directions)
    landmarks: list[Floats] = []
    by_landmark: list[Floats] = []
    phrases = np.zeros((BUCKETS, columns), np.float32)
    for task in tasks:
        share = 1 + max(most - len(tasks), 0) * len(task.texts) // total
        chosen, weights, ridge = _solve(task, share, rng)
        directions = _directions(chosen)
        # The phrases' part of the kernel is linear, so it folds into one table.
        table = np.zeros((BUCKETS, len(task.columns)), np.float32)
        for text, own in zip(chosen, weights, strict=True):
            table[text.buckets] += own * (_PHRASE_WEIGHT / len(text.buckets) ** 0.5)
        if len(chosen) < len(task.texts):
            # That table can learn what is left from every row, at no cost to a decision.
            near = (
                kernel(_directions(task.texts[b]) @ directions.T) @ weights for b in task.blocks
            )
            rest, buckets = task.targets - np.concatenate([*near]), [t.buckets for t in task.texts]
            table = by_phrase(buckets, rest, ridge / _PHRASE_WEIGHT, rng, table)
        phrases[:, task.columns] += table
        landmarks.append(directions)
        by_landmark.append(np.zeros((len(chosen), columns), np.float32))
        by_landmark[-1][:, task.columns] = weights
    steps, scale = quantized(np.concatenate(landmarks))
    phrase_step = max(float(np.abs(phrases).max()), 1e-20) / 32767
    return {
        "landmarks.steps": steps,
        "landmarks.scale": scale,
        "by_landmark": np.ascontiguousarray(np.concatenate(by_landmark).T),
        "by_phrase": (phrases / phrase_step).round().astype(np.int16),
        "phrase_step": np.array([phrase_step]),
        "by_direction": option_directions * np.float32(_OWN_WORDS_WEIGHT),
    }


def _directions(texts: Sequence[Text]) -> Floats:
    return np.array([text.direction for text in texts])


class _Likeness:
    """The kernel between any texts and some fixed ones."""

    def __init__(self, fixed: Sequence[Text]) -> None:
        self._directions = _directions(fixed)
        self._norms = np.array([len(text.buckets) ** -0.5 for text in fixed], np.float32)
        self._holds = np.zeros((BUCKETS, len(fixed)), np.uint8)
        for column, text in enumerate(fixed):
            self._holds[text.buckets, column] = 1

    def to(self, texts: Sequence[Text]) -> Floats:
        likeness = kernel(_directions(texts) @ self._directions.T)
        for row, text in zip(likeness, texts, strict=True):
            shared = self._holds[text.buckets].sum(axis=0, dtype=np.uint16)
            row += shared * self._norms * (_PHRASE_WEIGHT / len(text.buckets) ** 0.5)
        return likeness


def _solve(
    task: RidgeTask, most: int, rng: np.random.Generator
) -> tuple[list[Text], Floats, float]:
    """The landmarks, each one's weight for each column, and the ridge."""
    texts, targets = task.texts, task.targets
    blocks = task.blocks
    sample = rng.permutation(len(texts))[:_PILOT_ROWS]
    pilot = [texts[index] for index in sample]
    likeness = _Likeness(pilot)
    ridge, pilot_weights = _best_ridge(likeness.to(pilot).astype(np.float64), targets[sample])

    # A row's exact weight is its error over the ridge, so the rows to keep are the hard ones.
    landmarks = list(texts)
    if len(texts) > most:
        errors = np.concatenate(
            [np.square(likeness.to(texts[b]) @ pilot_weights - targets[b]).sum(1) for b in blocks]
        )
        errors[sample[: most // 4]] = np.inf
        landmarks = [texts[index] for index in np.argsort(-errors, kind="stable")[:most]]

    # The weights must suit the landmarks as they will be stored.
    steps, scale = quantized(_directions(landmarks))
    stored = zip((steps * scale).T, landmarks, strict=True)
    landmarks = [replace(text, direction=direction) for direction, text in stored]
    likeness = _Likeness(landmarks)
    gram = likeness.to(landmarks).astype(np.float64)
    gram *= ridge
    gram[np.diag_indices(len(gram))] += 1e-5
    # Single precision is twice as quick, and is enough once what all rows share is taken off.
    usual = likeness.to(pilot).mean(axis=0) * (len(texts) > _BLOCK_ROWS)
    moments, total = np.zeros((len(gram), targets.shape[1])), np.zeros(len(gram))
    for block in blocks:
        features = likeness.to(texts[block]) - usual
        exact = features.astype(np.float64)
        gram += features.T @ features if usual.any() else exact.T @ exact
        moments += exact.T @ targets[block]
        total += exact.sum(axis=0)
    halfway = total + len(texts) / 2 * usual.astype(np.float64)
    gram += np.stack([usual, halfway], axis=1) @ np.stack([halfway, usual])
    moments += np.outer(usual, targets.sum(axis=0, dtype=np.float64))
    return landmarks, np.linalg.solve(gram, moments).astype(np.float32), ridge


def by_phrase(
    texts: Sequence[Indexes],
    targets: Floats,
    ridge: float,
    rng: np.random.Generator,
    start: Floats | None = None,
) -> Floats:
    """Ridge regression from each text's buckets, solved one text at a time."""
    errors = targets.copy()
    table = np.zeros((BUCKETS, targets.shape[1]), np.float32) if start is None else start
    for _ in range(_PHRASE_PASSES):
        for at in rng.permutation(len(errors)).tolist():
            rows, norm = table.take(texts[at], axis=0), len(texts[at]) ** -0.5
            step = (errors[at] - norm * np.add.reduce(rows)) / (1 + ridge)
            errors[at] -= ridge * step
            table[texts[at]] = rows + norm * step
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
