"""Setting, on held-out rows, how sure the first stage must be to answer by itself."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from edge_decide.abstention.thresholds import Calibration, Gate
from edge_decide.abstention.verdict import make_decision
from edge_decide.heads.text.cascade import settled
from edge_decide.request.request import QuestionType
from edge_decide_models.heads.temperature import fit_temperature
from edge_decide_models.training.calibration import KINDS, HeldOutRow

_LEAST_LEAD = 0.45
_MOST_EXTRA_ERRORS = 0.002
"""The share of the rows that it may answer wrongly, where the second stage would not have."""
_CLOSED, _OPEN = 1e9, Gate(-1e9, 1.0)


def with_gates(
    trials: Sequence[HeldOutRow], calibration: Calibration
) -> tuple[Calibration, list[HeldOutRow]]:
    """From rows that both stages have scored. Also gives those as the gates will treat them."""
    gates: dict[QuestionType, Gate] = {}
    for types in KINDS:
        if own := [t for t in trials if t.row.menu.type in types and t.evidence.scores.glance]:
            alone = fit_temperature([_through(trial, _OPEN).case for trial in own])
            scale = round(calibration.temperatures[types[0]] / alone, 5)
            gates |= dict.fromkeys(types, Gate(_least_lead(own, calibration), scale))
    treated = [_through(trial, gates.get(trial.row.menu.type)) for trial in trials]
    return structs.replace(calibration, gates=gates), treated


def _through(trial: HeldOutRow, gate: Gate | None) -> HeldOutRow:
    glance = trial.evidence.scores.glance
    if quick := glance and settled(glance, gate):
        return replace(trial, evidence=structs.replace(trial.evidence, scores=quick))
    return trial


def _least_lead(trials: Sequence[HeldOutRow], calibration: Calibration) -> float:
    leads, errors, extra = np.zeros((3, len(trials)))
    for at, trial in enumerate(trials):
        assert trial.evidence.scores.glance
        logits, right = _through(trial, _OPEN).case
        second = make_decision(trial.row.request, trial.evidence, calibration, "").choice
        leads[at], errors[at] = trial.evidence.scores.glance.lead, np.argmax(logits) != right
        extra[at] = errors[at] - (second not in (None, trial.row.label))
    order = np.argsort(-leads)
    allowed = (1 - calibration.target_precision) / 2 * np.arange(1, len(order) + 1)
    holds = errors[order].cumsum() <= allowed
    holds &= np.maximum.accumulate(extra[order].cumsum()) <= _MOST_EXTRA_ERRORS * len(order)
    # Few rows prove little, so they leave the gate narrower.
    floor = _LEAST_LEAD + 2 / len(order) ** 0.5
    return round(max(float(leads[order][holds].min(initial=_CLOSED)), floor), 4)
