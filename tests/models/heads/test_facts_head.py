import json
import math
import random
from itertools import count

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_decide import Decider, RequestError
from edge_decide.explanation import explained
from edge_decide.heads.facts import head as facts
from edge_decide.heads.facts.head import INNER, SHAPES, Layout
from edge_decide.inputs.features import CODE_SCALE, Form
from edge_decide.request.menu import Menu, complete
from edge_decide.request.request import parse_request, parse_situation
from edge_decide.streams import Streams
from edge_decide_models.data.columns import ColumnChoices
from edge_decide_models.data.fields import situation_fields
from edge_decide_models.data.log import Log
from edge_decide_models.data.rows import Row
from edge_decide_models.heads.facts import checks
from edge_decide_models.heads.facts.knots import fit_scales
from edge_decide_models.heads.facts.network import FactsModule
from operating import command
from support import run, run_json, train, write_lines
from tasks import ALARMS, alarm_codes, middle_number, notes_and_readings, status_lines, wide_table

FACTS = ("--head", "facts")
CODE = next(code for code, action in ALARMS.items() if action == "reset")
USUAL = {"signal": CODE, "motor temp": 41.234}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alarms")
    lines = [
        f"{n};2026-12-31 {n // 3600:02}:{n // 60 % 60:02}:{n % 60:02};"
        + "{signal};{motor temp}".format_map(row["situation"]).replace(".", ",")
        + f";{row['label']}"
        for n, row in enumerate(alarm_codes(3000, 0))
    ]
    (folder / "log.csv").write_text("\n".join(["Row;Time;Signal;Motor_Temp;Action", *lines]))
    result = run_json(
        "train", folder / "log.csv", "--label", "action", *FACTS, "--epochs", 12, "--out", folder
    )
    assert (result["head"], result["split"]) == ("facts", "the latest rows, split by time")
    return folder


@pytest.fixture(scope="module")
def alarms(folder):
    return Decider.load(folder)


def accuracy(folder, rows, *arguments):
    data = write_lines(folder / "test.jsonl", rows)
    return run_json("eval", data, "--model", folder, *arguments)["new"]["accuracy"]


@pytest.mark.parametrize("backend", ["onnx-int8", "onnx-fp32"])
def test_alarm_codes_in_no_order_are_learned_beside_a_reading(folder, backend):
    assert accuracy(folder, alarm_codes(500, 1), "--backend", backend) >= 0.99


def test_numbers_are_numbers(alarms):
    choices = [alarms.decide(USUAL | {"motor temp": temp}).choice for temp in (79.89, 80.21)]
    assert choices == ["reset", "stop"]


@settings(max_examples=30)
@given(st.floats(20, 95), st.randoms(use_true_random=False))
def test_order_case_and_spelling_change_nothing(alarms, temp, rng):
    options = rng.sample(sorted(set(ALARMS.values())), 4)
    respelled = {"MOTOR_temp": repr(temp), "time": "noon", "Signal": np.int32(CODE)}
    assert alarms.decide(respelled, options) == alarms.decide(USUAL | {"motor temp": temp})


def test_steady_telemetry_runs_no_encoder_pass(folder, monkeypatch):
    decider = Decider.load(folder)
    decider.decide(USUAL)
    monkeypatch.setattr(decider.model.text.encoder, "encode", None)
    assert decider.decide(USUAL | {"motor temp": 90.5}, ["stop", "ignore"]).choice == "stop"


@pytest.mark.parametrize("bad", [None, math.nan, math.inf, -999, 6553.5, "ERR"])
def test_a_bad_reading_is_named_and_never_enters_the_arithmetic(alarms, bad):
    decision = alarms.decide(USUAL | {"motor temp": bad})
    assert (decision.reason, decision.bad_facts) == ("bad_reading", ("motor temp",))
    assert decision == alarms.decide({"signal": CODE})


def test_it_abstains_for_the_other_reasons_and_says_what_it_did_not_know(alarms):
    unknown = alarms.decide(USUAL | {"signal": 260})
    assert (unknown.reason, unknown.bad_facts) == ("unfamiliar", ("signal",))
    for wrong in (["stop", "ignore", "call service"], ["stop"]):
        assert alarms.decide(USUAL, wrong).reason == "no_fit"
    new = alarms.decide(USUAL, ["dance", "sing"])
    assert (new.choice, new.untrained) == (None, ("dance", "sing"))
    assert alarms.decide("the motor is hot").reason == "bad_reading"
    extra = alarms.decide(USUAL | {"colour": "red"})
    assert (extra.choice, extra.unused_facts) == ("reset", ("colour",))


