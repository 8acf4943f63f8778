"""A burst of samples, as from an accelerometer, read by its level and its spectrum."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np

from edge_decide.inputs.schema import OVERLOAD
from edge_decide.request.facts import Fact, Path
from edge_decide.request.request import Situation
from edge_decide.request.spelling import folded

SHORTEST = 128
"""A shorter list of numbers is read by position."""
_BANDS = 32
MEASURES = (
    "mean",
    "rms",
    "peak",
    "kurtosis",
    "pitch",
    *(f"band {n + 1:02}" for n in range(_BANDS)),
)
"""Part of the bundle format. The bands are equal parts of the range up to half the sample rate."""


def summarized(
    situation: Situation, is_burst: Callable[[str], bool]
) -> tuple[Situation, list[str]]:
    """With its measures in place of each burst's samples. Also gives those bursts' keys."""
    facts: list[Fact] = []
    keys = []
    for path, listed in groupby(situation.facts, lambda fact: fact.path[:-1]):
        own = list(listed)
        key = folded(".".join(map(str, path)))
        if len(own) >= SHORTEST and isinstance(own[0].path[-1], int) and is_burst(key):
            own = _measured(path, [fact.value for fact in own])
            keys.append(key)
        facts += own
    return Situation(facts=tuple(facts)) if keys else situation, keys


def _measured(path: Path, values: list[Any]) -> list[Fact]:
    if {*map(type, values)} != {float} or max(map(abs, values)) >= OVERLOAD:
        return [Fact((*path, name), None) for name in MEASURES]
    samples = np.array(values)
    swing = samples - samples.mean()
    squares = swing * swing
    variance, window = squares.mean(), np.hanning(len(samples))
    power = np.abs(np.fft.rfft(swing * window)[1:]) ** 2 * 2 / (len(window) * (window @ window))
    bands = np.add.reduceat(power, np.arange(_BANDS) * len(power) // _BANDS)
    kurtosis = (squares * squares).mean() / (variance**2 or 1)
    pitch = power @ np.arange(1, len(power) + 1) / (power.sum() or 1) / len(samples)
    measures = [samples.mean(), variance**0.5, squares.max() ** 0.5, kurtosis, pitch, *bands**0.5]
    return [Fact((*path, name), float(x)) for name, x in zip(MEASURES, measures, strict=True)]
