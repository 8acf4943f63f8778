"""The journal's format: a folder of JSON Lines files, with one entry that stands alone on each."""

import hashlib
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar, cast, get_args

import msgspec
from msgspec import UNSET, Struct, UnsetType, structs

from edge_decide.errors import DataError, RequestError, counted, quoted, suggestion
from edge_decide.files import reading
from edge_decide.inputs import pictures
from edge_decide.request import jsonlines
from edge_decide.request.decision import Decision
from edge_decide.request.facts import nested
from edge_decide.request.request import Option, Request, parse_request

VERSION = 1
LABEL_FILES = "labels-*.jsonl"
LINE_BYTES = 4 * 1024 * 1024

Source = Literal["rule", "operator", "model"]
Series = Literal["answers", "decisions"]
"""They are kept apart, so that a stream of decisions cannot push the few answers out."""

_Kind = TypeVar("_Kind")
_BLOCK_BYTES = 1024 * 1024
_SEGMENT = re.compile(r"(answers|decisions)-([0-9]{8,18})(.*)\.jsonl(\.gz)?")
_AS_WRITTEN = re.compile(r"-[0-9a-f]{8}")
_FIRST_KEY = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"journal"\s*:\s*[0-9]')


class Entry(Struct, frozen=True, omit_defaults=True):
    """A decision, or with a source an answer that the machine reported."""

    journal: int
    """The version."""
    time: str
    link: str
    request: dict[str, Any]
    decision: Decision | None = None
    source: Source | None = None
    answer: str | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        if (self.source is None) != (self.answer is UNSET) or not (self.source or self.decision):
            raise ValueError("it is neither a decision nor an answer")

    @property
    def seconds(self) -> float | None:
        """None where someone has edited its time into something else."""
        with suppress(ValueError):
            return datetime.fromisoformat(self.time).timestamp()
        return None

    def as_asked(self) -> Request:
        """With the time that it had then, which a model with a history reads."""
        return structs.replace(parse_request(self.request), time=self.seconds)


class LineFormat(Generic[_Kind]):
    """Lines of JSON that each carry their version, under `key`."""

    def __init__(self, name: str, key: str, version: int, kind: type[_Kind]) -> None:
        self._name, self._version, self._kind = name, version, kind
        self._versioned: Any = msgspec.defstruct(name, [("version", int)], rename={"version": key})

    def decoded(self, line: bytes, place: str) -> _Kind | None:
        """None for a line that is cut short or damaged."""
        line = line.removeprefix(b"\xef\xbb\xbf")
        try:
            version = msgspec.json.decode(line, type=self._versioned).version
            if version == self._version:
                return msgspec.json.decode(line, type=self._kind)
        except (msgspec.DecodeError, ValueError, RecursionError):
            return None
        cause = f"{place} has {self._name} format {version}, and this release reads {self._version}"
        raise DataError("bad_data", f"{cause}. Upgrade edge-decide")


_FORMAT = LineFormat("journal", "journal", VERSION, Entry)


class _Sourced(Struct):
    source: str | None = None


@dataclass(frozen=True, order=True)
class Segment:
    """One file. Its number gives the order, because a board may have no clock."""

    number: int
    series: Series
    path: Path
    is_renamed: bool = False

    @classmethod
    def new(cls, folder: Path, series: Series, number: int) -> "Segment":
        """No two share a name, so files from other days and devices can be put together."""
        return cls(number, series, folder / f"{series}-{number:08}-{secrets.token_hex(4)}.jsonl")


def segments(folder: Path) -> list[Segment]:
    """Oldest first."""
    matches = filter(None, (_SEGMENT.fullmatch(path.name) for path in folder.iterdir()))
    return sorted(
        Segment(int(m[2]), cast(Series, m[1]), folder / m[0], not _AS_WRITTEN.fullmatch(m[3]))
        for m in matches
    )


def label_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(LABEL_FILES))


def has_files(folder: Path) -> bool:
    """Its labels outlive the entries that they are about."""
    return bool(segments(folder) or label_files(folder))


def parse_source(text: object) -> Source:
    if text not in get_args(Source):
        advice = suggestion(str(text), get_args(Source))
        raise RequestError("bad_request", f"{quoted(text)} is no source of an answer; {advice}")
    return cast(Source, text)


def line_of(
    link: str,
    request: Request,
    decision: Decision | None,
    source: Source | None = None,
    answer: str | UnsetType | None = UNSET,
) -> bytes:
    now = datetime.now(timezone.utc).isoformat(timespec="microseconds")
    entry = Entry(VERSION, now, link, fields_of(request), decision, source, answer)
    return msgspec.json.encode(entry) + b"\n"


def is_by_an_operator(line: bytes) -> bool:
    """Also a damaged line that may have been, since someone could still mend it."""
    if b'"operator"' not in line:
        return False
    try:
        return msgspec.json.decode(line, type=_Sourced).source == "operator"
    except (msgspec.DecodeError, ValueError, RecursionError):
        return True


