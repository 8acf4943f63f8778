"""A file's labelled records: JSON Lines, CSV, TSV, a journal, or folders of pictures."""

import io
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from io import BufferedIOBase
from pathlib import Path
from typing import Any, Literal, cast

from tqdm import tqdm

from edge_decide import journal, labels, limits
from edge_decide.errors import DataError, RequestError, counted, quoted, suggestion
from edge_decide.files import reading
from edge_decide.inputs.pictures import Region, Size, as_base64
from edge_decide.request import jsonlines
from edge_decide.request.frames import NO_PICTURE, Frame, parse_frames
from edge_decide.request.request import QUESTION_FIELDS, Question, parse_question
from edge_decide.request.spelling import folded
from edge_decide.request.values import checked_fields, parse_label, wrong_type
from edge_decide_models.data import pictures
from edge_decide_models.data.files import workbook
from edge_decide_models.data.files.lines import text_of
from edge_decide_models.data.files.table import Table, read_table

Note = Callable[[str], None]
"""Tells the user of something that was passed over or interpreted."""
Wanted = Callable[[str], bool]

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".lvm", ".dat")
_LOG_SUFFIXES = (*_JSON_SUFFIXES, *_TABLE_SUFFIXES, ".txt", ".log")
_TEACHERS = {"rule", "operator"}


@dataclass(frozen=True)
class Source:
    path: Path
    question: Path | None = None
    label: str | None = None
    """The label's column or key."""
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    link: str | None = None
    """In a journal, the only one to read."""
    picture_size: Size | None = pictures.USUAL_SIZE
    """None keeps each picture as it is."""
    region: Region | None = None
    needs_labels: bool = True

    @property
    def is_album(self) -> bool:
        return pictures.is_album(self.path, needs_labels=self.needs_labels)

    @property
    def is_journal(self) -> bool:
        return journal.is_journal(self.path) and not self.is_album

    @property
    def files(self) -> tuple[Path, ...]:
        """All that may be read, but for pictures."""
        within = [each.path for each in journal.segments(self.path)] if self.path.is_dir() else []
        within += journal.label_files(self.path)
        return (self.path, *within, *filter(None, [self.question]))

    @property
    def is_table(self) -> bool:
        suffix, may_be = _suffix_of(self.path), bool(self.label) or not self.needs_labels
        if may_be and suffix in (".log", ".txt") and self.path.is_file():
            with reading(self.path) as file:
                may_be = not file.read(2).startswith(b'{"')
        return suffix in _TABLE_SUFFIXES or (
            may_be and suffix not in _JSON_SUFFIXES and not self.is_journal
        )

    def each_run(self, note: Note) -> list["Source"]:
        """For a folder of files, one for each. Its journals count as one each."""
        path = self.path
        if (
            not (path.is_dir() and os.access(path, os.R_OK))
            or journal.has_files(path)
            or self.is_album
        ):
            return [self]
        within = sorted(each for each in path.iterdir() if each.name[0] not in ".~")
        within = [
            each
            for each in within
            if not (self.question and each.resolve() == self.question.resolve())
        ]
        logs = [each for each in within if each.is_dir() or _suffix_of(each) in _LOG_SUFFIXES]
        if not logs:
            return [self]
        if others := [each.name for each in within if each not in logs]:
            note(f"not read in {path}, since they are not named like logs: {quoted(others)}")
        return [run for each in logs for run in replace(self, path=each).each_run(note)]


