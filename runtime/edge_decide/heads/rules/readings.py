"""The readings in a situation, and which of them a question is about."""

import re
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct, structs

from edge_decide.heads.rules.quantities import Quantity, quantities_in, unit_of_key
from edge_decide.heads.rules.units import WORDS, Unit

_CLAUSE = re.compile(
    r"[;()\n]|,(?!\d)|(?<!\d),|\.(?!\d)|(?<!\d) (?:and|but|with|while|vs|against) "
)
_KEYED = re.compile(r" ?([^:=<>!]+?) ?[:=] ?(?=\S+ ?$)")
_STALE = re.compile(
    r"\b(?:prev(?:ious(?:ly)?)?|yesterday|earlier|ago|old|(?:up|down) from|last(?! hour)|before)\b"
)
_PAST = re.compile(r"\b(?:was|were)\b")
_REFERENCE = re.compile(
    r"\b(?:limit|max|maximum|min|minimum|target|set ?point|set|rated|rating|spec|threshold|needs"
    r"|tolerance|allowed|allowance|capacity|reorder|nominal|cap|required|mean|average|avg|in all)\b"
)
_FILLERS = frozenset(
    """a an the is are was were be been being it its this that these those there has have had do
    does did we you our of in on at to for from by with than as and or if when so now still yet
    currently current reading reads read value about any anything how what which where much many
    get got gone must should can may will s t not no per today strictly somewhere within
    between range out band class rate pick choose select classify sort category
    bracket tier rating status verdict score grade present actual file each
    """.split()  # noqa: SIM905
)
_VAGUE = re.compile(r"(?:\b(?:over|under|above|below|than|least|most|not|by|up to) |[<>≤≥]=? ?)$")
_LONGEST_NAME = 200
_SHORT_FOR = {"rh": "humid", "dp": "drop", "soc": "charge", "o2": "oxygen", "outdoor": "outside"}

Judge = Callable[[Sequence[str], str], Sequence[float]]
"""For each name of a reading, the chance that it is what a subject means."""


class Reading(Struct, frozen=True):
    text: str
    name: str
    quantity: Quantity
    is_stale: bool
    is_reference: bool
    """It is a limit or a target, and nothing measured."""
    is_vague: bool = False
    """As in "over 80" or "rose by 5"."""


def readings_in(situation: str) -> list[Reading]:
    """Facts come written out, as in "tank level pct: 47; pump: on"."""
    readings: list[Reading] = []
    for clause in _CLAUSE.split(re.sub(r"[^\S\n]+", " ", situation.replace("_", " "))):
        for name, quantity in _named(clause):
            before = readings[-1] if readings else None
            is_stale = bool(_STALE.search(name.lower()) or _PAST.search(name.lower()))
            is_reference = bool(_REFERENCE.search(name.lower()))
            if (
                before
                and not names_in(name)
                and not is_stale
                and before.quantity.unit == quantity.unit
            ):
                name, is_reference = before.name, before.is_reference  # as in "was 90, now 70"
            is_vague = bool(_VAGUE.search(clause[: quantity.start][-30:].lower())) and not is_stale
            is_vague &= not (is_reference or _KEYED.match(clause))
            # "Speed 1 200 rpm" and "pump 1 200 rpm" cannot be told apart.
            is_vague |= bool(re.fullmatch(r".*\d \d{3}", clause[: quantity.start + 3][-5:]))
            readings.append(
                Reading(clause.strip(), name, quantity, is_stale, is_reference, is_vague)
            )
    return readings


def names_in(text: str, unit: Unit | None = None) -> list[str]:
    """The words that tell one reading from another in that unit."""
    general = WORDS.get(unit.dimension, "").split() if unit else ()
    words = re.findall(r"[^\W_]+", text.lower())
    letters = {letter.lower() for letter in re.findall(r"(?<=\w )[A-Z]\b|(?<=\w )a$", text)}
    return [w for w in words if (w not in _FILLERS or w in letters) and w not in general]


