import json
import os
import subprocess
import time
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import pytest

from edge_decide import Decider
from edge_decide.bundles import stock
from edge_decide.request.request import parse_request
from edge_decide_bench.latency.targets.wire import paced_cable
from edge_decide_bench.latency.workloads.built_in import BUILT_IN, built_in
from edge_decide_bridge import SocketClient
from edge_decide_bridge.protocol.settings import LineSettings
from edge_decide_bridge.service.config import parse_config
from operating import READINGS, command, command_json, entries, until
from support import BELT, COMMAND, JOBS, ROOT, run, service, write_lines

QUICKLY = ("--seconds", 0.1)
REQUESTS = [{"situation": f"{BELT} on line {n}", "options": JOBS} for n in range(6)]


def test_a_plain_bench_needs_no_network_and_shows_every_workload(default):
    printed = run("bench", "--seconds", 0.5, env={"HF_HUB_OFFLINE": 1}).stdout
    tables = {part.split("  ")[0]: part.splitlines() for part in printed.split("\n\n")}
    for title in ("milliseconds", "histogram, ms", "p50 of"):
        assert [line.split()[0] for line in tables[title][1:]] == list(BUILT_IN[:5])
    assert tables["milliseconds"][0].split()[3:8] == ["mean", "p50", "p99", "p99.9", "max"]
    assert all(word in printed for word in ("governor", "throttling", "cold start", "idle CPU"))


def test_a_sweep_with_its_yardsticks_and_footprint(cross_bundle):
    flags = ["--sweep", "length=12,40", "--sweep", "options=3", "--baseline"]
    report = command_json("bench", *QUICKLY, *flags, "--model", cross_bundle)
    assert [each["swept"] for each in report["results"]] == [
        {"length": length, "options": 3} for length in (12, 40)
    ]
    for result in report["results"]:
        assert 0 <= result["swept"]["length"] - result["tokens"] <= 2
        assert result["rivals"].keys() == {"bare int8 pass", "published layout"}
        assert result["parts_ms"].keys() == {"tokenize", "encode", "head"}
    [footprint] = report["footprints"]
    assert 50 < footprint["peak_mib"] <= 130


def test_facts_are_swept_on_the_stand_in():
    report = command_json("bench", *QUICKLY, "--sweep", "facts=30", "--sweep", "options=3")
    assert [(each["facts"], each["options"]) for each in report["results"]] == [(30, 3)]


@pytest.mark.parametrize("link", ["socket", "serial", *["http"] * bool(find_spec("uvicorn"))])
def test_labelled_rows_get_the_same_answers_on_every_link(link, tmp_path):
    options = [{"id": f"J{number}", "text": job} for number, job in enumerate(JOBS)]
    question = write_lines(tmp_path / "question", [{"options": options}])
    rows = [row | {"label": f"J{int(n == 3)}"} for n, row in enumerate(REQUESTS)]
    data = write_lines(tmp_path / "rows", rows)
    report = command_json(
        "bench", "--link", link, "--data", data, "--question", question, "--seconds", 2
    )
    [result] = report["results"]
    assert (result["latency"]["samples"], result["accuracy"]) == (5, 0.8)
    assert "link" in result["parts_ms"]
    if link == "serial":  # a menu's handle and the text go out, and an index comes back
        assert 70 < result["parts_ms"]["wire"] * 11.52 < 100
        assert result["latency"]["p50_ms"] > result["parts_ms"]["wire"]


def test_a_paced_cable_passes_everything_and_never_early():
    sent = bytes(range(256)) * 40
    with paced_cable(LineSettings(baud=1_000_000, framing="8E1")) as names:
        host, device = (os.open(name, os.O_RDWR | os.O_NOCTTY) for name in names)
        start, received = time.perf_counter(), b""
        os.write(host, sent)
        while len(received) < len(sent):
            received += os.read(device, 65536)
        assert time.perf_counter() - start >= len(sent) * 11 / 1e6
        assert received == sent
        os.close(host)
        os.close(device)


def test_a_running_service_and_then_its_journal(models, short_path):
    path, journal = short_path / "socket", short_path / "journal"
    with service("--socket", path, "--journal", journal):
        flags = ["--link", "socket", "--connect", path, "--workload", "command"]
        report = command_json("bench", *flags, "--rate", 50, "--seconds", 0.2)
        assert (report["results"][0]["latency"]["samples"], report["footprints"]) == (10, [])
        assert "backend" not in report["results"][0]
        assert "serves model" in command("bench", *flags, "--model", models.text.bundle).stderr
        with SocketClient(path) as client:
            client.record(REQUESTS[0], JOBS[0], "rule")
        command_json("bench", *flags, "--rate", 50, "--seconds", 0.2)
    assert len({entry.request["situation"] for entry in entries(journal, "decisions")}) == 22
    [result] = command_json("bench", "--requests", journal, "--seconds", 5)["results"]
    assert (result["workload"], result["latency"]["samples"]) == ("journal", 21)


def test_a_facts_model_is_timed_on_its_own_facts_over_a_serial_line(models):
    flags = ["--model", models.facts.bundle, "--link", "serial"]
    result, worded = command_json("bench", *flags, *QUICKLY)["results"]
    assert worded["workload"] == "new-wording"
    assert (result["workload"], result["facts"], result["model"]) == (
        "telemetry",
        3,
        models.facts.id,
    )
    assert "does not suit" in command("bench", *flags, "--workload", "report").stderr


