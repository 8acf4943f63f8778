"""Training on a model's earlier data with the new labels, and comparing it with the old one."""

import os
import shutil
import tempfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from edge_decide import journal, labels
from edge_decide.bundles import loader
from edge_decide.bundles.manifest import Manifest
from edge_decide.errors import DataError, RequestError, counted, quoted
from edge_decide.inputs.schema import is_own_text
from edge_decide.journal import Entry
from edge_decide.labels import Label
from edge_decide.model import Model, load_model
from edge_decide.request.decision import Decision
from edge_decide.request.request import Question, Request, Situation
from edge_decide.streams import Streams
from edge_decide_models import api
from edge_decide_models.data.records import Note
from edge_decide_models.review.site import Site
from edge_decide_models.review.views import entry_view

STEPS = 3
_HELD_OUT = 4
"""One in this many of the new labels is kept from a trial model, to compare it with the old."""
_MOST_REPLAYED, _MOST_SHOWN = 1000, 10


class Marks(Struct):
    model: str
    accuracy: float | None
    coverage: float | None
    precision: float | None
    confusions: list[tuple[str | None, str, int]]
    """The label, what it chose in its place, and how often."""


class Comparison(Struct):
    candidate: str
    """The folder of the model that was fitted on everything."""
    labels: int
    held_out: int
    old: Marks
    new: Marks
    replayed: int
    """Recent decisions that have no label."""
    changed: int
    kinds: list[tuple[str | None, str | None, int]]
    """How often each choice became each other one. None is an abstention."""
    examples: list[dict[str, Any]]
    warnings: list[str]


def retrain(
    site: Site, out: Path, data: Sequence[Path], options: dict[str, Any], note: Note
) -> Comparison:
    """`data` and `options` replace those that the present model was trained with."""
    bundle = site.bundle()
    manifest, standing = (
        bundle.manifest,
        [x for _, x in labels.standing(site.journal, note).values()],
    )
    standing = [label for label in standing if site.link in (None, label.entry.link)]
    earlier = _earlier_data(manifest, data, site)
    recipe = manifest.recipe or None
    seen = {
        x.id
        for _, x in islice(
            labels.read_labels(site.journal, lambda _: None), recipe.labels if recipe else 0
        )
    }
    held = _held_out([label for label in standing if label.id not in seen])
    options = (
        (recipe.options if recipe else {}) | options | ({"link": site.link} if site.link else {})
    )
    if options.get("normal") or not manifest.abilities.needs_labels:
        cause = "this model knows only normal running, and learns from no labels"
        raise DataError("bad_data", f"{cause}. Train a new one with `edge-decide train`")
    old = Model(loader.load(bundle))
    with tempfile.TemporaryDirectory() as scratch:
        if question := _question_with(manifest, standing):
            Path(scratch, "question.json").write_bytes(question)
            options["question"] = Path(scratch, "question.json")
        after: list[Decision | None] = []
        if held:
            note(f"step 1 of {STEPS}: a trial model, without {counted(len(held), 'label')}")
            rest = _journal_without(site.journal, standing, held, Path(scratch, "journal"))
            api.train([*earlier, *rest], Path(scratch, "trial"), note=note, **options)
            after = _decisions(load_model(Path(scratch, "trial")), (x.as_answer for x in held))
        note(f"step 2 of {STEPS}: the candidate, on everything")
        trained = api.train([*earlier, site.journal], out, note=note, **options)
    note(f"step 3 of {STEPS}: comparing")
    before = _decisions(old, (label.entry for label in held))
    marks = _marks(old.id, before, held), _marks(trained.model, after, held)
    replayed, changed, kinds, examples = _changes(
        site, old, load_model(out), {label.id for label in standing}
    )
    return Comparison(
        str(out),
        len(standing),
        len(held),
        *marks,
        replayed,
        changed,
        kinds,
        examples,
        trained.validation.warnings,
    )


def _earlier_data(manifest: Manifest, given: Sequence[Path], site: Site) -> list[Path]:
    paths = [*given] or [Path(each) for each in (manifest.recipe.data if manifest.recipe else ())]
    advice = "Name its earlier data with --data, so that the new model forgets nothing"
    if manifest.weights and not paths:
        raise DataError("bad_data", f"this model does not say what it was trained on. {advice}")
    if gone := [str(path) for path in paths if not os.path.lexists(path)]:
        raise DataError(
            "bad_data", f"this model was trained on {quoted(gone)}, which is not here. {advice}"
        )
    return [path for path in paths if path.resolve() != site.journal.resolve()]


