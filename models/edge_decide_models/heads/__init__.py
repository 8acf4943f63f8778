"""The table of trainers: one for each head that `train` can fit."""

import pkgutil

from edge_decide.errors import DataError, EdgeDecideError, quoted, require, suggestion
from edge_decide_models.heads.base import AnyTrainer

TRAINERS = {
    "text": "edge_decide_models.heads.text.trainer:TextTrainer",
    "words": "edge_decide_models.heads.words.trainer:WordsTrainer",
    "table": "edge_decide_models.heads.table.trainer:TableTrainer",
    "photo": "edge_decide_models.heads.photo.trainer:PhotoTrainer",
    "surface": "edge_decide_models.heads.surface.trainer:SurfaceTrainer",
    "normal": "edge_decide_models.heads.normal.trainer:NormalTrainer",
    "facts": "edge_decide_models.heads.facts.trainer:FactsTrainer",
    "cross": "edge_decide_models.heads.cross.trainer:CrossTrainer",
}
_EXTRAS = {"lightgbm": "train", "torch": "learn"}


def trainer_for(head: str) -> AnyTrainer:
    """Its module is imported only now, since torch takes seconds and may not be installed."""
    if head not in TRAINERS:
        raise DataError(
            "bad_data", f"there is no head {quoted(head)}; {suggestion(head, TRAINERS)}"
        )
    try:
        trainer: AnyTrainer = pkgutil.resolve_name(TRAINERS[head])
    except ModuleNotFoundError as error:
        if extra := _EXTRAS.get(package := (error.name or "").partition(".")[0]):
            require(package, extra, f"training a {head} head")
        raise
    except OSError as error:  # LightGBM's wheel does not bring OpenMP along
        advice = "On Debian or Ubuntu, run: sudo apt install libgomp1"
        raise EdgeDecideError(
            "missing_extra", f"cannot load a library ({error}). {advice}"
        ) from None
    return trainer
