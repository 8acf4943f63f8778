"""Labelled questions: our own, which `models/reader_cases` describes, and the public sets."""

import gzip
import json
import random
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from edge_decide.heads.reader import Stance
from edge_decide.request.menu import Menu, complete
from edge_decide.request.request import Option, QuestionType, parse_request, parse_situation

FOLDS = 20
_OBJECTIONS = {"x": Stance.AGAINST, "w": Stance.AGAINST, "l": Stance.LATER, "q": Stance.ASKED}
_LINE = re.compile(r"([xwlq]?)(\d+)")


@dataclass(frozen=True)
class Case:
    situation: str
    menu: Menu
    right: str | None
    """None when no option fits."""
    objection: tuple[str, Stance] | None = None
    """An option that the situation is about, and why that one is wrong."""
    machine: str = ""

    @property
    def fold(self) -> int:
        """All the cases of a kind of machine fall in the same one."""
        return zlib.crc32((self.machine or self.situation).encode()) % FOLDS


def menu_of(texts: list[str], kind: QuestionType = "choice", instructions: str = "") -> Menu:
    return Menu(kind, instructions, tuple(Option(text, text) for text in texts))


def read_cases(folder: Path, rng: random.Random) -> list[Case]:
    """Where a question has several wordings, `rng` picks one."""
    cases: list[Case] = []
    for path in sorted(folder.glob("*.txt")):
        for text in path.read_text(encoding="utf-8").split("machine: ")[1:]:
            machine, *blocks = re.split(r"\n(?=(?:menu|ask|scale):)", text)
            for block in blocks:
                cases += (replace(case, machine=machine.strip()) for case in _block(block, rng))
    return cases


def read_requests(path: Path) -> list[Case]:
    """Lines of JSON, each with a `request` and its `right` answer."""
    rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    asked = ((parse_request(row["request"]), row["right"]) for row in rows)
    return [Case(r.situation.text, complete(r.question, None), right) for r, right in asked]


def _block(block: str, rng: random.Random) -> Iterator[Case]:
    head, *lines = filter(None, map(str.strip, block.splitlines()))
    kind, _, head = head.partition(":")
    for tag, _, said in (line.partition(" ") for line in lines):
        situation = parse_situation(json.loads(said) if said[0] == "{" else said).text
        if kind == "ask":
            sides = [side.split(" / ") for side in head.split("<>")]
            side = rng.choice([0, 0, 1][: 1 + len(sides)])
            right = None if tag == "?" else ("yes", "no")[(tag == "n") != side]
            yield Case(situation, Menu("yesno", rng.choice(sides[side]).strip(), ()), right)
        else:
            yield _chosen(situation, "score" if kind == "scale" else "choice", head, tag)


def _chosen(situation: str, kind: QuestionType, head: str, tag: str) -> Case:
    instructions, *entries = head.split("|")
    groups = [[text.strip() for text in entry.split("<>")] for entry in entries]
    menu = menu_of([text for group in groups for text in group], kind, instructions.strip())
    if not (line := _LINE.fullmatch(tag)):
        return Case(situation, menu, None)
    option = menu.answers[int(line[2]) - 1]
    if line[1]:
        return Case(situation, menu, None, (option, _OBJECTIONS[line[1]]))
    opposite = [text for group in groups if option in group for text in group if text != option]
    return Case(situation, menu, option, (opposite[0], Stance.AGAINST) if opposite else None)


def read_set(folder: Path, split: str, most: int | None = None) -> list[Case]:
    """At most `most` rows of one file, always the same ones."""
    with gzip.open(folder / f"{split}.jsonl.gz", "rt", encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    random.Random(0).shuffle(rows)
    shared = folder / "question.json"
    question = shared.read_text(encoding="utf-8") if shared.exists() else None
    return [
        Case(row["situation"], _menu(question or json.dumps(row["question"])), row["label"])
        for row in rows[:most]
    ]


def with_options(case: Case, count: int, rng: random.Random, keep_right: bool = True) -> Case:
    """The same situation with a random few of its options, as a machine would offer them."""
    wrong = [option for option in case.menu.options if option.id != case.right]
    right = [option for option in case.menu.options if option.id == case.right and keep_right]
    options = right + rng.sample(wrong, min(count - len(right), len(wrong)))
    menu = Menu(case.menu.type, case.menu.instructions, tuple(sorted(options, key=lambda o: o.id)))
    return replace(case, menu=menu, right=case.right if right else None)


@cache
def _menu(question_json: str) -> Menu:
    question: dict[str, Any] = json.loads(question_json)
    options = tuple(Option(option["id"], option["text"]) for option in question.get("options", ()))
    return Menu(question["type"], question["instructions"], options)
