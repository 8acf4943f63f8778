import csv
import json
import math
import random
import subprocess
import sys

import lightgbm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import edge_decide_models
from edge_decide import Decider
from edge_decide_bridge import LinkMenu
from edge_decide_bridge.dispatch.menu_check import missing_facts
from edge_decide_models.heads.table.trees import forest_of
from machines import PUMP_FAULTS, bearing, pump, readings, write_csv
from support import run, run_json, train, write_lines
from tasks import ALARMS, alarm_codes, status_lines, wide_table

CODE = next(code for code, action in ALARMS.items() if action == "reset")
USUAL = {"signal": CODE, "motor temp": 41.234}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alarms")
    assert train(folder, alarm_codes(3000, 0))["head"] == "table"
    return folder


@pytest.fixture(scope="module")
def alarms(folder):
    return Decider.load(folder)


def judged(folder, rows):
    return edge_decide_models.evaluate(write_lines(folder / "test.jsonl", rows), folder)


def test_codes_in_no_order_are_learned_beside_a_reading(folder, alarms):
    assert judged(folder, alarm_codes(500, 1)).accuracy >= 0.99
    choices = [alarms.decide(USUAL | {"motor temp": temp}).choice for temp in (79.7, 80.3)]
    assert choices == ["reset", "stop"]


@settings(max_examples=30)
@given(st.floats(20, 95), st.randoms(use_true_random=False))
def test_order_case_and_spelling_change_nothing(alarms, temp, rng):
    options = rng.sample(sorted(set(ALARMS.values())), 4)
    respelled = {"MOTOR_temp": repr(temp), "Signal": np.int32(CODE)}
    assert alarms.decide(respelled, options) == alarms.decide(USUAL | {"motor temp": temp})


@pytest.mark.parametrize("bad", [None, math.nan, math.inf, -999, 6553.5, "ERR"])
def test_a_bad_reading_is_named(alarms, bad):
    decision = alarms.decide(USUAL | {"motor temp": bad})
    assert (decision.reason, decision.bad_facts) == ("bad_reading", ("motor temp",))


def test_it_abstains_for_the_other_reasons(alarms):
    unknown = alarms.decide(USUAL | {"signal": 260})
    assert (unknown.reason, unknown.bad_facts) == ("unfamiliar", ("signal",))
    for wrong in (["stop", "ignore", "call service"], ["stop"]):
        assert alarms.decide(USUAL, wrong).reason == "no_fit"
    new = alarms.decide(USUAL, ["dance", "sing"])
    assert (new.choice, new.untrained) == (None, ("dance", "sing"))
    assert alarms.decide("the motor is hot").reason == "bad_reading"
    extra = alarms.decide(USUAL | {"colour": "red"}, ["reset", "stop"])
    assert (extra.choice, extra.unused_facts) == ("reset", ("colour",))


def test_the_fact_that_moved_the_answer_is_shown(folder):
    situation = json.dumps(USUAL | {"motor temp": 90.25})
    explanation = run_json("decide", situation, "--explain", "--model", folder)["explanation"]
    assert explanation["influences"][0]["part"] == "motor temp: 90.25"


def test_the_benchmark_uses_the_models_own_facts(folder):
    [result] = run_json("bench", "--seconds", 0.1, "--model", folder)["results"]
    assert (result["workload"], result["facts"], result["options"]) == ("telemetry", 2, 4)


