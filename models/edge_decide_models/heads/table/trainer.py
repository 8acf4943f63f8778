"""Trains the `table` head: fit on each part of the log, choose the blend, then fit on all of it."""

import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from edge_decide.abstention.modes import Modes
from edge_decide.errors import counted
from edge_decide.heads.base import Tensors
from edge_decide.heads.table.blend import VOTERS
from edge_decide.inputs.history import History
from edge_decide.vectors import Indexes, Numbers
from edge_decide_models.data import splits
from edge_decide_models.data.splits import evenly, in_spans
from edge_decide_models.heads.base import Fit, LogTrainer, Validation
from edge_decide_models.heads.matrix import history_of
from edge_decide_models.heads.modes import (
    distances_of,
    fit_modes,
    known_states,
    strangeness_of,
    stretch_for,
)
from edge_decide_models.heads.table import trees
from edge_decide_models.heads.table.blending import Blended, Opinions, best_blend
from edge_decide_models.heads.table.examples import Examples
from edge_decide_models.parallel import cores

_SMALL_LOG = 2500
_FOLD_ROWS, _HELD_ROWS, _JUDGED_ROWS, _ROWS_OF_A_LABEL = 60_000, 20_000, 12_000, 10_000
_MOST_CELLS = 60_000_000
_TRIED_HISTORY, _TRIED_ROUNDS = 20, 25
_OF_STATES = (4, 2)
_SHAPES = ((4, 50), (1, 150), (1, 5000))
"""The Gaussians that are tried: how many modes a label may have, and the doubt of their shapes."""


@dataclass(frozen=True)
class _Tried:
    opinions: Opinions
    strangeness: Numbers
    rounds: int


