"""Writing into a folder that has one folder of pictures for each label."""

import itertools
from pathlib import Path

from edge_decide.errors import DataError, quoted
from edge_decide.files import replacing


def label_folder(album: Path, label: str) -> Path:
    """Raises unless `train` would read the folder's name as that label."""
    is_hidden = label.startswith((".", "__MACOSX")) or not label.strip()
    if is_hidden or "/" in label or not label.isprintable() or len(label.encode()) > 255:
        advice = "Use a short one with no / in it, and no dot at its start"
        raise DataError("bad_data", f"{quoted(label)} cannot name a folder. {advice}")
    return album / label


def add_picture(folder: Path, name: str, data: bytes) -> Path:
    """Nothing is replaced: if another picture has that name, this one gets a number too."""
    folder.mkdir(parents=True, exist_ok=True)
    first = folder / name
    numbered = (first.with_stem(f"{first.stem}-{number}") for number in itertools.count(2))
    path = next(
        each
        for each in itertools.chain([first], numbered)
        if not each.exists() or each.read_bytes() == data
    )
    if not path.exists():
        with replacing(path) as file:
            file.write(data)
    return path
