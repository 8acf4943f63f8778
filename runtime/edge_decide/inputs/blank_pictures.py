"""Telling a covered, dark or dazzled camera from the plain pictures that training met."""

from collections.abc import Callable, Iterable

import numpy as np

from edge_decide.request.frames import Pixels
from edge_decide.vectors import Floats

_PATCH = 8
"""Averaged, which takes out a sensor's noise. A reader's sides are multiples of it."""
_PATCH_MEANS = np.tile(np.eye(3, dtype=np.float32), _PATCH) / _PATCH**2
_BLANK = 32
"""No patch of a blank picture is this many levels from its mean colour."""
_FLAT, _OVERLAY = 12, 0.1
"""Nor this far in a black or white one, but for the share that a camera's clock may cover."""
_BLACK, _WHITE = 20, 240
_SAME_COLOUR = 1.5
_STEPS = np.array([0.5, 0.5, 0.5, 4], np.float32)


def plain_looks(pictures: Iterable[Pixels]) -> Floats:
    """Of those that a blank picture could be like."""
    looks = (_blank_look(each, _as_plain_as) for each in pictures)
    plain = [look for look in looks if look is not None]
    return np.unique((np.array(plain, np.float32).reshape(-1, 4) / _STEPS).round(), axis=0) * _STEPS


def is_strange(pixels: Pixels, known: Floats) -> bool:
    """Whether it is blank, and no known picture of its colour was nearly as plain."""
    if (look := _blank_look(pixels, lambda limit: limit)) is None:
        return False
    of_its_colour = known[abs(known[:, :3] - look[:3]).max(axis=1) <= _SAME_COLOUR]
    return not (of_its_colour[:, 3] <= _as_plain_as(float(look[3]))).any()


def is_grey(pixels: Pixels) -> bool:
    red, green, blue = pixels[::2, ::2].transpose(2, 0, 1)
    return bool(red.tobytes() == green.tobytes() == blue.tobytes())


def has_grey(pictures: Iterable[Pixels]) -> bool:
    """More than a stray few."""
    found = list(map(is_grey, pictures))
    return 20 * sum(found) >= len(found)


def _blank_look(pixels: Pixels, eased: Callable[[float], float]) -> Floats | None:
    """Its colour, on a scale that is finer in the dark, with how far any patch strays from that.

    None unless it is blank, within the limits as they are `eased`.
    """
    lines = pixels.reshape(-1, _PATCH, pixels[0].size).sum(axis=1, dtype=np.uint16)
    patches = np.rint(_PATCH_MEANS @ lines.reshape(-1, 3 * _PATCH).T.astype(np.float32))
    mean = patches.sum(axis=1) / patches.shape[1]
    strays, colour = abs(patches - mean[:, None]), mean.tolist()
    farthest = strays.max()
    # Without its colours, much of what is in a picture stands out less.
    is_blank = farthest < eased(_BLANK) and farthest < eased(_BLANK / (1 + is_grey(pixels)))
    if max(colour) < eased(_BLACK) or 255 - min(colour) < eased(255 - _WHITE):
        is_blank |= np.count_nonzero(strays >= eased(_FLAT)) <= _OVERLAY * strays.size
    return np.array([*np.sqrt(mean + 4), farthest], np.float32) if is_blank else None


def _as_plain_as(spread: float) -> float:
    """Noise averages out further in a larger picture, so this is generous."""
    return 2 * spread + 10
