"""What a training is given, and what comes of it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import UNSET, UnsetType

from edge_decide.bundles.manifest import Recipe
from edge_decide.errors import DataError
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
