"""`train` and `evaluate`: the commands `train` and `eval`, as functions."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct, structs

from edge_decide.bundles import loader
from edge_decide.bundles.bundle import check_destination
from edge_decide.bundles.manifest import Recipe
from edge_decide.encoders.base import BACKENDS
from edge_decide.encoders.picture import Side
from edge_decide.errors import DataError, counted, quoted, require, suggestion
from edge_decide.heads import head_named
from edge_decide.heads.normal.head import NORMAL
from edge_decide.inputs.history import LONGEST
from edge_decide.inputs.pictures import WHOLE_PICTURE, Region
from edge_decide.inputs.schema import keyed
from edge_decide.labels import read_labels
from edge_decide.model import Model, load_model
from edge_decide.request.spelling import folded
from edge_decide_models.data.columns import ColumnChoices, covers
from edge_decide_models.data.log import BLANK, Log
from edge_decide_models.data.model_rows import check_readable, log_for
from edge_decide_models.data.pictures import SIZE_FROM_SCRATCH, USUAL_SIZE
from edge_decide_models.data.reading import drop_refused, read_log
from edge_decide_models.data.records import Note, Source
from edge_decide_models.data.rows import Row
from edge_decide_models.data.survey import Survey, survey, table_of, without_encoder
from edge_decide_models.evaluation import metrics
from edge_decide_models.evaluation.metrics import Report
from edge_decide_models.heads import trainer_for
from edge_decide_models.training.export import untrained_on
from edge_decide_models.training.job import Settings, Trained
from edge_decide_models.training.pipeline import train_on

_Path = str | os.PathLike[str]
_NORMAL_RUNNING, _FEWEST_NORMAL_ROWS = (NORMAL, "ok", "healthy"), 100
Data = _Path | Sequence[_Path]


class _Reading(Struct, frozen=True, forbid_unknown_fields=True):
    """How to read the data, as the options of both commands name it."""

    question: str | None = None
    label: str | None = None
    use: str | tuple[str, ...] | None = None
    ignore: str | tuple[str, ...] | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    link: str | None = None
    backend: str | None = None

    def __post_init__(self) -> None:
        if self.backend not in (None, *BACKENDS):
            advice = suggestion(self.backend or "", BACKENDS)
            raise ValueError(f"there is no back end {quoted(self.backend)}; {advice}")
        try:
            "".encode(self.encoding or "ascii")
        except LookupError:
            raise ValueError(f"{quoted(self.encoding)} is not an encoding. Try cp1252") from None

    def sources(self, data: Data, **more: Any) -> list[Source]:
        paths = [data] if isinstance(data, str | os.PathLike) else list(data)
        if not paths:
            raise DataError("bad_data", "there is no data. Name a file, a folder or a journal")
        question = Path(self.question) if self.question else None
        how = question, self.label, self.encoding, self.decimal, self.link
        return [Source(Path(path), *how, **more) for path in paths]

    def choices(self, *more: str | tuple[str, ...] | None) -> ColumnChoices:
        lists = (
            [each] if isinstance(each, str) else each or ()
            for each in (self.use, self.ignore, *more)
        )
        return ColumnChoices(*[frozenset(map(folded, names)) for names in lists])


class _Training(_Reading, frozen=True):
    head: str | None = None
    normal: bool = False
    no_encoder: bool = False
    history: Annotated[int, Meta(ge=1, le=LONGEST)] | None = None
    target_precision: Annotated[float, Meta(gt=0, le=1)] = Settings.target_precision
    base: str | None = None
    as_name: str | tuple[str, ...] | None = None
    as_quantity: str | tuple[str, ...] | None = None
    picture_size: tuple[Side, Side] | None = None
    region: Region | None = None
    backbone: Literal["small", "large"] | None = None
    seed: int = 0
    epochs: Annotated[int, Meta(ge=1)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        left, top, right, bottom = self.region or WHOLE_PICTURE
        if not (0 <= left <= right - 1 <= 99 and 0 <= top <= bottom - 1 <= 99):
            advice = "Give its left, top, right and bottom in percent, as in 25,10,75,90"
            raise ValueError(f"the region is not within the picture. {advice}")


class _Evaluation(_Reading, frozen=True):
    threads: Annotated[int, Meta(ge=1)] = 1
    plot: str | None = None


_Options = TypeVar("_Options", bound=_Reading)


def train(data: Data, out: _Path, *, note: Note | None = None, **options: Any) -> Trained:
    """Train a model on files, folders and journals, and write its bundle to `out`.

    `options` are those of the command, such as `label`, `ignore`, `history` and `normal`. `note`
    gets each line that the command prints as it works.
    """
    given, note = _checked(options, _Training), note or _silent
    head = given.head
    if head is not None:
        trainer_for(head)
    needs_labels = head_named(head).needs_labels if head else not given.normal
    if given.normal and needs_labels:
        raise DataError("bad_data", f"a {head} head needs labels. Leave out --head or --normal")
    check_destination(Path(out))
    how = {"region": given.region, "needs_labels": needs_labels}
    sources = given.sources(data, picture_size=given.picture_size or USUAL_SIZE, **how)
    found = _surveyed(sources, given, note)
    if found.log.has_pictures and not (found.abilities.has_backbone or given.picture_size):
        sources = given.sources(data, picture_size=SIZE_FROM_SCRATCH, **how)
        found = _surveyed(sources, given, _silent)
    _check_picture_options(given, found)
    log = found.log
    found = without_encoder(found) if given.no_encoder else found
    if found.schema:
        note(f"columns:\n{table_of(found.readings)}")
    files = [
        file
        for source in sources
        for run in (source, *source.each_run(_silent))
        for file in run.files
    ]
    files += [row.picture_file for row in log.rows if row.picture_file] if log.has_pictures else []
    settings = Settings(
        given.target_precision,
        given.seed % 2**63,
        given.epochs,
        given.history if given.history != 1 else None,
        given.base,
        given.backend,
        tuple(dict.fromkeys(files)),
        _recipe(given, sources, log),
        given.backbone or Settings.backbone,
        given.region,
    )
    return train_on(found, Path(out), settings, note)


def _surveyed(sources: Sequence[Source], given: _Training, note: Note) -> Survey:
    choices, needs_labels = given.choices(given.as_name, given.as_quantity), sources[0].needs_labels

    def is_burst(key: str) -> bool:
        return choices.wants(key) and not covers(choices.quantities | choices.names, key)

    keeps_blank = (given.history or 1) > 1
    log = read_log(sources, note, wanted=choices.wants, is_burst=is_burst, keeps_blank=keeps_blank)
    untrained = cache(lambda: Model(loader.load(untrained_on(given.base, given.backend))))
    drop_refused(log, lambda row: _check_readable(untrained, row), note)
    if not needs_labels:
        log.drop(np.flatnonzero(log.labels != NORMAL), "a label other than normal", note)
    labels = f" with {counted(len({*log.labels.tolist()} - {None, BLANK}), 'label')}"
    note(f"read {counted(len(log), 'row')}{labels * needs_labels}")
    return survey(log, given.head, choices, note, needs_labels=needs_labels)


def _check_picture_options(given: _Training, found: Survey) -> None:
    if given.region and not found.log.has_pictures:
        raise DataError("bad_setting", "these rows have no pictures. Leave --region out")
    if given.backbone and not found.abilities.has_backbone:
        cause = f"these rows take a {found.head} head, which has no backbone"
        raise DataError("bad_setting", f"{cause}. Leave --backbone out")


def evaluate(
    data: Data, model: _Path | None = None, *, note: Note | None = None, **options: Any
) -> Report:
    """Measure a model's accuracy, calibration and abstentions. The rest is as for `train`."""
    given, note = _checked(options, _Evaluation), note or _silent
    plot = checked_plot(given.plot) if given.plot else None
    loaded = load_model(model, given.backend, given.threads)
    manifest = loaded.manifest
    if manifest.has_memory and not manifest.history:
        cause = "this model has a memory, so it cannot be judged on rows that stand alone"
        raise DataError("bad_data", f"{cause}. Try it in its simulator, or use `replay`")
    if manifest.weights is None:
        note("this model is not trained. Give --model to evaluate your own")
    outcomes = metrics.evaluate(loaded, log_for(loaded, given.sources(data), given.choices(), note))
    is_watch = not manifest.abilities.needs_labels
    report = metrics.report(
        loaded.id, outcomes, manifest.calibration.target_precision, is_watch=is_watch
    )
    if plot:
        if report.accuracy is None:
            raise DataError("bad_data", "every label is null, so there is nothing to plot")
        from edge_decide_models.evaluation import plots  # matplotlib is an extra, and slow to load

        plots.plot(report, [each for each in outcomes if each.label is not None], plot)
    return report