def test_readings_need_no_encoder_and_no_torch_to_train_or_to_run(tmp_path):
    log = write_csv(tmp_path / "log.csv", pump(600, 0, PUMP_FAULTS))
    check = "assert not {'torch', 'onnxruntime', %s} & set(sys.modules)"
    training = f"import edge_decide_models as m; m.train({str(log)!r}, 'model'); {check % ''}"
    running = (
        f"import edge_decide as e; e.Decider.load('model').decide({readings(pump(1, 1)[0])}); "
        + check % "'lightgbm'"
    )
    offline = {"HF_HUB_OFFLINE": "1", "XDG_CACHE_HOME": str(tmp_path / "empty")}
    for code in (training, running):
        command = [sys.executable, "-c", f"import sys; {code}"]
        subprocess.run(command, cwd=tmp_path, env=offline, check=True)
    assert json.loads((tmp_path / "model/manifest.json").read_text())["inputs"] == ["facts"]
    assert sum(file.stat().st_size for file in (tmp_path / "model").iterdir()) < 1e6


def test_the_forest_gives_lightgbms_own_logits():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((600, 5)).round(1).astype(np.float32)
    labels = (rows[:, 0] > 0.3).astype(int) + (rows[:, 1] * rows[:, 2] > 0)
    how = {"objective": "multiclass", "num_class": 3, "use_missing": False, "verbose": -1}
    booster = lightgbm.train(how | {"num_threads": 1}, lightgbm.Dataset(rows, labels), 20)
    forest = forest_of(booster, 3)
    found = [forest.logits(row.astype(float)) for row in rows]
    assert found == pytest.approx(booster.predict(rows, raw_score=True))


def test_a_wide_table_is_learned(tmp_path):
    train(tmp_path, wide_table(2600, 40, 0))
    assert judged(tmp_path, wide_table(500, 40, 1)).accuracy >= 0.98


def test_a_free_text_column_counts_beside_the_numbers(tmp_path):
    notes = {
        "belt": ["the belt squeals", "drive belt is slipping", "worn belt flaps", "loose belt"],
        "oil": ["oil is leaking", "oil level is low", "puddle of oil", "gearbox oil ran out"],
    }
    places = ["press", "mixer", "crane", "lathe", "far gate", "east hall", "saw", "kiln"]
    times = ["", " again", " since noon", " today", " this morning", " on start-up", ", it seems"]

    def rows(rng):
        for _ in range(800):
            part, load = rng.choice([*notes]), round(rng.uniform(0, 100), 1)
            note = f"{rng.choice(notes[part])} at the {rng.choice(places)}{rng.choice(times)}"
            yield {
                "situation": {"note": note, "load": load},
                "label": "stop" if load > 70 else part,
            }

    assert train(tmp_path, rows(random.Random(0)))["head"] == "table"
    decide = Decider.load(tmp_path).decide
    assert decide({"note": "the belt is squealing at the press", "load": 20}).choice == "belt"
    assert decide({"note": "oil leaks at the mixer", "load": 20}).choice == "oil"
    assert decide({"note": "oil leaks at the mixer", "load": 90}).choice == "stop"
    for note in ("what a lovely painting", "the belt is not slipping at the saw"):
        assert decide({"note": note, "load": 20}).reason == "unfamiliar"


def test_numbers_and_codes_within_a_status_line(tmp_path):
    assert train(tmp_path, status_lines(1000, 0))["head"] == "table"
    assert judged(tmp_path, status_lines(200, 1)).accuracy == 1


def test_what_is_closed_may_change_what_is_right(tmp_path):
    def rows(rng):
        for _ in range(1500):
            level, is_open = round(rng.uniform(0, 10), 2), rng.random() < 0.6
            options = ["wait", "small pump", *["big pump"] * is_open]
            label = "wait" if level < 4 else options[-1] if level > 7 else "small pump"
            yield {"situation": {"level": level}, "question": {"options": options}, "label": label}

    assert train(tmp_path, rows(random.Random(0)))["head"] == "table"
    decide = Decider.load(tmp_path).decide
    assert decide({"level": 9}, ["wait", "small pump", "big pump"]).choice == "big pump"
    assert decide({"level": 9}, ["wait", "small pump"]).choice == "small pump"


