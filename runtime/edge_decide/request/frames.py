"""A request's frames, as they were sent. Only `pictures` decodes them."""

import base64
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from edge_decide import limits
from edge_decide.errors import RequestError, quoted

PNG, JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
_CHANNELS = (1, 3, 4)

Pixels = NDArray[np.uint8]
"""[height, width, 3], as red, green and blue."""


class Frame(Struct, frozen=True):
    data: bytes
    """A PNG or JPEG file, or with a shape the bytes of an array."""
    shape: tuple[int, ...] = ()
    is_cropped: bool = False
    """Training has cut it to the model's region already."""


NO_PICTURE = Frame(
    base64.b64decode(
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg=="
    )
)
"""In place of a picture that a camera failed to give. It is a failed reading.

It is one grey pixel as a PNG file, so that a journal can hold it.
"""


def parse_frames(value: Any) -> tuple[Frame, ...]:
    """Oldest first. A lone frame needs no list."""
    if value is None:
        return ()
    is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 4)
    if not is_list:
        return (_parse_frame(value, "the frame"),)
    if len(value) > limits.FRAMES:
        raise limits.exceeded('"frames"', len(value), "entries", limits.FRAMES, "too_many")
    return tuple(_parse_frame(each, named(at, len(value))) for at, each in enumerate(value))


def read_frame(path: Path) -> Frame:
    """For commands and training. No request can name a file."""
    try:
        with path.open("rb") as file:
            return _of_file(file.read(limits.FRAME_BYTES + 1), str(path))
    except (OSError, ValueError) as error:
        cause = f"cannot read {str(path)!r}: {getattr(error, 'strerror', error)}"
        raise RequestError("no_picture", f"{cause}. Name a PNG or JPEG file") from None


def named(index: int, count: int) -> str:
    return "the frame" if count == 1 else f"frame {index}"


def check_pixels(what: str, count: int) -> None:
    if count > limits.FRAME_PIXELS:
        cause = f"{what} brings the request to {count} pixels; the limit is {limits.FRAME_PIXELS}"
        raise RequestError("picture_too_large", f"{cause}. Scale it down")


def _parse_frame(value: Any, what: str) -> Frame:
    if isinstance(value, Frame):
        return value
    if isinstance(value, str):
        return _of_file(_from_base64(value, what), what)
    if isinstance(value, bytes | bytearray | memoryview):
        return _of_file(bytes(value), what)
    if isinstance(value, np.ndarray):
        return _of_array(value, what)
    kinds = "a PNG or JPEG file in base64, or in Python its bytes or a NumPy array"
    raise RequestError("bad_picture", f"{what} is {quoted(value)}. Give {kinds}")


def _from_base64(text: str, what: str) -> bytes:
    # Browsers put a media type in front, and the base64 command breaks its lines.
    bare = text.partition(",")[2] if text.startswith("data:") else text
    try:
        return base64.b64decode("".join(bare.split()), validate=True)
    except ValueError:
        advice = "Send the picture's own bytes in base64. No path is ever opened"
        raise RequestError(
            "bad_picture", f"{what} is not base64: {quoted(text)}. {advice}"
        ) from None


def _of_file(data: bytes, what: str) -> Frame:
    if len(data) > limits.FRAME_BYTES:
        cause = f"{what} is over the limit of {limits.FRAME_BYTES} bytes"
        raise RequestError("picture_too_large", f"{cause}. Scale it down, or save it as JPEG")
    if not data.startswith((PNG, JPEG)):
        raise RequestError("bad_picture", f"{what} is no PNG or JPEG picture. Give one of those")
    return Frame(data)


def _of_array(array: NDArray[Any], what: str) -> Frame:
    shape = array.shape
    if array.dtype == np.uint8 and shape[1:] in ((), (1,)) and array.size <= limits.FRAME_BYTES:
        return _of_file(array.tobytes(), what)  # as OpenCV's imencode gives it
    if not (array.size and (len(shape) == 2 or (len(shape) == 3 and shape[2] in _CHANNELS))):
        advice = "Give [height, width] for grey, or [height, width, 3] for red, green and blue"
        raise RequestError("bad_picture", f"{what} has the shape {list(shape)}. {advice}")
    if array.dtype != np.uint8:  # only its owner knows whether white is 1, 255 or 4095
        advice = "Scale it to 0 to 255, and convert it to uint8"
        raise RequestError("bad_picture", f"{what} holds {array.dtype}. {advice}")
    check_pixels(what, shape[0] * shape[1])
    return Frame(array.tobytes(), shape[:2] if shape[2:] == (1,) else shape)
