"""What a menu asks to be worked out, and working it out."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from msgspec import Struct

from edge_decide.heads.reader import Reader, Stance, log_odds, option_claim
from edge_decide.heads.rules.bounds import COMPARATOR, Bound, Stated, bounds_in
from edge_decide.heads.rules.branches import Branch, Rule, read_rule
from edge_decide.heads.rules.conditions import UNKNOWN, Checker, Truth, limits_in, subject_of
from edge_decide.heads.rules.readings import names_in, overlap
from edge_decide.request.menu import Menu
from edge_decide.request.spelling import folded

_MOST_OPTIONS_READ = 8
_MOST_BANDS = 64
_ORDER = re.compile(
    r"(?:keep|set|raise|lower|reduce|increase|heat|cool|slow|fill|drain|hold|stay|limit|bring"
    r"|move|wait|run|drive)\b(?! ?[(:,<>\d])(?!.*(?:\b(?:if|when|is)\b|[:(]))"
    r"(?: \w+){0,3} (?:to|until|for|below|under|above|over|between)\b"
)
"""An option such as "slow to under 5 km/h" says what to reach, and not when it applies."""
_SIDES = ("too low, below the range", "fine, within the range", "too high, above the range")


class Task(Struct, frozen=True):
    """What can be told from the menu alone."""

    menu: Menu
    rule: Rule | None
    bands: list[Stated | None]
    """For each option, if they are ranges of one reading."""


class Answer(Struct, frozen=True):
    place: int | None
    """Of the option. For a yes/no question, 0 is yes."""
    is_sure: bool
    steps: tuple[str, ...]
    is_missing: bool = False
    """It was worked out, and is not on offer."""


def task_of(menu: Menu, reader: Reader) -> Task:
    text = menu.instructions.strip()
    is_one_question = not re.search(r"[.:;!?]\s", text) and (
        text.endswith("?") or menu.type == "yesno"
    )
    may_be_rule = len(text.split()) > 4 and not is_one_question
    may_be_rule |= bool(re.search(r"\b(?:if|unless|otherwise|else)\b", text.lower()))
    stated = [_band(option.text) for option in menu.options[:_MOST_BANDS]]
    firm = sum(each is not None and not each.bound.is_weak for each in stated)
    has_bands = len(stated) == len(menu.options) and (firm >= 2 or 0 < firm == len(stated) - 1)
    return Task(menu, read_rule(text, reader) if may_be_rule else None, stated if has_bands else [])


def work_out(task: Task, situation: str, reader: Reader) -> Answer | None:
    """None where the request has neither a rule nor a limit."""
    menu = task.menu
    if not (
        task.rule
        or task.bands
        or menu.type == "yesno"
        or re.search(r"\d", situation + menu.instructions)
    ):
        return None
    options = " ".join(option.text for option in menu.options[:_MOST_BANDS])
    checker = Checker(situation, f"{menu.instructions} {options}", reader)
    if task.bands:
        return _by_bands(task, checker)
    is_requirement = (
        task.rule and menu.type != "yesno" and {b.role for b in task.rule.branches} <= {"yes", "no"}
    )
    if task.rule and task.rule.branches and not is_requirement:
        return _by_rule(task.rule, menu, checker, reader)
    if menu.type == "yesno":
        answer = _by_question(menu.instructions, checker, is_sure=not task.rule)
    else:
        answer = _by_side(menu, checker, reader) or _by_options(menu, checker)
    if task.rule and not answer:
        return Answer(None, False, ("the rule was not understood",))
    return answer


def _band(text: str) -> Stated | None:
    stated = bounds_in(text)
    if _ORDER.match(text.lower()):
        return None
    firm = [each for each in stated if not each.bound.is_weak] or stated[-1:]
    return firm[0] if len(firm) == 1 else None


def _by_bands(task: Task, checker: Checker) -> Answer:
    menu = task.menu
    bands = {at: each for at, each in enumerate(task.bands) if each}
    subjects = [subject_of(menu.options[at].text, each) for at, each in bands.items()]
    shared = [word for word in names_in(subjects[0]) if all(word in s.lower() for s in subjects)]
    units = [each.bound.unit for each in bands.values() if each.bound.unit]
    reading = None
    if all(unit.fits(units[0]) for unit in units):
        subject = " ".join([menu.instructions, *shared * (len(bands) > 1)])
        reading = checker.reading(subject, Bound(units[0] if units else None))
    # Each may be about a reading of its own, as "oil over 90 C" and "air under 5 bar" are.
    own = [
        {each for each in checker.readings if overlap(names_in(s), names_in(each.name))}
        for s in subjects
    ]
    is_each_its_own = all(own) and not set.intersection(*own)
    truths = {
        at: checker.compare(menu.options[at].text) or UNKNOWN
        if is_each_its_own or each.bound.is_relative
        else checker.against(reading, each.bound, menu.options[at].text)
        for at, each in bands.items()
    }
    holding = _narrowest({at: truth for at, truth in truths.items() if truth.holds})
    is_sure = all(truth.is_sure for truth in truths.values())
    if (
        not holding
        and is_sure
        and len(others := [at for at, each in enumerate(task.bands) if not each]) == 1
    ):
        return Answer(others[0], is_sure and len(task.bands) == 2, tuple(checker.steps))
    place = holding[0] if holding else None
    return Answer(
        place, is_sure and len(holding) == 1, tuple(checker.steps), is_sure and not holding
    )


def _narrowest(truths: dict[int, Truth]) -> list[int]:
    """Of "over 80" and "over 100", the second is meant for 120."""
    return [
        at
        for at, own in truths.items()
        if not any(
            own.bound
            and other.bound
            and other.reading == own.reading
            and other.bound.is_inside(own.bound)
            for other in truths.values()
        )
    ]


def _by_question(question: str, checker: Checker, *, is_sure: bool) -> Answer | None:
    limits = limits_in(question)
    is_sure &= not re.search(r"[.!?]\s", question.strip())  # else it may be a rule
    joints = [
        joint
        for joint in re.finditer(r",? (and|or|while|with) ", question)
        if limits and not any(each.start <= joint.start() < each.end for each in limits)
    ]
    if not joints:
        truth = checker.compare(question)
        return (
            None
            if truth is None
            else Answer(int(not truth.holds), truth.is_sure and is_sure, tuple(checker.steps))
        )
    edges = [0, *(edge for joint in joints for edge in joint.span()), len(question)]
    parts = [question[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    kinds = {joint[1] == "or" for joint in joints}
    truth = (_any if True in kinds else _all)(map(checker.check, parts))
    is_sure &= len(kinds) == 1 and all(len(part.split()) > 2 or limits_in(part) for part in parts)
    return Answer(int(not truth.holds), truth.is_sure and is_sure, tuple(checker.steps))


def _by_side(menu: Menu, checker: Checker, reader: Reader) -> Answer | None:
    """The instructions give a range, and the options say in words where the reading lies."""
    limits = [each for each in limits_in(menu.instructions) if not each.bound.is_weak]
    if not (limits and checker.readings):
        return None
    bound = limits[0].bound
    sentence = re.split(r"[.:?]\s", subject_of(menu.instructions, limits[0]))[0]
    reading = checker.reading(sentence, bound)
    checker.against(reading, bound, menu.instructions)
    if not reading or len(limits) > 1 or None in (bound.low, bound.high) or bound.is_relative:
        return Answer(None, False, tuple(checker.steps))
    side = bound.side(reading.quantity.in_unit(bound.unit))
    place, is_sure = _option_for(_SIDES[side + 1], menu, reader)
    return Answer(place, is_sure, tuple(checker.steps))


def _by_options(menu: Menu, checker: Checker) -> Answer | None:
    """Each option compares two readings, as "the load is over the limit" does."""
    texts = [option.text for option in menu.options]
    if not 1 < len(texts) <= _MOST_OPTIONS_READ or not all(
        COMPARATOR.search(t.lower()) and not limits_in(t) for t in texts
    ):
        return None
    truths = [checker.compare(text) for text in texts]
    if not any(truths):
        return None
    holding = [at for at, truth in enumerate(truths) if truth and truth.holds]
    is_sure = len(holding) == 1 and all(truth and truth.is_sure for truth in truths)
    return Answer(holding[0] if holding else None, is_sure, tuple(checker.steps))


def _by_rule(rule: Rule, menu: Menu, checker: Checker, reader: Reader) -> Answer:
    branch, is_sure = _deciding(rule.branches, checker)
    is_sure &= rule.is_whole
    if not rule.is_whole:
        checker.steps.append("a part of the rule was not understood")
    if menu.type == "yesno":
        roles = {each.role for each in rule.branches}
        says_yes = branch.role == "yes" if branch else rule.branches[0].role == "no"
        is_sure &= roles <= {"yes", "no"} and (branch is not None or len(roles) == 1)
        return Answer(int(not says_yes), is_sure, tuple(checker.steps))
    if branch:
        place, is_named = _option_for(branch.action, menu, reader)
        checker.steps.append(f"so: {branch.action}")
        return Answer(place, is_sure and is_named, tuple(checker.steps), is_sure and not is_named)
    named = [_option_for(each.action, menu, reader) for each in rule.branches]
    others = sorted({*range(len(menu.options))} - {place for place, _ in named})
    # "Run it only while..." also says when not to run it.
    is_only = (
        len(menu.options) == 2
        and len(named) == 1
        and named[0][1]
        and re.search(r"\bonly\b|\bunless\b|\bexcept\b", menu.instructions)
    )
    is_opposite = is_only and _is_against(
        rule.branches[0].action, menu.options[others[0]].text, reader
    )
    checker.steps.append("no branch of the rule applies")
    return Answer(
        others[0] if others else None,
        is_sure and bool(is_opposite),
        tuple(checker.steps),
        is_sure and not is_opposite,
    )


def _deciding(branches: Sequence[Branch], checker: Checker) -> tuple[Branch | None, bool]:
    """The branch that applies, and whether that is certain."""
    check = cache(checker.check)

    def wanted(branch: Branch) -> Truth:
        sets = [_all(_any(map(check, group)) for group in each) for each in branch.sets]
        return _all([*map(check, branch.needs), *([_any(sets)] if sets else [])])

    truths: list[Truth] = []
    ranks: list[tuple[int, float]] = []
    base = 0
    for at, branch in enumerate(branches):
        parts = [wanted(branch), *(_not(check(each)) for each in branch.unless)]
        if branch.role == "but" and at:
            parts.append(wanted(branches[base]))
            if branch.is_default:
                parts.append(_any(map(check, branches[base].unless)))
            ranks.append((ranks[base][0], base - at / len(branches)))
        else:
            base = at
            ranks.append((0 if branch.role == "top" else 2 if branch.is_default else 1, at))
        truths.append(_all(parts))
    order = sorted(range(len(branches)), key=ranks.__getitem__)
    holding = {at: truths[at] for at in order if truths[at].holds}
    if not holding:
        return None, all(truth.is_sure for truth in truths)
    first = _narrowest(holding)[0]
    defaults = sum(
        rank == 2 and each.role != "but" for (rank, _), each in zip(ranks, branches, strict=True)
    )
    is_sure = all(truths[at].is_sure for at in order[: order.index(first) + 1])
    return branches[first], is_sure and (defaults < 2 or ranks[first][0] < 2)


def _all(truths: Iterable[Truth]) -> Truth:
    each = [truth for truth in truths if truth != Truth(True)]
    if len(each) == 1:
        return each[0]
    is_sure = all(t.is_sure for t in each) or any(t.is_sure and not t.holds for t in each)
    return Truth(all(t.holds for t in each), is_sure)


def _any(truths: Iterable[Truth]) -> Truth:
    each = list(truths)
    return each[0] if len(each) == 1 else _not(_all(map(_not, each)))


def _not(truth: Truth) -> Truth:
    return Truth(not truth.holds, truth.is_sure)


def _option_for(action: str, menu: Menu, reader: Reader) -> tuple[int, bool]:
    texts = [folded(option.text.replace("_", " ")) for option in menu.options]
    if texts.count(folded(action)) == 1:
        return texts.index(folded(action)), True
    words = names_in(action)
    likeliest = sorted(range(len(texts)), key=lambda at: -overlap(words, names_in(texts[at])))
    places = likeliest[:_MOST_OPTIONS_READ]
    odds = log_odds(reader.read([(action, option_claim("", texts[at])) for at in places]))
    shares = np.exp(odds - np.logaddexp.reduce([*odds, 0.0]))
    return places[int(odds.argmax())], bool(shares.max() > 0.7)


def _is_against(action: str, option: str, reader: Reader) -> bool:
    return bool(log_odds(reader.read([(action, option)]), Stance.AGAINST)[0] > 1)
