"""The trees that correct a probe for the facts beside the picture."""

from collections.abc import Sequence

import lightgbm
import numpy as np

from edge_decide.heads.base import Tensors
from edge_decide.vectors import Floats, Indexes, Numbers, log_shares
from edge_decide_models.heads.table.trees import forest_of, settings_for

_ROUNDS = (5, 15, 40, 100)
_LEAST_GAIN = 0.9


def corrected(
    rows: Floats, shares: Numbers, labels: Indexes, folds: Sequence[Indexes], seed: int
) -> tuple[Tensors, Numbers]:
    """The trees, if they help, and each row's shares from trees that had not seen it."""
    count = shares.shape[1]

    def grown(some: Indexes, rounds: int) -> lightgbm.Booster:
        settings = settings_for(rows[some], count, seed) | {"feature_fraction": 1.0}
        data = lightgbm.Dataset(rows[some], labels[some], init_score=shares[some], params=settings)
        return lightgbm.train(settings, data, rounds)

    everyone, tried = np.arange(len(rows)), np.tile(shares, (len(_ROUNDS), 1, 1))
    for held in folds:
        booster = grown(np.setdiff1d(everyone, held), _ROUNDS[-1])
        for own, rounds in zip(tried, _ROUNDS, strict=True):
            own[held] += booster.predict(rows[held], 0, rounds, raw_score=True, num_threads=1)
    losses = -log_shares(tried)[:, everyone, labels].mean(axis=1)
    if losses[best := losses.argmin()] > -_LEAST_GAIN * shares[everyone, labels].mean():
        return {}, shares
    return forest_of(grown(everyone, _ROUNDS[best]), count).tensors(), log_shares(tried[best])
