"""A menu is a whole question: what was asked, completed from what the model was trained on."""

from collections import Counter
from collections.abc import Container
from functools import cached_property
from itertools import chain

from msgspec import Struct, structs

from edge_decide.errors import RequestError
from edge_decide.request.facts import bad_names
from edge_decide.request.request import Option, Question, QuestionType
from edge_decide.request.spelling import folded, label_spelling

YES_NO = ("yes", "no")
YES_NO_PREFIX = "yes or no: "
"""How the learned id of a yes/no question begins."""
_SPELLINGS = {"true": "yes", "1": "yes", "y": "yes", "false": "no", "0": "no", "n": "no"}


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

    @cached_property
    def by_words(self) -> dict[str, Option]:
        """By folded id and text, unless two options share that."""
        spellings = [
            {label_spelling(option.id), label_spelling(option.text)} for option in self.options
        ]
        uses = Counter(chain.from_iterable(spellings))
        pairs = zip(self.options, spellings, strict=True)
        return {words: option for option, each in pairs for words in each if uses[words] == 1}

    @cached_property
    def learned_ids(self) -> tuple[str, ...]:
        """What training keeps its findings under: each option's id, or a yes/no question."""
        if self.type == "yesno":
            return (f"{YES_NO_PREFIX}{folded(self.instructions).rstrip('?')}",)
        return tuple([option.learned_id for option in self.options])

    def answers_named(self, label: str) -> list[str]:
        """Those that a label in a log or a report may mean: by id, or else by text."""
        if label in self.by_id:
            return [label]
        spelling = label_spelling(label)
        if self.type == "yesno":
            spelling = _SPELLINGS.get(spelling, spelling)
        by_id = [answer for answer in self.answers if label_spelling(answer) == spelling]
        return by_id or [option.id for option in self.options if folded(option.text) == spelling]

    def untrained(self, learned: Container[str]) -> tuple[str, ...]:
        if self.type == "yesno":
            return () if self.learned_ids[0] in learned else YES_NO
        return tuple([option.id for option in self.options if option.learned_id not in learned])


class Ordered(Struct, frozen=True):
    """A menu as asked and as a head sees it: a row's place can change how its sums round."""

    asked: Menu
    sorted: Menu
    order: list[int]
    """Where each option of `sorted` is in `asked`."""
    places: list[int]
    """Where each option of `asked` is in `sorted`."""

    def logits(self, in_sorted_order: list[float]) -> list[float]:
        """One per answer, in the order asked."""
        if self.asked.type == "yesno":
            return [*in_sorted_order, 0.0]  # a softmax against zero is the sigmoid
        return list(map(in_sorted_order.__getitem__, self.places))


def in_fixed_order(menu: Menu) -> Ordered:
    order = list(range(len(menu.options) or 1))
    if menu.type != "choice":
        return Ordered(menu, menu, order, order)
    order.sort(key=menu.answers.__getitem__)
    options = tuple([menu.options[index] for index in order])
    places = sorted(range(len(order)), key=order.__getitem__)
    return Ordered(menu, Menu(menu.type, menu.instructions, options), order, places)


def complete(question: Question, trained: Menu | None) -> Menu:
    kind, instructions, options = question.type, question.instructions, question.options
    levels: tuple[int, ...] = ()
    if trained and options:
        options = _as_trained(options, trained)
    only_trained = trained and all(option.learned_id in trained.by_id for option in options or ())
    if trained and kind in (None, trained.type) and only_trained:
        kind = trained.type
        if kind == "score" and options:
            level_of = {answer: level for level, answer in enumerate(trained.answers)}
            levels = tuple(level_of[option.learned_id] for option in options)
    if trained and (trained.type == "yesno") == (kind == "yesno"):
        if instructions is None:
            instructions = trained.instructions
        if options is None:
            options = trained.options
    menu = Menu(kind or "choice", instructions or "", options or (), levels)
    _check(menu)
    return menu


def _as_trained(options: tuple[Option, ...], trained: Menu) -> tuple[Option, ...]:
    """An unknown id is the trained option that its text spells, if no other claims that one."""
    matches = [
        trained.by_id.get(o.id) or trained.by_words.get(label_spelling(o.text)) for o in options
    ]
    claims = Counter(known.id for known in matches if known)
    return tuple(
        _merged(option, known)
        if known and (known.id == option.id or claims[known.id] == 1)
        else option
        for option, known in zip(options, matches, strict=True)
    )


def _merged(option: Option, known: Option) -> Option:
    """What was learned follows the id, so a known id keeps the wording it was trained with."""
    added = [
        text
        for text in dict.fromkeys((option.description, *option.examples))
        if text.strip() and text != known.description and text not in known.examples
    ]
    return structs.replace(
        known,
        id=option.id,
        examples=(*known.examples, *added),
        facts=option.facts or known.facts,
        trained_as="" if known.id == option.id else known.id,
        enriched=bool(added),
    )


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
