"""Which rows to hold out, so that they are as new to a head as tomorrow's will be."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from edge_decide.vectors import Indexes
from edge_decide_models.data.log import Log
from edge_decide_models.data.survey import Survey

_FOLDS = 5
_SMALL_SET = 2500
_FROM_SCRATCH = (3, 600)
"""In place of those two, for a reader of pictures, whose fits take far longer."""
_MOST_HELD = 5000


@dataclass(frozen=True)
class Split:
    folds: list[list[int]]
    """The rows that each fit leaves out. All rows of one situation are in the same fold."""
    method: str


def split(survey: Survey, situations: Sequence[int], seed: int) -> Split:
    """`situations` has a hash for each row."""
    by_situation = defaultdict(list)
    for row, situation in enumerate(situations):
        by_situation[situation].append(row)
    groups = list(by_situation.values())
    labels = [survey.rows[group[0]].label for group in groups]
    # Pictures taken one after another are too alike to test each other.
    by_time = survey.is_in_time_order or survey.log.has_pictures
    if (
        survey.is_in_time_order
        and len(np.unique(survey.log.runs)) > 1
        and not survey.log.has_pictures
    ):
        folds_of, method = by_runs(survey.log, 3)
        own = [
            [row for g in groups if folds_of[g[0]] == fold for row in g]
            for fold in np.unique(folds_of)
        ]
        if all(own):
            return Split(list(map(sorted, own)), method)
    sorted_by_label = sum(a != b for a, b in pairwise(labels)) < len(set(labels))
    is_one_log = by_time and not (sorted_by_label or survey.log.has_pictures)

    # Each situation gets a place from 0 to 1: in the whole log, or among those of its label.
    strata = [None] * len(groups) if is_one_log else labels
    order = list(range(len(groups)))
    rng = random.Random(seed)
    if not by_time:
        rng.shuffle(order)
    sizes, taken = Counter(strata), Counter[str | None]()
    places = {}
    for at in order:
        places[at] = (taken[strata[at]] + rng.random()) / sizes[strata[at]]
        taken[strata[at]] += 1
    order.sort(key=places.__getitem__)

    has_backbone = survey.abilities.has_backbone
    is_slow = survey.log.has_pictures and not has_backbone
    folds, small_set = _FROM_SCRATCH if is_slow else (_FOLDS, _SMALL_SET)
    if has_backbone or len(groups) <= small_set:
        parts = np.array_split(order, min(folds, len(groups)))
        kind = (
            "runs of neighbours"
            if survey.log.has_pictures
            else "spans of time"
            if by_time
            else "folds"
        )
        method = f"cross-validation over {len(parts)} {kind}"
    else:
        parts = [np.array(order[-min(len(order) // _FOLDS, _MOST_HELD) :])]
        method = "the latest rows, split by time" if by_time else "a random part of the rows"
    return Split([sorted(row for at in part for row in groups[at]) for part in parts], method)


def by_runs(log: Log, most: int) -> tuple[Indexes, str]:
    """Each row's fold: whole runs, or spans of time for a label that has only one run."""
    outcomes, runs = log.outcomes, np.unique(log.runs, return_inverse=True)[1]
    counts = np.zeros((runs.max() + 1, outcomes.max() + 1))
    np.add.at(counts, (runs, outcomes), 1)
    # A run that holds nearly all of a label's rows is as good as its only one.
    is_lone = counts.max(axis=0) > 0.9 * counts.sum(axis=0)
    shares = counts / counts.sum(axis=0) * ~is_lone
    whole = np.flatnonzero(shares.any(axis=1))
    folds = most if is_lone.any() and len(whole) < 2 else min(most, len(whole))
    held, of_runs = np.zeros((folds, counts.shape[1])), np.zeros(len(counts), np.intp)
    for run in whole[np.argsort(-shares[whole].sum(axis=1), kind="stable")]:
        of_runs[run] = (held @ shares[run] + 1e-6 * held.sum(axis=1)).argmin()
        held[of_runs[run]] += shares[run]
    found = of_runs[runs]
    for outcome in np.flatnonzero(is_lone):
        own = np.flatnonzero(outcomes == outcome)
        found[own] = np.arange(len(own)) * folds // len(own)
    kinds = ["groups of runs"] * bool(len(whole)) + ["spans of time"] * bool(is_lone.any())
    return found, f"cross-validation over {folds} {' and '.join(kinds)}"


def is_staged(log: Log) -> bool:
    """Whether each label was recorded in one stretch, as faults are on a test rig."""
    outcomes = log.outcomes
    stretches = 1 + np.count_nonzero((np.diff(outcomes) != 0) | (np.diff(log.runs) != 0))
    return bool(stretches < 1.5 * (outcomes.max() + 1))


def in_spans(rows: Indexes, most: int) -> Indexes:
    """About `most` of them: evenly spread, but with neighbours kept together."""
    return rows.compress(np.arange(len(rows)) // 400 % math.ceil(len(rows) / most) == 0)


def evenly(rows: Indexes, most: int) -> Indexes:
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(np.intp)]
