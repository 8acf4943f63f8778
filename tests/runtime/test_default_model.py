"""The shipped default model, on model-labelled cases apart from those of its recipe."""

import json
import os
from pathlib import Path
from statistics import fmean

import pytest

from edge_decide.heads.reader import GRAPH, Reader

pytestmark = pytest.mark.heavy

JOBS = ["tension the chain", "top up the coolant", "replace the fuse", "lubricate the bearing"]
HOME = ["turn on the fan", "open the garage", "set an alarm", "start the dishwasher"]
VALVE = ["open the valve", "close the valve"]
MOODS = {
    "type": "score",
    "instructions": "Rate the sentiment.",
    "options": ["negative", "neutral", "positive"],
}
SEVERITY = {"type": "score", "instructions": "How severe?", "options": ["low", "medium", "high"]}
MINUTES = "The team met and went through the agenda. " * 40


def among(*options):
    return {"options": list(options)}


def asking(question):
    return {"type": "yesno", "instructions": question}


@pytest.mark.parametrize(
    ("situation", "question", "right"),
    [
        ("the chain is sagging and skipping teeth", among(*JOBS), JOBS[0]),
        ({"alarm": "coolant low", "unit": "lathe"}, among(*JOBS), JOBS[1]),
        ("BEARING DRY AND SQUEAKING", among(*JOBS), JOBS[3]),
        ("wake me up at 6 tomorrow", among(*HOME), HOME[2]),
        ("shut the valve", among(*VALVE), VALVE[1]),
        ("please open the valve now", among(*VALVE), VALVE[0]),
        ("there is no paper left", among("add paper", "call security"), "add paper"),
        ("the fuse is fine but the chain is slack", among(*JOBS), JOBS[0]),
        ("Water is leaking from the valve.", asking("Is there a leak?"), "yes"),
        ("The pipe is not leaking.", asking("Is the pipe leaking?"), "no"),
        ("The valve is shut.", asking("Is the valve open?"), "no"),
        ("I love this product, it is wonderful", MOODS, "positive"),
        ("Terrible quality, it fell apart.", MOODS, "negative"),
        ("I am livid about this", {"type": "score", "options": ["calm", "furious"]}, "furious"),
        ("The factory is on fire and people are trapped", SEVERITY, "high"),
        ("A small scratch on the housing", SEVERITY, "low"),
    ],
)
def test_answers(default, situation, question, right):
    assert default.decide(situation, **question).choice == right


@pytest.mark.parametrize(
    ("situation", "question", "wrong"),
    [
        ("don't open the valve", among(*VALVE), VALVE[0]),
        ("the chain doesn't need tensioning", among(*JOBS), JOBS[0]),
        ("I checked the coolant and it is ok", among(*JOBS), JOBS[1]),
        ("the fuse was already replaced", among(*JOBS), JOBS[2]),
        ("turn off the fan", among(*HOME), HOME[0]),
        ("cancel the alarm", among(*HOME), HOME[2]),
        ("we are going too fast", among("speed up", "slow down"), "speed up"),
        ("the car is too close", among("move closer", "move away"), "move closer"),
        ("the soup is too salty", among("add salt", "add water"), "add salt"),
        (
            "wall on the right",
            among("turn left", "turn right") | {"instructions": "Avoid it."},
            "turn right",
        ),
        ("coolant 100%", among(*JOBS), JOBS[1]),
        ("the parcel weighs 12 kg", among("under 5 kg", "over 5 kg"), "under 5 kg"),
        ("The pump stopped leaking.", asking("Is the pump leaking?"), "yes"),
        ("The machine is unsafe.", asking("Is the machine safe?"), "yes"),
        ("The oil level is normal.", asking("Is the oil level low?"), "yes"),
        ("Pump 1 is leaking.", asking("Is pump 2 leaking?"), "yes"),
        ("The temperature is 40.", asking("Is the temperature above 80?"), "yes"),
        ("not bad at all", MOODS, "negative"),
        (MINUTES + "A pipe has burst.", asking("Is there a leak?"), "no"),
        ("The chain was logged. " * 40 + "The coolant is empty.", among(*JOBS), JOBS[0]),
    ],
)
def test_is_not_misled(default, situation, question, wrong):
    assert default.decide(situation, **question).choice != wrong


@pytest.mark.parametrize(
    ("situation", "question", "reason"),
    [
        ("who won the world cup", among(*JOBS), "no_fit"),
        ("the cat is asleep", among("start the motor"), "no_fit"),
        ("Ventil bitte nicht öffnen", among(*VALVE), "unfamiliar"),
        ("qwpo zzx 88 lkj", asking("Is there a leak?"), "unfamiliar"),
        ("fan 7 is rattling", among("check fan 1", "check fan 2"), "no_fit"),
        ("the cat is asleep", asking("Is the door locked?"), "no_fit"),
        ({"oil": 61, "rpm": 900}, among(*JOBS), "unfamiliar"),
        ({"oil_c": 161, "rpm": 900}, asking("Is it overheating?"), "unfamiliar"),
    ],
)
def test_says_why_it_abstains(default, situation, question, reason):
    assert default.decide(situation, **question).reason == reason


