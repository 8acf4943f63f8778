"""How the trees' logits and the Gaussians' votes add up. Training and serving share this."""

from typing import Any, NamedTuple

import numpy as np

from edge_decide.inputs.history import History
from edge_decide.vectors import Indexes, Numbers, log_shares

_LEAST_LOG_SHARE = -5.0
"""A Gaussian cannot rule a label out by more than this, since its tails are never right."""

_COST_OF_A_CHANGE = 5.0

VOTERS = ("rows", "pairs", "windows")
"""Gaussians read a row alone, with the row before it, or with the mean of its window."""


class Blend(NamedTuple):
    trees: float = 1.0
    recent: float = 0.0
    """The weight of the last rows' joint vote. Each of them votes as a pair, where it can."""
    window: float = 0.0
    carry: float = 1.0
    """How much each of those rows counts. Neighbours say much the same, so it is below 1."""

    def shares(
        self, of_trees: Numbers, recent: Numbers | float, window: Numbers | float
    ) -> Numbers:
        return log_shares(self.trees * of_trees + self.recent * recent + self.window * window)


def vote(logits: Numbers, sharpness: float) -> Numbers:
    return np.maximum(log_shares(sharpness * logits), _LEAST_LOG_SHARE)


def since_last_change(votes: Numbers) -> Numbers:
    """From [..., rows, labels], oldest first: each label's score as the present state.

    The state may have changed once within the rows, at a cost. So weak signs add up over all
    the rows, and a strong sign of a new state wins at once.
    """
    until = votes.cumsum(axis=-2)
    total = until[..., -1, :]
    changed = (until.max(axis=-1, keepdims=True) - until)[..., :-1, :] - _COST_OF_A_CHANGE
    scores: Numbers = total + changed.max(axis=-2, initial=0)
    return scores


def with_trends(row: Numbers, found: Numbers, ages: Indexes) -> Numbers:
    """What the trees read. The age tells them how far to trust the trends."""
    return np.concatenate([row, found.reshape(len(row), -1), ages[:, None]], axis=1)


def is_settled(ages: Any, history: History) -> Any:
    """Whether enough rows have come for their mean to be like those that training saw."""
    return 2 * ages > history.rows
