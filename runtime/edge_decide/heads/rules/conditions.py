"""Whether one condition holds: by arithmetic if it has a limit, and else as the reader reads it."""

import re
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np
from msgspec import Struct, structs

from edge_decide.heads.reader import Reader, Stance, name_claim, question_claim
from edge_decide.heads.rules import bounds
from edge_decide.heads.rules.bounds import Bound, Stated
from edge_decide.heads.rules.quantities import Quantity, quantities_in
from edge_decide.heads.rules.readings import Reading, find, is_label, names_in, overlap, readings_in

_SURE = 0.93
_LONGEST_READ = 600
"""In characters. Of a longer situation, the reader gets the clauses that share a word."""
_IN_SPEC = re.compile(
    r"\b(in|within|inside|out of|outside)(?: the| its)? (?:spec|tolerance|range|limits)"
)
_TOO_MUCH = re.compile(
    r"\bover(?:weight|load|heat|fill|speed|pressur)|\btoo (?:high|hot|heavy|fast|full)"
)


class Truth(Struct, frozen=True):
    holds: bool
    is_sure: bool = True
    reading: Reading | None = None
    bound: Bound | None = None


UNKNOWN = Truth(False, is_sure=False)


def limits_in(text: str) -> list[Stated]:
    """Without the numbers that only name something, as in "pump 2"."""
    stated = bounds.bounds_in(text)
    if firm := [each for each in stated if not each.bound.is_weak]:
        return firm
    return [
        each
        for each in stated
        if each.bound.unit
        or each.bound.high is None
        or not (
            text[each.start : each.end].lower() == "one"
            or is_label(text, Quantity(Fraction(0), None, each.start, each.end), has_more=True)
            or (
                text[each.start].isalpha()
                and re.search(r"[a-z]{3} $", text[: each.start])
                and not text.lower().startswith("ha")
            )
        )
    ]


def subject_of(text: str, stated: Stated) -> str:
    """Words such as "hotter" stay, since they say what is measured."""
    inner = re.findall(
        r"[a-z]{3,}er(?: [a-z]+)*(?= than)|(?<=\d )[A-Za-z]{4,}(?= or | and )",
        text[stated.start : stated.end],
    )
    parts = (
        text[: stated.start],
        *(w for w in inner if not re.match("fewer|greater|higher|lower", w)),
        text[stated.end :],
    )
    return " ".join(" ".join(parts).split())


