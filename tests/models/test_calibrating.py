import random

import pytest

from edge_decide.abstention.evidence import Evidence, Scores
from edge_decide.abstention.repeats import Precedent
from edge_decide.abstention.thresholds import Calibration
from edge_decide.abstention.verdict import make_decision
from edge_decide.inputs.features import Features
from edge_decide.request.menu import complete, in_fixed_order
from edge_decide.request.request import Situation, parse_question
from edge_decide_models.data.rows import Row
from edge_decide_models.evaluation.metrics import Confusion, Outcome, Part, interval, report
from edge_decide_models.training.calibration import NEVER, HeldOutRow, calibrate, fit_temperature
from edge_decide_models.training.precedents import Recurrences

MENU = complete(parse_question({"options": ["a", "b"]}), None)


def trial(logit, label, fit=None, wrong_fit=None):
    evidence = Evidence(Features(), in_fixed_order(MENU), Scores([logit, 0.0], fit=fit))
    return HeldOutRow(Row("", Situation("s"), MENU, label), evidence, wrong_fit)


def overconfident(rows, seed):
    """Its logits are three times too large."""
    rng = random.Random(seed)
    logits = [rng.uniform(-6, 6) for _ in range(rows)]
    return [trial(3 * x, "ab"[rng.random() > 1 / (1 + 2.71828**-x)]) for x in logits]


def test_the_temperature_makes_confidence_match_accuracy():
    trials = [trial(5.493, "ab"[n % 4 == 0]).case for n in range(400)]
    assert fit_temperature(trials) == pytest.approx(5, rel=0.03)  # 5 ln 3
    assert fit_temperature(trials[1:4]) > 2  # three right answers prove little


@pytest.mark.parametrize("target", [0.9, 0.95, 0.98])
def test_the_threshold_reaches_the_target_on_other_rows_without_waste(target):
    base = Calibration({}, target_precision=target)
    calibration = calibrate(overconfident(2000, 0), base, 0.0)
    later = overconfident(6000, 1)
    decisions = [make_decision(t.row.request, t.evidence, calibration, "") for t in later]
    outcomes = [
        Outcome.of(t.row.label, d, t.evidence) for t, d in zip(later, decisions, strict=True)
    ]
    assert target <= Part.of(outcomes).accuracy_when_answering <= target + 0.015


def test_a_model_that_cannot_reach_the_target_answers_nothing_new():
    rng = random.Random(0)
    trials = [trial(rng.gauss(0, 1), rng.choice("aaaaab")) for _ in range(500)]
    always_a = [trial(1.0, each.row.label) for each in trials]
    assert calibrate(always_a, Calibration({}), 0.0).min_confidence == NEVER
    assert calibrate(trials, Calibration({}), 0.0).min_confidence >= 0.95


def test_the_least_fit_lies_between_right_and_wrong_options_and_never_above_even_odds():
    def min_fit(right, wrong):
        trials = [trial(9.0, "a", right + n / 1000, wrong + n / 1000) for n in range(100)]
        return calibrate(trials, Calibration({}), 0.5).min_fit

    assert min_fit(0.3, 0.0) == pytest.approx(0.3, abs=0.01)
    assert min_fit(0.3, 0.3) == pytest.approx(0.395, abs=0.01)
    assert min_fit(0.9, 0.0) == 0.5


def test_a_precedent_is_as_sure_as_repeats_have_been():
    steady = Recurrences([1, 2] * 50 + [3, 4, 4, 4], [7, 8] * 50 + [9, 5, 5, 6])
    precedents = steady.in_the_end()
    assert (precedents[1].answer, precedents[1].unanimous) == (7, True)
    assert precedents[1].probability > 0.99 > precedents[3].probability > 0.95
    assert precedents[4] == Precedent(5, 0.625, unanimous=False)
    assert [each and each.answer for each in steady.as_it_went()[:4]] == [None, None, 7, 8]
    fickle = Recurrences([*range(50), *range(50), 99], [1] * 50 + [2] * 50 + [1])
    assert not fickle.in_the_end()[99].unanimous


def test_the_report_by_hand():
    outcomes = [
        Outcome("a", "a", 1, None, True),
        Outcome("b", "a", 1, None, False),
        Outcome("a", "a", 0.5, "low_confidence", False),
        Outcome("b", "b", 0.7, "no_fit", False),
        Outcome(None, "a", 0.5, "no_fit", False),
    ]
    result = report("m", outcomes, 0.95)
    assert (result.accuracy, result.coverage, result.accuracy_when_answering) == (0.75, 0.5, 0.5)
    assert result.calibration_error == pytest.approx((1 + 0.5 + 0.3) / 4)
    assert result.confusions == [Confusion("b", "a", 1)]
    assert (result.new, result.repeated) == (Part(3, 2 / 3, 1 / 3, 0), Part(1, 1, 1, 1))
    assert (result.null_rows, result.null_rows_abstained) == (1, 1.0)
    assert [words[:20] for words in result.warnings] == [
        "4 rows are too few t",
        "the model is no bett",
        "its answers are righ",
    ]


def test_the_interval_is_wilsons():
    assert interval([True] * 81 + [False] * 182) == pytest.approx((0.2553, 0.3662), abs=1e-4)
