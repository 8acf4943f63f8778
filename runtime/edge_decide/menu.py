"""A menu is a whole question: what was asked, completed from what the model was trained on."""

from functools import cached_property

from msgspec import Struct, structs

from edge_decide.errors import RequestError
from edge_decide.facts import bad_names
from edge_decide.request import Option, Question, QuestionType

YES_NO = ("yes", "no")


class Menu(Struct, frozen=True, dict=True, omit_defaults=True):
    type: QuestionType
    instructions: str
    options: tuple[Option, ...]
    """Empty for a yes/no question."""
    levels: tuple[int, ...] = ()
    """For part of a trained score, each option's level in the whole of it."""

    @cached_property
    def answers(self) -> tuple[str, ...]:
        return YES_NO if self.type == "yesno" else tuple([option.id for option in self.options])

    @cached_property
    def bad_facts(self) -> tuple[str, ...]:
        names = (
            f"{option.id}.{name}" for option in self.options for name in bad_names(option.facts)
        )
        return tuple(sorted(names))

    @cached_property
    def by_id(self) -> dict[str, Option]:
        return {option.id: option for option in self.options}


def complete(question: Question, trained: Menu | None) -> Menu:
    kind, instructions, options = question.type, question.instructions, question.options
    levels: tuple[int, ...] = ()
    if trained and kind in (None, trained.type) and _lists_only_ids_of(trained, options):
        kind = trained.type
        if kind == "score" and options:
            level_of = {answer: level for level, answer in enumerate(trained.answers)}
            levels = tuple(level_of[option.id] for option in options)
    if trained and (trained.type == "yesno") == (kind == "yesno"):
        if instructions is None:
            instructions = trained.instructions
        if options is None:
            options = trained.options
        else:
            options = tuple(_as_trained(option, trained) for option in options)
    menu = Menu(kind or "choice", instructions or "", options or (), levels)
    _check(menu)
    return menu


def _lists_only_ids_of(trained: Menu, options: tuple[Option, ...] | None) -> bool:
    return all(option.id in trained.by_id for option in options or ())


def _as_trained(option: Option, trained: Menu) -> Option:
    """What was learned follows the id, so a known id keeps the wording it was trained with."""
    known = trained.by_id.get(option.id)
    if known is None:
        return option
    return structs.replace(known, facts=option.facts) if option.facts else known


def _check(menu: Menu) -> None:
    if menu.type == "yesno":
        if menu.options:
            raise RequestError("bad_request", 'a yesno question takes no "options". Leave them out')
        if not menu.instructions.strip():
            raise RequestError("bad_request", 'a yesno question needs "instructions": the question')
    elif not menu.options:
        raise RequestError(
            "no_options", 'there are no options. List one or more in "options", or with -o'
        )
    elif menu.type == "score" and len(menu.options) < 2 and not menu.levels:
        raise RequestError("bad_request", "a score needs two or more levels, lowest first")
