import json
import subprocess
import sys

from edge_decide_bench.latency import paired_ratio
from support import BELT, JOBS, run, run_json, write_lines


def test_a_plain_bench_prints_every_stage_with_no_network(default):
    printed = run("bench", "--seconds", 1, env={"HF_HUB_OFFLINE": 1}).stdout
    rows = {line.split()[0]: line.split() for line in printed.splitlines() if line}
    assert all(len(rows[stage]) == 7 for stage in ("tokenize", "encode", "head", "link"))
    assert "bare encoder pass" in printed
    assert "baseline" not in printed


def test_the_json_has_every_timing_and_both_ratios(cross_bundle):
    result = run_json("bench", "--seconds", 1, "--baseline", "--model", cross_bundle)
    assert (result["head"], result["options"]) == ("cross", 24)
    assert 44 <= result["situation_tokens"] <= 48
    assert result["bare_encoder"]["samples"] == 20 * result["baseline"]["samples"]
    assert result["times_bare_encoder"] > 0 < result["times_faster_than_baseline"]
    telemetry = result["telemetry"]
    assert (telemetry["facts"], telemetry["options"], telemetry["bare_encoder"]) == (24, 8, None)
    assert telemetry["times_faster_than_baseline"] > 0
    for timing in (*result["fresh"].values(), *result["repeated"].values()):
        assert 0 < timing["p50_ms"] <= timing["p99_ms"] <= timing["max_ms"]


def test_a_ratio_is_not_moved_by_a_change_of_speed_within_a_pair():
    assert paired_ratio([1.1, 1.1, 2.2, 2.2, 2.2], [1, 1, 1, 2, 2]) == 1.1


def test_a_served_model_scores_its_rows_within_its_memory(cross_bundle, tmp_path):
    data = write_lines(tmp_path / "rows", [{"situation": BELT, "label": job} for job in JOBS])
    command = [sys.executable, "-m", "edge_decide_bench.served", data, "--model", cross_bundle]
    result = json.loads(subprocess.check_output([*command, "--json"]))
    assert (result["rows"], result["accuracy"]) == (4, 0.25)
    assert 50 < result["peak_resident_mib"] <= 130
