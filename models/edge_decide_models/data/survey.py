"""Looking a log over before training: what to read and how, in what order, and with which head."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import structs

from edge_decide.errors import DataError, counted, printable, quoted
from edge_decide.heads import HEADS, head_named
from edge_decide.heads.base import Head
from edge_decide.inputs.features import FeatureReader
from edge_decide.inputs.numbers import pieces
from edge_decide.inputs.schema import (
    ANY_WORD,
    WHOLE,
    Field,
    Schema,
    is_in_text,
    is_own_text,
    keyed,
    place_of,
    shown,
)
from edge_decide.limits import FACTS_HEAD_OPTIONS
from edge_decide.request.spelling import folded
from edge_decide.vectors import Indexes
from edge_decide_models.data import bookkeeping, columns, failures, fields
from edge_decide_models.data.bookkeeping import Clock
from edge_decide_models.data.columns import Column, ColumnChoices
from edge_decide_models.data.log import Log
from edge_decide_models.data.records import Note
from edge_decide_models.data.rows import Row, trained_question

_JUDGED_ROWS = 20_000
_MANY_OPTIONS = 12


@dataclass(frozen=True)
class Survey:
    log: Log
    """The rows that can be learned from, with each run's oldest first."""
    head: str
    schema: Schema | None
    columns: dict[str, Column]
    clock: Clock | None
    readings: dict[str, str]
    """How each column is read, in words."""
    warnings: list[str]
    choices: ColumnChoices

    @property
    def abilities(self) -> Head:
        return head_named(self.head)

    @cached_property
    def rows(self) -> list[Row]:
        return list(self.log.rows)

    @cached_property
    def is_in_time_order(self) -> bool:
        """By its clock, or because each reading is much like the one before it."""
        likeness = [
            1 - np.square(np.diff(numbers)).mean() / (2 * numbers.var())
            for numbers in (column.numbers for column in self.columns.values() if column.is_numeric)
            if len(numbers) >= 20 and numbers.min() < numbers.max()
        ]
        return bool(self.clock or (likeness and np.median(likeness) > 0.4))

    def reader_of(self, some: Sequence[int]) -> FeatureReader | None:
        """One that knows only the names and ranges in some rows, as if the others were to come."""
        if self.schema is None:
            return None
        part = replace(self.log, columns=dict(self.columns))
        part.keep(np.array(some, np.intp))
        found = {key: column for key, column in part.columns.items() if len(column)}
        known = fields.situation_fields(
            found, part, self.choices, lifted=self.abilities.reads_facts
        )
        narrowed = dict(self.schema.situation)
        for key, field in self.schema.situation.items():
            if (seen := known.get(key)) and seen.kind == field.kind:
                names = seen.names if seen.closed else field.names
                narrowed[key] = structs.replace(field, low=seen.low, high=seen.high, names=names)
        return FeatureReader(Schema(narrowed), (), as_text=False)


def put_in_order(log: Log, reasons: Mapping[str, str]) -> Clock | None:
    """Sorts each run by time, and gives the log its times."""
    clock = bookkeeping.clock_of(log, reasons)
    if clock is None and not np.isnan(log.times).any():
        clock = Clock(log.times, None, 1.0, has_dates=False)
    if clock is None:
        log.keep(np.argsort(log.runs, kind="stable"))
        return None
    log.times = clock.times
    log.keep(bookkeeping.in_time_order(log, clock))
    return clock


def survey(
    log: Log, head: str | None, choices: ColumnChoices, note: Note, *, needs_labels: bool = True
) -> Survey:
    reasons = bookkeeping.left_out(log, choices)
    if log.has_pictures and not needs_labels:
        reasons = dict.fromkeys(log.columns, "with --normal, the picture alone decides") | reasons
    clock = put_in_order(log, reasons)
    _drop_failures(log, reasons, choices, note)
    used = {key: each for key, each in log.columns.items() if key not in reasons and len(each)}
    lifted = Schema(
        fields.situation_fields(used, log, choices, lifted=True),
        fields.option_fields(log.menus, choices),
        len({menu.instructions for menu in log.menus if menu.options}) > 1,
    )
    check_overruled(choices, lifted)
    head_given = head is not None
    head = head or _best_head(log, used, lifted, needs_labels)
    abilities, schema = head_named(head), lifted
    _check_suits(head, log, lifted)
    if not abilities.reads_facts:
        schema = Schema(fields.situation_fields(used, log, choices, lifted=False))
    elif abilities.has_fixed_options:
        schema = Schema(lifted.situation)
    readings, warnings = dict(_described(schema, log.bursts)), []
    if log.has_pictures:
        shapes = [frame.shape for row in log.rows for frame in row.frames]
        how = f"picture, read at {shapes[0][1]} by {shapes[0][0]}"
        readings = {"frames": how + " (may be absent)" * (len(shapes) < len(log))} | readings
        if not (head_given or abilities.has_backbone):
            why = _why_not_fixed(log, lifted) or "the options vary a lot"
            warnings.append(f"{why}, so its reader learns from scratch, and needs more pictures")
    readings |= {key: f"ignored: {reason}" for key, reason in reasons.items()}
    schema.situation.update(dict.fromkeys(reasons, Field("ignored")))
    warnings += [
        f"{quoted(key)} alone gives the label away. If the machine will not know it before it "
        f"decides, train again with --ignore {quoted(key)}"
        for key, column in used.items()
        if len(used) > 1 and not columns.covers(log.bursts, key) and _gives_label_away(column, log)
    ]
    # A head that reads whole texts needs no schema for strings.
    whole = not abilities.reads_facts and [*log.columns] == [WHOLE]
    return Survey(log, head, None if whole else schema, used, clock, readings, warnings, choices)


