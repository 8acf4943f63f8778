"""The temperatures and thresholds that training sets."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from edge_decide.request.request import QuestionType

NEVER = 1.0 + 1e-9
"""A threshold that no probability reaches."""


class Gate(Struct, frozen=True):
    """Between the two stages of a `text` head."""

    lead: float
    """The first stage answers if its best option leads by this much."""
    scale: float
    """For its logits then, so that the second stage's temperature suits them."""


class Calibration(Struct, frozen=True):
    temperatures: dict[QuestionType, Annotated[float, Meta(gt=0)]]
    """One for each type of question that the model can answer."""
    min_confidence: float = 0.9
    min_fit: float | None = None
    knows_readings: bool = False
    """Whether it was trained on tables of numbers. Confidence does not reveal that it was not."""
    min_familiarity: float | None = None
    target_precision: float = 0.95
    """What the thresholds were set for."""
    min_repeat_confidence: float = 0.95
    """For a situation that had several labels in training."""
    new_option_confidence: float = 0.9
    """For `text`, the default model's threshold, which applies where a new option is best."""
    knows_new_options: bool = False
    """For `facts`, whether the options varied enough in training to trust it on a new one."""
    gates: dict[QuestionType, Gate] | UnsetType = UNSET
    """For a head with two stages."""