@pytest.mark.parametrize(
    ("situation", "right", "wrong"),
    [
        ("the tea is too hot", "cool the tea", "heat the tea"),
        ("smoke in room 210", "check room 210", "check room 201"),
        ("motor 1 is fine, motor 2 is smoking", "stop motor 2", "stop motor 1"),
    ],
)
def test_cues_set_the_best_option(default, situation, right, wrong):
    assert default.decide(situation, [right, wrong]).best == right


def test_a_long_report_is_still_checked_against_the_option_that_wins(default):
    report = (
        "During the second half of the night shift the operator in the east hall "
        "reported to the foreman that the coolant tank on the lathe was {}"
    )
    options = ["fill the coolant tank", "replace the fuse"]
    assert default.decide(report.format("empty"), options).choice == options[0]
    assert default.decide(report.format("full"), options).choice is None


@pytest.mark.parametrize(
    "more", [{"description": "for strange noises"}, {"examples": ["it rattles", "odd sound"]}]
)
def test_descriptions_and_examples_help_at_once(default, more):
    situation, other = "it is making a weird clicking noise", "call the plumber"
    assert default.decide(situation, ["plan B", other]).choice is None
    option = {"id": "B", "text": "plan B", **more}
    assert default.decide(situation, [option, other]).choice == "B"


@pytest.mark.parametrize("text", ["...", "not", "too", "a", "5", "and and", "'s", "on", "x" * 5000])
@pytest.mark.parametrize("kind", ["choice", "score", "yesno"])
def test_scraps_of_text_get_a_decision(default, text, kind):
    question = {} if kind == "yesno" else among(text, "critical")
    decision = default.decide(text, type=kind, instructions=text, **question)
    assert sum(decision.probabilities.values()) == pytest.approx(1)


def test_the_shipped_weights_stay_small():
    assert sum(path.stat().st_size for path in GRAPH.parent.glob("[rw]*.*")) < 35e6


@pytest.mark.parametrize(
    "said",
    [
        "open the valve in a quarter of an hour",
        "open the valve once the tank has cooled",
        "open the valve. no, forget that",
        "has anybody opened the valve?",
        "drop the plan to open the valve",
    ],
)
def test_an_order_that_is_not_for_now_gets_no_choice(default, said):
    assert default.decide(said, VALVE).choice is None


@pytest.mark.parametrize("levels", [["low", "medium", "high"], ["high", "medium", "low"]])
def test_levels_may_be_listed_from_either_end(default, levels):
    said = "The boiler has exploded and two men are burnt"
    assert default.decide(said, levels, "How severe?", type="score").choice == "high"


def test_numbered_levels_that_the_instructions_define_are_not_guessed(default):
    said, levels = "The boiler has exploded and two men are burnt", list("12345")
    assert default.decide(said, levels, "How severe?", type="score").best == "5"
    assert default.decide(said, levels, "How severe? 1 is the worst", type="score").choice is None


def test_the_end_of_a_long_text_can_take_an_order_back(default):
    order = f"Please open the valve. {MINUTES}"
    assert default.decide(order, VALVE).best == VALVE[0]
    assert default.decide(f"{order} Do not open the valve after all.", VALVE).choice != VALVE[0]


def outcomes(default, name):
    path = Path(os.environ["EDGE_DECIDE_TEST_DATA"], "..", "cases", f"{name}.jsonl")
    cases = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    return [(case, default.decide(**case["request"])) for case in cases]


needs_cases = pytest.mark.skipif(
    "EDGE_DECIDE_TEST_DATA" not in os.environ, reason="needs the public data"
)


@needs_cases
@pytest.mark.parametrize("name", ["default", "orders"])
def test_no_wrong_choice_on_the_behaviour_cases(default, name):
    tried = outcomes(default, name)
    assert not [case for case, got in tried if case["kind"] == "plain" and not got.choice]
    assert not [case for case, got in tried if got.choice not in (None, case["right"])]


@needs_cases
def test_requests_as_operators_write_them(default):
    tried = outcomes(default, "machine")
    assert fmean(got.best == case["right"] for case, got in tried if case["right"]) >= 0.78
    chosen = [got.choice == case["right"] for case, got in tried if got.choice]
    assert sum(chosen) >= 0.45 * len(tried)
    assert fmean(chosen) >= 0.95


def test_a_model_keeps_its_own_readings_and_shares_the_network():
    first, second, pairs = Reader(), Reader(), [("the leak has stopped", "Is it leaking?")]
    assert first.read(pairs) is first.read(pairs) is not second.read(pairs)
    assert first.load() is second.load()
