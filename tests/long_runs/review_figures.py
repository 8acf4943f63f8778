"""The figures of `review` in docs/performance.md. The arguments are DATA, and any parts."""

import csv
import gzip
import json
import random
import sys
import tempfile
import time
import urllib.request
from itertools import cycle
from pathlib import Path

import numpy as np

from devices import framed
from edge_decide import Decider, journal
from edge_decide.request.request import parse_request
from edge_decide_bridge import SocketClient
from edge_decide_models import evaluate, train
from edge_decide_models.review.desk import Desk
from edge_decide_models.review.site import Site
from long_runs.floods import round_trips
from reviewing import review
from support import Terminal, service, write_lines


def rows_of(path):
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def plant_rows(path):
    with gzip.open(path, "rt") as file:
        for row in csv.DictReader(file):
            yield {name: float(x) for name, x in row.items() if name not in ("state", "minutes")}


def write_journal(folder, decider, situations, times=1):
    folder.mkdir()
    requests = (parse_request({"situation": each}) for each in situations)
    lines = [journal.line_of("line", each, decider.model.decide(each)) for each in requests]
    for number in range(times):
        with journal.Segment.new(folder, "decisions", number + 1).path.open("wb") as file:
            file.writelines(line.replace(b'"line"', b'"line","n":%d' % number, 1) for line in lines)


def queue_order(data, folder, judged_on="test"):
    """500 labels in the queue's order, beside 500 at random."""
    banking = data / "banking77"
    first, pool = rows_of(banking / "train_5.jsonl.gz"), rows_of(banking / "train.jsonl.gz")
    pool = [row for row in pool if row not in first]
    random.Random(0).shuffle(pool)
    test = banking / "test.jsonl.gz"
    if judged_on == "train":
        test, pool = write_lines(folder / "test.jsonl", pool[:2000]), pool[2000:]

    def accuracy(more, name):
        train(
            write_lines(folder / "rows.jsonl", first + more),
            folder / name,
            question=banking / "question.json",
        )
        print(f"{name}: {evaluate(test, folder / name).accuracy:.2%}", flush=True)

    accuracy([], "first")
    write_journal(
        folder / "journal", Decider.load(folder / "first"), [x["situation"] for x in pool]
    )
    desk = Desk(Site(folder / "journal", folder / "first", folder / "none", None), print)
    desk.look()
    by_text = {row["situation"]: row for row in pool}
    entries = (desk.entry_at(item.places[item.shown]) for item in desk.waiting()[:500])
    accuracy([by_text[entry.request["situation"]] for entry in entries], "queue")
    for seed in range(3):
        accuracy(random.Random(seed).sample(pool, 500), f"random {seed}")


def drift(data, folder):
    """A fault begins at row 160."""
    plant = data / "tennessee_eastman"
    train(plant / "train/run00.csv.gz", folder / "normal", normal=True, ignore=["state", "minutes"])
    train(plant / "train", folder / "all", label="state")
    for model in ("normal", "all"):
        for run in (0, 1, 13):
            with (
                service("--model", folder / model, "--socket", folder / "s"),
                SocketClient(folder / "s") as client,
            ):
                alarms = []
                for at, row in enumerate(plant_rows(plant / f"test/run{run:02}.csv.gz")):
                    client.decide(row)
                    alarms += [at] * bool(client.status().links[0].drift.alarms)
                print(f"{model}, run {run}: alarm on {len(alarms)} rows, first at {alarms[:1]}")


def large_journal(data, folder):
    robot = data / "wall_robot_4"
    train(robot / "train.jsonl.gz", folder / "model")
    situations = [row["situation"] for row in rows_of(robot / "test.jsonl.gz")] * 46
    write_journal(folder / "journal", Decider.load(folder / "model"), situations[:50_000], times=20)
    with (
        Terminal() as line,
        service("--model", folder / "model", "--serial", line.name, "--socket", folder / "s"),
    ):
        for body in (">1 HELLO", "|".join([">2 MENU", *(f"fact={x}" for x in situations[0])])):
            line.write(framed(body.encode()))
            line.read_line()
        asked = ("|".join(["DECIDE|10", *map(str, x.values())]) for x in cycle(situations))

        def p99(seconds):
            return f"p99 {np.percentile(round_trips(line, asked, seconds), 99):.2f} ms"

        print("alone", p99(8))
        began = time.monotonic()
        with review(folder / "journal", "--socket", folder / "s", "--out", folder / "new") as page:

            def call(action, **fields):
                return json.load(
                    urllib.request.urlopen(
                        f"{page.address}api/{action}", json.dumps(fields).encode()
                    )
                )

            item = call("next")["item"]
            print(f"first item after {time.monotonic() - began:.2f} s")
            print("while it ranks", p99(8))
            call("label", id=item["id"], answer=item["options"][0]["id"])
            times = []
            while len(times) < 1000:
                call("retrain")
                while call("rollout")["is_training"]:
                    times += round_trips(line, asked, 0.5)
            print(
                f"while it retrains p99 {np.percentile(times, 99):.2f} ms",
                call("rollout")["failure"] or "",
            )
            print(
                next(
                    x
                    for x in Path(f"/proc/{page.pid}/status").read_text().splitlines()
                    if "HWM" in x
                )
            )


if __name__ == "__main__":
    for name, *more in (
        each.split(":") for each in sys.argv[2:] or ("queue_order", "drift", "large_journal")
    ):
        with tempfile.TemporaryDirectory() as scratch:
            globals()[name](Path(sys.argv[1]), Path(scratch), *more)
