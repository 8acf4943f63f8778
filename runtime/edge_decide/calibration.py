"""From logits to probabilities, and when to abstain."""

import math
import operator
import re
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from edge_decide.decision import Decision, Reason
from edge_decide.facts import bad_names
from edge_decide.menu import Menu
from edge_decide.request import QuestionType, Request, Situation

_NAMED_NUMBER = re.compile(r"""(?:\D:|=) ?["']?[-+]?\d""")
_WORDS_PER_READING = 5


class Calibration(Struct, frozen=True):
    temperatures: dict[QuestionType, Annotated[float, Meta(gt=0)]]
    """One for each type of question that the model can answer."""
    min_confidence: float = 0.9
    min_fit: float | None = None
    """The lowest top logit that counts as a match, for a head whose logits have a scale."""
    knows_readings: bool = False
    """Whether it was trained on tables of numbers. Confidence does not reveal that it was not."""


def conclude(
    request: Request,
    menu: Menu,
    logits: list[float],
    readable: bool,
    calibration: Calibration,
    model: str,
) -> Decision:
    """`logits` has one entry per answer, in the menu's order."""
    answers = menu.answers
    temperature = calibration.temperatures.get(menu.type, math.inf)
    probabilities = softmax(logits, temperature)
    confidence = max(probabilities)
    by_id = dict(zip(answers, probabilities, strict=True))
    best = min([answer for answer, probability in by_id.items() if probability == confidence])
    bad_facts = bad_readings(request.situation, menu)
    unknown_table = is_table(request.situation) and not calibration.knows_readings
    least = calibration.min_confidence if request.min_confidence is None else request.min_confidence

    reason: Reason | None = None
    if bad_facts:
        reason = "bad_reading"
    elif temperature == math.inf or unknown_table or not readable:
        reason = "unfamiliar"
    elif calibration.min_fit is not None and max(logits) < calibration.min_fit:
        reason = "no_fit"
    elif confidence < least:
        reason = "low_confidence"

    score = None
    if menu.type == "score":
        score = math.fsum(map(operator.mul, menu.levels or range(len(answers)), probabilities))
    return Decision(
        request.id, None if reason else best, best, by_id, reason, model, score, bad_facts
    )


def softmax(logits: Sequence[float], temperature: float) -> list[float]:
    top = max(logits)
    weights = [math.exp((logit - top) / temperature) for logit in logits]
    total = math.fsum(weights)  # exact, so the same in any order
    return [weight / total for weight in weights]


def bad_readings(situation: Situation, menu: Menu) -> tuple[str, ...]:
    return (*bad_names(situation.facts), *menu.bad_facts)


def is_table(situation: Situation) -> bool:
    """Whether it is mostly readings: as facts, or written out like "temp=20 rpm=0"."""
    if situation.facts:
        return 2 * sum(fact.is_reading for fact in situation.facts) > len(situation.facts)
    if ":" not in situation.text and "=" not in situation.text:
        return False
    readings = len(_NAMED_NUMBER.findall(situation.text))
    return readings >= 2 and len(situation.text.split()) <= _WORDS_PER_READING * readings
