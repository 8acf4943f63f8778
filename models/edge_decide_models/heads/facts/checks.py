"""Catching a fit of the `facts` head that has failed, before it is judged or written."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_decide.errors import ModelError
from edge_decide.heads.facts.head import FactsHead
from edge_decide.vectors import Indexes, Numbers
from edge_decide_models.data.records import Note
from edge_decide_models.heads.facts.fit import FactsExample, FactsTask, fit

_SAMPLE = 1024
_OUTCOMES = 32


def checked_fit(
    examples: Sequence[FactsExample], task: FactsTask, seed: int, epochs: int | None, note: Note
) -> dict[str, NDArray[Any]]:
    """One that fails gets a second, longer try from another start."""
    chosen = np.random.default_rng(seed).permutation(len(examples))[:_SAMPLE]
    sample = [examples[index] for index in chosen]
    weights = fit(examples, task, seed, epochs)
    if fault := _fault(weights, sample, task):
        note(f"fitting again, for longer: {fault}")
        weights = fit(examples, task, seed + 1, None, patience=2)
        if fault := _fault(weights, sample, task):
            cause = f"the fit failed twice, so no model was written: {fault}"
            raise ModelError("fit_failed", f"{cause}. Try another --seed, or --use fewer columns")
    return weights


def _fault(
    weights: Mapping[str, NDArray[Any]], sample: Sequence[FactsExample], task: FactsTask
) -> str | None:
    """A network that learns less than one threshold does is at fault, and not its data."""
    if not all(np.isfinite(tensor).all() for tensor in weights.values()):
        return "its weights overflowed"
    commonest = np.bincount([each.outcome for each in sample]).max() / len(sample)
    by_threshold = _best_threshold(sample)
    if by_threshold - commonest < 3 / math.sqrt(len(sample)):  # it may be luck
        return None
    accuracy = _accuracy(FactsHead(weights), sample, task)
    if accuracy >= (commonest + by_threshold) / 2:
        return None
    return (
        f"it is right on {accuracy:.0%} of its own rows, "
        f"where one threshold on one number is right on {by_threshold:.0%}"
    )


def _accuracy(head: FactsHead, sample: Sequence[FactsExample], task: FactsTask) -> float:
    hits, layout, inputs = 0, None, None
    for example in sample:
        if inputs is None or example.layout is not layout:
            layout = example.layout
            inputs = head.inputs(layout, task.wordings[example.words])
        logits, _ = head.logits(inputs, example.numbers, None)
        if example.right is None or len(logits) == 1:
            hits += example.is_moot or (max(logits) > 0) == (example.right is not None)
        else:
            hits += logits.index(max(logits)) == example.right
    return hits / len(sample)


def _best_threshold(sample: Sequence[FactsExample]) -> float:
    """The accuracy of the best rule of the form "if this number is below x, A, and else B"."""
    scales = np.concatenate([each.layout.scales for each in sample])
    numbers = np.concatenate([each.numbers for each in sample])
    rows = np.repeat(np.arange(len(sample)), [len(each.numbers) for each in sample])
    outcomes, best = np.array([each.outcome for each in sample]), 0
    order = np.lexsort((numbers, scales))
    for own in np.split(order, np.flatnonzero(np.diff(scales[order])) + 1):
        if 0 < len(own) == len(np.unique(rows[own])):  # no row has two of this number
            best = max(best, _most_right(numbers[own], outcomes[rows[own]]))
    return best / len(sample)


def _most_right(ascending: Numbers, outcomes: Indexes) -> int:
    commonest = np.argsort(-np.bincount(outcomes))[:_OUTCOMES]
    totals = np.cumsum(outcomes[:, None] == commonest, axis=0)
    below = totals[np.flatnonzero(np.diff(ascending))]
    return int((below.max(axis=1) + (totals[-1] - below).max(axis=1)).max(initial=0))
