"""Measure the trained heads on test splits: `make figures DATA=folder [ONLY=text]`."""

import csv
import gzip
import io
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import lightgbm
import numpy as np

import tasks
from edge_decide import Decider
from edge_decide.cli.main import main
from edge_decide.encoders.words import Word, Words
from machines import PUMP_FAULTS, pump, write_csv
from support import COMMAND, run_json, write_lines

SHOWN = ("accuracy", "coverage", "accuracy_when_answering", "calibration_error")
ALARMS = ("faults_found", "false_alarms")


def rows_of(name, part):
    with gzip.open(DATA / name / f"{part}.jsonl.gz") as file:
        return [json.loads(line) for line in file]


def question_of(name):
    return json.loads((DATA / name / "question.json").read_text())


def cost_of_training(*arguments):
    """With the real command, into WORK."""
    (WORK / "manifest.json").unlink(missing_ok=True)  # or it would keep that model's indexes
    command, start = [*COMMAND, "train", *arguments, "--out", WORK], time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def show(title, report, names=SHOWN):
    print(f"{title};", *(f"{name} {report[name] or 0:.4f}" for name in names), flush=True)


def trained(title, rows, test, question=None, *arguments):
    """Print how a model of `rows` does on `test`, and return it."""
    if question:
        arguments += ("--question", write_lines(WORK / "question", [question]))
    cost = cost_of_training(write_lines(WORK / "train", rows), *arguments)
    show(f"{title}: {cost}", run_json("eval", write_lines(WORK / "test", test), "--model", WORK))
    return Decider.load(WORK)


def public(name, part="train", *arguments):
    title = " ".join([name, part, *arguments])
    return trained(title, rows_of(name, part), rows_of(name, "test"), question_of(name), *arguments)


def share(title, hits):
    print(f"  {title}: {statistics.fmean(hits):.4f}", flush=True)


def without_the_right_option(decider, test):
    rng, ids = random.Random(0), decider.model.manifest.question.answers
    for count in (7, 1):
        wrong = (rng.sample([each for each in ids if each != row["label"]], count) for row in test)
        decisions = map(decider.decide, (row["situation"] for row in test), wrong)
        share(f"abstained among {count} wrong", [each.choice is None for each in decisions])


def text():
    for name in ("banking77", "clinc150", "fmc_mwo2kg"):
        decider, test = public(name), rows_of(name, "test")
        without_the_right_option(decider, test)
        if name == "clinc150":
            decisions = (decider.decide(row["situation"]) for row in rows_of(name, "oos_test"))
            share("abstained out of scope", [each.choice is None for each in decisions])


def few_rows():
    for name in ("banking77", "clinc150"):
        public(name, "train_10")


def new_options():
    for seed in (77, 78, 79):
        with_twelve_left_out(seed)


def with_twelve_left_out(seed):
    question = question_of("banking77")
    new = random.Random(seed).sample(question["options"], 12)
    known = [option for option in question["options"] if option not in new]
    ids = {option["id"] for option in known}
    train, test = (rows_of("banking77", part) for part in ("train", "test"))
    parts = [[row for row in rows if row["label"] in ids] for rows in (train, test)]
    decider = trained("banking77, 65 intents", *parts, question | {"options": known})
    for name, model in (("trained", decider), ("default", Decider.load())):
        for title, options, is_known in (
            ("new among 12", new, False),
            ("new among 77", known + new, False),
            ("known among 77", known + new, True),
        ):
            rows = [row for row in test if (row["label"] in ids) == is_known]
            hits = [model.decide(row["situation"], options).best == row["label"] for row in rows]
            share(f"{name}, {title}", hits)


def lightgbm_beside(train, test):
    """With its default settings. Each argument is the readings and the labels."""
    names, labels = np.unique(train[1], return_inverse=True)
    how, start = {"objective": "multiclass", "num_class": len(names)}, time.perf_counter()
    booster = lightgbm.train(how | {"verbose": -1}, lightgbm.Dataset(np.array(train[0]), labels))
    title = f"LightGBM, {time.perf_counter() - start:.1f} s"
    share(title, names[booster.predict(np.array(test[0])).argmax(axis=1)] == test[1])


def tables():
    for name in ("wall_robot_4", "wall_robot_24", "occupancy"):
        public(name)
        parts = (rows_of(name, part) for part in ("train", "test"))
        lightgbm_beside(
            *[
                ([[*r["situation"].values()] for r in rows], [r["label"] for r in rows])
                for rows in parts
            ]
        )
    for columns in (5, 24, 100, 500):
        rows = tasks.wide_table(3000, columns, 10), tasks.wide_table(1000, columns, 11)
        trained(f"3 of {columns} columns", *rows)


