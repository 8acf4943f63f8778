"""How well decisions agree with labels."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from msgspec import structs
from tqdm import tqdm

from edge_decide.abstention.evidence import Evidence
from edge_decide.errors import quoted
from edge_decide.heads.normal.head import NORMAL
from edge_decide.model import Encoded, Job, Model
from edge_decide.request.decision import Decision, Reason
from edge_decide.vectors import State
from edge_decide_models.data.log import BLANK, Log
from edge_decide_models.data.records import blaming
from edge_decide_models.parallel import on_every_core

_BINS = 15
_CONFUSIONS = 5
_ENOUGH_ROWS = 50
_Z = 1.96


@dataclass(frozen=True)
class Outcome:
    label: str | None
    best: str
    confidence: float
    reason: Reason | None
    repeated: bool
    """Training had met this very situation."""
    is_quick: bool = False
    causes: tuple[str, ...] = ()
    """The facts that made it abstain."""

    @classmethod
    def of(cls, label: str | None, decision: Decision, evidence: Evidence) -> "Outcome":
        best, how = decision.best, (evidence.precedent is not None, evidence.scores.is_quick)
        causes = (decision.bad_facts or decision.blamed[:1]) if decision.reason else ()
        return cls(label, best, decision.probabilities[best], decision.reason, *how, causes)

    @property
    def is_right(self) -> bool:
        return self.best == self.label


@dataclass(frozen=True)
class Confusion:
    label: str
    best: str
    rows: int


@dataclass(frozen=True)
class Part:
    rows: int
    accuracy: float | None
    coverage: float | None
    accuracy_when_answering: float | None

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "Part":
        return cls(
            len(outcomes),
            _share([outcome.is_right for outcome in outcomes]),
            _share([not outcome.reason for outcome in outcomes]),
            _share([outcome.is_right for outcome in outcomes if not outcome.reason]),
        )


@dataclass(frozen=True)
class Report:
    """Shares are of the rows that have a label, and None where there are no such rows."""

    model: str
    rows: int
    accuracy: float | None
    """Of `best`, abstentions included."""
    accuracy_interval: tuple[float, float] | None
    commonest_label_accuracy: float | None
    calibration_error: float | None
    coverage: float | None
    accuracy_when_answering: float | None
    new: Part
    repeated: Part
    abstentions: dict[str, int]
    confusions: list[Confusion]
    null_rows: int
    null_rows_abstained: float | None
    warnings: list[str]
    false_alarms: float | None = None
    faults_found: float | None = None
    """For a model of normal running: how often it calls normal and other rows abnormal."""
    first_stage: float | None = None
    """For a model with two stages, the share of all rows that needed no encoder, if any did."""


def evaluate(model: Model, log: Log) -> list[Outcome]:
    """Each run is a stream of its own."""
    outcomes, state = [], cast(State, None)
    begins, times = (np.diff(log.runs, prepend=-1) != 0).tolist(), log.times.tolist()

    def encoded(at: int) -> tuple[str, Job[Encoded]]:
        row = log.rows[at]
        request = structs.replace(row.request, stream="", reset=begins[at], time=times[at])
        with blaming(row.place):
            return row.place, model.encode(model.tokenize(request))

    has_encoder = bool(model.manifest.encoders)
    jobs = (on_every_core if has_encoder else map)(encoded, range(len(log)))
    labels = tqdm(log.labels.tolist(), desc="evaluating", unit="row", disable=None, leave=False)
    for label, (place, job) in zip(labels, jobs, strict=True):
        with blaming(place):
            evidence = model.weigh(job, state)
        decision, state = model.conclude(job, evidence, state)
        if label != BLANK:
            outcomes.append(Outcome.of(label, decision, evidence))
    return outcomes


def report(
    model: str, outcomes: Sequence[Outcome], target_precision: float, *, is_watch: bool = False
) -> Report:
    labelled = [outcome for outcome in outcomes if outcome.label is not None]
    unfitting = [outcome for outcome in outcomes if outcome.label is None]
    wrong = Counter((str(o.label), o.best) for o in labelled if not o.is_right)
    whole = Part.of(labelled)
    return Report(
        model=model,
        rows=len(outcomes),
        accuracy=whole.accuracy,
        accuracy_interval=interval([o.is_right for o in labelled]) if labelled else None,
        commonest_label_accuracy=_baseline(labelled) if labelled else None,
        calibration_error=_calibration_error(labelled) if labelled else None,
        coverage=whole.coverage,
        accuracy_when_answering=whole.accuracy_when_answering,
        new=Part.of([outcome for outcome in labelled if not outcome.repeated]),
        repeated=Part.of([outcome for outcome in labelled if outcome.repeated]),
        abstentions=dict(Counter(outcome.reason for outcome in labelled if outcome.reason)),
        confusions=[Confusion(*pair, rows) for pair, rows in wrong.most_common(_CONFUSIONS)],
        null_rows=len(unfitting),
        null_rows_abstained=_share([bool(outcome.reason) for outcome in unfitting]),
        warnings=_warnings(labelled, target_precision) if labelled and not is_watch else [],
        first_stage=_share([outcome.is_quick for outcome in outcomes]) or None,
        false_alarms=_share([not o.is_right for o in labelled if is_watch and o.label == NORMAL]),
        faults_found=_share(
            [o.is_right and not o.reason for o in labelled if is_watch and o.label != NORMAL]
        ),
    )


def interval(hits: Sequence[bool]) -> tuple[float, float]:
    """Wilson's, at 95%."""
    rows, share = len(hits), sum(hits) / len(hits)
    centre = share + _Z**2 / (2 * rows)
    reach = _Z * math.sqrt(share * (1 - share) / rows + _Z**2 / (4 * rows**2))
    low, high = ((centre + side) / (1 + _Z**2 / rows) for side in (-reach, reach))
    return max(low, 0.0), min(high, 1.0)


