"""Labelled rows from JSON Lines, plain or gzipped."""

import gzip
import math
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path

from edge_decide import jsonlines, limits
from edge_decide.errors import DataError, RequestError, quoted, suggestion
from edge_decide.menu import Menu, complete
from edge_decide.request import (
    QUESTION_FIELDS,
    Question,
    Request,
    Situation,
    parse_question,
    parse_situation,
)
from edge_decide.values import checked_fields, checked_text, wrong_type

_SHAPE = '{"situation": ..., "label": ...}'


@dataclass(frozen=True)
class Row:
    place: str
    """The file and line, for messages."""
    situation: Situation
    menu: Menu
    label: str | None
    """The right answer's id, or None where no option fits."""

    @property
    def request(self) -> Request:
        menu = self.menu
        return Request(self.situation, Question(menu.type, menu.instructions, menu.options))


@dataclass(frozen=True)
class _Line:
    place: str
    situation: Situation
    question: Question | None
    label: str | None


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Name the file and line that a refused value came from."""
    try:
        yield
    except RequestError as error:
        raise DataError(error.code, f"{place}: {error}") from None


def read_rows(path: Path, question_path: Path | None, trained: Menu | None = None) -> list[Row]:
    """A row's question is its own, else the file's, else the trained one, else the labels found."""
    lines = list(_read_lines(path))
    if not lines:
        raise DataError("bad_data", f"{path} has no rows. Each line should be {_SHAPE}")
    shared = trained
    if question_path:
        with blaming(question_path), _opened(question_path) as file:
            fields = jsonlines.decode(file.read(limits.REQUEST_BYTES + 1))
            shared = complete(_parse_question(fields), trained)
    rows = []
    for line in lines:
        if line.question is None and shared is None:
            with blaming(f"the labels of {path}"):
                shared = _menu_of_labels(other.label for other in lines if other.question is None)
        with blaming(line.place):
            menu = complete(line.question, trained) if line.question else shared
            assert menu is not None
            rows.append(Row(line.place, line.situation, menu, _answer_named(line.label, menu)))
    return rows


@contextmanager
def _opened(path: Path) -> Iterator[gzip.GzipFile | BufferedReader]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError("bad_data", f"cannot read {path}: {cause}. Check the file") from None


def _read_lines(path: Path) -> Iterator[_Line]:
    with _opened(path) as file:
        for number, text in jsonlines.numbered_lines(file.readline):
            place = f"{path}, line {number}"
            with blaming(place):
                fields = jsonlines.decode(text)
                if not isinstance(fields, dict) or not {"situation", "label"} <= fields.keys():
                    raise wrong_type("a row", _SHAPE, fields)
                question = fields.get("question")
                yield _Line(
                    place,
                    parse_situation(fields["situation"]),
                    None if question is None else _parse_question(question),
                    _parse_label(fields["label"]),
                )


def _parse_question(value: object) -> Question:
    return parse_question(checked_fields(value, "the question", QUESTION_FIELDS))


def _parse_label(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return str(value).removesuffix(".0")
    label = checked_text(value, "the label")
    if not label.strip():
        raise RequestError(
            "bad_data", "the label is blank. Fill it in, or use null if nothing fits"
        )
    return label


def _folded(label: str) -> str:
    return label.strip().casefold()


def _menu_of_labels(labels: Iterable[str | None]) -> Menu:
    """Labels that differ only in case or outer spaces are one option, in its commonest spelling."""
    spellings: dict[str, str] = {}
    for label, _ in Counter(label.strip() for label in labels if label).most_common():
        spellings.setdefault(_folded(label), label)
    options = [
        {"id": label, "text": label.replace("_", " ")} for label in sorted(spellings.values())
    ]
    return complete(parse_question({"options": options}), None)


def _answer_named(label: str | None, menu: Menu) -> str | None:
    if label is None or label in menu.by_id:
        return label
    matches = [answer for answer in menu.answers if _folded(answer) == _folded(label)]
    if len(matches) != 1:
        raise RequestError(
            "bad_data",
            f"the label {quoted(label)} is not an option; {suggestion(label, menu.answers)}",
        )
    return matches[0]
