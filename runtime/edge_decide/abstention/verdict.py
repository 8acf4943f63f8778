"""From logits to a decision. This is the one place that decides to abstain, and says why."""

import math
import operator
from collections.abc import Sequence
from itertools import compress

from edge_decide.abstention.evidence import Evidence, Sign
from edge_decide.abstention.novelty import is_table
from edge_decide.abstention.repeats import Precedent, answer_hashes
from edge_decide.abstention.thresholds import Calibration
from edge_decide.request.decision import Decision, Reason
from edge_decide.request.request import Request

_REASONS: dict[Sign | None, Reason] = {
    "unreadable": "unfamiliar",
    "guess": "unfamiliar",
    "poor_fit": "no_fit",
}


def make_decision(
    request: Request, evidence: Evidence, calibration: Calibration, model: str
) -> Decision:
    features, scores, precedent = evidence.features, evidence.scores, evidence.precedent
    menu = evidence.menu.asked
    temperature = calibration.temperatures.get(menu.type, math.inf)
    probabilities = softmax(evidence.menu.logits(scores.logits), temperature)
    # In an unknown state, far readings are true ones, and no failed sensors.
    bad_facts = scores.bad_facts if scores.unknown_state else (*features.bad, *scores.bad_facts)
    strange_facts = (*features.strange, *scores.strange_facts)
    doubt: Reason | None
    if bad_facts:
        doubt, least = "bad_reading", 0.0
    elif strange_facts:
        doubt, least = "unfamiliar", 0.0
    elif evidence.lacks_memory:
        doubt, least = "no_memory", 0.0
    elif scores.unknown_state and (features.bad or not precedent):
        doubt, least = "unfamiliar", 0.0
    elif precedent and precedent.answer in (hashes := answer_hashes(menu)):
        probabilities = _following(precedent, hashes.index(precedent.answer), probabilities)
        doubt, least = None, 0.0 if precedent.unanimous else calibration.min_repeat_confidence
    elif precedent and precedent.unanimous and not scores.untrained:
        doubt, least = "no_fit", 0.0
    else:
        doubt = "unfamiliar" if temperature == math.inf else _doubt(request, evidence, calibration)
        least = scores.min_confidence or calibration.min_confidence
    if request.min_confidence is not None:
        least = request.min_confidence

    confidence = max(probabilities)
    by_id = dict(zip(menu.answers, probabilities, strict=True))
    best = min(compress(by_id, map(confidence.__eq__, probabilities)))
    reason = doubt or ("low_confidence" if confidence < least else None)
    score = None
    if menu.type == "score":
        score = math.fsum(map(operator.mul, menu.levels or range(len(by_id)), probabilities))
    return Decision(
        request.id,
        None if reason else best,
        best,
        by_id,
        reason,
        model,
        score,
        bad_facts=tuple(dict.fromkeys((*bad_facts, *strange_facts))),
        unused_facts=(*features.unused, *scores.unused_facts),
        untrained=scores.untrained,
        blamed=scores.unknown_state
        if reason == "unfamiliar"
        else scores.abnormal * (not bad_facts),
    )


def _doubt(request: Request, evidence: Evidence, calibration: Calibration) -> Reason | None:
    scores = evidence.scores
    if (
        evidence.is_negated_anew
        or _is_below(scores.familiarity, calibration.min_familiarity)
        or (not (calibration.knows_readings or scores.reads_table) and is_table(request.situation))
    ):
        return "unfamiliar"
    is_unfit = evidence.is_objected_to or _is_below(scores.fit, calibration.min_fit)
    return _REASONS.get(scores.sign, "no_fit" if is_unfit else None)


def _is_below(measure: float | None, least: float | None) -> bool:
    return measure is not None and least is not None and measure < least


def _following(precedent: Precedent, place: int, probabilities: list[float]) -> list[float]:
    """The answer given before gets its own probability, and the head shares out the rest."""
    if len(probabilities) == 1 or (
        precedent.unanimous and probabilities[place] >= precedent.probability
    ):
        return probabilities
    others = [0.0 if at == place else max(share, 1e-300) for at, share in enumerate(probabilities)]
    scale = (1 - precedent.probability) / math.fsum(others)
    return [share * scale if share else precedent.probability for share in others]


def softmax(logits: Sequence[float], temperature: float) -> list[float]:
    top = max(logits)
    weights = [math.exp((logit - top) / temperature) for logit in logits]
    total = math.fsum(weights)  # exact, so the same in any order
    return [weight / total for weight in weights]
