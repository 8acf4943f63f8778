"""Labelled rows as a given model reads them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from edge_decide.encoders.picture import refuse_frames
from edge_decide.errors import DataError, quoted
from edge_decide.inputs.schema import WHOLE, Schema, is_in_text, keyed
from edge_decide.model import Model
from edge_decide.request.request import Situation
from edge_decide.request.spelling import folded
from edge_decide_models.data import bookkeeping
from edge_decide_models.data.columns import ColumnChoices
from edge_decide_models.data.log import Log, Rows
from edge_decide_models.data.pictures import is_album
from edge_decide_models.data.reading import drop_refused, read_log
from edge_decide_models.data.records import Note, Source
from edge_decide_models.data.rows import Row
from edge_decide_models.data.survey import put_in_order


def log_for(model: Model, sources: Sequence[Source], choices: ColumnChoices, note: Note) -> Log:
    """With the columns that this model reads, and for one with a history in time order."""
    manifest = model.manifest
    schema, vision, history = manifest.schema, manifest.vision, manifest.history
    if not vision and any(is_album(source.path) for source in sources):
        raise refuse_frames()
    sources = [
        replace(
            source,
            picture_size=vision.size if vision and source.picture_size else source.picture_size,
            region=(vision.region or None) if vision else None,
            needs_labels=manifest.abilities.needs_labels,
        )
        for source in sources
    ]
    kinds = {key: field.kind for key, field in schema.situation.items()} if schema else {}

    def wanted(name: str) -> bool:
        is_read = not schema or kinds.get(folded(name), "ignored") != "ignored"
        return choices.wants(name) and (is_read or bool(history))

    def seen(name: str) -> bool:
        return bool(vision) and choices.wants(name)

    def is_burst(key: str) -> bool:
        return kinds.get(key) == "burst"

    log = read_log(sources, note, manifest.question, wanted, seen, is_burst, bool(history))
    if vision and vision.required and not log.has_pictures:
        cause = f"this model decides from pictures, and {sources[0].path} names none that exist"
        raise DataError("no_picture", f"{cause}. Paths start from that file's folder")
    drop_refused(log, partial(check_readable, model), note)
    dropped: dict[str, str] = {}
    if choices.use or choices.ignore or (not schema and any(each.is_table for each in sources)):
        dropped = (bookkeeping.unwanted if schema else bookkeeping.left_out)(log, choices)
        _leave_out(log, dropped, note, is_bare=not schema and len(log.columns) - len(dropped) == 1)
    if schema and WHOLE not in schema.situation and [*log.columns] not in ([WHOLE], []):
        _compare_columns([key for key in log.columns if key not in dropped], schema, note)
    if history:
        clock = put_in_order(log, bookkeeping.left_out(log, ColumnChoices()))
        log.times = log.times * ((clock and clock.unit_s) or math.nan)
    return log


def check_readable(model: Model, row: Row) -> None:
    keyed(row.situation.facts)
    model.tokenize((row if model.manifest.vision else replace(row, frames=())).request)


def _leave_out(log: Log, reasons: Mapping[str, str], note: Note, *, is_bare: bool) -> None:
    """For a model that knows no columns, a lone column of text is the situation."""
    for key, reason in reasons.items():
        note(f"ignored {quoted(key)}: {reason}")
    rows = log.rows

    def chosen(at: int) -> Row:
        row = rows[at]
        facts = [fact for key, _, fact in keyed(row.situation.facts) if key not in reasons]
        if is_bare and len(facts) == 1 and isinstance(facts[0].value, str):
            return replace(row, situation=Situation(facts[0].value))
        return replace(row, situation=Situation(row.situation.string, tuple(facts)))

    log.rows = Rows(chosen, np.arange(len(rows)))


def _compare_columns(found: Sequence[str], schema: Schema, note: Note) -> None:
    required = (key for key, field in schema.situation.items() if field.required)
    if missing := [key for key in required if key not in found and not is_in_text(key)]:
        raise DataError(
            "bad_data",
            f"the model needs {quoted(missing)}, and these rows have only {quoted(list(found))}. "
            "Name the columns as they were in training",
        )
    if unread := [key for key in found if key not in schema.situation]:
        note(f"not read, because the model was not trained on them: {quoted(unread)}")