def reliability(outcomes: Sequence[Outcome]) -> list[tuple[int, float, float]]:
    """The rows, mean confidence and accuracy in each bin of confidence. Bins are equally wide."""
    confidence = np.array([outcome.confidence for outcome in outcomes])
    right = np.array([outcome.is_right for outcome in outcomes])
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    members = (bins == each for each in np.unique(bins))
    return [(int(m.sum()), float(confidence[m].mean()), float(right[m].mean())) for m in members]


def _calibration_error(outcomes: Sequence[Outcome]) -> float:
    gaps = (rows * abs(sure - right) for rows, sure, right in reliability(outcomes))
    return sum(gaps) / len(outcomes)


def _share(hits: Sequence[bool]) -> float | None:
    return sum(hits) / len(hits) if hits else None


def _baseline(outcomes: Sequence[Outcome]) -> float:
    return max(Counter(outcome.label for outcome in outcomes).values()) / len(outcomes)


def _warnings(outcomes: Sequence[Outcome], target_precision: float) -> list[str]:
    warnings = []
    new = [outcome for outcome in outcomes if not outcome.repeated]
    if len(outcomes) < _ENOUGH_ROWS:
        warnings.append(f"{len(outcomes)} rows are too few to trust these figures. Collect more")
    for part, where in ((outcomes, ""), (new, "on new situations, ")):
        if part and 1 > _baseline(part) >= interval([outcome.is_right for outcome in part])[0]:
            warnings.append(
                f"{where}the model is no better than the baseline of always giving the commonest "
                "label, as far as these rows show. The situations may not hold what decides"
            )
            break
    for name, rows in Counter(name for each in outcomes for name in each.causes).most_common(3):
        if rows > len(outcomes) / 5:
            warnings.append(
                f"{quoted(name)} is unlike its values in training, so the model abstains on "
                f"{rows / len(outcomes):.0%} of the rows. If it does not matter, "
                "train again with --ignore"
            )
    answered = [outcome.is_right for outcome in outcomes if not outcome.reason]
    if answered and interval(answered)[1] < target_precision:
        warnings.append(
            f"its answers are right less often than the {target_precision:.1%} intended"
        )
    return warnings
