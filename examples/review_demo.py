"""The review page on a simulated pump, with a day's journal and live requests.

The model was trained before the strainer ever clogged. Label that stretch with a new option, and
retrain.
"""

import csv
import itertools
import json
import math
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

from edge_decide_bridge import SocketClient
from edge_decide_models import train

COMMAND = [sys.executable, "-m", "edge_decide"]
SHIFTS = {
    "carry on": {},
    "grease the bearing": {"bearing_c": 22, "vibration_mm_s": 3.5},
    "prime the pump": {"flow_l_min": -110, "outlet_bar": -2.2, "motor_a": -4},
    "clean the strainer": {"flow_l_min": -45, "inlet_bar": -0.5, "vibration_mm_s": 1.2},
}
USUAL = {"flow_l_min": 210, "inlet_bar": 1.2, "outlet_bar": 5.1, "motor_a": 11.5}
USUAL |= {"bearing_c": 48, "vibration_mm_s": 2.2}
DAY = 1440


def readings(minute: int, job: str) -> dict[str, float]:
    swell = 1 + 0.03 * math.sin(minute / 40)
    return {
        name: round(usual * swell * random.gauss(1, 0.015) + SHIFTS[job].get(name, 0), 2)
        for name, usual in USUAL.items()
    }


def job_at(minute: int, jobs: list[str]) -> str:
    """A fault for the second half of every two hours."""
    return jobs[1 + minute // 120 % (len(jobs) - 1)] if minute % 120 >= 60 else jobs[0]


def train_model(folder: Path) -> None:
    with (folder / "log.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow([*USUAL, "job"])
        for minute in range(DAY):
            job = job_at(minute, [*SHIFTS][:3])
            rows.writerow([*readings(minute, job).values(), job])
    train(folder / "log.csv", folder / "model", label="job")


def spread_over_a_day(journal: Path) -> None:
    """The day was simulated in a second."""
    began, minutes = datetime.now(timezone.utc) - timedelta(days=1), itertools.count()
    for path in sorted(journal.glob("decisions-*")):
        entries = map(json.loads, path.read_text().splitlines())
        dated = (
            x | {"time": (began + timedelta(minutes=next(minutes))).isoformat()} for x in entries
        )
        path.write_text("".join(json.dumps(entry) + "\n" for entry in dated))


def main(folder: Path) -> None:
    train_model(folder)
    socket, journal = f"--socket={folder / 'socket'}", folder / "journal"
    serving = [*COMMAND, "serve", f"--model={folder / 'model'}", socket, f"--journal={journal}"]
    started = [subprocess.Popen(serving)]
    try:
        while not (folder / "socket").exists() and started[0].poll() is None:
            time.sleep(0.1)
        with SocketClient(folder / "socket") as service:
            for minute in itertools.count():
                if minute == DAY:
                    time.sleep(2)  # for the journal to be written
                    spread_over_a_day(journal)
                    reviewing = [socket, "--port=0", f"--out={folder / 'candidate'}"]
                    started.append(subprocess.Popen([*COMMAND, "review", *reviewing]))
                job = job_at(minute, [*SHIFTS])
                decision = service.decide(readings(minute, job))
                if decision.choice and minute % 20 == 0:
                    service.tell(
                        decision, job if job in decision.probabilities else None, "operator"
                    )
                time.sleep(minute >= DAY)
    finally:
        for process in reversed(started):
            process.terminate()
            process.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, suppress(KeyboardInterrupt):
        main(Path(scratch))