def test_too_many_options_are_refused(alarms):
    with pytest.raises(RequestError, match="257 entries; the limit is 256"):
        alarms.decide(USUAL, [f"bin {n}" for n in range(257)])


def test_the_fact_that_moved_the_answer_is_shown(folder):
    situation = f'{{"signal": {CODE}, "motor temp": 90.25}}'
    printed = run("decide", situation, "--explain", "--model", folder).stdout.splitlines()
    assert printed[4].startswith("what spoke most for (+) and against (-) 'stop'")
    assert printed[5].split()[1:] == ["motor", "temp:", "90.25"]
    assert float(printed[5].split()[0]) > 3


@pytest.mark.parametrize(("name", "start"), [("a.svg", b"<?xml"), ("a.PNG", b"\x89PNG")])
def test_a_report_is_drawn(folder, name, start):
    rows = [row | {"label": "stop"} for row in alarm_codes(50, 2)]
    accuracy(folder, rows, "--plot", folder / name)
    assert (folder / name).read_bytes().startswith(start)


def test_the_benchmark_uses_the_models_own_facts(folder):
    [result] = run_json("bench", "--seconds", 0.1, "--model", folder)["results"]
    assert (result["workload"], result["facts"], result["options"]) == ("telemetry", 2, 4)


def test_rows_without_a_column_that_the_model_needs_are_refused(folder):
    data = write_lines(folder / "test.jsonl", [{"situation": {"signal": CODE}, "label": "stop"}])
    assert "the model needs ['motor temp']" in run("eval", data, "--model", folder).stderr


def test_options_are_compared_with_each_other(tmp_path):
    train(tmp_path, middle_number(2600, 0), "--epochs", 8)
    assert accuracy(tmp_path, middle_number(300, 1)) >= 0.97


def test_words_and_readings_decide_together_also_among_new_options(tmp_path):
    train(tmp_path, notes_and_readings(2600, 0), "--epochs", 12)
    assert accuracy(tmp_path, notes_and_readings(300, 1, new_parts=True)) >= 0.95
    off_topic = {"note": "what a lovely painting", "wear percent": 9, "load kg": 9}
    assert Decider.load(tmp_path).decide(off_topic, ["inspect the chain"]).reason == "unfamiliar"


def test_a_yes_no_question_on_numbers_in_a_text(tmp_path):
    def rows(count, seed):
        rng = random.Random(seed)
        for _ in range(count):
            load, limit = rng.randint(0, 900), rng.randint(200, 700)
            yield {
                "situation": f"crane lifts {load} kg; its limit is {limit} kg",
                "question": {"type": "yesno", "instructions": "Is it overloaded?"},
                "label": None if load > 800 else load > limit,
            }

    train(tmp_path, rows(2600, 0), *FACTS, "--epochs", 12)
    assert accuracy(tmp_path, rows(300, 1)) >= 0.96
    decide = Decider.load(tmp_path).decide
    assert decide("crane lifts 880 kg; its limit is 300 kg").choice is None
    assert decide("crane lifts 90.5 kg; its limit is 300 kg").choice == "no"
    assert decide("crane lifts 90.5 kg, cable frayed; its limit is 300 kg").reason == "unfamiliar"


def test_options_with_facts_of_their_own(tmp_path):
    def robots(*states):
        return [{"id": f"r{n}", "facts": {"m": m, "state": s}} for n, (m, s) in enumerate(states)]

    def rows(rng):
        for _ in range(2600):
            states = [(rng.uniform(1, 50), rng.choice(["idle", "busy"])) for _ in range(3)]
            idle = [(m, f"r{n}") for n, (m, state) in enumerate(states) if state == "idle"]
            label = min(idle)[1] if idle else None
            yield {"situation": "a job", "question": {"options": robots(*states)}, "label": label}

    train(tmp_path, rows(random.Random(0)), "--epochs", 8)
    decide = Decider.load(tmp_path).decide
    assert decide("a job", robots((9, "busy"), (40, "idle"), (20, "idle"))).choice == "r2"
    assert decide("a job", robots((9, "busy"), (40, "busy"))).reason == "no_fit"
    request = parse_request({"situation": "a job", "options": robots((40, "idle"), (9, "idle"))})
    influences = explained(Decider.load(tmp_path).model, Streams(), request).explanation.influences
    assert influences[0].part == "m (of the options)"
    strange = decide("a job", robots((9, "not idle"), (40, "idle")))
    assert (strange.reason, strange.bad_facts) == ("unfamiliar", ("r0.state",))


