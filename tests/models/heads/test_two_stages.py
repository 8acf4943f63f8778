import json
import random
import subprocess
import sys

import pytest

from edge_decide import Decider
from edge_decide.request.request import parse_request
from machines import pump, write_csv
from support import run, run_json, train, write_lines
from tasks import FAULT_ROWS, FAULTS, PLACES

WHEN = ["", " today", " again", " since noon", " this morning", ", says the operator"]
ROWS = [row | {"situation": row["situation"] + when} for row in FAULT_ROWS for when in WHEN]
EASY = [(f"today {fault} at {PLACES[0]}", code) for code in FAULTS for fault in FAULTS[code]]
HARD = "a loud shrieking comes from the pulley's strap"
OFF_TOPIC = ["who painted the belt of Orion?", "olive oil is lovely on fresh bread", "油", "zzz"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two stages")
    assert train(folder, ROWS)["validation"]["first_stage"] > 0.9
    return folder


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    assert train(folder, ROWS, "--no-encoder")["head"] == "words"
    return folder


def is_quick(decider, situation, **question):
    request = parse_request({"situation": situation, **question})
    return decider.model.evidence(request).scores.is_quick


def test_the_encoder_runs_only_where_the_words_do_not_settle_it(folder, monkeypatch):
    decider = Decider.load(folder)
    assert (is_quick(decider, HARD), decider.decide(HARD).best) == (False, "K1")
    monkeypatch.setattr(decider.model.text.encoder, "encode", None)
    assert [decider.decide(text).choice for text, _ in EASY] == [code for _, code in EASY]
    assert decider.decide(EASY[0][0], ["K2", "K1"]).choice == "K1"


def test_what_is_off_topic_closed_or_new_goes_to_the_encoder(folder):
    decider, text = Decider.load(folder), EASY[0][0]
    assert not any(is_quick(decider, each) for each in OFF_TOPIC)
    for options in (["K2", "K3"], ["K1", "call a plumber"], [{"id": "K1", "examples": ["x"]}]):
        assert not is_quick(decider, text, options=options)
    assert decider.decide(text, ["K2", "K3"]).reason == "no_fit"
    assert decider.decide(f"{text} is not so").reason == "unfamiliar"


def test_no_earlier_request_changes_an_answer(folder):
    asked = [
        (text, options) for text, _ in EASY[::3] for options in (None, ["K1", "dance"], ["K3"])
    ]
    fresh = [Decider.load(folder).decide(*each) for each in asked]
    decider, order = Decider.load(folder), random.Random(0).sample(range(len(asked)), len(asked))
    assert [decider.decide(*asked[at]) for at in order] == [fresh[at] for at in order]


def test_a_release_without_two_stages_is_told_so(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    assert (manifest["format"], manifest["requires"]) == (6, ["text", "reader", "two stages"])


def test_the_benchmark_shows_each_stage_and_judges_the_slow_one(folder, tmp_path):
    texts = [f"today {row['situation']}" for row in ROWS[:150:2]] + [
        r["situation"] for r in ROWS[:76]
    ]
    requests = write_lines(tmp_path / "requests", [{"situation": text} for text in texts])
    flags = "--requests", requests, "--link", "tcp", "--budget-ms", 60_000, "--json"
    result = run("bench", "--model", folder, *flags)
    report = json.loads(result.stdout)
    stages = {name: each["samples"] for name, each in report["results"][0]["stages"].items()}
    assert (sum(stages.values()), min(stages.values()) > 10) == (150, True)
    assert (result.returncode, report["budget"]["unproven"]) == (3, [0])


def test_the_words_alone_answer_and_abstain(words):
    decide = Decider.load(words).decide
    assert [decide(text).choice for text, _ in EASY] == [code for _, code in EASY]
    assert {decide(text).choice for text in OFF_TOPIC} == {None}
    assert decide(EASY[0][0], ["K2", "K3"]).reason == "no_fit"
    mixed, new = decide(EASY[0][0], ["K1", "dance"]), decide(EASY[0][0], ["sing", "dance"])
    assert (mixed.choice, mixed.untrained, new.reason) == ("K1", ("dance",), "unfamiliar")


def test_it_is_served_and_carried_without_an_encoder(words, tmp_path):
    run_json("model", "pack", words, "--out", tmp_path / "pack.zip")
    program = f"""import sys; sys.modules["onnxruntime"] = None
from edge_decide.cli.main import main; main(["decide", {EASY[0][0]!r}, "--model", "pack.zip"])"""
    assert b"choice: K1" in subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert not list(words.glob("encoder*"))
    assert run_json("bench", "--workload", "command", "--seconds", 0.1, "--model", words)["results"]
    assert "nothing to build" in run("model", "build", words, "--out", tmp_path / "b").stderr


def test_a_yes_no_question_has_two_stages_too(tmp_path):
    question = {"type": "yesno", "instructions": "Is it the oil?"}
    rows = [row | {"question": question, "label": row["label"] == "K2"} for row in ROWS]
    for flags in ((), ("--no-encoder",)):
        train(tmp_path, rows, *flags)
        decider = Decider.load(tmp_path)
        assert [decider.decide(text).choice == "yes" for text, _ in EASY] == [
            code == "K2" for _, code in EASY
        ]
        assert flags or is_quick(decider, EASY[0][0])


def test_readings_beside_a_text_cannot_do_without_the_encoder(tmp_path):
    rows = [
        row | {"note": ROWS[at]["situation"]} for at, row in enumerate(pump(200, 0, ["blocked"]))
    ]
    result = run("train", write_csv(tmp_path / "log.csv", rows), "--no-encoder", "--out", tmp_path)
    assert "--head words" in result.stderr