class TableTrainer(LogTrainer):
    def fit(self, progress: Callable[[float], object]) -> tuple[Fit, Validation]:
        matrix, history = self._matrix, self._matrix.history
        labelled = np.flatnonzero(matrix.labels >= 0)
        # With few rows for each label, a fit on two thirds of them is unlike the last fit.
        is_small = len(labelled) <= _SMALL_LOG or (history and len(labelled) <= _FOLD_ROWS)
        folds, method = splits.by_runs(matrix.log, 5 if is_small else 3)
        parts = [part for part in np.unique(folds[labelled]) if (folds[labelled] != part).any()]

        def tried(part: int) -> _Tried:
            held = in_spans(np.flatnonzero(folds == part), _HELD_ROWS)
            found = self._try(evenly(labelled[folds[labelled] != part], _FOLD_ROWS), held, history)
            progress(0.6 / len(parts))
            return found

        width = self._examples(labelled[:1], history).for_trees().shape[1]
        final = self._examples(evenly(labelled, _MOST_CELLS // width), history)
        with ThreadPoolExecutor(cores()) as pool:
            each = pool.map(tried, parts)
            gain = pool.submit(self._what_history_gains, labelled, folds)
            tries = list(each)
            # With more, it would be surer than the fits that the thresholds are set on.
            rounds = round(statistics.fmean(each.rounds for each in tries))
            booster = pool.submit(
                trees.grow, final, self._seed, rounds, on_round=lambda: progress(0.4 / rounds)
            )
            opinions = Opinions.joined([each.opinions for each in tries])
            blended, states = best_blend(opinions), _gaussians(final, "rows", _OF_STATES)
            weights = self._weights(final, blended)
            weights |= trees.forest_of(booster.result(), matrix.label_count).tensors()
            remarks = gain.result()
        if len(final.rows) < len(labelled):
            remarks.append(f"to save memory, it took {len(final.rows)} rows from all over the log")
        stretches = [
            stretch_for(t.strangeness[t.opinions.held.labels == at].min(axis=1) for t in tries)
            for at in range(matrix.label_count)
        ]
        is_unknown = np.zeros(len(matrix), bool)
        for trial in tries:
            is_unknown[trial.opinions.held.rows] = (trial.strangeness > stretches).all(axis=1)
        judged = evenly(np.flatnonzero(opinions.held.labels >= 0), _JUDGED_ROWS)
        rows = opinions.held.rows[judged]
        scores = [
            matrix.offers[menu].scores(shares, unknown_state=("",) * unknown)
            for menu, shares, unknown in zip(
                matrix.log.menu_of[rows],
                blended.shares[judged],
                is_unknown[rows].tolist(),
                strict=True,
            )
        ]
        known = known_states(states, matrix.steady, stretches) if states else {}
        # The next run of a staged fault will go through all of its spans, and not be like one.
        runs = matrix.log.runs[rows]
        groups = (runs if len(np.unique(runs)) > 2 else folds[rows]) * (
            not splits.is_staged(matrix.log)
        )
        validation = Validation(method, rows, folds[rows], groups, scores, remarks)
        return Fit(weights, matrix.directions, states=known), validation

    def _examples(self, rows: Indexes, history: History | None) -> Examples:
        return Examples.of(self._matrix, history, rows, self._seed).some_younger(self._seed)

    def _weights(self, examples: Examples, blended: Blended) -> Tensors:
        """All but the trees."""
        matrix, fields = self._matrix, self._matrix.steady_fields.values()
        readings = matrix.take(matrix.steady, evenly(examples.rows, _HELD_ROWS))
        weights = {
            "columns": matrix.columns,
            "steady": matrix.steady,
            "usual": np.median(readings, axis=0),
            "low": np.array([field.low for field in fields]),
            "high": np.array([field.high for field in fields]),
            "projection": np.ascontiguousarray(matrix.projection),
            "blend": np.array(blended.blend),
            "reads_open": np.array([matrix.reads_open]),
        }
        for name, (at, sharpness) in blended.voters.items():
            if modes := _gaussians(examples, name, _SHAPES[at]):
                weights |= modes.tensors(name) | {f"{name}.sharpness": np.array([sharpness])}
        return weights

    def _try(
        self,
        rows: Indexes,
        held_rows: Indexes,
        history: History | None,
        rounds: int = trees.MOST_ROUNDS,
    ) -> _Tried:
        examples = self._examples(rows, history)
        held = Examples.of(self._matrix, history, held_rows, self._seed)
        watched = held[evenly(np.flatnonzero(held.labels >= 0), 3000)]
        booster = trees.grow(examples, self._seed, rounds, watched)
        of_trees, of_voters = trees.logits_of(booster, held.for_trees()), {}
        for name in (name for name in VOTERS if len(examples.to_fit(name).rows)):
            of_voters[name], can = np.zeros((len(_SHAPES), *of_trees.shape)), held.can_vote(name)
            for at, shape in enumerate(_SHAPES if can.any() else ()):
                modes = _gaussians(examples, name, shape)
                assert modes
                of_voters[name][at, can] = modes.logits(
                    distances_of(modes, held[can].for_voter(name))
                )
        strangeness = np.zeros_like(of_trees)
        if states := _gaussians(examples, "rows", _OF_STATES):
            strangeness = strangeness_of(states, distances_of(states, held.for_voter("rows")))
        opinions = Opinions(held, of_trees, of_voters)
        return _Tried(opinions, strangeness, booster.best_iteration or rounds)

    def _what_history_gains(self, labelled: Indexes, folds: Indexes) -> list[str]:
        """By a small fit with one and a small fit without, on one part of the log."""
        matrix, is_held = self._matrix, folds[labelled] == folds[labelled].max()
        is_enough = len(matrix.steady) and len(labelled) >= 10 * _TRIED_HISTORY
        if matrix.history or is_held.all() or not (is_enough and matrix.survey.is_in_time_order):
            return []
        rows, held = evenly(labelled[~is_held], 8000), in_spans(labelled[is_held], 4000)
        accuracies = []
        for history in (None, history_of(matrix.survey, _TRIED_HISTORY)):
            shares = best_blend(self._try(rows, held, history, _TRIED_ROUNDS).opinions).shares
            accuracies.append((shares.argmax(axis=1) == matrix.labels[held]).mean())
        points = round(100 * (accuracies[1] - accuracies[0]))
        gain = f"about {counted(points, 'point')} of accuracy" if points > 0 else "nothing"
        return [f"in a quick trial, --history {_TRIED_HISTORY} gained {gain}"]


def _gaussians(examples: Examples, voter: str, shape: Sequence[int]) -> Modes | None:
    examples, count = examples.to_fit(voter), examples.matrix.label_count
    if not len(labels := examples.labels):
        return None
    # Every row of a rare label is kept.
    each = [evenly(np.flatnonzero(labels == at), _ROWS_OF_A_LABEL) for at in range(count)]
    some, (most, doubt) = examples[np.concatenate(each)], shape
    return fit_modes(some.for_voter(voter), some.labels, count, most=most, doubt=doubt)
