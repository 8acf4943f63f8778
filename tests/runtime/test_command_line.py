import json
import re
import subprocess
import sys

import pytest

from support import BELT, COMMAND, JOBS, ROOT, run, run_json

REQUEST = json.dumps({"id": 1, "situation": BELT, "options": JOBS}).encode()


def test_one_decision_as_json_has_the_fields_of_the_contract(default):
    assert run_json("decide", BELT, "-o", JOBS[0], "-o", JOBS[1]) == {
        "id": None,
        "choice": JOBS[0],
        "best": JOBS[0],
        "probabilities": default.decide(BELT, JOBS[:2]).probabilities,
        "reason": None,
        "model": default.model.id,
    }


def test_bars_come_best_first_and_a_users_text_stays_text():
    lines = run("decide", BELT, "-o", "oil\x1b[2J\nchoice: x", "-o", JOBS[0]).stdout.splitlines()
    assert lines[0].endswith("#### tension the belt")
    assert lines[1].endswith(r"'oil\x1b[2J\nchoice: x'")
    assert lines[2].startswith("choice: tension the belt")


def test_an_error_is_one_line_and_json_when_asked():
    result = run("decide", BELT, "--json")
    assert result.returncode == 1
    assert json.loads(result.stdout)["error"]["code"] == "no_options"
    assert len(result.stderr.splitlines()) == 1
    assert "io_error: [Errno 2] No such" in run("decide", "--requests", "absent.jsonl").stderr


def test_the_example_in_the_manual_is_real(default):
    page = (ROOT / "docs/requests.md").read_text()
    request, _, shown, _ = re.findall(r"```json\n(.*?)```", page, re.DOTALL)
    actual = json.loads(
        run("decide", "--requests", "-", stdin=request.replace("\n", "").encode()).stdout
    )
    shown = json.loads(shown)
    assert actual.pop("probabilities") == pytest.approx(shown.pop("probabilities"), abs=0.02)
    assert actual == shown


def test_every_line_is_answered_in_order_whatever_came_before():
    lines = [b"\xef\xbb\xbf" + REQUEST, b"{oops", b"\xff", b"x" * 2**21, b"", REQUEST]
    result = run("decide", "--requests", "-", stdin=b"\r\n".join(lines))
    replies = [json.loads(line) for line in result.stdout.splitlines()]
    outcomes = [reply.get("choice") or reply["error"]["code"] for reply in replies]
    assert outcomes == [JOBS[0], "bad_json", "bad_encoding", "too_long", JOBS[0]]


def test_each_reply_is_flushed_before_the_next_request():
    command = [*COMMAND, "decide", "--requests", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(REQUEST + b"\n")
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["choice"] == JOBS[0]


def test_help_lists_every_command():
    shown = run("--help").stdout
    assert all(f"  {name} " in shown for name in ("decide", "serve", "train", "eval", "bench"))


def test_deciding_loads_no_heavy_package_opens_no_socket_and_turns_telemetry_off(default):
    program = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY")
def watch(event, arguments):
    assert not event.startswith("socket."), event
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
sys.addaudithook(watch)
from edge_decide.cli.main import main
assert main(["decide", "belt", "-o", "oil"]) == 0
assert not {"torch", "transformers", "onnx", "ssl", "serial"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_ctrl_c_while_the_libraries_load_is_quiet(tmp_path):
    (tmp_path / "numpy.py").write_text("raise KeyboardInterrupt")
    assert run("decide", "a", "-o", "b", env={"PYTHONPATH": tmp_path}).returncode == 130


def test_a_flag_is_never_taken_for_a_value_nor_a_sentence_for_a_flag():
    for words in (["decide", BELT, "-o", "--json"], ["service", "install", "--tcp", "--dry-run"]):
        result = run(*words)
        assert (result.returncode, "needs a value" in result.stderr) == (2, True)
    decision = run_json("decide", "-ve pressure in the tank", "-o=vent", "--option=--json")
    assert [*decision["probabilities"]] == ["vent", "--json"]
    assert (
        "/run/edge-decide" in run("service", "install", "--socket", "--journal", "--dry-run").stdout
    )
    assert "did you mean 'decide'" in run("decde").stderr