def test_a_status_line_needs_no_encoder_pass_for_a_known_code(tmp_path, monkeypatch):
    train(tmp_path, status_lines(640, 0), *FACTS, "--epochs", 14)
    assert accuracy(tmp_path, status_lines(200, 1)) >= 0.99
    decider = Decider.load(tmp_path)
    decider.decide("zone z1 | door shut | load 3.25")
    monkeypatch.setattr(decider.model.text.encoder, "encode", None)
    assert decider.decide("zone z4 | door shut | load 3.25").choice == "go"


def test_a_code_that_an_option_names_stays_in_the_wording():
    options = ["go to z1", "go to z2"]
    menu = complete(parse_request({"situation": "x", "options": options}).question, None)
    for offered, is_lifted in ((menu, False), (Menu("yesno", "go?", ()), True)):
        rows = [
            Row("", parse_situation(r["situation"]), offered, None) for r in status_lines(99, 0)
        ]
        log = Log.of(rows)
        fields = situation_fields(log.columns, log, ColumnChoices(), lifted=True)
        assert fields[""].lifts_codes == is_lifted


def test_one_wild_value_leaves_the_others_apart():
    numbers = np.append(np.linspace(0, 1, 100), 1e25)
    scales = fit_scales(np.full(101, 3), numbers, np.zeros(101, int), 4, (), row=0)
    assert len(set(scales.of(np.full(101, 3)).places(numbers))) == 101


def test_the_shipped_graph_is_the_torch_module():
    torch.manual_seed(0)
    module = FactsModule()
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    weights = {f"head.{name}": tensor.numpy() for name, tensor in module.state_dict().items()}
    assert {name: tensor.shape for name, tensor in weights.items()} == SHAPES
    numbers = np.array([0.3, 7.0, 2.0, 5.5])
    scales = fit_scales(np.arange(40) % 2, np.arange(40) / 5, np.zeros(40, int), 2, (), row=4)
    weights |= {f"scales.{name}": getattr(scales, name) for name in scales.__struct_fields__}
    table = weights["table"] = torch.randn(5 + len(scales.knots), INNER).numpy()
    bare = Form((), (0,))
    forms = (bare, Form((), (1, 3), (0, 1)), Form((), (), (CODE_SCALE,)), bare, bare)
    layout, rows = (
        Layout.of((*forms, Form((), (2,), (1,)), bare), [3, 4, 6]),
        torch.randn(7, 384) / 20,
    )
    head = facts.FactsHead(weights)
    found = head.logits(head.inputs(layout, rows.numpy()), numbers, None)[0]

    used, shares = layout.terms(numbers, scales)  # as training lays them out
    codes = np.zeros((7, INNER), np.float32)
    np.add.at(codes, layout.owners, table[used] * shares[:, None])
    assert codes[2] == pytest.approx(table[2])
    members = torch.from_numpy(layout.members())
    with torch.no_grad():
        settled = module.settle(rows[[3, 4, 6]] @ rows.T, 1 - members.sum(0, keepdim=True))
        expected = module.logits(
            module.read(rows) + torch.from_numpy(codes), members, settled, None
        )
    assert found == pytest.approx(expected.numpy(), abs=1e-4)


def test_a_wide_table_is_learned(tmp_path):
    report = train(tmp_path, wide_table(2600, 30, 0), *FACTS, "--epochs", 10)
    assert min(report["validation"]["accuracy"], accuracy(tmp_path, wide_table(500, 30, 1))) >= 0.97


@pytest.mark.parametrize(("failures", "is_written"), [({1}, True), ({2}, True), ({2, 3}, False)])
def test_a_fit_that_fails_is_neither_reported_nor_written(
    tmp_path, monkeypatch, failures, is_written
):
    fit, tries = checks.fit, count(1)

    def sometimes_deaf(examples, task, seed, *_, **__):
        weights = fit(examples, task, seed, 4)
        weights["table"][task.reader.name_count :] *= next(tries) not in failures
        return weights

    monkeypatch.setattr(checks, "fit", sometimes_deaf)
    data = write_lines(tmp_path / "rows", wide_table(2600, 5, 0))
    result = command("train", data, *FACTS, "--out", tmp_path / "model", "--json")
    assert "fitting again" in result.stderr
    assert (tmp_path / "model").exists() == is_written
    if is_written:
        assert json.loads(result.stdout)["validation"]["accuracy"] > 0.9
    else:
        assert "fit_failed" in result.stderr