class Checker:
    """For one situation. It keeps the steps that it took, in words."""

    def __init__(self, situation: str, context: str, reader: Reader) -> None:
        self.situation, self._context, self._reader = situation, context, reader
        self.steps: list[str] = []
        self._last: Reading | None = None

    @cached_property
    def readings(self) -> list[Reading]:
        return readings_in(self.situation)

    def check(self, condition: str) -> Truth:
        return self.compare(condition) or self.read(condition)

    def compare(self, condition: str) -> Truth | None:
        """None where it compares no numbers."""
        match limits_in(condition):
            case []:
                return self._in_spec(condition) or self._between_readings(condition)
            case [stated]:
                subject = subject_of(condition, stated)
                bound = stated.bound
                if re.search(r"\b(?:not|never)\b|n['\u2019]t", subject.lower()):
                    return self._unknown(condition, "it is not clear what is denied")
                if bound.is_relative:
                    return self._from_reference(condition, stated)
                truth = self.against(self.reading(subject, bound), bound, condition)
                is_stated = re.search(
                    r"^is\b|\b(?:is|are|reads|set to)\b", condition[: stated.start].lower()
                )
                if (
                    bound.is_weak
                    and bound.high is not None
                    and truth.reading
                    and not (truth.holds or is_stated)
                ):
                    self._unknown(condition, "it does not say whether more or less counts")
                    return Truth(bound.side(truth.reading.quantity.in_unit(bound.unit)) > 0, False)
                return truth
        return self._unknown(condition, "it has several limits")

    def reading(self, subject: str, bound: Bound) -> Reading | None:
        """With no subject, it is the one of the condition before, as in "and under 5, stop"."""
        last = self._last and self._last.quantity.unit
        if (
            self._last
            and not names_in(subject)
            and (not bound.unit or (last and last.fits(bound.unit)))
        ):
            return self._last
        self._last = find(self.readings, subject, bound.unit, self._context, self._judge)
        return self._last

    def against(self, reading: Reading | None, bound: Bound, condition: str) -> Truth:
        if reading is None:
            return self._unknown(condition, "no one reading is meant")
        if reading.is_vague:
            return self._unknown(condition, f"{reading.text} gives no exact value")
        if (own := reading.quantity.unit) and not bound.unit:  # "over 25 C, or under 19"
            units = (each.unit for each in quantities_in(self._context) if each.unit)
            bound = structs.replace(bound, unit=next(filter(own.fits, units), None))
        holds, value = bound.holds(reading.quantity), reading.quantity.in_unit(bound.unit)
        converted = f", which is {float(value):.6g}" * (
            own is not None and value != reading.quantity.value
        )
        self.steps.append(f"{condition.strip()}: {_word(holds)}, by {reading.text}{converted}")
        return Truth(holds, True, reading, bound)

    def read(self, condition: str) -> Truth:
        said, words = self.situation, names_in(condition)
        if len(said) > _LONGEST_READ:
            clauses = re.split(r"(?<=[.;])\s", said)
            said = " ".join(each for each in clauses if overlap(words, names_in(each)))
        if not 0 < len(said) <= _LONGEST_READ:
            return self._unknown(condition, "no one passage speaks of it")
        [shares] = np.exp(self._reader.read([(said, question_claim(condition))]))
        holds, is_sure = shares[Stance.FOR] > shares[Stance.AGAINST], shares[1:3].max() > _SURE
        self.steps.append(f"{condition.strip()}: {_word(holds) if is_sure else 'not said'}")
        return Truth(bool(holds and shares[Stance.FOR] > 0.2), bool(is_sure))

    def _unknown(self, condition: str, cause: str) -> Truth:
        self.steps.append(f"{condition.strip()}: unknown, since {cause}")
        return UNKNOWN

    def _judge(self, names: Sequence[str], subject: str) -> Sequence[float]:
        stances = self._reader.read([(name, name_claim(subject)) for name in names])
        chances: list[float] = np.exp(stances[:, Stance.FOR]).tolist()
        return chances

    def _named_by(self, words: str, readings: Sequence[Reading]) -> Reading | None:
        """The one reading that these words name, or else the one limit where they ask for that."""
        asked = names_in(words)
        marks = [(overlap(asked, names_in(each.name)), each.is_reference) for each in readings]
        is_limit = re.search(
            r"\b(?:limit|max|min|target|set ?point|rat(?:ed|ing)|threshold)", words.lower()
        )
        if marks and marks.count(top := max(marks)) == 1 and (top[0] or (top[1] and is_limit)):
            return readings[marks.index(top)]
        return None

    def _pair(self, subject: str, other: str) -> tuple[Reading, Reading] | None:
        """The reading that is asked about, and the one that it is measured against."""
        if not (reference := self._named_by(other, self.readings)):
            return None
        rest = [each for each in self.readings if each != reference]
        unit, context = reference.quantity.unit, f"{reference.name} {self._context}"
        own = find(rest, subject, unit, context, self._judge) or find(
            rest, "", unit, reference.name, self._judge
        )
        return (own, reference) if own else None

    def _in_spec(self, condition: str) -> Truth | None:
        """As in "is it in tolerance?", where the situation gives the range."""
        if not (asked := _IN_SPEC.search(condition.lower())) or len(self.readings) < 2:
            return None

        def given(pattern: str) -> Quantity | None:
            found = [r.quantity for r in self.readings if re.search(pattern, r.name.lower())]
            return found[0] if len(found) == 1 else None

        ranges = [
            x
            for x in bounds.bounds_in(self.situation)
            if x.bound.low is not None and x.bound.high is not None and x.bound.low < x.bound.high
        ]
        readings, subject = self.readings, condition[: asked.start()]
        if len(ranges) == 1:
            bound, text = ranges[0].bound, self.situation
            readings = readings_in(text[: ranges[0].start] + text[ranges[0].end :])
        elif (middle := given("target|nominal|set ?point")) and (spread := given("tol")):
            around = bounds.around(middle, spread, 0, 0)
            bound = around.bound if around else Bound(None, is_relative=True)
        elif (low := given(r"\b(?:min|low)")) and (high := given(r"\b(?:max|high|upper)")):
            bound = Bound(low.unit, low.value, high.in_unit(low.unit))
        else:
            return None
        measured = [each for each in readings if not each.is_reference]
        own = find(measured, subject, bound.unit, self._context, self._judge)
        is_outside = asked[1].startswith("out") != bounds.is_denied(subject.lower())
        bound = structs.replace(bound, is_outside=is_outside)
        return self.against(None if bound.is_relative else own, bound, condition)

    def _between_readings(self, condition: str) -> Truth | None:
        """As in "is it over the limit?", where the situation gives the limit."""
        lower = condition.lower()
        comparators = [*bounds.COMPARATOR.finditer(lower)] if len(self.readings) > 1 else []
        for comparator in comparators:
            before, after = lower[: comparator.start()], lower[comparator.end() :]
            if re.fullmatch(
                "for|from|after|before|every|min.*|max.*", comparator[0]
            ) or not self._named_by(after, self.readings):
                continue
            if not (pair := self._pair(before + comparator[0] * ("than" in comparator[0]), after)):
                return self._unknown(condition, "no one reading is meant")
            own, other = pair
            sign = bounds.sign_of(comparator, other.quantity.unit)
            if comparator[0] in ("within", "inside", "beyond", "past"):
                if re.search(r"tolerance|spec|target|set|nominal|range", other.name.lower()):
                    return self._unknown(condition, "it gives no range")
                if re.search(r"\b(?:min|low)", other.name.lower()):
                    sign = sign.translate(str.maketrans("<>", "><"))
            bound = structs.replace(
                bounds.limit(sign, other.quantity), is_outside=bounds.is_denied(before)
            )
            return self.against(own, bound, f"{condition.strip()} ({other.text})")
        return self._by_limit_given(condition)

    def _by_limit_given(self, condition: str) -> Truth | None:
        """Where the situation has a reading and its limit, the reader must not compare them."""
        references = [each for each in self.readings if each.is_reference]
        if len(references) != 1 or not (pair := self._pair("", references[0].name)):
            kinds = [each.quantity.unit.dimension for each in self.readings if each.quantity.unit]
            clauses = [each for each in re.split(r"[;,.()]\s", self.situation) if each.strip()]
            is_numbers = all(re.search(r"\d", each) for each in clauses)
            if is_numbers and (
                len(set(kinds)) < len(kinds) or re.search(r"±|\+/-", self.situation)
            ):
                return self._unknown(condition, "it does not say how to compare")
            return None
        own, other = pair
        lower, is_ceiling = (
            condition.lower(),
            re.search("max|limit|rat|cap|allow", other.name.lower()),
        )
        if _TOO_MUCH.search(lower) and is_ceiling:
            sign = ">"
        elif re.search(r"\benough\b|\bthe minimum\b", lower) and re.search(
            "min|need|requir|target", other.name.lower()
        ):
            sign = ">="
        elif (
            overlap(names_in(lower), names_in(f"{own.name} {other.name}"))
            and not self.read(condition).is_sure
        ):
            return self._unknown(condition, "it does not say how to compare")
        else:
            return None
        bound = structs.replace(
            bounds.limit(sign, other.quantity), is_outside=bool(re.search(r"\bnot?\b|n't", lower))
        )
        return self.against(own, bound, f"{condition.strip()} ({other.text})")

    def _from_reference(self, condition: str, stated: Stated) -> Truth:
        """As in "more than 5 C above the setpoint"."""
        bound, after = stated.bound, condition[stated.end :].lower()
        way = bounds.COMPARATOR.match(after, 1)
        subject = condition[: stated.start]
        pair = self._pair(subject, after) if way else None
        if not (way and pair):
            # "12 m above the pump" may be just what the reading is called.
            named = [
                r
                for r in self.readings
                if overlap(names_in(after), names_in(r.name)) and way and way[0] in r.name.lower()
            ]
            return self.against(named[0] if len(named) == 1 else None, bound, condition)
        own, other = pair
        unit = own.quantity.unit
        gap = own.quantity.value - other.quantity.in_unit(unit)
        gap *= -1 if "<" in bounds.sign_of(way, unit) else 1
        gap = abs(gap) if re.match(r" \w+ or (?:above|below|over|under)", after) else gap
        if unit and bound.unit:
            if not unit.fits(bound.unit):
                return self._unknown(condition, "the units differ")
            gap *= (
                unit.size / bound.unit.size
                if unit.dimension == bound.unit.dimension
                else Fraction(1)
            )
        difference = structs.replace(own.quantity, value=gap, unit=None)
        text = f"{own.text} against {other.text}"
        return self.against(structs.replace(own, text=text, quantity=difference), bound, condition)


def _word(holds: bool) -> str:
    return "yes" if holds else "no"
