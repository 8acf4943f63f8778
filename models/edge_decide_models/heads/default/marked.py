"""Rules with their conditions and actions marked, and the cases that each of them gives."""

import json
import random
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from edge_decide.heads.reader import name_claim, pieces_of
from edge_decide.heads.rules.branches import ACTIONS, Span
from edge_decide.heads.rules.conditions import limits_in, subject_of
from edge_decide.heads.rules.readings import names_in, overlap, readings_in
from edge_decide.request.menu import Menu
from edge_decide.request.request import parse_situation
from edge_decide_models.heads.default.cases import FOLDS, Case, menu_of

_MARK = re.compile(
    r"\[(?:(?P<joint>or|alt|not|scope) )?(?P<test>[^]]+)\]"
    r"|\{(?:(?P<rank>but|top) )?(?P<option>[yn]|\d)(?: (?P<action>[^}]+))?\} ?|(?P<parting> \| )"
)
_ANSWERS = {"t": "yes", "f": "no", "?": None}


@dataclass(frozen=True)
class MarkedRule:
    text: str
    spans: list[Span]
    options: list[str]
    places: list[int | None]
    """Of each action's option."""
    situation: str
    truths: list[str]
    """Of each condition."""

    @property
    def fold(self) -> int:
        return zlib.crc32(self.text.encode()) % FOLDS

    def tags(self) -> list[str]:
        def tag(start: int) -> str:
            span = next((each for each in self.spans if each.start <= start < each.end), None)
            if span is None or start > span.start:
                return "more" if span else ""
            return "first " * span.opens + span.role

        return [tag(piece.start()) for piece in pieces_of(self.text)]


def read_rules(folder: Path) -> list[MarkedRule]:
    texts = (path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.txt")))
    return [
        _rule(*entry.strip().splitlines()) for text in texts for entry in text.strip().split("\n\n")
    ]


def cases_of(rule: MarkedRule, rng: random.Random) -> Iterator[Case]:
    """What the reader is asked while a rule is followed."""
    actions = [rule.text[s.start : s.end] for s in rule.spans if s.role in ACTIONS]
    for action, place in zip(actions, rule.places, strict=True):
        if rule.options and rng.random() < 0.4:
            right = None if place is None else rule.options[place]
            yield Case(action, menu_of(rule.options), right)
    conditions = [rule.text[s.start : s.end] for s in rule.spans if s.role not in ACTIONS]
    for condition, truth in zip(conditions, rule.truths, strict=True):
        if limits_in(condition):
            yield from _naming(rule.situation, condition, truth, rng)
        else:
            yield Case(rule.situation, Menu("yesno", condition, ()), _ANSWERS[truth])
    # Without its rule, a reading says nothing of what to do.
    is_numbers = all(limits_in(each) for each in conditions)
    if conditions and is_numbers and rule.options and rng.random() < 0.5:
        yield Case(rule.situation, menu_of(rule.options), None)


def _naming(situation: str, condition: str, truth: str, rng: random.Random) -> Iterator[Case]:
    """Where only one reading can give that truth, the condition's subject means that one."""
    stated, readings = limits_in(condition)[0], readings_in(situation)
    subject, bound = subject_of(condition, stated), stated.bound
    if not names_in(subject, bound.unit):
        return
    able = [
        each
        for each in readings
        if not (bound.unit and each.quantity.unit) or bound.unit.fits(each.quantity.unit)
        if truth != "?" and bound.holds(each.quantity) == (truth == "t")
    ]
    named = [each for each in able if overlap(names_in(subject), names_in(each.name))]
    meant = named or [each for each in able if bool(each.quantity.unit) == bool(bound.unit)]
    if len(meant) != (truth != "?"):
        return
    others = [each for each in readings if each not in meant]
    for reading in [*meant, *rng.sample(others, min(len(others), 1))]:
        menu = menu_of([name_claim(subject)])
        if reading.name and (not named or rng.random() < 0.4):
            yield Case(reading.name, menu, menu.answers[0] if reading in meant else None)


def _rule(head: str, marked: str, outcome: str) -> MarkedRule:
    text, spans, places, opens, at = "", [], list[int | None](), True, 0
    unworded = None
    for mark in _MARK.finditer(marked):
        text, at = text + marked[at : mark.start()], mark.end()
        if mark["parting"]:
            text, opens = text + " ", True
            continue
        role = mark["joint"] or "if"
        if option := mark["option"]:
            role = {"y": "yes", "n": "no"}.get(option) or mark["rank"] or "do"
            places.append(int(option) - 1 if option.isdigit() and option != "0" else None)
        if not (words := mark["test"] or mark["action"]):
            unworded = role
            continue
        if mark[0].endswith(" "):
            at -= 1
        spans.append(Span(role, opens, len(text), len(text) + len(words)))
        text, opens = text + words, False
    text += marked[at:]
    if unworded:  # the question's last sign stands in for the action
        spans.append(Span(unworded, opens, pieces_of(text)[-1].start(), len(text)))
    said, _, truths = outcome.removeprefix("= ").rpartition("=>")
    situation = parse_situation(json.loads(said) if said[0] == "{" else said.strip()).text
    options = [] if head == "rule: yesno" else head.removeprefix("rule: ").split(" | ")
    return MarkedRule(text, spans, options, places, situation, truths.split())
