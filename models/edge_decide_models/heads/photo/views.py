"""A training picture as another day or camera would show it. None is mirrored: sides may decide."""

import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from edge_decide.request.frames import Pixels

if TYPE_CHECKING:
    from PIL.Image import Image

_NUDGED, _ZOOMED = 0.94, 0.55
_GAIN, _TINT = 0.25, 0.07
_QUALITIES = (60, 95)
_NOISE = (1, 3)


def views_of(pixels: Pixels, count: int, rng: np.random.Generator) -> Iterator[Pixels]:
    """The first is the picture itself. The first half keep all things nearly in their places."""
    from PIL import Image

    yield pixels
    image = Image.fromarray(pixels)
    for number in range(1, count):
        share = rng.uniform(_NUDGED if 2 * number < count else _ZOOMED, 1)
        corner = rng.uniform(0, 1 - share, 2)
        box = tuple(np.array([corner, corner + share]).clip(0, 1).ravel() * (image.size * 2))
        shown = image.resize(image.size, Image.Resampling.BILINEAR, box)
        gains = rng.uniform(1 - _GAIN, 1 + _GAIN) * rng.uniform(1 - _TINT, 1 + _TINT, 3)
        shown = shown.point(np.outer(gains, range(256)).clip(0, 255).ravel().tolist())
        if number % 2:
            shown = _compressed(shown, int(rng.choice([1, 2])), int(rng.integers(*_QUALITIES)))
        yield np.asarray(shown)


def grainy(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """As in less light, where a camera turns up its gain."""
    noisy = pixels + rng.uniform(*_NOISE) * rng.standard_normal(pixels.shape, np.float32)
    return noisy.clip(0, 255).astype(np.uint8)


def _compressed(image: "Image", by: int, quality: int) -> "Image":
    from PIL import Image

    image.reduce(by).save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file).resize(image.size, Image.Resampling.BILINEAR)
