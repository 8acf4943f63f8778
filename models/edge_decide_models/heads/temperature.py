"""The temperature that turns a head's logits into honest probabilities."""

from collections.abc import Sequence

import numpy as np

_TEMPERATURES = np.geomspace(0.005, 50, 321)


def fit_temperature(cases: Sequence[tuple[Sequence[float], int | None]]) -> float:
    """From each case's logits and the place of its right option: that which makes them likeliest.

    As in Platt scaling, the labels are softened by one row's worth of doubt, so that a few rows,
    all of them right, do not make a model certain. Null rows are left to the measure of fit.
    """
    doubt = 1 / (len(cases) + 2)
    losses = np.zeros(len(_TEMPERATURES))
    for logits, right in cases:
        if right is not None:
            scaled = (np.array(logits) - max(logits)) / _TEMPERATURES[:, None]
            surprise = np.log(np.exp(scaled).sum(axis=1, keepdims=True)) - scaled
            losses += (1 - doubt) * surprise[:, right] + doubt * surprise.mean(axis=1)
    return round(float(_TEMPERATURES[::-1][losses[::-1].argmin()]), 5)
