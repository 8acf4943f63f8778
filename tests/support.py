"""Real parts for the tests: the command, a running service, pseudo-terminals."""

import json
import os
import select
import shutil
import subprocess
import sys
import threading
import tty
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.numpy

import forked
from edge_decide import Decider
from edge_decide.bundles import stock
from edge_decide.heads.cross.head import SHAPES

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "edge_decide"]
JOBS = ["tension the belt", "refill the oil", "replace the air filter", "recharge the battery"]
BELT = "the belt is squealing"


def run(*arguments, stdin=b"", env=None):
    words = list(map(str, arguments))
    # These two measure their own process or start others, and long runs time the start too.
    if env or words[:1] in (["bench"], ["doctor"]) or "PYTEST_CURRENT_TEST" not in os.environ:
        env = os.environ | {name: str(value) for name, value in (env or {}).items()}
        result = subprocess.run([*COMMAND, *words], input=stdin, capture_output=True, env=env)
    else:
        result = forked.run(words, stdin)
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert "Traceback" not in result.stderr
    return result


def run_json(*arguments, **keywords):
    result = run(*arguments, "--json", **keywords)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def train(folder, rows, *arguments):
    """Train a model into `folder`, and return what the command reports."""
    data = write_lines(folder / "rows.jsonl", rows)
    return run_json("train", data, "--out", folder, *arguments)


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_head(path, metadata=None, seed=0, **replaced):
    """A head file in the published format, with random weights."""
    rng = np.random.default_rng(seed)
    weights = {name: rng.normal(0, 0.15, shape).astype("f") for name, shape in SHAPES.items()}
    weights["head.ln.weight"] += 1
    card = {"adapter": {"base": "sentence-transformers/all-MiniLM-L6-v2"}}
    metadata = metadata or {"brain.card": json.dumps(card)}
    safetensors.numpy.save_file(weights | replaced, path, metadata)
    return path


def stored(folder):
    """The bundles in tests/runtime stand for what users have stored. Never regenerate them."""
    for file in (stock.TOKENIZER, stock.ENCODERS["onnx-int8"]):
        shutil.copy(stock.fetch(file), folder)
    return Decider.load(folder)


@contextmanager
def service(*arguments, command=COMMAND, **keywords):
    """A `serve` process that is ready. Its `log` has the lines up to then."""
    words = [*command, "serve", *map(str, arguments)]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, **keywords) as process:
        try:
            process.log = ""
            await_log(process, "ready")
            yield process
        finally:
            process.terminate()


def await_log(process, word):
    while word not in (line := process.stderr.readline()):
        assert line, process.log
        process.log += line
    process.log += line


class Terminal:
    """A pseudo-terminal: `name` is the port, and this object is the far end of its cable."""

    def __init__(self):
        self.end, self._port = os.openpty()
        tty.setraw(self._port)
        self.name = os.ttyname(self._port)

    def write(self, data):
        while data:
            data = data[os.write(self.end, data) :]

    def read_some(self):
        assert select.select([self.end], [], [], 60)[0], "no reply"
        return os.read(self.end, 4096)

    def read_line(self):
        line = b""
        while not line.endswith(b"\n"):
            assert select.select([self.end], [], [], 60)[0], "no reply"
            line += os.read(self.end, 1)
        return line

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.end)
        os.close(self._port)


@contextmanager
def cable(to_device=bytes, to_host=bytes):
    """The names of two joined ports. The functions may tamper with what passes."""
    with Terminal() as host, Terminal() as device:
        done = threading.Event()

        def relay(source, target, tamper):
            while not done.is_set():
                if select.select([source.end], [], [], 0.05)[0]:
                    target.write(tamper(os.read(source.end, 4096)))

        ways = [(host, device, to_device), (device, host, to_host)]
        threads = [threading.Thread(target=relay, args=way, daemon=True) for way in ways]
        for thread in threads:
            thread.start()
        try:
            yield host.name, device.name
        finally:
            done.set()
            for thread in threads:
                thread.join(5)