def test_a_yes_no_question_and_rows_with_no_right_answer(tmp_path):
    def rows(rng):
        for _ in range(1500):
            load, limit = rng.randint(0, 900), rng.randint(200, 700)
            yield {
                "situation": {"load": load, "limit": limit},
                "question": {"type": "yesno", "instructions": "Is it overloaded?"},
                "label": None if load > 800 else load > limit,
            }

    train(tmp_path, rows(random.Random(0)))
    decide = Decider.load(tmp_path).decide
    assert [decide({"load": load, "limit": 400}).choice for load in (90, 700, 880)] == [
        "no",
        "yes",
        None,
    ]


def test_a_burst_is_read_by_its_spectrum(tmp_path):
    trained = train(tmp_path, bearing(300, 0))
    assert trained["columns"]["accel"].startswith("a burst")
    assert judged(tmp_path, bearing(100, 1)).accuracy >= 0.97
    decide, situation = Decider.load(tmp_path).decide, next(bearing(1, 2))["situation"]
    assert decide(situation | {"accel": np.array(situation["accel"])}) == decide(situation)
    for broken in ([*situation["accel"][1:], None], situation["accel"][:50], [0.0] * 1024):
        decision = decide(situation | {"accel": broken})
        assert (decision.choice, decision.bad_facts[0]) == (None, "accel")
    menu = LinkMenu(facts=["rpm", {"list": "accel"}])
    assert missing_facts(menu, Decider.load(tmp_path).model) == []
    assert run_json("bench", "--seconds", 0.1, "--model", tmp_path)["results"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Each has offsets of its own, as on another day."""
    folder = tmp_path_factory.mktemp("runs")
    for seed in range(6):
        write_csv(folder / f"day {seed}.csv", pump(600, seed, PUMP_FAULTS, strength=0.7, room=0.5))
    return folder


def test_whole_runs_are_held_out_and_the_promise_holds_on_later_ones(runs, tmp_path):
    trained = run_json("train", runs, "--out", tmp_path / "model")
    assert "runs" in trained["split"]
    assert "--history" in trained["remarks"][0]
    later = [
        write_csv(tmp_path / f"{seed}.csv", pump(600, seed, PUMP_FAULTS, strength=0.7, room=0.5))
        for seed in range(10, 20)
    ]
    report = run_json("eval", *later, "--model", tmp_path / "model")
    assert (report["rows"], report["coverage"] > 0.2) == (6000, True)
    assert report["accuracy_when_answering"] >= 0.94


def test_files_folders_and_formats_mix(runs, tmp_path):
    files = sorted(runs.iterdir())
    with files[0].open() as file:
        rows = [
            {name: cell if name == "label" else float(cell) for name, cell in row.items()}
            for row in csv.DictReader(file)
        ]
    lines = [{"situation": readings(row), "label": row["label"]} for row in rows]
    mixed = run_json("train", write_lines(tmp_path / "a", lines), *files[1:], "--out", tmp_path)
    assert mixed["validation"] == run_json("train", runs, "--out", tmp_path)["validation"]
    assert "twice" in run("train", runs, files[0], "--out", tmp_path).stderr


@pytest.mark.parametrize("head", ["table", "facts"])
def test_an_unknown_combination_is_told_apart_from_a_broken_sensor(tmp_path, head):
    rows = pump(2600, 0, ["bearing"])
    log = write_csv(tmp_path / "log.csv", rows)
    run_json("train", log, "--out", tmp_path, "--head", head, "--epochs", 3)
    decide, usual = Decider.load(tmp_path).decide, readings(pump(1, 5)[0])
    assert decide(usual).choice == "normal"
    # Flow and current rise together, and each of these is within its own range.
    odd = decide(usual | {"flow": 35, "current": 4.5})
    assert (odd.reason, odd.bad_facts) == ("unfamiliar", ())
    assert {"flow", "current"} & {*odd.blamed}
    broken = decide(usual | {"voltage": 0})
    assert (broken.reason, broken.bad_facts, broken.blamed) == ("bad_reading", ("voltage",), ())
