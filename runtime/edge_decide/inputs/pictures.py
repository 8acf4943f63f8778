"""Decoding frames: upright, in colour, and at a reader's size. Pillow loads only when used."""

import base64
import io
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from edge_decide.errors import RequestError, require
from edge_decide.inputs.jpeg import exposing_a_cut
from edge_decide.request.frames import PNG, Frame, Pixels, check_pixels, named, parse_frames

if TYPE_CHECKING:
    from PIL.Image import Image

Size = tuple[int, int]
"""Width and height."""
Region = tuple[float, float, float, float]
"""Left, top, right and bottom, in percent of the upright picture."""
WHOLE_PICTURE: Region = (0, 0, 100, 100)

_ORIENTATION = 0x0112
_UPRIGHT: dict[object, str] = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


@cache
def require_pillow() -> None:
    require("PIL", "vision", "reading pictures")


def decoded(frames: Sequence[Frame], size: Size, region: Region | None = None) -> list[Pixels]:
    """Every header is checked against the limit before any picture is decoded."""
    require_pillow()
    images, pixels = {}, 0
    for at, frame in enumerate(frames):
        with _blaming(what := named(at, len(frames))):
            image = images[what] = _opened(frame)
        check_pixels(what, pixels := pixels + image.width * image.height)
    regions = (region if region and not each.is_cropped else WHOLE_PICTURE for each in frames)
    return [
        _fitted(image, size, part, what)
        for (what, image), part in zip(images.items(), regions, strict=True)
    ]


def upright(frame: Frame, longest: int) -> "Image":
    """For a person to look at: in its own proportions, and no larger than that."""
    require_pillow()
    with _blaming(named(0, 1)):
        image = _in_colour(_opened(frame), longest)
    image.thumbnail((longest, longest))
    return image


def box_of(region: Region, size: Size) -> Region:
    """In pixels."""
    (left, top, right, bottom), (across, down) = region, (side / 100 for side in size)
    return left * across, top * down, min(right * across, size[0]), min(bottom * down, size[1])


def as_base64(frame: Frame) -> str:
    data = frame.data
    if frame.shape:
        require_pillow()
        _opened(frame).save(file := io.BytesIO(), "PNG", compress_level=1)
        data = file.getvalue()
    return base64.b64encode(data).decode()


def sendable(fields: Mapping[str, object]) -> Mapping[str, object]:
    """A request's fields, with any frames as JSON carries them."""
    if fields.get("frames") is None:
        return fields
    return {**fields, "frames": list(map(as_base64, parse_frames(fields["frames"])))}


def _opened(frame: Frame) -> "Image":
    from PIL import Image, JpegImagePlugin, PngImagePlugin

    if frame.shape:
        image = Image.fromarray(np.frombuffer(frame.data, np.uint8).reshape(frame.shape))
        return image.convert("RGB") if image.mode == "RGBA" else image
    if not frame.data.startswith(PNG):
        return JpegImagePlugin.JpegImageFile(io.BytesIO(exposing_a_cut(frame.data)))
    PngImagePlugin.PngImageFile(io.BytesIO(frame.data)).verify()  # decoding skips the checksums
    return PngImagePlugin.PngImageFile(io.BytesIO(frame.data))


def _fitted(image: "Image", size: Size, region: Region, what: str) -> Pixels:
    from PIL import Image

    left, top, right, bottom = region
    with _blaming(what):
        image = _in_colour(image, math.ceil(100 * max(size) / min(right - left, bottom - top)))
        # Pillow scales across first, which is its slower direction unless it can reduce by 2.
        if region == WHOLE_PICTURE and image.height > size[1] and image.width < 4 * size[0]:
            image = image.resize((image.width, size[1]), Image.Resampling.BILINEAR, reducing_gap=2)
        box = box_of(region, image.size)
        return np.asarray(image.resize(size, Image.Resampling.BILINEAR, box, reducing_gap=2))


def _in_colour(image: "Image", shortest: int) -> "Image":
    from PIL import Image

    if image.format:
        image.draft(None, (shortest, shortest))  # a JPEG decodes far quicker at a fraction
        # Pillow's exif_transpose writes all tags back, and fails on any odd one.
        if turn := _UPRIGHT.get(image.getexif().get(_ORIENTATION)):
            image = image.transpose(Image.Transpose[turn])
    if image.mode.startswith("I"):  # Pillow would clip 16 bits of grey to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # what lies under a clear pixel is no part of the picture
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        SyntaxError,
        ValueError,
        TypeError,
        LookupError,
        EOFError,
        struct.error,
    ) as error:
        cause = f"{what} is damaged or cut short ({error})"
        raise RequestError("bad_picture", f"{cause}. Take or copy the picture again") from None
