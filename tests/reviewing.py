"""Machines with a journal, for the tests of `review`: one of texts, of readings and of pictures."""

import json
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_decide_bridge import SocketClient
from support import COMMAND, run_json, service, write_lines

PHRASES = {
    "refill the oil": ["oil is low", "needs oil", "oil under the mark", "running dry of oil"],
    "tension the belt": ["belt slips", "belt is slack", "squealing belt", "the belt sags"],
    "empty the bin": [
        "bin is full",
        "waste is spilling over",
        "rubbish piles up",
        "bin at the brim",
    ],
}
PLACES = ["north line", "packer", "mill", "dock", "press", "mixer"]


@dataclass
class Machine:
    """Its model is trained on the first two labels. The third is new."""

    labels: list[str]
    request: object
    """Of a label and a generator."""
    rows: int
    flags: tuple = ()


def _text(label, rng):
    return {"situation": f"{rng.choice(PLACES)}: {rng.choice(PHRASES[label])}"}


def _readings(label, rng):
    flow, heat = {"run": (200, 40), "cool": (200, 70), "prime": (120, 55)}[label]
    return {
        "situation": {"flow": round(rng.normal(flow, 4), 1), "heat": round(rng.normal(heat, 1), 1)}
    }


def _picture(label, rng):
    from scenes import in_base64

    pixels = rng.integers(0, 60, (32, 32, 3), np.uint8)
    pixels[8:24, 8:24, ["red", "green", "blue"].index(label)] = 230
    return {"frames": [in_base64(pixels)]}


MACHINES = {
    "text": Machine([*PHRASES], _text, 20),
    "readings": Machine(["run", "cool", "prime"], _readings, 120),
    "pictures": Machine(["red", "green", "blue"], _picture, 24, ("--picture-size", "64x64")),
}


@dataclass
class Site:
    folder: Path
    client: SocketClient
    machine: Machine
    first: str
    """The model's id at the start."""
    truths: dict
    """By the request, as JSON."""

    @property
    def journal(self):
        return self.folder / "journal"

    @property
    def flags(self):
        return ["--socket", self.folder / "s"]

    @property
    def served(self):
        return self.client.status().models[0].id

    def ask(self, label, rng):
        request = self.machine.request(label, rng)
        self.truths[_key(request)] = label
        return self.client.decide(**request)

    def entries(self):
        """Each decision's request by its id, once all are written."""
        from edge_decide.journal import entry_id

        while self.client.status().journal.waiting:
            time.sleep(0.05)
        lines = [
            x for path in self.journal.glob("decisions-*") for x in path.read_bytes().splitlines()
        ]
        return {entry_id(line): json.loads(line)["request"] for line in lines}

    def truth(self, entry):
        return self.truths[_key(self.entries()[entry])]


def _key(request):
    situation = request.get("situation")
    return (
        request["frames"][0]
        if "frames" in request
        else str(sorted(situation.items()) if isinstance(situation, dict) else situation)
    )


@contextmanager
def machine_at_work(kind, folder):
    machine, rng = MACHINES[kind], np.random.default_rng(0)
    rows = [machine.request(x, rng) | {"label": x} for x in machine.labels[:2] * machine.rows]
    data = write_lines(folder / "rows.jsonl", rows)
    first = run_json("train", data, "--out", folder / "first", *machine.flags)["model"]
    run_json("model", "install", folder / "first", "--folder", folder / "model")
    (folder / "config").write_text('version = 1\n[journal]\npath = "journal"\nflush_s = 0.1')
    flags = "--config", folder / "config", "--model", folder / "model", "--socket", folder / "s"
    with service(*flags), SocketClient(folder / "s") as client:
        site = Site(folder, client, machine, first, {})
        for label in machine.labels * 5:
            for _ in range(12 if kind == "readings" else 2):
                site.ask(label, rng)
        site.entries()
        yield site


@contextmanager
def review(*arguments):
    """Gives the process, with the `address` that it printed."""
    words = [*COMMAND, "review", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.address = process.stdout.readline().split()[-1]
            yield process
        finally:
            process.terminate()