def _suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@dataclass(frozen=True)
class Record:
    place: str
    """The file and line, for messages."""
    situation: object
    label: str | None
    """Empty where it is blank, and None where no option fits."""
    question: Question | None = None
    columns: Mapping[str, object] = field(default_factory=dict)
    """Where a picture may be named. That is never within a request's own situation."""
    picture_columns: tuple[str, ...] = ()
    frames: tuple[Frame, ...] = ()
    picture_file: Path | None = None
    time: float | None = None
    stream: str | None = None


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Name the file and line that a refused value came from."""
    try:
        yield
    except RequestError as error:
        raise DataError(error.code, f"{place}: {error}") from None


def read_records(source: Source, wanted: Wanted, seen: Wanted, note: Note) -> list[Record] | Table:
    """A table's column that is not wanted is kept as it is, and causes no error.

    Pictures are read from a column that may be `seen`.
    """
    folder = source.path.parent
    if source.is_table and not source.path.is_dir():
        table = _table(source, wanted, note)
        texts = [{name: x} for name, each in table.columns.items() for x in each.others[:50]]
        has_lists = any(
            str(x).startswith("[") and str(x).count(",") > 8
            for each in texts
            for x in each.values()
        )
        if not (has_lists or pictures.picture_keys(texts, folder)):
            return table
        records = [_table_record(source, table, row) for row in range(len(table.lines))]
    else:
        records = list(_records(source, note))
    if not (keys := pictures.picture_keys([record.columns for record in records], folder)):
        return records
    records = [replace(record, picture_columns=keys) for record in records]
    if len(keys := tuple(filter(seen, keys))) > 1:
        cause = f"{quoted(keys)} all name pictures, and a row has one"
        raise DataError("bad_data", f"{cause}. Leave the others out with --ignore")
    rows = tqdm(records, "pictures", unit="row", disable=None, leave=False)
    return [_with_picture(record, keys[0], source) for record in rows] if keys else records


def _with_picture(record: Record, key: str, source: Source) -> Record:
    is_used = record.label != "" or not source.needs_labels
    situation, named = record.situation, record.columns.get(key) if is_used else None
    if situation is record.columns:
        situation = {name: value for name, value in record.columns.items() if name != key}
    try:
        frames = pictures.frames_of(named, source.path.parent, source.picture_size, source.region)
    except RequestError as error:
        otherwise = f", or train with --ignore {quoted(key)}" * (error.code == "no_picture")
        raise DataError(error.code, f"{record.place}: {error}{otherwise}") from None
    file = pictures.file_of(named, source.path.parent)
    return replace(record, situation=situation, columns={}, frames=frames, picture_file=file)


def _records(source: Source, note: Note) -> Iterator[Record]:
    if source.is_album:
        for path, name in pictures.in_album(source.path, note, needs_labels=source.needs_labels):
            extras = {"frames": str(path.absolute())}
            yield Record(str(path), None, None if name.lower() == "null" else name, None, extras)
        return
    if journal.is_journal(source.path):
        yield from _journal_records(source, note)
        return
    with reading(source.path) as file:
        for place, fields in _json_rows(file, source.path, note):
            with blaming(place):
                yield _json_record(place, fields, source)


def _json_rows(file: BufferedIOBase, path: Path, note: Note) -> Iterator[tuple[str, object]]:
    """JSON Lines, or one array of rows."""
    start = cast(io.BufferedReader, file).peek(64)
    if re.match(rb"(\xef\xbb\xbf)?\s*\[\s*\{", start):
        try:
            rows = json.load(file)
        except (ValueError, RecursionError) as error:
            raise DataError("bad_json", f"{path} is not one JSON array: {error}. Mend it") from None
        yield from ((f"{path}, row {number}", row) for number, row in enumerate(rows, 1))
        return
    if json.detect_encoding(start[:4]).startswith(("utf-16", "utf-32")) and start.strip(b"\0"):
        file = io.BytesIO(text_of(file, None).read().encode())  # as PowerShell saves it
    cut, count = list[int](), 0
    for count, (number, line) in enumerate(jsonlines.numbered_lines(file.readline), 1):
        line = line.rpartition(b"\0")[2].strip()
        # A power loss leaves a row with no end. A file of nothing else is no JSON Lines.
        is_cut = (
            not line.endswith(b"}")
            and line[:2] in (b'{"', b"{", b"")
            and len(line) < limits.REQUEST_BYTES
        )
        if is_cut and count > 1 and len(cut) <= count // 20:
            cut.append(number)
            continue
        with blaming(place := f"{path}, line {number}"):
            yield place, jsonlines.decode(line)
    if cut:
        note(
            f"skipped as cut off: {counted(len(cut), 'line')} of {path}, starting at line {cut[0]}"
        )


def _table(source: Source, wanted: Wanted, note: Note) -> Table:
    label, name = source.label or ("label" if source.needs_labels else None), str(source.path)
    with reading(source.path) as file:
        is_workbook = _suffix_of(source.path) in (".xlsx", ".xlsm")
        text = (
            workbook.as_text(source.path, label, note)
            if is_workbook
            else text_of(file, source.encoding)
        )
        try:
            table = read_table(text, name, label, decimal=source.decimal, wanted=wanted)
        except UnicodeError:
            raise DataError(
                "bad_encoding",
                f"{name} is not {source.encoding or 'whole'} text. Save it as CSV in UTF-8, or "
                "name its encoding, as in --encoding cp1252 or --encoding utf-16",
            ) from None
    if label is None and "label" in map(folded, table.columns):
        return _table(replace(source, label="label"), wanted, note)
    for remark in table.notes:
        note(remark)
    return table


def table_label(cell: str) -> str | None:
    return None if cell.lower() == "null" else cell


def _table_record(source: Source, table: Table, row: int) -> Record:
    place, values = (
        f"{source.path}, line {table.lines[row]}",
        dict[str, object](table.values_at(row)),
    )
    for name, value in values.items():
        if isinstance(value, str) and re.fullmatch(r"\[[-+\d.eE, ]+\]", value):
            with blaming(place):
                values[name] = jsonlines.decode(value.encode())
    return Record(place, values, table_label(table.labels[row]), None, values)


def read_question(path: Path) -> Question:
    with blaming(path), reading(path) as file:
        return _parse_question(jsonlines.decode(file.read(limits.REQUEST_BYTES + 1)))


def _journal_records(source: Source, note: Note) -> Iterator[Record]:
    """A model must not learn from its own output, so only a rule's or an operator's answers."""
    sources, links, earlier, blind = Counter[str](), set(), 0, 0
    read = labels.with_labels if source.needs_labels else journal.read_entries
    for place, entry in read(source.path, note):
        links.add(entry.link)
        if source.link not in (None, entry.link):
            continue
        if entry.source:
            sources[entry.source] += 1
        # With no need of labels, every request counts once: a told one is among the decisions.
        if (
            entry.source in _TEACHERS
            if source.needs_labels
            else not (entry.source and entry.decision)
        ):
            with blaming(place):
                question = (
                    None
                    if source.question
                    or not source.needs_labels
                    or entry.request.keys().isdisjoint(("options", "instructions"))
                    else parse_question(entry.request)
                )
                frames = parse_frames(entry.request.get("frames"))
            if NO_PICTURE in frames:
                blind += 1
                continue
            earlier += len(frames) > 1
            latest = {"frames": list(map(as_base64, frames[-1:]))}
            record = Record(
                place, entry.request.get("situation"), entry.answer or None, question, latest
            )
            record = record if source.needs_labels else replace(record, label="")
            yield replace(
                record, time=entry.seconds, stream=f"{entry.link} {entry.request.get('stream')}"
            )
    if blind:
        note(f"skipped {counted(blind, 'request')} for which the camera had no picture")
    if earlier:
        note(f"read only the last frame of {counted(earlier, 'answer')} with several")
    if own := sources["model"]:
        note(f"skipped {counted(own, 'answer')} whose source is the model")
    if source.link and links and source.link not in links:
        advice = suggestion(source.link, sorted(links))
        raise DataError("bad_data", f"no answer came from {quoted(source.link)}; {advice}")
    if not source.link and len(links) > 1:
        note(f"read the answers of {quoted(sorted(links))}. For one machine's, give --link")
    if source.needs_labels and not sources.keys() & _TEACHERS:
        raise DataError(
            "bad_data",
            f"the journal {source.path} has no answer from a rule or an operator. "
            "Give its whole folder, and label it with `edge-decide review`, or have the machine "
            "report them with RECORD or TELL",
        )


def _json_record(place: str, fields: Any, source: Source) -> Record:
    """With --label and no "situation", a row's other keys are its facts."""
    label = source.label
    wanted = folded(label or "label")
    if not (label or source.needs_labels) and isinstance(fields, dict):
        fields, label = {"label": ""} | fields, "label"
    key = isinstance(fields, dict) and next((key for key in fields if folded(key) == wanted), None)
    has_picture = key and any(folded(name) in pictures.KEYS for name in fields)
    if not key or not (label or has_picture or "situation" in fields):
        shape = '{"situation": ..., "label": ...}, or flat and named by --label'
        raise wrong_type("a row", f"an object with {quoted(label)}" if label else shape, fields)
    columns = {name: value for name, value in fields.items() if name not in ("situation", key)}
    is_flat = "situation" not in fields
    question = None if is_flat and label else columns.pop("question", None)
    asked = None if question is None else _parse_question(question)
    situation = columns if is_flat else fields["situation"]
    stream = None if is_flat else str(columns.get("stream"))
    return Record(
        place, situation, parse_label(fields[key], "the label"), asked, columns, stream=stream
    )


def _parse_question(value: object) -> Question:
    return parse_question(checked_fields(value, "the question", QUESTION_FIELDS))
