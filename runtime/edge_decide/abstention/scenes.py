"""Whether a picture is unlike all that training met, whatever a network makes of it.

A network sees only what it was taught to. So the picture's own colours and textures have a
Gaussian, and for a reader that learned from scratch the mean of its cells has another.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_decide.abstention.modes import Modes
from edge_decide.encoders.picture import GIST_ROWS
from edge_decide.request.frames import Pixels
from edge_decide.vectors import Floats

VIEWS = ("scenes.looks", "scenes.cells")
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]], np.float32)
"""Brightness, red against green, and yellow against blue."""
_SAMPLES = 1000


def measures_of(pixels: Pixels, rows: Floats | None) -> list[Floats]:
    """One for each view."""
    height, width, _ = pixels.shape
    every = max(height * width // _SAMPLES, 1)
    flat = pixels.reshape(-1, 3)
    # Each sample is compared with pixels that lie near and far, to its right and below it.
    gaps = [0, *(gap * line for gap in (1, 3, 9) for line in (1, width))]
    places = np.arange(0, len(flat) - gaps[-1], every | 1) + np.array(gaps)[:, None]
    colours = _OPPONENTS @ flat.take(places.ravel(), axis=0).T.astype(np.float32)
    own, others = np.split(colours.reshape(3, len(gaps), -1), [1], axis=1)
    middle = own.mean(axis=2, keepdims=True)
    steps = abs(np.concatenate([own - middle, others - own], axis=1))
    roots = np.sqrt(steps[0]).mean(axis=1)  # low where flat areas meet at sharp edges
    looks = [middle.ravel() / 40, np.log1p(steps.mean(axis=2)).ravel(), 2 * np.log1p(roots)]
    looks.append(3 * np.sqrt((steps[0, 1:] < 0.5).mean(axis=1)))  # a drawing, and no photo
    return [np.concatenate(looks), *([] if rows is None else [rows[GIST_ROWS:].mean(axis=0)])]


class KnownScenes:
    def __init__(self, experience: Mapping[str, NDArray[Any]]) -> None:
        self._views = [
            Modes.of(experience, name) for name in VIEWS if f"{name}.means" in experience
        ]

    def is_strange(self, pixels: Pixels, rows: Floats | None) -> bool:
        pairs = zip(self._views, measures_of(pixels, rows), strict=True)
        return any(view.nearest(measures.astype(np.float64))[1] > 1 for view, measures in pairs)
