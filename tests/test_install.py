"""The package as a user gets it: built, and installed away from the checkout."""

import json
import shutil
import subprocess
import sys

from edge_decide_bridge import SocketClient
from support import BELT, JOBS, ROOT, service, write_lines
from tasks import FAULT_ROWS


def megabytes(folder):
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*")) / 1e6


def test_a_wheel_and_a_git_url_decide_serve_and_bench(cross_bundle, tmp_path, socket_path):
    def call(*words, check=True):
        return subprocess.run(words, cwd=tmp_path, check=check, capture_output=True, text=True)

    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist"))
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]):
        call(*git, *words)
    call(sys.executable, "-m", "build", "--outdir", tmp_path, source)
    call(sys.executable, "-m", "venv", venv)
    empty = megabytes(venv)

    quickly = ("--workload", "command", "--seconds", "0.1")
    command = venv / "bin/edge-decide"
    call(venv / "bin/pip", "install", next(tmp_path.glob("*.whl")))
    assert megabytes(venv) - empty <= 220
    assert f"choice: {JOBS[0]}" in call(command, "decide", BELT, "-o", JOBS[0]).stdout
    flags = ["--socket", socket_path, "--model", cross_bundle]
    with service(*flags, command=[command], cwd=tmp_path), SocketClient(socket_path) as client:
        assert list(client.decide(BELT, JOBS).probabilities) == JOBS
    assert json.loads(call(command, "bench", *quickly, "--json").stdout)["results"]
    assert "[build]" in call(command, "model", "build", check=False).stderr
    assert "[peers]" in call(command, "bench", "--peers", check=False).stderr
    assert "[doom]" in call(command, "doom", "eval", "deathmatch", check=False).stderr
    assert not list(venv.rglob("deathmatch"))
    frame = ("bench", "--workload", "frame")
    assert "pip install ./bench/doom_heads" in call(command, *frame, check=False).stderr
    head = source / "bench/doom_heads/edge_decide_doom_heads/deathmatch/facts"
    assert "doom train" in call(command, "model", "inspect", head).stdout
    reader = head.with_name("pixels")
    assert "[vision]" in call(command, "model", "inspect", reader, check=False).stderr
    assert "src/edge_decide.c" in call(command, "firmware", "library").stdout
    assert (tmp_path / "library/examples/AlarmPanel/AlarmPanel.ino").exists()
    train = [command, "train", write_lines(tmp_path / "rows", FAULT_ROWS), "--out", "model"]
    assert "[train]" in call(*train, "--head", "table", check=False).stderr
    assert "[learn]" in call(*train, "--head", "facts", check=False).stderr
    assert "wrote model" in call(*train).stdout
    assert "[plot]" in call(command, "eval", "rows", "--plot", "a.png", check=False).stderr

    def files():
        listed = call(venv / "bin/pip", "show", "--files", "edge-decide").stdout.split()
        return {name for name in listed if "/" in name and "dist-info" not in name}

    of_the_wheel = files()
    call(venv / "bin/pip", "install", "--force-reinstall", "--no-deps", f"git+{source.as_uri()}")
    assert files() == of_the_wheel
    assert f"choice: {JOBS[0]}" in call(command, "decide", BELT, "-o", JOBS[0]).stdout

    installed = {
        entry["name"]
        for entry in json.loads(call(venv / "bin/pip", "list", "--format=json").stdout)
    }
    assert not installed & {"torch", "transformers", "onnx", "pillow"}