def plant_runs(part, numbers=range(22)):
    return [DATA / f"tennessee_eastman/{part}/run{n:02}.csv.gz" for n in numbers]


def plant_rows(run):
    with gzip.open(run, "rt") as file:
        for row in csv.DictReader(file):
            state = row.pop("state")
            yield {name: float(cell) for name, cell in row.items()}, state


def plant_table(part, history):
    """With a history, each reading also has its rolling mean and deviation."""
    tables, labels = [], []
    for run in plant_runs(part):
        situations, states = zip(*plant_rows(run), strict=True)
        rows = np.array([[*each.values()] for each in situations])
        windows = [rows[max(at + 1 - history, 0) : at + 1] for at in range(len(rows))]
        rolling = np.array([[*each.mean(axis=0), *each.std(axis=0)] for each in windows])
        tables.append(np.hstack([rows, rolling]) if history > 1 else rows)
        labels += states
    return np.concatenate(tables), labels


def plant():
    label, test = ("--label", "state"), plant_runs("test")
    for history in (1, 20):
        cost = cost_of_training(*plant_runs("train"), *label, "--history", str(history))
        show(f"plant, history {history}: {cost}", run_json("eval", *test, *label, "--model", WORK))
        lightgbm_beside(plant_table("train", history), plant_table("test", history))
    cost = cost_of_training(*plant_runs("train", [0]), *label, "--normal", "--history", "5")
    show(f"plant, normal: {cost}", run_json("eval", *test, *label, "--model", WORK), ALARMS)
    known = [0, 1, 2, 4, 6, 7]
    cost = cost_of_training(*plant_runs("train", known), *label)
    report = run_json("eval", *plant_runs("test", known), *label, "--model", WORK)
    show(f"plant, six states: {cost}", report)
    # Faults 3, 9 and 15 leave no trace in the readings.
    others, decide = {*range(22)} - {*known, 3, 9, 15}, Decider.load(WORK).decide
    rows = (row for run in plant_runs("test", others) for row in plant_rows(run))
    share(
        "abstained on other faults",
        [decide(s).choice is None for s, state in rows if state != "normal"],
    )


def warming():
    """A made-up pump with three speeds, whose motor warms for three hours."""
    machine = {"warming": 2.0, "speeds": (1.0, 0.7, 1.2)}
    log = write_csv(WORK / "pump.csv", pump(3000, 10, **machine))
    cost = cost_of_training(log, "--normal", "--history", "5")
    later = pump(8000, 11, began=3000, **machine) + pump(
        1800, 12, PUMP_FAULTS, began=11000, **machine
    )
    show(f"warming pump: {cost}", run_json("eval", write_csv(log, later), "--model", WORK), ALARMS)


def long_log():
    rng, log = np.random.default_rng(0), WORK / "long.csv"
    with log.open("w") as file:
        print(*[f"sensor {n}" for n in range(50)], "label", sep=",", file=file)
        for _ in range(100):
            rows = rng.normal(50, 10, (10_000, 50))
            labels = (rows[:, 3] > 55) + 2 * (rows[:, 20] + rows[:, 41] > 110)
            np.savetxt(file, np.column_stack([rows, labels]), "%.5g", ",")
    print("1,000,000 rows of 50 readings:", cost_of_training(log), flush=True)


def made_up():
    for head in ("facts", "cross"):
        rows = tasks.middle_number(3000, 10), tasks.middle_number(1000, 11)
        trained(f"middle number, {head}", *rows, None, "--head", head)


def words_count():
    train = list(tasks.notes_and_readings(3000, 10))
    test = list(tasks.notes_and_readings(1000, 11, new_parts=True))
    for head in ("facts", "text"):
        trained(f"notes and readings, {head}", train, test, None, "--head", head)

    def random_word(_, text, tokens):
        vector = np.random.default_rng(zlib.crc32(text.encode())).standard_normal(384, np.float32)
        return Word(vector / np.linalg.norm(vector), len(tokens), True)

    with patch.object(Words, "_encode", random_word):
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            assert main(["train", str(WORK / "train"), "--out", str(WORK)]) == 0
        decide = Decider.load(WORK).decide
        hits = [decide(r["situation"], **r["question"]).best == r["label"] for r in test]
    share("facts with random vectors for words", hits)


def cross():
    without_the_right_option(
        public("banking77", "train", "--head", "cross"), rows_of("banking77", "test")
    )


if __name__ == "__main__":
    DATA = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        WORK = Path(scratch)
        on_readings = tables, plant, warming, long_log, made_up, words_count
        for part in (text, few_rows, new_options, *on_readings, cross):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part()
