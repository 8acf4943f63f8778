"""Models with no encoder, served on emulated 32-bit Arm: `make test-armhf`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from edge_decide import Decider
from edge_decide_bridge import SocketClient
from edge_decide_models import train
from machines import PUMP_FAULTS, pump, readings, write_csv
from support import service, write_lines
from tasks import FAULT_ROWS

BOARD = [sys.argv[1], "-m", "edge_decide"]


def check(folder, data, situations, **options):
    train(data, model := folder / "model", **options)
    here, flags = Decider.load(model), ("--model", model, "--socket", folder / "socket")
    with service(*flags, command=BOARD), SocketClient(folder / "socket", timeout=60) as board:
        for situation in situations:
            expected, found = (each.decide(situation, stream="a") for each in (here, board))
            assert (found.choice, found.reason) == (expected.choice, expected.reason)
            assert found.probabilities == pytest.approx(expected.probabilities, abs=1e-3)
    print(f"{options}: {len(situations)} decisions are the same as here")


with tempfile.TemporaryDirectory() as scratch:
    work, rows = Path(scratch), [readings(row) for row in pump(200, 1, PUMP_FAULTS)]
    texts = [row["situation"].replace("at the", "near the") for row in FAULT_ROWS]
    check(work, write_lines(work / "rows.jsonl", FAULT_ROWS), texts, no_encoder=True)
    log = write_csv(work / "log.csv", pump(1200, 0, PUMP_FAULTS))
    check(work, log, rows, history=5)
    check(work, log, rows, history=5, normal=True)
    refusal = subprocess.run([*BOARD, "decide", "a", "-o", "b", "--json"], capture_output=True)
    assert "--no-encoder" in json.loads(refusal.stdout)["error"]["message"]
