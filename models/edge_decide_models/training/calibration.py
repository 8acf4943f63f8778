"""Setting the temperatures and thresholds, from rows that the head was not fitted on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from edge_decide.abstention.evidence import Evidence
from edge_decide.abstention.thresholds import NEVER, Calibration
from edge_decide.abstention.verdict import make_decision
from edge_decide.request.request import QuestionType
from edge_decide.vectors import Floats, Numbers, direction
from edge_decide_models.data.rows import Row
from edge_decide_models.heads.temperature import fit_temperature

KINDS: tuple[tuple[QuestionType, ...], ...] = (("choice", "score"), ("yesno",))
"""The types of question that share a temperature."""
_RIGHT_ONES_REFUSED = 0.035  # later rows are less like the training rows, and lose more
_WRONG_ONES_PASSED = 0.05
_FAMILIAR_ONES_REFUSED = 0.005
_SURELY_FAMILIAR = 0.35
_SAME_WORDING = 0.96  # another back end moves a cosine by about 0.01
_WORST_ERROR = 5
"""No answer may be more than this many times as likely to be wrong as the target allows."""
_TOPICS = 64


@dataclass(frozen=True)
class HeldOutRow:
    row: Row
    evidence: Evidence
    fit_of_wrong_ones: float | None
    """The fit when only wrong options are on offer."""
    loss_in_grey: int | None = None
    """1 if its picture is answered rightly only in colour, and -1 if only in grey."""
    group: int = 0
    """The run or span of time that it was held out with."""

    @property
    def case(self) -> tuple[list[float], int | None]:
        menu, label = self.evidence.menu, self.row.label
        right = None if label is None else menu.asked.answers.index(label)
        return menu.logits(self.evidence.scores.logits), right


def calibrate(
    trials: Sequence[HeldOutRow], base: Calibration, even_odds: float, most_margin: float = 0.2
) -> Calibration:
    """A type of question with no trials keeps its temperature in `base`, if it has one."""
    # The model abstains on the others whatever its thresholds are.
    trials = [t for t in trials if not (t.evidence.features.bad or t.evidence.features.strange)]
    temperatures = dict(base.temperatures)
    for types in KINDS:
        if own := [trial.case for trial in trials if trial.row.menu.type in types]:
            temperatures |= dict.fromkeys(types, fit_temperature(own))
    labelled = [trial.evidence.scores for trial in trials if trial.row.label is not None]
    min_fit = None
    if fits := [scores.fit for scores in labelled if scores.fit is not None]:
        unfitting = [t.evidence.scores.fit for t in trials if t.row.label is None]
        wrong = (*unfitting, *(trial.fit_of_wrong_ones for trial in trials))
        wrong_fits = [fit for fit in wrong if fit is not None] or [-math.inf]
        least = max(
            _share_below(fits, _RIGHT_ONES_REFUSED),
            _share_below(wrong_fits, 1 - _WRONG_ONES_PASSED),
        )
        min_fit = round(min(least, even_odds), 4)
    likeness = [scores.familiarity for scores in labelled if scores.familiarity is not None]
    calibration = structs.replace(
        base,
        temperatures=temperatures,
        min_confidence=0.0,
        min_fit=min_fit,
        min_familiarity=least_familiarity(likeness),
    )
    return structs.replace(
        calibration, min_confidence=_min_confidence(trials, calibration, most_margin)
    )


def least_familiarity(likeness: Sequence[float]) -> float | None:
    """From that of texts which the model should answer."""
    if not likeness:
        return None
    # A head that was shown only a few fixed wordings has learned nothing of any other.
    if _share_below(likeness, 0.05) > 0.999:
        return _SAME_WORDING
    return round(min(_share_below(likeness, _FAMILIAR_ONES_REFUSED), _SURELY_FAMILIAR), 4)


def _share_below(values: Sequence[float], share: float) -> float:
    return float(np.quantile(values, share, method="lower"))


def lowest_confidence(target_precision: float) -> float:
    return round(max(1 - _WORST_ERROR * (1 - target_precision), 0), 6)


def _min_confidence(
    trials: Sequence[HeldOutRow], calibration: Calibration, most_margin: float
) -> float:
    """The lowest threshold at which precision, less its standard error, reaches the target."""
    target = calibration.target_precision
    floor = lowest_confidence(target)
    answers = []
    for trial in trials:
        decision = make_decision(trial.row.request, trial.evidence, calibration, "")
        if decision.choice and (confidence := decision.probabilities[decision.choice]) >= floor:
            answers.append((confidence, decision.choice == trial.row.label, trial.group))
    answers.sort(key=lambda answer: (-answer[0], answer[1]))
    counts = np.arange(1, len(answers) + 1)
    precision = np.cumsum([right for _, right, _ in answers]) / counts
    # The margin is capped, or one slip among a few rows would silence a small model.
    margin = np.minimum(np.sqrt(precision * (1 - precision) / counts), (1 - target) * most_margin)
    reached = precision - margin >= target
    if (groups := len({group for _, _, group in answers})) > 1:
        unseen = (1 - target) / 2 / groups**0.5  # a few may be alike by chance
        reached &= precision - _between_groups(answers, precision) - unseen >= target
    # A short run of right answers at the top may be luck, unless their confidence bears it out.
    expected = np.cumsum([confidence for confidence, _, _ in answers]) / counts
    reached &= (expected >= target) | (counts * (1 - target) >= 1) | (counts == len(answers))
    if not reached.any():
        return NEVER if answers else target
    last = int(np.flatnonzero(reached)[-1])
    return floor if last == len(answers) - 1 else math.floor(answers[last][0] * 1e4) / 1e4


def _between_groups(answers: Sequence[tuple[float, bool, int]], precision: Numbers) -> Numbers:
    """At each threshold, how far the groups' precisions differ, beyond what chance explains.

    The next run will be like one of them, and not like their mean.
    """
    is_right, groups = (np.array([answer[at] for answer in answers]) for at in (1, 2))
    excess, weight = np.zeros((2, len(answers)))
    counts = np.arange(1, len(answers) + 1)
    for own in (groups == group for group in np.unique(groups)):
        sizes = np.cumsum(own)
        others = 1 - sizes / counts
        by_chance = sizes * others * precision * (1 - precision)
        excess += (np.cumsum(own & is_right) - sizes * precision) ** 2 - by_chance
        weight += sizes * sizes * others
    deviation: Numbers = np.sqrt(excess.clip(0) / weight.clip(1))
    return deviation


def topics_of(directions: Floats, seed: int) -> Floats:
    """Spherical k-means."""
    rng = np.random.default_rng(seed)
    sample = directions[rng.permutation(len(directions))[: 200 * _TOPICS]]
    topics = sample[:_TOPICS]
    for _ in range(8 if len(sample) > _TOPICS else 0):
        nearest = (sample @ topics.T).argmax(axis=1)
        topics = np.array([direction([sample[nearest == at]]) for at in np.unique(nearest)])
    return topics
