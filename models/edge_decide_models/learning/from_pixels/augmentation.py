"""A step as it is shown in a lesson: mirrored, or without what the machine did last."""

import re
from functools import lru_cache
from typing import NamedTuple

from msgspec import structs

from edge_decide.errors import DataError, quoted
from edge_decide.request.facts import Fact
from edge_decide.request.menu import Menu, in_fixed_order
from edge_decide.request.request import Situation
from edge_decide.request.spelling import folded
from edge_decide_models.learning.recipe import PREVIOUS

_SIDE = re.compile(
    r"(?<![A-Za-z])(left|right)(?![a-z])|(Left|Right)(?![a-z])|(?<![A-Z])(LEFT|RIGHT)(?![A-Z])"
)
_PAIRS = [("left", "right"), ("Left", "Right"), ("LEFT", "RIGHT")]
_OTHER_SIDE = dict(_PAIRS) | {right: left for left, right in _PAIRS}


class Asked(NamedTuple):
    situation: Situation
    menu: Menu


def without_previous(situation: Situation) -> Situation:
    facts = tuple(fact for fact in situation.facts if folded(fact.name) != PREVIOUS)
    return Situation(situation.string, facts)


def mirrored(asked: Asked) -> Asked:
    string, facts = _swapped(asked.situation.string), tuple(map(_fact, asked.situation.facts))
    return Asked(Situation(string, facts), _menu(asked.menu))


@lru_cache(4096)
def mirrored_places(menu: Menu) -> list[int]:
    """Of each option, in a mirror. All are in the order of the logits."""
    answers = in_fixed_order(_menu(menu)).sorted.answers
    return [answers.index(_swapped(each)) for each in in_fixed_order(menu).sorted.answers]


def check_mirrors(options: tuple[str, ...]) -> None:
    if all(_swapped(option) == option for option in options):
        cause = "no option has the word left or right, so none is known to change in a mirror"
        raise DataError("bad_recipe", f"{cause}. Rename the options, or give --flip 0")
    if lone := [option for option in options if _swapped(option) not in options]:
        cause = f"in a mirror {quoted(lone[0])} is {quoted(_swapped(lone[0]))}, which is no option"
        raise DataError("bad_recipe", f"{cause}. Rename the options, or give --flip 0")


@lru_cache(1024)
def _menu(menu: Menu) -> Menu:
    options = (
        structs.replace(
            option,
            **{part: _swapped(getattr(option, part)) for part in ("id", "text", "description")},
            facts=tuple(map(_fact, option.facts)),
        )
        for option in menu.options
    )
    return structs.replace(menu, options=tuple(options))


def _fact(fact: Fact) -> Fact:
    path = tuple([_swapped(part) if isinstance(part, str) else part for part in fact.path])
    return Fact(path, _swapped(fact.value) if isinstance(fact.value, str) else fact.value)


def _swapped(text: str) -> str:
    return _SIDE.sub(lambda side: _OTHER_SIDE[side[0]], text)
