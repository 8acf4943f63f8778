"""Measure the trained heads on test splits: `make figures DATA=folder [ONLY=text]`."""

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

import numpy as np

import tasks
from edge_decide import Decider
from edge_decide.cli.main import main
from edge_decide.encoders.words import Word, Words
from support import COMMAND, run_json, write_lines

SHOWN = ("accuracy", "coverage", "accuracy_when_answering", "calibration_error")


def rows_of(name, part):
    with gzip.open(DATA / name / f"{part}.jsonl.gz") as file:
        return [json.loads(line) for line in file]


def question_of(name):
    return json.loads((DATA / name / "question.json").read_text())


def trained(title, rows, test, question=None, *arguments):
    """Train with the real command, print how the model does on `test`, and return it."""
    (WORK / "manifest.json").unlink(missing_ok=True)  # or it would keep that model's indexes
    command = [*COMMAND, "train", write_lines(WORK / "train", rows), "--out", WORK, *arguments]
    if question:
        command += ["--question", write_lines(WORK / "question", [question])]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    cost = f"{time.perf_counter() - start:.0f} s, {usage.ru_maxrss / 1e6:.2f} GB"
    report = run_json("eval", write_lines(WORK / "test", test), "--model", WORK)
    print(f"{title}: {cost};", *(f"{name} {report[name] or 0:.4f}" for name in SHOWN), flush=True)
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


def tables():
    from sklearn.ensemble import HistGradientBoostingClassifier

    for name in ("wall_robot_4", "wall_robot_24", "occupancy"):
        public(name)
        train, test = (
            ([list(row["situation"].values()) for row in rows], [row["label"] for row in rows])
            for rows in (rows_of(name, "train"), rows_of(name, "test"))
        )
        boosted = HistGradientBoostingClassifier(random_state=0).fit(*train)
        share("gradient boosting", boosted.predict(test[0]) == test[1])


def wide():
    """Six states of the plant, judged on the rows after each test run's fault begins."""
    joined = {}
    for part, skipped in (("train", 0), ("test", 160)):
        runs = (DATA / f"tennessee_eastman/{part}/run{n:02}.csv.gz" for n in (0, 1, 2, 4, 6, 7))
        files = [gzip.decompress(run.read_bytes()).splitlines(keepends=True) for run in runs]
        joined[part] = WORK / f"{part}.csv"
        joined[part].write_bytes(
            b"".join([files[0][0], *(r for f in files for r in f[1 + skipped :])])
        )
    for seed in range(3):
        folder, began = WORK / f"plant {seed}", time.perf_counter()
        run_json("train", joined["train"], "--label", "state", "--out", folder, "--seed", seed)
        cost = f"{time.perf_counter() - began:.0f} s"
        report = run_json("eval", joined["test"], "--label", "state", "--model", folder)
        print(f"plant, seed {seed}: {cost};", *(f"{k} {report[k]:.4f}" for k in SHOWN), flush=True)
    for columns in (5, 24, 100, 500):
        rows = tasks.wide_table(3000, columns, 10), tasks.wide_table(1000, columns, 11)
        trained(f"3 of {columns} columns", *rows)


def made_up():
    for head in ("facts", "cross"):
        rows = tasks.middle_number(3000, 10), tasks.middle_number(1000, 11)
        trained(f"middle number, {head}", *rows, None, "--head", head)
    trained("alarm codes", tasks.alarm_codes(3000, 10), tasks.alarm_codes(1000, 11))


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
        for part in (text, few_rows, new_options, tables, wide, made_up, words_count, cross):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part()
