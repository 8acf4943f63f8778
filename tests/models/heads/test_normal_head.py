import numpy as np
import pytest

import edge_decide_models
from edge_decide import Decider
from edge_decide_bridge import LinkMenu, SerialClient
from machines import PUMP_FAULTS, pump, readings, write_csv
from support import cable, run, run_json, service

MACHINE = {"warming": 2.0, "speeds": (1.0, 0.7, 1.2)}
USUAL = readings(pump(1, 5)[0])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("normal")
    log = write_csv(folder / "log.csv", list(map(readings, pump(3000, 0, **MACHINE))))
    trained = run_json("train", log, "--normal", "--history", 5, "--out", folder)
    assert trained["remarks"] == [
        "it found 3 modes of normal running",
        "these drift, so a slow change raises no alarm: ['motor temperature', 'water temperature']",
    ]
    return folder


def test_hours_of_warming_raise_no_alarm_and_faults_do(model, tmp_path):
    warm = write_csv(tmp_path / "warm.csv", pump(8000, 1, began=3000, **MACHINE))
    assert edge_decide_models.evaluate(warm, model).false_alarms <= 0.01
    faults = write_csv(tmp_path / "faults.csv", pump(3000, 2, PUMP_FAULTS, began=6000, **MACHINE))
    assert edge_decide_models.evaluate(faults, model).faults_found >= 0.8


def test_a_far_reading_is_abnormal_and_a_failed_one_an_abstention(model):
    decide = Decider.load(model).decide
    assert (decide(USUAL, stream="a").choice, decide(USUAL, stream="a").blamed) == ("normal", ())
    far = decide(USUAL | {"vibration": 40}, stream="b")
    assert (far.choice, far.blamed) == ("abnormal", ("vibration",))
    for failed in (None, "ERR", -9999, 65535):
        decision = decide(USUAL | {"vibration": failed}, stream="c")
        assert (decision.reason, decision.bad_facts) == ("bad_reading", ("vibration",))


def test_a_step_in_a_reading_that_drifts_stays_an_alarm(model):
    decide, rows = Decider.load(model).decide, list(map(readings, pump(400, 3, **MACHINE)))
    for row in rows[200:]:
        row["motor temperature"] += 5
    decisions = [decide(row, stream="pump") for row in rows]
    assert np.mean([each.choice == "abnormal" for each in decisions[:200]]) <= 0.02
    assert {(each.choice, each.blamed[0]) for each in decisions[205:]} == {
        ("abnormal", "motor temperature")
    }


def watching(folder, temperatures):
    """A model of a pump whose motor follows `temperatures`, and a way to ask it about others."""

    def rows(seed, degrees):
        return [
            readings(row) | {"motor temperature": round(row["motor temperature"] - 45 + each, 2)}
            for row, each in zip(pump(len(degrees), seed), degrees, strict=True)
        ]

    log = write_csv(folder / "log.csv", rows(0, temperatures))
    edge_decide_models.train(log, folder, normal=True, history=5)

    def alarms(degrees):
        decide = Decider.load(folder).decide
        return np.array([decide(row, stream="a").choice == "abnormal" for row in rows(1, degrees)])

    return alarms


ROWS = np.arange(2000)
COURSES = {
    "a quick warm-up": 60 - 38 * np.exp(-ROWS / 120),
    "a slow one": 60 - 38 * np.exp(-ROWS / 700),
    "days and nights": 45 + 5 * np.sin(ROWS / 100),
}


@pytest.mark.parametrize("course", COURSES)
def test_a_step_within_the_usual_range_is_an_alarm_until_it_ends(tmp_path, course):
    alarms, degrees = watching(tmp_path, COURSES[course]), COURSES[course].copy()
    degrees[0], degrees[900:1200] = 150, degrees[900:1200] - 5
    found = alarms(degrees)
    assert found[900:1200].mean() >= 0.95
    assert np.mean([*found[10:900], *found[1210:]]) <= 0.01
    assert alarms(np.full(50, 150)).all()


def test_a_running_total_is_left_out_and_a_rare_reading_is_watched(tmp_path):
    rows = [
        readings(row) | {"kWh": 1200 + at // 7 / 10, "oil": "" if at % 10 else 70 + at % 3}
        for at, row in enumerate(pump(600, 0))
    ]
    edge_decide_models.train(write_csv(tmp_path / "log.csv", rows), tmp_path, normal=True)
    decide = Decider.load(tmp_path).decide
    assert decide(USUAL | {"kWh": 9000}).choice == decide(USUAL | {"oil": 71}).choice == "normal"
    assert decide(USUAL | {"oil": 140}).blamed == ("oil",)


def test_the_readings_to_blame_cross_a_serial_line(model):
    menu = LinkMenu(["normal", "abnormal"], [*USUAL], stream="pump")
    with (
        cable() as (host, device),
        service("--model", model, "--serial", device),
        SerialClient(host) as line,
    ):
        answer = line.choose(menu, USUAL | {"voltage": 280})
    assert (answer.choice, answer.blamed) == (1, ("voltage",))


def test_one_row_is_judged_by_itself_without_a_history(tmp_path):
    rows = [row | {"site": "north hall", "gear": "high"} for row in pump(600, 0, ["blocked"])]
    result = run("train", write_csv(tmp_path / "log.csv", rows), "--normal", "--out", tmp_path)
    assert "300 rows with a label other than normal" in result.stderr
    decide, usual = Decider.load(tmp_path).decide, USUAL | {"site": "north hall", "gear": "high"}
    assert decide(usual).choice == "normal"
    assert decide(usual | {"flow": usual["flow"] - 3}).choice == "abnormal"


def test_too_little_is_refused(tmp_path):
    log = write_csv(tmp_path / "log.csv", pump(20, 0))
    assert "50 or more rows" in run("train", log, "--normal", "--out", tmp_path).stderr
