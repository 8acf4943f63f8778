"""Labels that people give to a journal's entries afterwards. They are only ever appended.

Each holds a copy of its entry, so it outlives the file that the entry was in.
"""

import fcntl
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import UNSET, Struct, UnsetType, structs

from edge_decide import journal
from edge_decide.access import Readers, share
from edge_decide.errors import DataError, counted
from edge_decide.files import reading, sync_folder
from edge_decide.journal import Entry
from edge_decide.request.menu import YES_NO

VERSION = 1


class Label(Struct, frozen=True, omit_defaults=True):
    labels: int
    """The version."""
    time: str
    by: str
    id: str
    """Of the entry."""
    item: str
    """The same for entries that were labelled together."""
    entry: Entry
    answer: str | UnsetType | None = UNSET
    """None where no option fits. Without one, it takes the entry's label away."""

    @property
    def as_answer(self) -> Entry:
        """A label that is not among the options that were offered adds one."""
        request, decision = self.entry.request, self.entry.decision
        offered = decision.probabilities if decision else [self.answer]
        if "options" in request and self.answer is not None and self.answer not in offered:
            request = {**request, "options": [*request["options"], self.answer]}
        return structs.replace(self.entry, request=request, source="operator", answer=self.answer)


_FORMAT = journal.LineFormat("label", "labels", VERSION, Label)


def append(folder: Path, labels: Sequence[Label]) -> None:
    """They are on the disk when this returns."""
    data = b"".join(msgspec.json.encode(label) + b"\n" for label in labels)
    path = max(journal.label_files(folder), default=None)
    try:
        with (path or _new_file(folder)).open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = file.seek(0, os.SEEK_END)
            is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" * is_torn + data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        advice = "Use sudo" if isinstance(error, PermissionError) else "Make room on the disk"
        cause = f"nothing was saved in {folder}: {error.strerror}"
        raise DataError("cannot_write", f"{cause}. {advice}") from None


def read_labels(folder: Path, note: Callable[[str], None]) -> Iterator[tuple[str, Label]]:
    """All that were ever given, oldest first, each with its place."""
    torn = 0
    for path in journal.label_files(folder):
        with reading(path) as file:
            for number, line in enumerate(file, 1):
                if label := _FORMAT.decoded(line, place := f"{path}, line {number}"):
                    yield place, label
                else:
                    torn += not line.isspace()
    if torn:
        note(f"skipped {counted(torn, 'label')}, cut short or damaged")


def standing(folder: Path, note: Callable[[str], None]) -> dict[str, tuple[str, Label]]:
    """Each entry's latest label, by the entry's id and in the order in which they were given."""
    latest: dict[str, tuple[str, Label]] = {}
    for place, label in read_labels(folder, note):
        latest.pop(label.id, None)
        if label.answer is not UNSET:
            latest[label.id] = place, label
    return latest


def with_labels(path: Path, note: Callable[[str], None]) -> Iterator[tuple[str, Entry]]:
    """A journal's answers, then its labels. A label replaces the answers to the same request."""
    labels = [*standing(path, note).values()] if path.is_dir() else []
    corrected = {_request_of(label.entry) for _, label in labels}
    for place, entry in journal.read_entries(path, note, ["answers"]):
        if not corrected or _request_of(entry) not in corrected:
            yield place, entry
    for place, label in sorted(labels, key=lambda placed: placed[1].entry.time):
        yield place, label.as_answer


def _request_of(entry: Entry) -> bytes:
    """An answer has its question written out, where the decision may have none."""
    said = [entry.request.get(name) for name in ("situation", "frames")]
    asked = entry.request.get("instructions") if entry.request.get("type") == "yesno" else None
    options = (
        x if isinstance(x, str) else x.get("id", "") for x in entry.request.get("options", ())
    )
    offered = sorted(entry.decision.probabilities if entry.decision else [*options] or YES_NO)
    return msgspec.json.encode([entry.link, said, asked, offered])


def _new_file(folder: Path) -> Path:
    """No two share a name, so journals can be put together. The journal's readers may read it."""
    path = folder / journal.LABEL_FILES.replace("*", secrets.token_hex(4))
    path.touch(0o600)
    found = folder.stat()
    share(path, Readers(group=found.st_gid))
    with suppress(PermissionError):
        os.chown(path, found.st_uid, -1)
    sync_folder(folder)
    return path
