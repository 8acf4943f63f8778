"""Laying a picture of a part over a template: the same place, and the same light.

A cross-correlation finds the shift, and Lucas and Kanade's method then fits an affine map.
"""

from typing import TYPE_CHECKING

import numpy as np

from edge_decide.request.frames import Pixels
from edge_decide.vectors import Floats, Numbers

if TYPE_CHECKING:
    from PIL.Image import Image

_LEVELS = {8: 8, 4: 5, 2: 3}
"""By how much the picture is shrunk, and the most steps at that size."""
_SEARCHED_AT = 4
_SETTLED = 0.02
_DAMPING = 1e-3
"""A round part says nothing of its angle, and a stripe nothing of its place along it."""
_MOST_STRETCH = 0.6
_MOST_GAIN = 3.0


class Template:
    def __init__(self, pixels: Pixels) -> None:
        self.pixels, self._levels = pixels, {by: _Level(_grey(pixels, by)) for by in _LEVELS}
        self._spectrum = _spectrum(self._levels[_SEARCHED_AT].grey).conj()
        brightness = self._levels[_SEARCHED_AT].grey
        self._light = np.linalg.pinv(_planes(brightness.shape) * brightness.reshape(-1, 1))
        self._planes = _planes(pixels.shape).astype(np.float32)

    def locate(self, pixels: Pixels) -> Numbers:
        """The 3 by 3 map from the template's places to the picture's."""
        greys = {by: _grey(pixels, by) for by in _LEVELS}
        shape = np.array(greys[_SEARCHED_AT].size[::-1])
        likeness = np.fft.irfft2(_spectrum(greys[_SEARCHED_AT]) * self._spectrum, [*shape])
        peak = np.array(np.unravel_index(likeness.argmax(), likeness.shape))
        shift = np.eye(3)
        shift[1::-1, 2] = ((peak + shape // 2) % shape - shape // 2) * _SEARCHED_AT
        warp = shift
        for by, steps in _LEVELS.items():
            scale = np.diag([by, by, 1.0])
            found = self._levels[by].refine(greys[by], np.linalg.inv(scale) @ warp @ scale, steps)
            warp = scale @ found @ np.linalg.inv(scale)
        return warp if abs(warp[:2, :2] - np.eye(2)).max() < _MOST_STRETCH else shift

    def laid_over(self, pixels: Pixels, warp: Numbers) -> Pixels:
        """What lies outside the picture is filled in from its nearest edge."""
        from PIL import Image

        height, width, _ = pixels.shape
        corners = warp[:2] @ [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
        margin = int(np.clip([-corners, corners - [[width], [height]]], 0, width).max()) + 1
        padded = np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), "edge")
        mapping = np.add(warp[:2], [0, 0, margin]).ravel().tolist()
        moved = Image.fromarray(padded).transform(
            (width, height), Image.Transform.AFFINE, mapping, Image.Resampling.BILINEAR
        )
        return np.asarray(moved)

    def relit(self, pixels: Pixels) -> Pixels:
        """Colours stay as they are, since a wrong one is a fault."""
        slopes = self._light @ np.asarray(_grey(pixels, _SEARCHED_AT)).ravel()
        light = np.einsum("nk,k", self._planes, slopes.astype(np.float32)).clip(
            1 / _MOST_GAIN, _MOST_GAIN
        )
        lit: Floats = pixels / light.reshape(*pixels.shape[:2], 1)
        return lit.clip(0, 255, out=lit).astype(np.uint8)


class _Level:
    """The template at one size, with what each step of the fit needs of it."""

    def __init__(self, image: "Image") -> None:
        self.grey = grey = np.asarray(image, np.float64)
        down, across = np.gradient(grey)
        planes, (height, width) = _planes(grey.shape), grey.shape
        self._to_pixels = np.array([[2 / width, 0, 1 / width - 1], [0, 2 / height, 1 / height - 1]])
        self._to_pixels = np.vstack([self._to_pixels, [0, 0, 1]])
        moves = [each.reshape(-1, 1) * planes for each in (across, down)]
        self._terms = np.hstack([*moves, grey.reshape(-1, 1) * planes, np.ones((grey.size, 1))])
        damping = [_DAMPING * np.square(np.hstack(moves)).sum() / 6] * 6 + [0] * 4
        self._normal = self._terms.T @ self._terms + np.diag(np.add(damping, 1e-3))

    def refine(self, image: "Image", warp: Numbers, steps: int) -> Numbers:
        from PIL import Image

        for _ in range(steps):
            mapping = warp[:2].ravel().tolist()
            moved = image.transform(
                image.size, Image.Transform.AFFINE, mapping, Image.Resampling.BILINEAR, fillcolor=-1
            )
            seen = np.asarray(moved).ravel()
            outside = self._terms[seen < 0]
            fitted = np.linalg.solve(
                self._normal - outside.T @ outside, np.einsum("n,nk", seen.clip(0), self._terms)
            )
            move = fitted[:6].reshape(2, 3) / max(fitted[8], 1 / _MOST_GAIN)  # by the gain
            warp = warp @ (np.eye(3) - np.vstack([move @ self._to_pixels, np.zeros(3)]))
            if abs(move).max() < _SETTLED:
                break
        return warp


def _grey(pixels: Pixels, by: int) -> "Image":
    from PIL import Image

    return Image.fromarray(pixels).convert("L").reduce(by).convert("F")


def _spectrum(grey: "Image | Numbers") -> np.typing.NDArray[np.complex128]:
    """Of its edges, which a change of light leaves in place."""
    return np.fft.rfft2((edges := np.hypot(*np.gradient(np.asarray(grey)))) - edges.mean())


def _planes(shape: tuple[int, ...]) -> Numbers:
    """[pixels, 3]: across and down from -1 to 1, and 1."""
    down, across = np.meshgrid(*[(2 * np.arange(n) + 1) / n - 1 for n in shape[:2]], indexing="ij")
    return np.stack([across, down, np.ones_like(down)], axis=-1).reshape(-1, 3)