def without_encoder(found: Survey) -> Survey:
    head, fields = found.abilities, found.schema.situation.values() if found.schema else ()
    name = next(name for name in HEADS if head_named(name).reads_tokens)
    if head.has_default:
        return replace(found, head=name)
    has_text = head.reads_facts and head.needs_labels and any(f.kind == "text" for f in fields)
    if head.needs_encoder or has_text:
        cause = f"for these rows, a {found.head} head needs the encoder"
        advice = f"Leave the texts out with --ignore, or read all as words with --head {name}"
        raise DataError("bad_data", f"{cause}. {advice}")
    return found


def table_of(readings: dict[str, str]) -> str:
    width = min(max(map(len, readings)), 40)
    return "\n".join(f"  {printable(key):<{width}}  {how}" for key, how in readings.items())


def _drop_failures(
    log: Log, ignored: Mapping[str, str], choices: ColumnChoices, note: Note
) -> None:
    def read() -> dict[str, Column]:
        return {key: column for key, column in log.columns.items() if key not in ignored}

    def of_options(found: Callable[[Column], Indexes]) -> dict[str, Indexes]:
        facts = (
            [each for o in menu.options if o.facts for each in keyed(o.facts)] for menu in log.menus
        )
        menus = {key: found(column) for key, column in columns.columns_of(facts).items()}
        return {key: np.flatnonzero(np.isin(log.menu_of, each)) for key, each in menus.items()}

    def drop(by_key: Mapping[str, Indexes], why: str) -> None:
        if failed := {key: rows for key, rows in by_key.items() if len(rows)}:
            rows = np.unique(np.concatenate(list(failed.values())))
            if len(rows) > len(log) / 2:
                key = max(failed, key=lambda key: len(failed[key]))
                raise DataError(
                    "bad_data",
                    f"most rows have a failed reading: {quoted(key)} has {why} in "
                    f"{len(failed[key])} of them. Leave it out of those rows, or give --ignore",
                )
            log.drop(rows, f"{why} in {quoted(list(failed))}", note)

    nulls = {key: column.failed for key, column in read().items()}
    drop(nulls | of_options(lambda column: column.failed), "a null, NaN or infinite reading")
    worded = {key: failures.rows_with_words(column) for key, column in read().items()}
    worded |= of_options(failures.rows_with_words)
    drop(
        {k: rows for k, rows in worded.items() if not columns.covers(choices.names, k)},
        "a word such as ERR among numbers",
    )
    numeric = {
        key: each
        for key, each in read().items()
        if each.is_numeric and not columns.covers(log.bursts, key)
    }
    kinds, coded = fields.situation_fields(numeric, log, choices, lifted=False), {}
    for key in (key for key, field in kinds.items() if field.kind == "quantity"):
        coded[key], others = failures.wild_rows(numeric[key])
        if len(others):
            note(
                f"{quoted(key)} is far from its other values in {counted(len(others), 'row')} "
                f"(first: {log.rows[int(others[0])].place}). For a failed sensor, write NaN"
            )
    numeric.clear()  # or the old columns would stay in memory beside the new
    drop(coded, "a sensor's failure code, such as -999 or 65535,")


def check_overruled(choices: ColumnChoices, schema: Schema) -> None:
    keys = [*schema.situation, *schema.options]
    known = sorted({name for key in keys for name in place_of(key) if name})
    columns.check_known(choices.names, known, "--as-name")
    columns.check_known(choices.quantities, known, "--as-quantity")


def _best_head(log: Log, used: Mapping[str, Column], schema: Schema, needs_labels: bool) -> str:
    reads_facts = not needs_labels or log.has_pictures or _do_facts_decide(log, used, schema)
    is_fixed = reads_facts and not _why_not_fixed(log, schema) and not _are_options_open_ended(log)
    return next(
        name
        for name, head in zip(HEADS, map(head_named, HEADS), strict=True)
        if (head.reads_facts, head.has_fixed_options) == (reads_facts, is_fixed)
        and head.reads_pictures >= log.has_pictures >= head.has_backbone
        and head.needs_labels == needs_labels
    )


