"""These need no torch, and also run on the core install alone."""

import json
import os
import random
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from edge_decide import Decider
from edge_decide.heads.regression import Regression
from edge_decide.heads.text.head import landmark_cosines
from edge_decide_bridge import SerialClient
from edge_decide_models.data.reading import read_rows
from edge_decide_models.data.records import Source
from edge_decide_models.heads.text import fit
from support import COMMAND, cable, run, run_json, service, train, write_lines
from tasks import FAULT_ROWS, FAULTS, PLACES

BELT = "the belt is slipping at the dock"
FILTER = "the air filter is clogged with dust"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    result = train(folder, FAULT_ROWS)
    assert (result["head"], result["validation"]["warnings"]) == ("text", [])
    return folder


@pytest.fixture(scope="module")
def trained(folder):
    return Decider.load(folder)


def test_it_answers_new_wording_over_a_serial_line(folder):
    with (
        cable() as (host, port),
        service("--serial", port, "--model", folder),
        SerialClient(host) as client,
    ):
        assert client.ask(BELT).choice == 0
        known = client.ask("oil is very low at the dock", ["K3", "K2"])
        new = client.ask(FILTER, ["K3", "replace the air filter"])
        assert (known.choice, known.untrained, new.choice, new.untrained) == (1, False, 1, True)


def test_it_abstains_for_each_reason(trained):
    assert trained.decide("what a lovely painting").reason == "unfamiliar"
    assert trained.decide({"oil": 3}).reason == "unfamiliar"
    assert trained.decide({"note": BELT, "amps": None}).reason == "bad_reading"
    for wrong in (["K2", "K3"], ["K2"]):
        assert trained.decide(BELT, wrong).reason == "no_fit"
    assert trained.decide(BELT, min_confidence=1).reason == "low_confidence"


def test_options_that_it_never_met_are_named_and_scored_as_the_default_does(trained, default):
    options = ["replace the air filter", "clean the lens"]
    decision, untrained = trained.decide(FILTER, options), default.decide(FILTER, options)
    assert decision.probabilities == pytest.approx(untrained.probabilities)
    assert (decision.choice, decision.untrained) == (options[0], tuple(sorted(options)))
    assert trained.decide(FILTER, [*FAULTS, *options]).choice == options[0]
    assert trained.decide(BELT, [*FAULTS, *options]).choice == "K1"
    assert trained.decide(FAULT_ROWS[0]["situation"], ["tension the belt"]).reason != "no_fit"


def test_an_id_in_another_spelling_is_still_the_trained_option(trained):
    decision = trained.decide(BELT, ["k1", "K2", "K3"])
    assert (decision.choice, decision.untrained) == ("k1", ())
    assert decision.probabilities["k1"] == pytest.approx(trained.decide(BELT).probabilities["K1"])


def test_two_options_that_spell_one_trained_id_are_both_new(trained):
    twins = [{"id": "x", "text": "k1"}, {"id": "y", "text": "K1"}]
    first, second = (trained.decide(FAULT_ROWS[0]["situation"], o) for o in (twins, twins[::-1]))
    assert (first, first.untrained) == (second, ("x", "y"))


def test_the_facts_of_a_trained_option_are_named_as_unread(trained):
    assert trained.decide(BELT, [{"id": "K1", "facts": {"m": 1}}]).unused_facts == ("K1.m",)


def test_examples_in_a_request_add_to_a_trained_option(trained):
    options = ["K1", "K2", {"id": "K3", "examples": ["the filter is clogged"]}]
    assert trained.decide(FILTER).choice is None
    assert trained.decide(FILTER, options).choice == "K3"
    assert trained.decide(BELT, options).choice == "K1"


def test_the_guard_has_no_say_on_a_code(trained):
    assert trained.decide("belt keeps slipping badly").choice == "K1"


def test_the_words_that_moved_the_answer_are_shown(folder):
    decision = run_json("decide", BELT, "--explain", "--model", folder)
    assert decision["explanation"]["influences"][0]["part"] == "belt"
    printed = run("decide", FAULT_ROWS[0]["situation"], "--explain", "--model", folder).stdout
    assert "training met this very situation" in printed


def test_no_training_text_is_in_the_bundle(folder):
    stored = b"".join(path.read_bytes() for path in folder.glob("[hem][eax][anp]*"))
    assert b"K1" in stored
    assert not any(place.encode() in stored for place in PLACES)


