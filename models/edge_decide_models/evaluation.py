"""How well decisions agree with labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from edge_decide.commands.shared import printable
from edge_decide.decision import Decision
from edge_decide.model import Model
from edge_decide_models.data import Row, blaming

_BINS = 15
_CONFUSIONS = 5


@dataclass(frozen=True)
class Confusion:
    label: str
    best: str
    rows: int


@dataclass(frozen=True)
class Report:
    """Shares are of the rows that have a label, and None where there are no such rows."""

    model: str
    rows: int
    accuracy: float | None
    """Of `best`, abstentions included."""
    commonest_label_accuracy: float | None
    calibration_error: float | None
    coverage: float | None
    accuracy_when_answering: float | None
    abstentions: dict[str, int]
    confusions: list[Confusion]
    null_rows: int
    null_rows_abstained: float | None

    def __str__(self) -> str:
        shares = {
            "accuracy": self.accuracy,
            "always the commonest label": self.commonest_label_accuracy,
            "answered": self.coverage,
            "accuracy when answering": self.accuracy_when_answering,
            f"abstained on {self.null_rows} null rows": self.null_rows_abstained,
        }
        lines = [f"model {self.model}, {self.rows} rows"]
        lines += [
            f"  {name:<30}{share:7.1%}" for name, share in shares.items() if share is not None
        ]
        if self.calibration_error is not None:
            lines.append(f"  {'calibration error':<30}{self.calibration_error:7.3f}")
        lines += [f"  {'abstained, ' + why:<30}{rows:7}" for why, rows in self.abstentions.items()]
        if self.confusions:
            lines.append("worst confusions (rows, label -> best)")
        lines += [
            f"{c.rows:6}  {printable(c.label)} -> {printable(c.best)}" for c in self.confusions
        ]
        return "\n".join(lines)


def evaluate(model: Model, rows: Sequence[Row]) -> Report:
    decisions = []
    for row in tqdm(rows, desc="evaluating", unit="row", disable=None, leave=False):
        with blaming(row.place):
            decisions.append(model.decide(row.request))
    return report([row.label for row in rows], decisions)


def report(labels: Sequence[str | None], decisions: Sequence[Decision]) -> Report:
    pairs = list(zip(labels, decisions, strict=True))
    labelled = [(label, decision) for label, decision in pairs if label is not None]
    unfitting = [decision for label, decision in pairs if label is None]
    right = [decision.best == label for label, decision in labelled]
    confidences = [decision.probabilities[decision.best] for _, decision in labelled]
    wrong = Counter((label, d.best) for label, d in labelled if d.best != label)
    counts = Counter(label for label, _ in labelled)
    return Report(
        model=decisions[0].model,
        rows=len(pairs),
        accuracy=_share(right),
        commonest_label_accuracy=max(counts.values()) / len(labelled) if labelled else None,
        calibration_error=_calibration_error(confidences, right) if labelled else None,
        coverage=_share([d.choice is not None for _, d in labelled]),
        accuracy_when_answering=_share([d.choice == label for label, d in labelled if d.choice]),
        abstentions=dict(Counter(d.reason for _, d in labelled if d.reason)),
        confusions=[Confusion(*pair, rows) for pair, rows in wrong.most_common(_CONFUSIONS)],
        null_rows=len(unfitting),
        null_rows_abstained=_share([decision.choice is None for decision in unfitting]),
    )


def _share(hits: Sequence[bool]) -> float | None:
    return sum(hits) / len(hits) if hits else None


def _calibration_error(confidences: Sequence[float], right: Sequence[bool]) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    confidence = np.array(confidences)
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    gaps = np.bincount(bins, weights=confidence - np.array(right))
    return float(np.abs(gaps).sum() / len(right))