def _check_suits(name: str, log: Log, schema: Schema) -> None:
    head = head_named(name)
    if log.has_pictures and not head.reads_pictures:
        advice = "Leave --head out, or leave the pictures out with --ignore"
        raise DataError("bad_data", f"a {name} head reads no pictures. {advice}")
    if head.has_backbone and not log.has_pictures:
        raise DataError("bad_data", f"a {name} head needs pictures. Leave --head out")
    if head.has_fixed_options and (why := _why_not_fixed(log, schema)):
        raise DataError(
            "bad_data", f"a {name} head needs one fixed question, and {why}. Use --head facts"
        )


def _why_not_fixed(log: Log, schema: Schema) -> str | None:
    texts = [shown(key) for key, field in schema.situation.items() if field.kind == "text"]
    if log.has_pictures and texts:
        return f"these pictures have free text beside them, in {quoted(texts)}"
    if any(option.facts for menu in log.menus for option in menu.options):
        return "these options have facts of their own"
    return None if trained_question(log.menus) else "the question varies in these rows"


def _are_options_open_ended(log: Log) -> bool:
    """Each row offers a few of many, so that new ones are to be expected."""
    pool = {answer for menu in log.menus for answer in menu.answers}
    sizes = np.array([len(menu.answers) for menu in log.menus])[log.menu_of]
    return len(pool) >= _MANY_OPTIONS and bool(np.median(sizes) < len(pool) / 2)


def _do_facts_decide(log: Log, used: Mapping[str, Column], schema: Schema) -> bool:
    """Whether numbers, codes or states may decide, and not words alone."""
    if any(field.kind == "quantity" for field in schema.options.values()):
        return True
    if any(option.facts for menu in log.menus for option in menu.options):
        return True
    kinds = [field.kind for key, field in schema.situation.items() if not is_in_text(key)]
    has_quantities = any(field.kind == "quantity" for field in schema.situation.values())
    if not has_quantities and max(len(menu.options) for menu in log.menus) > FACTS_HEAD_OPTIONS:
        return False
    if len(kinds) > 1 and set(kinds) != {"text"}:
        return True
    with_numbers = {
        row
        for column in used.values()
        for row, value in zip(column.rows.tolist(), column.values, strict=True)
        if isinstance(value, float) or any(mentions for _, mentions in pieces(value))
    }
    return len(with_numbers) > len(log) / 2


def _gives_label_away(column: Column, log: Log) -> bool:
    """Whether this column alone tells the label of nearly every row."""
    some = np.arange(0, len(log), -(-len(log) // _JUDGED_ROWS))
    labels = log.labels[some].tolist()
    nearly_all, counts = 0.995 * len(labels), Counter(labels)
    if len(labels) < 20 or max(counts.values()) > 0.95 * len(labels):
        return False
    if column.is_numeric and len(column) == len(log) and column.novelty > 0.2:
        in_order = log.labels[some][np.argsort(column.numbers[some], kind="stable")]
        changes = np.count_nonzero(in_order[1:] != in_order[:-1])
        return bool(changes < len(counts) + len(labels) - nearly_all)
    found = np.full(len(log), "", object)
    found[column.rows] = column.values
    pairs = Counter(zip(found[some].tolist(), labels, strict=True))
    naming = (
        n
        for (a, b), n in pairs.items()
        if isinstance(a, str) and len(b or "") > 2 and folded(b) in a
    )
    if sum(naming) >= nearly_all:
        return True
    commonest: dict[float | str, int] = {}
    for (value, _), count in pairs.most_common():
        commonest.setdefault(value, count)
    return sum(commonest.values()) >= nearly_all and column.novelty <= 0.2


def _described(schema: Schema, bursts: frozenset[str]) -> Iterator[tuple[str, str]]:
    for side, found in (("", schema.situation), ("options: ", schema.options)):
        uses = Counter(place_of(key)[0] for key, field in found.items() if field.kind == "quantity")
        for key, field in found.items():
            fact, after = place_of(key)
            is_implied = after == ANY_WORD and uses[fact] > 1
            is_implied |= key not in bursts and columns.covers(bursts, key)
            if not (is_implied or (side and is_own_text(key, field))):
                name = shown(key, "text" if side else "the situation") if key else "situation"
                yield side + name, _in_words(field)


def _in_words(field: Field) -> str:
    if field.kind == "quantity":
        how = f"quantity, {field.low:g} to {field.high:g}"
    elif field.kind == "burst":
        return "a burst of samples, read by its level and spectrum"
    elif field.kind == "name":
        how = f"name, {len(field.names)} known: {quoted(list(field.names))}"
    else:
        how = "text"
    return how if field.required else f"{how} (may be absent)"
