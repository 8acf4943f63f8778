"""Whether a picture is unlike all that training met, whatever a network makes of it.

A network sees only what it was taught to. So the picture's own colours and textures have a
Gaussian, and for a reader that learned from scratch the mean of its cells has another.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_decide.abstention.modes import Modes
from edge_decide.encoders.picture import GIST_ROWS
from edge_decide.request.frames import Pixels
from edge_decide.vectors import Floats, Indexes

VIEWS = ("scenes.looks", "scenes.cells")
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]], np.float32)
"""Brightness, red against green, and yellow against blue."""
_SAMPLES = 1000


def measures_of(pixels: Pixels, rows: Floats | None) -> list[Floats]:
    """One for each view."""
    places, even = _samples(*pixels.shape[:2])
    samples = pixels.reshape(-1, 3).take(places, axis=0).astype(np.float32)
    steps = (_OPPONENTS @ samples.T).reshape(3, -1, len(even))
    middle = steps[:, 0] @ even
    steps[:, 1:] -= steps[:, :1].copy()
    steps[:, 0] -= middle[:, None]
    bright = np.abs(steps, out=steps)[0]
    looks = [
        middle / 40,
        np.log1p(steps.reshape(-1, len(even)) @ even),
        2 * np.log1p(np.sqrt(bright) @ even),  # low where flat areas meet at sharp edges
        3 * np.sqrt((bright[1:] < 0.5) @ even),  # a drawing, and no photo
    ]
    cells = [] if rows is None else [rows[GIST_ROWS:].sum(axis=0) / (len(rows) - GIST_ROWS)]
    return [np.concatenate(looks), *cells]


@lru_cache(8)
def _samples(height: int, width: int) -> tuple[Indexes, Floats]:
    """The samples, then the pixels that lie near and far, to their right and below them.

    With weights that take a mean over the samples.
    """
    gaps = [0, *(gap * line for gap in (1, 3, 9) for line in (1, width))]
    own = np.arange(0, height * width - gaps[-1], max(height * width // _SAMPLES, 1) | 1)
    return (own + np.array(gaps)[:, None]).ravel(), np.full(len(own), 1 / len(own), np.float32)


class KnownScenes:
    def __init__(self, experience: Mapping[str, NDArray[Any]]) -> None:
        self._views = [
            Modes.of(experience, name) for name in VIEWS if f"{name}.means" in experience
        ]

    def is_strange(self, pixels: Pixels, rows: Floats | None) -> bool:
        pairs = zip(self._views, measures_of(pixels, rows), strict=True)
        return any(view.nearest(measures.astype(np.float64))[1] > 1 for view, measures in pairs)
