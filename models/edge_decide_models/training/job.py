"""What a training is given, and what comes of it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import UNSET, UnsetType, structs

from edge_decide.abstention.repeats import situation_hash
from edge_decide.abstention.thresholds import NEVER
from edge_decide.bundles.bundle import Bundle
from edge_decide.bundles.manifest import Recipe
from edge_decide.errors import DataError
from edge_decide.inputs.features import FeatureReader, Features, read_whole
from edge_decide.inputs.pictures import Region
from edge_decide.request.menu import in_fixed_order
from edge_decide_models.data.pictures import pixels_of
from edge_decide_models.data.records import blaming
from edge_decide_models.data.rows import Row
from edge_decide_models.data.survey import Survey
from edge_decide_models.evaluation.metrics import Report

_FEWEST_ROWS = 4


@dataclass(frozen=True)
class Settings:
    target_precision: float = 0.95
    seed: int = 0
    epochs: int | None = None
    history: int | None = None
    base: str | os.PathLike[str] | None = None
    backend: str | None = None
    sources: tuple[Path, ...] = ()
    """The files that are trained on."""
    recipe: Recipe | UnsetType = UNSET
    backbone: str = "small"
    region: Region | None = None


@dataclass(frozen=True)
class Trained:
    """What `train --json` prints."""

    model: str
    bundle: str
    head: str
    columns: dict[str, str]
    """How each is read, in words."""
    split: str
    """How rows were held out."""
    min_confidence: float | None
    """None where no threshold reached the target, so that only repeats are answered."""
    validation: Report
    remarks: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        bundle: Bundle,
        folder: Path,
        survey: Survey,
        split: str,
        validation: Report,
        remarks: Sequence[str] = (),
    ) -> "Trained":
        least = bundle.manifest.calibration.min_confidence
        about = bundle.id, str(folder), survey.head, survey.readings, split
        return cls(*about, None if least == NEVER else least, validation, [*remarks])


def features_of(rows: Sequence[Row], reader: FeatureReader | None) -> list[Features]:
    read = []
    for row in rows:
        with blaming(row.place):
            situation, pictures = row.situation, list(map(pixels_of, row.frames))
            features = (
                reader.situation(situation, bool(pictures)) if reader else read_whole(situation)
            )
        read.append(structs.replace(features, pictures=pictures))
    return read


def situations_of(
    rows: Sequence[Row], features: Sequence[Features], *, with_menu: bool = False
) -> list[int]:
    """A hash for each row."""
    situations = [
        situation_hash(read, in_fixed_order(row.menu).sorted, with_menu=with_menu)
        for row, read in zip(rows, features, strict=True)
    ]
    if len(set(situations)) < 2:
        raise DataError("too_few_rows", "every row has the same situation. Add different ones")
    return situations


def check_trainable(survey: Survey) -> None:
    rows, menus = survey.log, survey.log.menus
    if len(rows) < _FEWEST_ROWS:
        raise DataError(
            "too_few_rows",
            f"it takes {_FEWEST_ROWS} rows to learn and validate, and there are {len(rows)}. "
            "Give each answer several, ten or more if you can",
        )
    if all(len(menu.answers) == 1 for menu in menus):
        raise DataError("bad_data", "there is only one option. Add rows with other labels")
    most, limit = max(len(menu.options) for menu in menus), survey.abilities.most_options
    if most > limit:
        raise DataError(
            "too_many",
            f"there are {most} options, and a {survey.head} head takes {limit}. "
            "Check that --label names what was done and not a reading, or use --head text",
        )
