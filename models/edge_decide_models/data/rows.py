"""A labelled row: a situation with its menu, and its label as one of that menu's answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from edge_decide import limits
from edge_decide.request.frames import Frame
from edge_decide.request.menu import Menu
from edge_decide.request.request import (
    Option,
    Question,
    Request,
    Situation,
)


@dataclass(frozen=True)
class Row:
    place: str
    """The file and line, for messages."""
    situation: Situation
    menu: Menu
    label: str | None
    """The right answer's id, or None where no option fits."""
    frames: tuple[Frame, ...] = ()
    picture_columns: tuple[str, ...] = ()
    """Those of its file, so that --use and --ignore may name them."""
    picture_file: Path | None = None
    time: float | None = None
    stream: str | None = None
    """Rows of one file with different streams are different runs."""

    @property
    def request(self) -> Request:
        menu = self.menu
        question = Question(menu.type, menu.instructions, menu.options)
        return Request(self.situation, question, frames=self.frames)


def trained_question(menus: Iterable[Menu]) -> Menu | None:
    """The rows' question, where they differ at most in which options are open and their facts."""
    first, *others = dict.fromkeys(menus)
    pool: dict[str, Option] = {}
    for menu in (first, *others) if others else ():
        if (menu.type, menu.instructions) != (first.type, first.instructions):
            return None
        for option in menu.options:
            bare = structs.replace(option, facts=())
            if pool.setdefault(option.id, bare) != bare or len(pool) > limits.FACTS_HEAD_OPTIONS:
                return None
    if others and first.type == "score" and any(m.answers != first.answers for m in others):
        return None
    return structs.replace(first, options=tuple(pool.values())) if others else first