def is_journal(path: Path) -> bool:
    """A folder, or one of its files under any name."""
    if path.is_dir() or _SEGMENT.fullmatch(path.name):
        return True
    if not path.is_file():  # a look into a pipe would use it up
        return False
    with reading(path) as file:
        return bool(_FIRST_KEY.match(file.read(4096)))


def read_entries(
    path: Path, note: Callable[[str], None], series: Iterable[Series] = get_args(Series)
) -> Iterator[tuple[str, Entry]]:
    """Each with its place. Nobody can mend what a power cut has torn, so that is only counted."""
    damaged: list[str] = []
    has_entries = False
    files = _files(path, tuple(series), note)
    for file_path in files:
        if len(files) > 1 and not file_path.exists():
            note(f"skipped {file_path}, which the service has just rotated out")
            continue
        with reading(file_path) as file:
            for number, line in jsonlines.numbered_lines(file.readline, LINE_BYTES):
                place = f"{file_path}, line {number}"
                if entry := _FORMAT.decoded(line, place):
                    has_entries = True
                    yield place, entry
                else:
                    damaged.append(place)
    if len(damaged) > len(files) and not has_entries:
        advice = "Give the files as the service wrote them: JSON Lines in UTF-8, and not in a zip"
        raise DataError("bad_data", f"no line of {path} is a journal's entry. {advice}")
    if damaged:
        what = f"{counted(len(damaged), 'line')}, cut short, damaged or not UTF-8"
        note(f"skipped {what} (first: {damaged[0]})")


def entry_id(line: bytes) -> str:
    """A hash of its line, so it lasts through restarts, copies and compression."""
    return hashlib.blake2b(line.removeprefix(b"\xef\xbb\xbf").strip(), digest_size=7).hexdigest()


class Line(NamedTuple):
    path: Path
    start: int
    text: bytes

    @property
    def entry(self) -> Entry | None:
        return _FORMAT.decoded(self.text, str(self.path))


def newest_first(folder: Path, series: Series) -> Iterator[Line]:
    """It reads only as far back as it is asked to."""
    for path in reversed(_files(folder, [series], lambda _: None) if segments(folder) else []):
        if not path.exists():  # the service has just rotated it out
            continue
        with reading(path) as file:
            end, rest = file.seek(0, os.SEEK_END), b""
            while end:
                start = file.seek(max(end - _BLOCK_BYTES, 0))
                block = file.read(end - start) + rest
                lines, at, end = block.split(b"\n"), start + len(block) + 1, start
                rest = lines.pop(0)[: LINE_BYTES + 1] if start else b""
                for text in reversed(lines):
                    at -= len(text) + 1
                    if text:
                        yield Line(path, at, text)


def line_at(path: Path, start: int) -> Line:
    with reading(path) as file:
        file.seek(start)
        return Line(path, start, file.readline(LINE_BYTES + 1))


def _files(path: Path, series: Sequence[Series], note: Callable[[str], None]) -> list[Path]:
    if not path.is_dir():
        return [path]
    try:
        found = segments(path)
    except OSError as error:
        advice = "To read the service's journal, join the group edge-decide"
        raise DataError("bad_data", f"cannot read {path}: {error.strerror}. {advice}") from None
    if not (found or label_files(path)):
        raise DataError(
            "bad_data",
            f"{path} is a folder with no journal in it. Name a file of rows, a folder of them, a "
            "folder with a folder of pictures for each label, or the folder in "
            "which a service has written files such as answers-00000001-5f3a9c20.jsonl",
        )
    paths = {each.path for each in found}
    if others := sorted(
        each.name
        for each in path.iterdir()
        if each.is_file() and each not in paths and not each.match(LABEL_FILES)
    ):
        note(f"not read, since they are not named like a journal's files: {quoted(others)}")
    # A file may have grown since a gzipped copy of it was made.
    wanted = (each.path for each in found if each.series in series)
    return [path for path in wanted if path.with_suffix("") not in paths]


def fields_of(request: Request) -> dict[str, Any]:
    """What `parse_request` turns back into the same request."""
    situation, question = request.situation, request.question
    fields = {
        "id": request.id,
        "situation": None if situation.is_empty else situation.string or nested(situation.facts),
        "frames": list(map(pictures.as_base64, request.frames)) or None,
        "type": question.type,
        "instructions": question.instructions,
        "options": question.options and [_option_fields(each) for each in question.options],
        "min_confidence": request.min_confidence,
        "stream": request.stream,
        "reset": request.reset or None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _option_fields(option: Option) -> str | dict[str, Any]:
    if option.id == option.text and not (option.description or option.examples or option.facts):
        return option.id
    fields = {
        "id": option.id,
        "text": option.text,
        "description": option.description,
        "examples": option.examples,
        "facts": option.facts and nested(option.facts),
    }
    return {name: value for name, value in fields.items() if value}
