import json
import subprocess
import sys

import pytest

from support import BELT, JOBS, run, run_json, write_lines


def test_a_plain_bench_prints_every_stage_with_no_network(default):
    printed = run("bench", "--seconds", 1, env={"HF_HUB_OFFLINE": 1}).stdout
    rows = {line.split()[0]: line.split() for line in printed.splitlines() if line}
    assert all(len(rows[stage]) == 7 for stage in ("tokenize", "encode", "head", "link"))
    assert "bare encoder pass" in printed
    assert "baseline" not in printed


def test_the_ratios_come_from_the_timings_beside_them(cross_bundle):
    result = run_json("bench", "--seconds", 1, "--baseline", "--model", cross_bundle)
    assert (result["head"], result["options"]) == ("cross", 24)
    assert 44 <= result["situation_tokens"] <= 48
    decide, bare = result["fresh"]["decide"]["p50_ms"], result["bare_encoder"]["p50_ms"]
    assert result["times_bare_encoder"] == pytest.approx(decide / bare, abs=0.001)
    faster = result["baseline"]["p50_ms"] / decide
    assert result["times_faster_than_baseline"] == pytest.approx(faster, abs=0.1)
    for timing in (*result["fresh"].values(), *result["repeated"].values()):
        assert 0 < timing["p50_ms"] <= timing["p99_ms"] <= timing["max_ms"]


def test_a_served_model_scores_its_rows_within_its_memory(cross_bundle, tmp_path):
    data = write_lines(tmp_path / "rows", [{"situation": BELT, "label": job} for job in JOBS])
    command = [sys.executable, "-m", "edge_decide_bench.served", data, "--model", cross_bundle]
    result = json.loads(subprocess.check_output([*command, "--json"]))
    assert (result["rows"], result["accuracy"]) == (4, 0.25)
    assert 50 < result["peak_resident_mib"] <= 130
