import itertools
import json
import os
from pathlib import Path

import pytest

from edge_decide import Decider
from edge_decide_bridge import SerialClient
from edge_decide_models.data import read_rows
from support import cable, run, run_json, service, write_lines

# The codes say nothing of the faults, so only training can link them.
FAULTS = {
    "K1": ["the belt is squealing", "belt slips", "the drive belt is loose", "a worn belt flaps"],
    "K2": ["oil is low", "the oil needs topping up", "gearbox oil ran out", "no oil in the tank"],
    "K3": ["battery is flat", "battery voltage dropped", "the battery died", "weak battery"],
}
PLACES = ["line 1", "the press", "the old mixer", "bay 4", "the crane", "the east hall"]
PLACES += [f"station {number}" for number in range(6)]
ROWS = [
    {"situation": f"{fault} at {place}", "label": code}
    for (code, faults), place in itertools.product(FAULTS.items(), PLACES)
    for fault in faults
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_lines(tmp_path_factory.mktemp("data") / "rows.jsonl", ROWS)


@pytest.fixture(scope="module")
def trained(data):
    result = run("train", data, "--head", "cross", "--out", data.parent / "model", "--epochs", 40)
    assert result.returncode == 0, result.stderr
    assert "read 144 rows with 3 labels" in result.stderr
    assert "fitting: 100%" in result.stderr
    return data.parent / "model"


def test_a_trained_head_answers_new_wording_over_a_serial_line(trained):
    with (
        cable() as (host, port),
        service("--serial", port, "--model", trained),
        SerialClient(host) as client,
    ):
        assert client.ask("the belt is slipping at dock 9").best == 0
        assert client.ask("oil is very low at dock 9", ["K3", "K2"]).best == 1
        assert client.decide("the battery is weak at the press").choice == "K3"


def test_it_abstains_on_what_it_was_not_trained_for(trained):
    decider = Decider.load(trained)
    assert decider.decide("what a lovely painting").reason == "low_confidence"
    assert decider.decide({"oil": 3}).reason == "unfamiliar"
    assert decider.decide("oil is low", instructions="Is it low?", type="yesno").choice is None


def test_eval_shows_what_training_gained_on_either_back_end(data, trained):
    assert run_json("eval", data)["accuracy"] < 0.7
    for backend in ("onnx-int8", "onnx-fp32"):
        assert run_json("eval", data, "--model", trained, "--backend", backend)["accuracy"] == 1


def test_no_training_row_is_in_the_bundle(trained):
    manifest = (trained / "manifest.json").read_text()
    assert json.loads(manifest)["made"]["fitting_rows"] == 114
    assert not any(place in manifest for place in PLACES)


def test_the_seed_decides_the_model(data, tmp_path):
    first, again, other = (
        run_json("train", data, "--out", tmp_path, "--epochs", 2, "--seed", seed)["model"]
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_rows_with_their_own_questions_and_null_labels(tmp_path):
    yesno = {"type": "yesno", "instructions": "Is it the oil?"}
    rows = [row | {"question": yesno, "label": row["label"] == "K2"} for row in ROWS]
    rows += [*ROWS, *({"situation": f"lunch at {place}", "label": None} for place in PLACES)]
    run_json("train", write_lines(tmp_path / "rows", rows), "--out", tmp_path, "--epochs", 40)
    decider = Decider.load(tmp_path)
    assert decider.decide("oil is low at dock 9", **yesno).best == "yes"
    assert decider.decide("belt slips at dock 9", **yesno).best == "no"
    assert decider.decide("belt slips at dock 9", list(FAULTS)).best == "K1"
    assert decider.decide("lunch at dock 9", list(FAULTS)).choice is None


UNUSABLE = {
    "too_few_rows": [ROWS[0], ROWS[-1]],
    "line 145: the situation has 9002 tokens": [*ROWS, {"situation": "a " * 9000, "label": "K1"}],
    "line 1: the reading 'm'": [{"situation": {"m": None}, "label": "K1"}, *ROWS],
    "one option": ROWS[:20],
}


@pytest.mark.parametrize("words", UNUSABLE)
def test_unusable_rows_write_nothing(tmp_path, words):
    result = run(
        "train", write_lines(tmp_path / "rows", UNUSABLE[words]), "--out", tmp_path / "out"
    )
    assert words in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif("EDGE_DECIDE_TEST_DATA" not in os.environ, reason="needs the public data sets")
def test_the_default_model_on_banking77_over_a_serial_line():
    folder = Path(os.environ["EDGE_DECIDE_TEST_DATA"], "banking77")
    rows = read_rows(folder / "test.jsonl.gz", folder / "question.json")
    menu = rows[0].menu
    texts = [option.text for option in menu.options]
    with cable() as (host, port), service("--serial", port), SerialClient(host) as client:
        right = [
            menu.answers[client.ask(row.situation.text, texts).best] == row.label for row in rows
        ]
    assert sum(right) / len(right) >= 0.61
