import pytest

from edge_decide import Decider
from support import run_json, train
from tasks import FAULT_ROWS, FAULTS, PLACES

YES_NO = {"type": "yesno", "instructions": "Is it the oil?"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cross")
    rows = [row | {"question": YES_NO, "label": row["label"] == "K2"} for row in FAULT_ROWS]
    rows += [*FAULT_ROWS, *({"situation": f"lunch at {place}", "label": None} for place in PLACES)]
    train(folder, rows, "--head", "cross", "--epochs", 40)
    return folder


def test_it_learns_choices_and_questions_together(folder):
    decider = Decider.load(folder)
    assert decider.decide("oil is low at the dock", **YES_NO).best == "yes"
    assert decider.decide("belt slips at the dock", **YES_NO).best == "no"
    assert decider.decide("the battery died at the mixer", list(FAULTS)).choice == "K3"


def test_it_abstains_for_each_reason(folder):
    decider = Decider.load(folder)
    assert decider.decide("lunch at the dock", list(FAULTS)).choice is None
    assert decider.decide("belt slips at the mixer", ["K2"]).reason == "no_fit"
    assert decider.decide("what a lovely painting", list(FAULTS)).reason == "unfamiliar"
    assert decider.decide({"oil": 3}, list(FAULTS)).reason == "unfamiliar"
    assert decider.decide("oil is low", ["K2", "K9"]).untrained == ("K9",)


def test_it_keeps_its_accuracy_on_the_other_back_end(folder):
    assert Decider.load(folder).model.manifest.limits.overlap == 32
    arguments = ("--model", folder, "--backend", "onnx-fp32")
    rows = folder / "rows.jsonl"
    rows.write_text(rows.read_text().replace(" at ", " near "))
    report = run_json("eval", rows, *arguments)
    assert (report["new"]["rows"], report["accuracy"] > 0.97) == (144, True)