def test_a_negation_is_answered_only_where_training_had_its_like(tmp_path):
    phrases = {
        "close the gate": ["close the gate", "shut the gate", "don't let them in", "gate shut"],
        "stop": ["stop", "halt", "stop it now", "hold still", "freeze"],
    }
    rows = [
        {"situation": f"{start}{phrase}", "label": label}
        for label, each in phrases.items()
        for phrase in each
        for start in ("", "please ", "robot, ")
    ]
    train(tmp_path, rows)
    decide = Decider.load(tmp_path).decide
    for negated in ("do not close the gate", "Don\u2019t stop", "never halt"):
        assert decide(negated).reason == "unfamiliar"
    assert decide("don't let anyone in").choice == "close the gate"


def test_a_log_of_repeats_is_answered_and_reported_apart(tmp_path):
    alarms = {"油位低": "refill", "overspeed": "stop", "overcurrent": "reset", "overtemp": "cool"}
    rows = [{"situation": alarm, "label": label} for alarm, label in alarms.items()] * 40
    rows += [{"situation": "door", "label": ["stop", "reset"][n % 2]} for n in range(10)]
    rows += [{"situation": "jam", "label": "stop" if n > 4 else "reset"} for n in range(60)]
    report = train(tmp_path, [*rows, {"situation": "test", "label": None}])["validation"]
    assert (report["new"]["rows"], report["repeated"]["rows"]) == (6, 224)
    decider = Decider.load(tmp_path)
    assert {alarm: decider.decide(alarm.upper()).choice for alarm in alarms} == alarms
    assert decider.decide("jam").choice == "stop"
    assert decider.decide("door").reason == "low_confidence"
    assert decider.decide("test").reason == "no_fit"
    assert decider.decide("overspeed", ["reset", "cool"]).reason == "no_fit"


def test_labels_that_the_text_does_not_decide_are_called_so(tmp_path):
    rng = random.Random(0)
    rows = [row | {"label": rng.choice("aaab")} for row in FAULT_ROWS]
    data = write_lines(tmp_path / "rows", [*rows, {"situation": "fire", "label": "c"}])
    printed = run("train", data, "--out", tmp_path).stdout
    assert "no better than the baseline" in printed
    assert "too few rows for 1 option: ['c']" in printed
    assert Decider.load(tmp_path).decide(BELT).choice is None


def test_each_yes_no_question_is_learned_by_itself(tmp_path):
    questions = {"K1": "Is it class one?", "K2": "Is it class two?"}
    rows = [
        row | {"question": {"type": "yesno", "instructions": asked}, "label": row["label"] == code}
        for code, asked in questions.items()
        for row in FAULT_ROWS
    ]
    train(tmp_path, rows)
    decide = Decider.load(tmp_path).decide
    assert [decide(BELT, None, q, type="yesno").choice for q in questions.values()] == ["yes", "no"]
    assert decide(BELT, None, "Is the belt slipping?", type="yesno").untrained == ("yes", "no")


def test_a_sheet_with_one_column_of_text_takes_a_string_or_an_object(tmp_path):
    lines = [f"{n};31.12.2026;{r['situation']};{r['label']}" for n, r in enumerate(FAULT_ROWS)]
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("Work orders\n\nNo;Date;Remark;Job\n" + "\n".join(lines))
    result = run_json("train", sheet, "--label", "job", "--out", tmp_path)
    assert result["columns"] == {
        "remark": "text",
        "date": "ignored: a timestamp",
        "no": "ignored: a row number",
    }
    decide = Decider.load(tmp_path).decide
    assert decide(BELT) == decide({"Remark": BELT, "date": None})
    assert decide(BELT).choice == "K1"
    assert decide({"remarks": BELT}).bad_facts == ("remark",)
    assert run_json("eval", sheet, "--label", "job", "--model", tmp_path)["repeated"]["rows"] == 72
    assert run_json("eval", sheet, "--label", "job")["accuracy"] < 0.8


def test_the_seed_decides_the_model(folder, tmp_path, trained):
    again, other = (train(tmp_path, FAULT_ROWS, "--seed", seed)["model"] for seed in (0, 1))
    assert trained.model.id == again != other


UNUSABLE = {
    "it takes 4 rows": [FAULT_ROWS[0], FAULT_ROWS[-1]],
    "line 73: the situation has 9002": [*FAULT_ROWS, {"situation": "a " * 9000, "label": "K1"}],
    "one option": FAULT_ROWS[:20],
    "the same situation": [{"situation": "s", "label": label} for label in "abab"],
}


@pytest.mark.parametrize("words", UNUSABLE)
def test_unusable_rows_leave_the_old_bundle(folder, tmp_path, trained, words):
    result = run("train", write_lines(tmp_path / "rows", UNUSABLE[words]), "--out", folder)
    assert (result.returncode, words in result.stderr) == (1, True)
    assert Decider.load(folder).model.id == trained.model.id


