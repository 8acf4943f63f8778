"""Telling a covered, dark or dazzled camera from the plain pictures that training met."""

from collections.abc import Iterable

import numpy as np

from edge_decide.frames import Pixels
from edge_decide.onnx_session import Floats

_PATCH = 8
"""Averaged, which takes out a sensor's noise."""
_BLANK = 32
"""No patch of a blank picture is this many levels from its mean colour."""
_FLAT, _OVERLAY = 12, 0.1
"""Or else none is this far, but for the share that a camera's clock may cover."""
_SAME_COLOUR = 1.5
_STEPS = np.array([0.5, 0.5, 0.5, 4], np.float32)


def plain_looks(pictures: Iterable[Pixels]) -> Floats:
    """Of those that a blank picture could be like."""
    plain = [
        look
        for look, most in map(_look_of, pictures)
        if look[3] <= _as_plain_as(_BLANK) or most <= _as_plain_as(_FLAT)
    ]
    return np.unique((np.array(plain, np.float32).reshape(-1, 4) / _STEPS).round(), axis=0) * _STEPS


def is_strange(pixels: Pixels, known: Floats) -> bool:
    """Whether it is blank, and no known picture of its colour was nearly as plain."""
    look, most = _look_of(pixels)
    if look[3] >= _BLANK and most >= _FLAT:
        return False
    of_its_colour = known[abs(known[:, :3] - look[:3]).max(axis=1) <= _SAME_COLOUR]
    return not (of_its_colour[:, 3] <= _as_plain_as(float(look[3]))).any()


def is_grey(pixels: Pixels) -> bool:
    red, green, blue = pixels[::2, ::2].transpose(2, 0, 1)
    return bool((red == green).all() and (green == blue).all())


def has_grey(pictures: Iterable[Pixels]) -> bool:
    """More than a stray few."""
    found = list(map(is_grey, pictures))
    return 20 * sum(found) >= len(found)


def _look_of(pixels: Pixels) -> tuple[Floats, float]:
    """Its colour, on a scale that is finer in the dark, with how far any patch strays from that.

    And how far most of them do.
    """
    from PIL import Image

    patches = np.asarray(Image.fromarray(pixels).reduce(_PATCH), np.float32).reshape(-1, 3)
    mean = patches.mean(axis=0)
    strays = np.sort(abs(patches - mean), axis=None)
    most = strays[-1 - int(_OVERLAY * len(strays))]
    return np.array([*np.sqrt(mean + 4), strays[-1]], np.float32), float(most)


def _as_plain_as(spread: float) -> float:
    """Noise averages out further in a larger picture, so this is generous."""
    return 3 * spread + 16