def checked_plot(name: _Path) -> Path:
    path = Path(name)
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise DataError("bad_setting", f"{quoted(str(path))} is not a .png, .svg or .pdf file")
    if not path.parent.is_dir():
        raise DataError(
            "bad_setting", f"there is no folder {quoted(str(path.parent))}. Make it first"
        )
    require("matplotlib", "plot", "--plot")
    return path


def _checked(options: Mapping[str, Any], kind: type[_Options]) -> _Options:
    for name in options.keys() - {*kind.__struct_fields__}:
        advice = suggestion(name, kind.__struct_fields__)
        raise DataError("bad_setting", f"there is no option {quoted(name)}; {advice}")
    plain = {name: os.fspath(x) if isinstance(x, os.PathLike) else x for name, x in options.items()}
    try:
        return msgspec.convert(plain, kind)
    except msgspec.ValidationError as error:
        raise DataError(
            "bad_setting", f"an option is wrong: {str(error).replace('$.', '')}"
        ) from None


def _recipe(given: _Training, sources: Sequence[Source], log: Log) -> Recipe:
    usual = structs.asdict(_Training())
    options = {name: x for name, x in structs.asdict(given).items() if x not in (usual[name], ())}
    options |= {
        name: str(Path(options[name]).absolute()) for name in {"question", "base"} & {*options}
    }
    journals = (source.path for source in sources if source.path.is_dir())
    labels = sum(1 for folder in journals for _ in read_labels(folder, _silent))
    data = tuple(str(source.path.absolute()) for source in sources)
    return Recipe(data, options, labels, {} if given.normal else _normal_ranges(log))


def _normal_ranges(log: Log) -> dict[str, tuple[float, float]]:
    names = {
        label for label in {*log.labels.tolist()} if label and folded(label) in _NORMAL_RUNNING
    }
    is_normal = np.isin(log.labels, np.array([*names], object))
    ranges = {}
    for key, column in log.columns.items() if names else ():
        numbers = column.numbers[is_normal[column.rows]]
        if len(numbers := numbers[np.isfinite(numbers)]) >= _FEWEST_NORMAL_ROWS:
            ranges[key] = float(numbers.min()), float(numbers.max())
    return ranges


def _check_readable(untrained: Callable[[], Model], row: Row) -> None:
    """Readings alone need no encoder, so none is loaded for them."""
    facts = row.situation.facts
    has_long_text = not (facts or row.situation.is_empty) or any(
        isinstance(f.value, str) and len(f.value) > 200 for f in facts
    )
    if (
        has_long_text
        or len(row.menu.options) > 256
        or any(len(o.text) > 200 for o in row.menu.options)
    ):
        check_readable(untrained(), row)
    keyed(facts)


def _silent(line: str) -> None:
    pass