def _held_out(fresh: Sequence[Label]) -> list[Label]:
    """Whole items, since twins would give each other away. Of a few long ones, their ends."""
    items = defaultdict[str, list[Label]](list)
    for label in sorted(fresh, key=lambda each: each.entry.time):
        items[label.item].append(label)
    if len(items) >= 2 * _HELD_OUT:
        drawn = sorted(items, key=lambda item: zlib.crc32(item.encode()))[::_HELD_OUT]
        return [label for item in drawn for label in items[item]]
    stretches = (
        x for x in items.values() if len({str(each.entry.request) for each in x}) == len(x)
    )
    return [label for each in stretches for label in each[len(each) - len(each) // _HELD_OUT :]]


def _question_with(manifest: Manifest, standing: Iterable[Label]) -> bytes | None:
    """The trained question, with the options that labels have added."""
    menu = manifest.question
    fields_of_options = manifest.schema.options.items() if manifest.schema else ()
    if not menu or not all(is_own_text(*each) for each in fields_of_options):
        return None
    added = {x.answer for x in standing if x.answer and not menu.answers_named(x.answer)}
    question = Question(menu.type, menu.instructions or None, menu.options or None)
    fields = journal.fields_of(Request(Situation(), question))
    if added:
        fields["options"] += sorted(added)
    return msgspec.json.encode(fields)


def _journal_without(
    folder: Path, standing: Sequence[Label], held: Sequence[Label], copy: Path
) -> list[Path]:
    copy.mkdir()
    for segment in journal.segments(folder):
        if segment.series == "answers":
            shutil.copy(segment.path, copy)
    ids = {label.id for label in held}
    labels.append(copy, [label for label in standing if label.id not in ids])
    return [copy]


def _decisions(model: Model, entries: Iterable[Entry]) -> list[Decision | None]:
    """In the order given, so that a model with a history has one. None is for a refusal."""
    streams, decisions = Streams(), list[Decision | None]()
    for entry in entries:
        decisions.append(None)
        with suppress(RequestError):
            decisions[-1] = streams.decide(model, entry.as_asked())
    return decisions


def _marks(model: str, decisions: Sequence[Decision | None], held: Sequence[Label]) -> Marks:
    pairs = [(got, label.answer or None) for got, label in zip(decisions, held, strict=True)]
    right = sum(bool(got and (got.best if label else got.choice) == label) for got, label in pairs)
    chosen = [(label, got.choice) for got, label in pairs if got and got.choice]
    wrong = Counter((label, choice) for label, choice in chosen if label != choice)
    return Marks(
        model,
        right / len(held) if held else None,
        len(chosen) / len(held) if held else None,
        1 - wrong.total() / len(chosen) if chosen else None,
        [(*pair, count) for pair, count in wrong.most_common(_MOST_SHOWN)],
    )


def _changes(
    site: Site, old: Model, new: Model, labelled: set[str]
) -> tuple[int, int, list[tuple[str | None, str | None, int]], list[dict[str, Any]]]:
    lines = ((journal.entry_id(x.text), x) for x in journal.newest_first(site.journal, "decisions"))
    entries = (
        (key, line.entry) for key, line in islice(lines, 20 * _MOST_REPLAYED) if key not in labelled
    )
    ours = ((key, x) for key, x in entries if x and site.link in (None, x.link))
    recent = list(islice(ours, _MOST_REPLAYED))[::-1]
    before, after = (
        [d.choice if d else None for d in _decisions(m, (x for _, x in recent))] for m in (old, new)
    )
    changed = [(*row, a, b) for row, a, b in zip(recent, before, after, strict=True) if a != b]
    kinds = Counter((a, b) for *_, a, b in changed)
    examples = {(a, b): entry_view(key, x) | {"before": a, "after": b} for key, x, a, b in changed}
    commonest = kinds.most_common(_MOST_SHOWN)
    return (
        len(recent),
        len(changed),
        [(*k, n) for k, n in commonest],
        [examples[k] for k, _ in commonest],
    )
