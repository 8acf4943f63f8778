import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import edge_decide_models
from edge_decide import Decider
from edge_decide.inputs.history import trends
from edge_decide_bridge import LinkMenu, SerialClient, SocketClient
from machines import PUMP_FAULTS, pump, readings, write_csv
from support import cable, run, run_json, service

LATER = pump(600, 9, PUMP_FAULTS, strength=0.12)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    for seed in range(3):
        write_csv(folder / f"runs/{seed}.csv", pump(1200, seed, PUMP_FAULTS, strength=0.12))
    write_csv(folder / "later.csv", LATER)
    run_json("train", folder / "runs", "--history", 10, "--out", folder / "model")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return folder / "model"


def followed(decide, rows, **more):
    return [decide(readings(row), stream="pump", **more) for row in rows]


@given(arrays(float, (6, 2), elements=st.floats(-1e3, 1e3)), st.integers(2, 6))
def test_trends_are_the_mean_the_spread_and_the_slope(window, age):
    rows = window[-age:]
    mean, slope = rows.mean(axis=0), np.polyfit(np.arange(age), rows, 1)[0]
    expected = np.array([mean, rows[-1] - mean, rows.std(axis=0), slope])
    assert trends(window[None], np.array([age]))[0] == pytest.approx(expected, abs=1e-3)


def test_weak_signs_add_up_and_eval_follows_the_run_as_a_stream_does(folder, model):
    edge_decide_models.train(folder / "runs", folder / "single")
    single, report = (
        edge_decide_models.evaluate(folder / "later.csv", each)
        for each in (folder / "single", model)
    )
    assert report.accuracy > single.accuracy + 0.05
    decisions = followed(Decider.load(model).decide, LATER)
    hits = [each.best == row["label"] for each, row in zip(decisions, LATER, strict=True)]
    assert np.mean(hits) == pytest.approx(report.accuracy)
    assert "no_memory" not in {each.reason for each in decisions}


def test_only_the_last_rows_count(model):
    long, short = (followed(Decider.load(model).decide, LATER[start:140]) for start in (0, 130))
    assert long[-1].probabilities == pytest.approx(short[-1].probabilities)
    assert long[-2].probabilities != pytest.approx(short[-2].probabilities)


@pytest.mark.parametrize("change", [{"seconds": 5000}, {"seconds": 0}, {"reset": True}])
def test_a_gap_a_clock_that_starts_again_and_a_reset_begin_anew(model, change):
    decide = Decider.load(model).decide
    followed(decide, LATER[100:120])
    row = readings(LATER[120]) | {"seconds": change.get("seconds", 120)}
    assert decide(row, stream="pump", reset="reset" in change) == decide(row, stream="new")


def test_a_failed_reading_and_another_stream_leave_no_mark(model):
    expected, decide = followed(Decider.load(model).decide, LATER[:9]), Decider.load(model).decide
    followed(decide, LATER[:8])
    assert decide(readings(LATER[8]) | {"flow": None}, stream="pump").reason == "bad_reading"
    decide(readings(LATER[150]), stream="another")
    assert followed(decide, LATER[8:9]) == expected[8:]
    assert decide(readings(LATER[0])).reason == "no_memory"


def test_every_link_and_replay_follow_the_stream(model, short_path):
    rows, journal, socket = LATER[90:130], short_path / "journal", short_path / "socket"
    expected = followed(Decider.load(model).decide, rows)
    options = run_json("model", "inspect", model)["question"]["options"]
    menu = LinkMenu([option["id"] for option in options], [*readings(rows[0])], stream="pump")
    with cable() as (host, device):
        links = "--serial", device, "--socket", socket, "--journal", journal
        with service("--model", model, *links), SerialClient(host) as line:
            answers = [line.choose(menu, readings(row)) for row in rows]
            with SocketClient(socket) as client:
                decisions = followed(client.decide, rows)
    assert [each.probabilities for each in decisions] == [each.probabilities for each in expected]
    assert [options[each.best]["id"] for each in answers] == [each.best for each in expected]
    assert "would change 0 of 80" in run("replay", journal, "--model", model).stdout


def test_a_journal_of_streams_trains_as_its_logs_do(folder, model, short_path):
    journal, socket = short_path / "journal", short_path / "socket"
    runs = [pump(400, seed, PUMP_FAULTS[:1]) for seed in range(2)]
    links = "--socket", socket, "--journal", journal
    with service("--model", model, *links), SocketClient(socket) as client:
        for pair in zip(*runs, strict=True):
            for name, row in zip("ab", pair, strict=True):
                client.record({"situation": readings(row), "stream": name}, row["label"], "rule")
    result = run("train", journal, "--history", 5, "--out", short_path / "new", "--json")
    assert "on 2 runs" in result.stderr
    assert json.loads(result.stdout)["validation"]["accuracy"] > 0.95


def test_the_benchmark_and_the_command_line_name_a_stream(model):
    assert run_json("bench", "--seconds", 0.1, "--model", model)["results"]
    situation = json.dumps(readings(LATER[0]))
    assert run_json("decide", situation, "--explain", "--model", model)["reason"] != "no_memory"


def test_a_history_of_texts_is_refused(tmp_path):
    rows = [{"note": note, "label": note[4:7]} for note in ("the belt slips", "the oil is low") * 5]
    result = run("train", write_csv(tmp_path / "a.csv", rows), "--history", 5, "--out", tmp_path)
    assert "Leave --history out" in result.stderr