def test_an_interrupted_run_leaves_the_old_bundle(folder, tmp_path, trained):
    rows = [
        row | {"situation": f"{row['situation']} {n}x"} for n in "abcdefgh" for row in FAULT_ROWS
    ]
    command = [*COMMAND, "train", write_lines(tmp_path / "rows", rows), "--out", folder]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any("training a text head" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, "")
    assert Decider.load(folder).model.id == trained.model.id


@pytest.mark.parametrize(("landmarks", "tolerance"), [(300, 0.01), (150, 0.25)])
def test_the_stored_head_is_kernel_ridge_regression(monkeypatch, landmarks, tolerance):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=320)
    points = rng.normal(size=(3, 384))[labels] + rng.normal(size=(320, 384))
    points = np.float32(points / np.linalg.norm(points, axis=1, keepdims=True))
    phrases = rng.random((320, 60)) < 0.2
    texts = [
        fit.Text(*pair, None) for pair in zip(points, map(np.flatnonzero, phrases), strict=True)
    ]
    targets = np.eye(3, dtype="f")[labels[:300]]
    monkeypatch.setattr(fit, "_BLOCK_ROWS", 128)
    monkeypatch.setattr(fit, "_RIDGES", [0.1])
    weights = fit.fit(
        [fit.RidgeTask(texts[:300], [0, 1, 2], targets)], 0 * points[:3], landmarks, 0
    )

    phrases = phrases / np.linalg.norm(phrases, axis=1, keepdims=True)
    kernel = np.exp(1.5 * (points @ points[:300].T - 1)) + 0.15 * phrases @ phrases[:300].T
    exact = kernel[300:] @ np.linalg.solve(kernel[:300] + 0.1 * np.eye(300), targets)
    regression = Regression(weights, landmark_cosines(weights))
    found = np.array([regression.scores(text.direction, text.buckets) for text in texts[300:]])
    assert len(weights["landmarks.scale"]) == landmarks
    assert found == pytest.approx(exact, abs=tolerance)


def test_rows_that_are_no_landmarks_still_teach_their_phrases():
    """All point one way, so only the phrases tell them apart."""
    towards = np.full(384, 384**-0.5, np.float32)
    texts = [fit.Text(towards, np.array([row, 1000 + row]), None) for row in range(200)]
    targets = np.eye(2, dtype="f")[np.arange(200) % 2]
    task = fit.RidgeTask(texts, [0, 1], targets)
    weights = fit.fit([task], np.zeros((2, 384), "f"), 20, 0)
    regression = Regression(weights, landmark_cosines(weights))
    assert [regression.scores(towards, text.buckets).argmax() for text in texts] == [0, 1] * 100


@pytest.mark.heavy
@pytest.mark.skipif("EDGE_DECIDE_TEST_DATA" not in os.environ, reason="needs the public data sets")
def test_ten_rows_for_each_of_the_banking77_intents(tmp_path):
    data = Path(os.environ["EDGE_DECIDE_TEST_DATA"], "banking77")
    question = ("--question", data / "question.json")
    run_json("train", data / "train_10.jsonl.gz", *question, "--out", tmp_path)
    report = run_json("eval", data / "test.jsonl.gz", "--model", tmp_path)
    assert report["accuracy"] >= 0.865
    assert report["accuracy_when_answering"] >= 0.95
    assert json.loads((tmp_path / "manifest.json").read_text())["made"]["rows"] == 770


@pytest.mark.heavy
@pytest.mark.skipif("EDGE_DECIDE_TEST_DATA" not in os.environ, reason="needs the public data sets")
def test_the_default_model_on_banking77_over_a_serial_line():
    folder = Path(os.environ["EDGE_DECIDE_TEST_DATA"], "banking77")
    rows = read_rows(Source(folder / "test.jsonl.gz", folder / "question.json"), print)[::20]
    menu = rows[0].menu
    texts = [option.text for option in menu.options]
    with cable() as (host, port), service("--serial", port), SerialClient(host) as client:
        right = [
            menu.answers[client.ask(row.situation.text, texts).best] == row.label for row in rows
        ]
    assert sum(right) / len(right) >= 0.58


def test_a_report_is_printed_under_an_ascii_locale(tmp_path):
    rows = [row | {"label": "öl" if n % 7 < 3 else "kühl"} for n, row in enumerate(FAULT_ROWS)]
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}
    result = run("train", write_lines(tmp_path / "rows", rows), "--out", tmp_path, env=ascii_only)
    assert (result.returncode, "\\x" in result.stdout) == (0, True)