def find(
    readings: Sequence[Reading], subject: str, unit: Unit | None, context: str, judge: Judge
) -> Reading | None:
    """None unless exactly one is meant. `context` helps only where the subject names nothing."""
    fitting = [r for r in readings if _may_be(r, subject, unit)]
    is_stale, is_reference = (bool(kind.search(subject.lower())) for kind in (_STALE, _REFERENCE))
    fitting = [r for r in fitting if r.is_stale == is_stale] or fitting
    fitting = [r for r in fitting if r.is_reference <= is_reference] or fitting * is_reference
    if not fitting:
        return None
    around = names_in(context)
    marks = [_mark(r, subject, unit, around) for r in fitting]
    best = [r for r, mark in zip(fitting, marks, strict=True) if mark == max(marks)]
    shared, has_unit, _, in_context = max(marks)
    asked = names_in(subject, best[0].quantity.unit or unit)
    own = names_in(best[0].name, best[0].quantity.unit or unit)
    is_backed = shared or has_unit or in_context or len(readings) == 1
    # Words left over on both sides may differ, as "inlet" and "outlet" do.
    if len(best) == 1 and is_backed and shared >= min(len(set(asked)), len(set(own))):
        return best[0]
    rivals = (
        best
        if shared
        else [r for r in fitting if r.quantity.unit]
        if has_unit and unit
        else fitting
    )
    rivals = rivals or fitting
    if not asked or len(rivals) > 8 or any(len(r.name) > _LONGEST_NAME for r in rivals):
        return None
    chances = list(judge([each.name for each in rivals], subject))
    top, second = [*sorted(chances, reverse=True), 0.0][:2]
    least = 0.05 if shared else 0.2 if has_unit else 0.8
    return (
        rivals[chances.index(top)]
        if top > least and top - second > 0.5 * (len(rivals) > 1)
        else None
    )


def overlap(words: Sequence[str], others: Sequence[str]) -> int:
    return sum(any(_is_same(word, other) for other in others) for word in dict.fromkeys(words))


def _is_same(word: str, other: str) -> bool:
    """One may be the other cut short, or with another ending."""
    short, long = sorted((word, other), key=len)
    stem = re.sub(r"(?:ing|ed|es|s|e|y)$", "", short) if len(short) > 4 else short
    is_part = long.startswith(stem) or (len(stem) > 3 and long.endswith(stem))
    return short == long or (len(stem) > 2 and short.isalpha() and is_part)


def _mark(
    reading: Reading, subject: str, unit: Unit | None, context: list[str]
) -> tuple[int, bool, bool, int]:
    own_unit = reading.quantity.unit
    own, kind = names_in(reading.name, own_unit or unit), own_unit or unit
    general = {*WORDS.get(kind.dimension, "").split()} if kind else set()
    has_unit = bool(unit and own_unit) or not general.isdisjoint(
        names_in(reading.name if unit else subject)
    )
    initials = "".join(word[0] for word in re.findall(r"[a-z]+", subject.lower()))
    own += [meaning for word in own if (meaning := _SHORT_FOR.get(word))]
    shared = overlap(names_in(subject, kind), own) or sum(len(w) > 1 and w in initials for w in own)
    return shared, has_unit, not reading.is_reference, overlap(own, context)


def _may_be(reading: Reading, subject: str, unit: Unit | None) -> bool:
    """Not in another dimension, and not of pump 1 where pump 2 is asked about."""
    if unit and reading.quantity.unit and not unit.fits(reading.quantity.unit):
        return False
    own, asked = _numbered(reading.name), _numbered(subject)
    return all(own[noun] == asked[noun] for noun in own.keys() & asked.keys())


def _numbered(text: str) -> dict[str, str]:
    pairs = re.findall(r"([a-zA-Z]{2,})(?:[ -]?(\d+)| ([b-zA-Z]|a$))\b(?!['\u2019.]\w)", text)
    return {noun.lower(): (number or letter).lower() for noun, number, letter in pairs}


def _named(clause: str) -> Iterator[tuple[str, Quantity]]:
    if (keyed := _KEYED.match(clause)) and len(values := quantities_in(clause[keyed.end() :])) == 1:
        [value] = values
        key = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", keyed[1])
        unit, words = (value.unit, key.split()) if value.unit else unit_of_key(key.split())
        yield " ".join(words), structs.replace(value, unit=unit)
        return
    found = quantities_in(clause)
    measured = [q for q in found if not is_label(clause, q, q != found[-1])]
    for at, quantity in enumerate(measured):
        start = measured[at - 1].end if at else 0
        if at and re.fullmatch(" (?:out )?of(?: the| its)? ", clause[start : quantity.start]):
            yield "in all", quantity  # the twelve of "seven of the twelve"
            continue
        end = len(clause) if at + 1 == len(measured) else quantity.end
        if at + 1 < len(measured) and quantity.unit is None:  # a count names what it counts
            end = len(clause) if " of " in clause[quantity.end :][:8] else measured[at + 1].start
        before, after = clause[start : quantity.start], clause[quantity.end : end]
        yield " ".join(f"{before} {after}".split()), quantity


def is_label(clause: str, quantity: Quantity, has_more: bool) -> bool:
    """As the 2 of "pump 2 at 5 bar" is."""
    if quantity.unit or not clause[quantity.start : quantity.end].isdigit():
        return False
    before = re.findall(r"\w+", clause[: quantity.start][-30:].lower())[-1:]
    is_followed = has_more or re.match(r" ?:| (?:is|has|on|off)\b", clause[quantity.end :])
    return bool(
        before
        and is_followed
        and not re.fullmatch(
            "is|was|are|has|had|have|at|reads|now|to|from|of|for|with|than|the", before[0]
        )
    )