def test_only_new_wording_makes_a_facts_model_run_its_encoder(models, monkeypatch):
    model, passes = Decider.load(models.facts.bundle).model, []
    encode = model.text.encoder.encode
    monkeypatch.setattr(
        model.text.encoder, "encode", lambda *a, **k: passes.append(a) or encode(*a, **k)
    )
    for name, expected in (("telemetry", 0), ("new-wording", 20)):
        calls = built_in(name, model.manifest, model.count_tokens, 0).calls()
        for number, call in enumerate(islice(calls, 40)):
            model.decide(parse_request(call.fields))
            if number == 19:
                passes.clear()
        assert len(passes) == expected


def test_a_stopped_bench_leaves_no_service_and_no_files(short_path):
    words = [*COMMAND, "bench", "--link", "socket", "--rate", "2", "--seconds", "600"]
    with subprocess.Popen(words, env=os.environ | {"TMPDIR": str(short_path)}) as process:
        [path] = until(lambda: list(short_path.glob("*/socket")))
        with SocketClient(path, timeout=60) as client:
            served = client.status().pid
        process.terminate()
    assert (process.returncode, list(short_path.glob("tmp*"))) == (143, [])
    assert not Path(f"/proc/{served}").exists()


def test_a_budget_sets_the_exit_status_and_a_saved_run_compares(tmp_path):
    flags = ["bench", "--requests", write_lines(tmp_path / "$x^{", REQUESTS), "--seconds", 2]
    missed = command(*flags, "--budget-ms", 0.001, "--json")
    assert (missed.returncode, json.loads(missed.stdout)["budget"]["missed"]) == (3, [0])
    (tmp_path / "old.json").write_text(missed.stdout, encoding="utf-8-sig")
    plot = ["--plot", tmp_path / "a.svg"] if find_spec("matplotlib") else []
    met = command(*flags, "--budget-ms", 100000, "--compare", tmp_path / "old.json", *plot)
    assert (met.returncode, "ms: NOT SHOWN" in met.stdout) == (3, True)
    partly = command(*flags[:3], "--rate", 20, "--seconds", 0.1)
    assert "only 2 of 5 requests were sent" in partly.stdout
    assert all(word in met.stdout for word in ("since the saved run", "too few samples"))
    assert not plot or "p99" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize(("different", "status"), [(1, 3), (90, 3), (110, 0)])
def test_only_requests_that_no_cache_holds_can_meet_a_budget(tmp_path, different, status):
    asked = [{"id": n, "situation": f"belt {n % different}", "options": JOBS} for n in range(120)]
    requests = write_lines(tmp_path / "requests", asked)
    result = command("bench", "--requests", requests, "--budget-ms", 100000)
    assert result.returncode == status


def test_a_fact_that_the_model_does_not_read_makes_no_request_new(models, tmp_path):
    asked = [{"situation": READINGS | {"time": n}} for n in range(120)]
    flags = [
        "--requests",
        write_lines(tmp_path / "requests", asked),
        "--model",
        models.facts.bundle,
    ]
    assert command("bench", *flags, "--budget-ms", 100000).returncode == 3


def test_tuning_writes_lines_that_the_config_takes(lite_bundle, monkeypatch, tmp_path):
    monkeypatch.setattr(stock, "built_folder", lambda: lite_bundle)
    printed = command("bench", "--tune", *QUICKLY).stdout
    config = parse_config(f"version = 1\n{printed}".encode(), tmp_path)
    rows = [line.split()[1:] for line in printed.splitlines() if "%" in line]
    assert {row[0] for row in rows} == {"onnx-int8", "onnx-fp32", "tflite-int8"}
    assert [row[:2] for row in rows if row[-1] == "chosen"] == [
        [config.backend, str(config.threads)]
    ]
    assert "not tried: there is no encoder for cuda-fp16" in printed


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--sweep", "lenght=3"], "did you mean 'length'"),
        (["--sweep", "options=0"], "from 1 to 4096"),
        (["--sweep", "backend=onnx-int8,gpu"], "no back end 'gpu'"),
        (["--sweep", "length=8", "--workload", "telemetry"], "text workloads"),
        (["--sweep", "facts=2", "--sweep", "options=300"], "the limit is 256"),
        (["--rate", "nan"], "not a number"),
        (["--rate", 1000000], "at most"),
        (["--tune", "--rate", 5], "does not go with"),
        (["--baud", 9600], "for --link serial"),
        (["--connect", "x"], "needs --link"),
        (["--link", "socket", "--connect", "/no/socket"], "cannot reach"),
        (["--compare", ROOT / "docs/vectors.json"], "no benchmark's report"),
        (["--requests", ROOT / "README.md"], "line 1"),
        (["--requests", os.devnull], "0 requests"),
        (["--requests", "log.csv"], "Give it to --data"),
    ],
)
def test_bad_flags_and_files_are_named(flags, cause):
    result = command("bench", *flags)
    assert result.returncode in (1, 2)
    assert cause in result.stderr
