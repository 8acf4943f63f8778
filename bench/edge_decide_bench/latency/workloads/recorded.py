"""A user's own requests as a workload. Each is sent once, in order, as the machine sent them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

from edge_decide import journal
from edge_decide.errors import DataError, RequestError, counted
from edge_decide.files import reading
from edge_decide.model import Model
from edge_decide.request import jsonlines
from edge_decide.request.request import parse_request
from edge_decide_bench.latency.workloads.built_in import Query, Workload
from edge_decide_models.data.records import Note, Source, blaming
from edge_decide_models.data.rows import Row

MOST_REQUESTS = 100_000


def of_requests(path: Path, model: Model, note: Note) -> Workload:
    """JSON Lines as for `decide --requests`, or a journal."""
    if Source(path).is_table:
        raise DataError("bad_data", f"{path} is a table of labelled rows. Give it to --data")
    found = _in_journal(path, model, note) if journal.is_journal(path) else _in_lines(path, model)
    calls = [Query(fields) for fields in islice(found, MOST_REQUESTS + 1)]
    return _workload(path, calls, model, note, is_labelled=False)


def of_rows(path: Path, rows: Iterable[Row], model: Model, note: Note) -> Workload:
    calls = []
    questions: dict[int, dict[str, Any]] = {}  # shared, as a host program's options are
    for row in islice(rows, MOST_REQUESTS + 1):
        with blaming(row.place):
            model.tokenize(row.request)
        fields = journal.fields_of(replace(row, frames=()).request)
        own = {
            "situation": fields.get("situation"),
            **({"frames": row.frames} if row.frames else {}),
        }
        question = {} if row.menu == model.manifest.question else fields
        calls.append(Query(questions.setdefault(id(row.menu), question) | own, row.label))
    return _workload(path, calls, model, note, is_labelled=True)


def _workload(
    path: Path, calls: list[Query], model: Model, note: Note, *, is_labelled: bool
) -> Workload:
    if len(calls) < 2:
        cause = f"{path} has {counted(len(calls), 'request')}, and the first only warms up"
        raise DataError("too_few_rows", f"{cause}. Give a few hundred")
    if len(calls) > MOST_REQUESTS:
        note(f"only the first {MOST_REQUESTS:,} requests of {path} are read")
    del calls[MOST_REQUESTS:]
    calls = list(_with_repeats_marked(calls, model))
    return Workload(path.absolute().name, calls.__iter__, is_labelled, len(calls))


def _with_repeats_marked(calls: Iterable[Query], model: Model) -> Iterator[Query]:
    """Situations and options are cached apart, so a new pairing of old ones is a repeat too.

    Not so for the default model, whose reader takes them together.
    """
    met: set[int] = set()
    for call in calls:
        request = parse_request(call.fields)
        reading = model.tokenize(request).features  # without the facts that it does not read
        situation = reading.text, tuple(reading.items), request.frames
        parts = {hash(situation), *map(hash, request.question.options or ())}
        if not model.manifest.weights:
            parts = {hash((situation, request.question))}
        yield replace(call, is_repeat=parts <= met)
        met |= parts


def _in_lines(path: Path, model: Model) -> Iterator[dict[str, Any]]:
    with reading(path) as file:
        for number, line in jsonlines.numbered_lines(file.readline):
            with blaming(f"{path}, line {number}"):
                fields = jsonlines.decode(line)
                if isinstance(fields, dict) and "label" in fields:
                    raise RequestError("bad_request", "this is a labelled row. Give it to --data")
                model.tokenize(parse_request(fields))
            yield cast("dict[str, Any]", fields)


def _in_journal(path: Path, model: Model, note: Note) -> Iterator[dict[str, Any]]:
    """Its decisions, or where it keeps none, the requests of its answers."""
    entries = journal.read_entries(path, note, ["decisions"])
    first = next(entries, None)
    entries = chain([first], entries) if first else journal.read_entries(path, note, ["answers"])
    refused = []
    for place, entry in entries:
        try:
            model.tokenize(parse_request(entry.request))
        except RequestError as error:
            refused.append(f"{place}: {error}")
        else:
            yield entry.request
    if refused:
        what = f"{counted(len(refused), 'request')} that this model refuses"
        note(f"skipped {what} (first: {refused[0]})")
