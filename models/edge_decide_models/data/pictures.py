"""The pictures that labelled rows name, and folders with one folder of pictures for each label."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from edge_decide import journal
from edge_decide.errors import DataError, RequestError, counted, quoted
from edge_decide.inputs import pictures
from edge_decide.inputs.blank_pictures import plain_looks
from edge_decide.inputs.pictures import Region, Size
from edge_decide.request.frames import Frame, Pixels, parse_frames, read_frame
from edge_decide.request.spelling import folded
from edge_decide.vectors import Floats
from edge_decide_models.data.rows import Row

USUAL_SIZE, SIZE_FROM_SCRATCH = (224, 224), (128, 96)
"""For a backbone, and for a reader that has all to learn."""
KEYS = ("frames", "frame", "image", "images", "picture", "pictures")
"""Of a row's picture. Another column will do, if it names pictures that exist."""

_SUFFIXES = (".png", ".jpg", ".jpeg")
_ANY_PICTURE = re.compile(
    r"^(iVBOR|/9j/|data:image/)|(?i:\.(png|jpe?g|bmp|gif|tiff?|webp|heic))\s*$"
)
_LOG = re.compile(r"(?i)\.(csv|tsv|jsonl?|ndjson|xlsx)(\.gz)?$")
_SAMPLED = 200
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}


def picture_keys(rows: Sequence[Mapping[str, object]], folder: Path) -> tuple[str, ...]:
    """The columns that name or hold pictures."""
    samples: dict[str, list[str]] = {}
    for row in rows:
        for key, cell in row.items():
            texts = samples.setdefault(key, [])
            first = cell[0] if isinstance(cell, list) and cell else cell
            if isinstance(first, str) and first and len(texts) < _SAMPLED:
                texts.append(first)

    def has_pictures(key: str) -> bool:
        texts = samples[key]
        if folded(key) in KEYS:
            return any(_ANY_PICTURE.search(text) for text in texts)
        names = [*filter(_is_a_name, texts)]
        return 2 * len(names) > len(texts) and any(_exists(_path_of(n, folder)) for n in names)

    return tuple(filter(has_pictures, samples))


def file_of(named: object, folder: Path) -> Path | None:
    """None for a picture in base64, which has no dot."""
    name = next(filter(None, named), None) if isinstance(named, list) else named
    return _path_of(name, folder) if isinstance(name, str) and "." in name else None


def frames_of(
    named: object, folder: Path, size: Size | None, region: Region | None
) -> tuple[Frame, ...]:
    """From a path beside the rows, or from base64. With a size, only that much of it is kept."""
    given = [each for each in (named if isinstance(named, list) else [named]) if each]
    if len(given) > 1:
        advice = "Keep the last, or put them side by side in one picture"
        raise RequestError(
            "too_many", f"the row has {len(given)} pictures, and takes one. {advice}"
        )
    if path := file_of(named, folder):
        given = [read_frame(path)]
    frames = parse_frames(given)
    if not (frames and size):
        return frames
    return tuple(map(as_frame, pictures.decoded(frames, size, region)))


def as_frame(pixels: Pixels) -> Frame:
    return Frame(pixels.tobytes(), pixels.shape, is_cropped=True)


def looks_of(rows: Iterable[Row]) -> Floats:
    """A covered lens that is labelled null must not make blank pictures familiar."""
    return plain_looks(pixels_of(f) for row in rows if row.label is not None for f in row.frames)


def pixels_of(frame: Frame) -> Pixels:
    """Of one that `frames_of` has sized."""
    return np.frombuffer(frame.data, np.uint8).reshape(frame.shape)


def in_grey(pixels: Pixels) -> Pixels:
    from PIL import Image

    return np.asarray(Image.fromarray(pixels).convert("L").convert("RGB"))


def is_album(path: Path, *, needs_labels: bool = True) -> bool:
    """A folder of pictures, and no journal. With no need of labels, they may lie in it loose."""
    try:
        if journal.segments(path):
            return False
        loose = [each.name for each in path.glob("[!.]*")] * (not needs_labels)
        is_loose = any(map(_is_a_name, loose)) and not any(map(_LOG.search, loose))
        return is_loose or any(_is_a_name(each.name) for each in path.glob("*/**/*"))
    except OSError:
        return False


def in_album(
    folder: Path, note: Callable[[str], None], *, needs_labels: bool
) -> Iterator[tuple[Path, str]]:
    """Each picture with its label, in the order of the numbers in their names."""
    found = (
        path.relative_to(folder) for each in folder.iterdir() for path in (each, *each.rglob("*"))
    )
    files = [path for path in found if not (_is_hidden(path) or (folder / path).is_dir())]
    files.sort(key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)))
    labelled = [path for path in files if len(path.parts) > needs_labels and _is_a_name(path.name)]
    if {folded(path.parts[0]) for path in labelled if len(path.parts) > 2} & _SPLITS:
        advice = "Name the one that holds a folder for each label"
        raise DataError("bad_data", f"{folder} holds whole sets, such as train and test. {advice}")
    if others := sorted(set(files) - set(labelled)):
        what = f"{counted(len(others), 'file')}, not a PNG or JPEG in a label's folder"
        note(f"skipped {what} (first: {quoted(str(others[0]))})")
    return ((folder / path, path.parts[0] * (len(path.parts) > 1)) for path in labelled)


def _is_a_name(text: str) -> bool:
    return text.strip().lower().endswith(_SUFFIXES)


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in path.parts)


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises for a name that is too long)


def _path_of(name: str, folder: Path) -> Path:
    """A log that was written on Windows has backslashes."""
    return folder / name.strip().replace("\\", "/")
