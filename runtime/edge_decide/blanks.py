"""Telling a covered, dark or dazzled camera from the plain pictures that training met."""

from collections.abc import Iterable

import numpy as np

from edge_decide.frames import Pixels
from edge_decide.onnx_session import Floats

_PATCH = 8
"""Averaged, which takes out a sensor's noise."""
_BLANK = 32
"""No patch of a blank picture is this many levels from its mean colour."""
_SAME_COLOUR = 1.5


def look_of(pixels: Pixels) -> Floats:
    """Its mean colour, on a scale that is finer in the dark, and how far a patch strays from it."""
    from PIL import Image

    patches = np.asarray(Image.fromarray(pixels).reduce(_PATCH), np.float32).reshape(-1, 3)
    mean = patches.mean(axis=0)
    return np.array([*np.sqrt(mean + 4), abs(patches - mean).max()], np.float32)


def plain_looks(pictures: Iterable[Pixels]) -> Floats:
    """Those that a blank picture could be like."""
    looks = np.array([look_of(each) for each in pictures], np.float32).reshape(-1, 4)
    steps = np.array([0.5, 0.5, 0.5, 4], np.float32)
    plain = looks[looks[:, 3] <= _as_plain_as(_BLANK)]
    return np.unique((plain / steps).round(), axis=0) * steps


def is_strange(pixels: Pixels, known: Floats) -> bool:
    """Whether it is blank, and no known picture of its colour was nearly as plain."""
    look = look_of(pixels)
    if look[3] >= _BLANK:
        return False
    of_its_colour = known[abs(known[:, :3] - look[:3]).max(axis=1) <= _SAME_COLOUR]
    return not (of_its_colour[:, 3] <= _as_plain_as(float(look[3]))).any()


def is_grey(pixels: Pixels) -> bool:
    sample = pixels[::2, ::2]
    return bool(
        (sample[..., 0] == sample[..., 1]).all() and (sample[..., 1] == sample[..., 2]).all()
    )


def _as_plain_as(spread: float) -> float:
    """Noise averages out further in a larger picture, so this is generous."""
    return 3 * spread + 16
