"""How each column is to be read: as a quantity, as a name, or as text with numbers in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import groupby, pairwise
from statistics import fmean

import numpy as np
from msgspec import structs

from edge_decide.inputs.numbers import CODE, pieces, spelled
from edge_decide.inputs.schema import ANY_WORD, WHOLE, Field, key_in_text, keyed, place_of
from edge_decide.request.facts import Fact
from edge_decide.request.menu import Menu
from edge_decide.request.spelling import folded
from edge_decide.vectors import Indexes
from edge_decide_models.data.columns import (
    Column,
    ColumnChoices,
    columns_of,
    covers,
    is_zero_padded,
)
from edge_decide_models.data.log import Log

# "Target bin" and "bin no." are bins. "Parts in bin" and "bins" are amounts.
_NUMBERED = r"(?!.*\b(to|in|at|from|since|per|of|until)\b)(.*\b)?({})( ?(number|num|no|nr|#))?\.?"
_ALWAYS_NAMES = re.compile(
    _NUMBERED.format(
        "id|code|alarm|alm|fault|flt|errno|dtc|bin|bay|station|slot|recipe|program|sku"
    )
)
# These number a few things, or measure one: "tank 3", but also "tank 87".
_OFTEN_NAMES = re.compile(
    _NUMBERED.format(
        "error|event|channel|port|unit|machine|pump|motor|valve|tank|line|zone|lane|room|door|dock"
        "|cell|sensor|device|node|axis|tool|product|part|mode|state|status|type|robot|conveyor"
    )
)
_MEASURES = re.compile(
    r"%|°|\b(percent|count|level|speed|temp|temperature|pressure|distance|weight|rpm|ppm|lux"
    r"|mm|cm|m|kg|g|c|v|mv|a|ma|w|kw|hz|s|ms|bar|psi|deg)\W*$"
)
_JUDGED_ROWS = 20_000
_FEW_THINGS = 32
_USES_FOR_A_SCALE = 8


def situation_fields(
    columns: Mapping[str, Column], log: Log, choices: ColumnChoices, *, lifted: bool
) -> dict[str, Field]:
    """`lifted` is for a head that reads facts. Any other reads all of them as words."""
    # A code that an option names too must stay in the wording, which is what ties the two.
    may_lift_codes = lifted and not _options_name_codes(log.menus)
    finder = _FieldFinder(log.outcomes, choices, lifted, may_lift_codes=may_lift_codes)
    return finder.fields(columns) | dict.fromkeys(sorted(log.bursts), Field("burst"))


def _options_name_codes(menus: Sequence[Menu]) -> bool:
    texts = {menu.instructions for menu in menus}
    for option in (option for menu in menus for option in menu.options):
        texts.update(option.examples, (option.text, option.description))
        texts.update(fact.value for fact in option.facts if isinstance(fact.value, str))
    found = (mentions for text in texts for _, mentions in pieces(folded(text)))
    return any(mention.after == CODE for mentions in found for mention in mentions)


def option_fields(menus: Sequence[Menu], choices: ColumnChoices) -> dict[str, Field]:
    # A menu that never changes is surveyed once. Its numbers tell its options apart, as names do.
    facts = [(Fact((WHOLE,), o.text), *o.facts) for menu in menus for o in menu.options]
    survey = _FieldFinder(
        np.zeros(len(facts), np.intp), choices, lifted=True, all_names=len(menus) == 1
    )
    fields = {WHOLE: Field("text")} | survey.fields(columns_of(map(keyed, facts)))
    # A new identifier in an option's own text is a new option, which has rules of its own.
    own = {key: field for key, field in fields.items() if place_of(key)[0] == WHOLE}
    return fields | {key: structs.replace(field, closed=False) for key, field in own.items()}


class _FieldFinder:
    def __init__(
        self,
        labels: Indexes,
        choices: ColumnChoices,
        lifted: bool,
        all_names: bool = False,
        may_lift_codes: bool = False,
    ) -> None:
        self._labels = labels
        self._choices = choices
        self._lifted = lifted
        self._all_names = all_names
        self._may_lift_codes = may_lift_codes

    def fields(self, columns: Mapping[str, Column]) -> dict[str, Field]:
        fields = {}
        lists = self._lists_of_names(columns)
        for key, column in {**columns, **lists}.items():
            if key in lists:
                fields[key] = self._name(column)
            elif column.is_listed and key.rpartition(".")[0] in lists:
                continue
            elif key != WHOLE and column.is_numeric and not self._is_name(key, column):
                fields[key] = self._quantity(column)
            elif not self._lifted:
                fields[key] = Field("text", self._is_everywhere(column))
            elif key != WHOLE and (column.is_numeric or self._is_short_name(key, column)):
                fields[key] = self._name(column)
            else:
                bars = any("|" in text for text in map(spelled, column.values))
                inside = self._in_text(key, column, bars)
                codes = inside.get(key_in_text(key, CODE))
                lifts_codes = self._may_lift_codes and bool(codes and codes.closed)
                required = self._is_everywhere(column)
                fields[key] = Field("text", required, bars=bars, lifts_codes=lifts_codes)
                fields |= inside
        return fields

    def _lists_of_names(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """In a list of alarm codes, unlike one of readings, the position means nothing."""
        positions = defaultdict(list)
        for key, column in columns.items():
            if column.is_listed and "." in key:
                positions[key.rpartition(".")[0]].append(column)
        lists = {}
        for key, parts in positions.items():
            whole = Column.joined(parts)
            varies = not all(map(self._is_everywhere, parts))
            each = key.removesuffix("s")
            is_said = key in self._choices.names or _ALWAYS_NAMES.fullmatch(each)
            if (varies or is_said) and self._is_name(each, whole, key):
                lists[key] = Column.joined([whole, *filter(None, [columns.get(key)])])
        return lists

    def _in_text(self, key: str, texts: Column, bars: bool) -> dict[str, Field]:
        found: defaultdict[str, list[tuple[int, float | str, str]]] = defaultdict(list)
        for row, text in zip(texts.rows.tolist(), map(spelled, texts.values), strict=True):
            for piece, mentions in pieces(text, bars=bars):
                for mention in mentions:
                    found[mention.after].append(
                        (row, mention.value, piece[mention.start : mention.end])
                    )
        fields, quantities = {}, list[float]()
        for word, each in found.items():
            rows, values, written = zip(*each, strict=True)
            column = Column.of(rows, values, zero_padded=any(map(is_zero_padded, written)))
            if not column.is_numeric or self._is_name(word, column, key):
                fields[key_in_text(key, word)] = self._name(column)
                continue
            quantities += column.numbers.tolist()
            if len(column) >= _USES_FOR_A_SCALE:
                fields[key_in_text(key, word)] = self._quantity(column)
        if quantities:
            anywhere = Field("quantity", low=min(quantities), high=max(quantities))
            fields[key_in_text(key, ANY_WORD)] = anywhere
        return fields

    def _quantity(self, column: Column) -> Field:
        numbers = column.numbers
        return Field(
            "quantity", self._is_everywhere(column), float(numbers.min()), float(numbers.max())
        )

    def _name(self, column: Column) -> Field:
        closed = column.novelty < 0.5 and len(column) >= _USES_FOR_A_SCALE
        counts = Counter(map(spelled, column.values))
        names = sorted(name for name, count in counts.items() if closed or count > 1)
        required = self._is_everywhere(column) and len(counts) > 1  # else it is a tag of the log
        return Field("name", required, names=tuple(names), closed=closed)

    def _is_everywhere(self, column: Column) -> bool:
        return len(column) >= len(self._labels) and bool(
            np.bincount(column.rows, minlength=len(self._labels)).all()
        )

    def _is_short_name(self, key: str, column: Column) -> bool:
        """A state such as "open" or a code such as E4, and not a sentence or "0.62 m"."""
        if covers(self._choices.names, key):
            return True
        values = set(column.values)
        return (
            column.novelty < 0.5
            and all(value.is_integer() for value in values if isinstance(value, float))
            and (len(values) <= _FEW_THINGS or not _mostly_numbers(column))
            and all(_is_short(value) for value in values if isinstance(value, str))
        )

    def _is_name(self, word: str, column: Column, within: str = "") -> bool:
        """Whether these numbers name things. `within` is the key of their text or list."""
        for wished, verdict in ((self._choices.names, True), (self._choices.quantities, False)):
            if covers(wished, word) or within in wished:
                return verdict
        numbers = column.numbers if column.is_numeric else column.numbers[:0]
        if (
            self._all_names
            or not (column.texts is not None or column.is_whole)
            or (numbers < 0).any()
        ):
            return self._all_names
        if _ALWAYS_NAMES.fullmatch(word):
            return True
        if _MEASURES.search(word):
            return False
        if column.zero_padded:
            return True
        distinct = len(np.unique(numbers))
        if column.novelty > 0.3:
            return False
        labels = self._labels[column.rows[:_JUDGED_ROWS]].tolist()
        same, near = _agreement(numbers[:_JUDGED_ROWS].tolist(), labels)
        if same > 0.15 and distinct >= 4:
            return near < 0.3 * same or (distinct <= 8 and bool(_OFTEN_NAMES.fullmatch(word)))
        return distinct <= _FEW_THINGS and bool(_OFTEN_NAMES.fullmatch(word))


def _mostly_numbers(column: Column) -> bool:
    words = {value for value in column.values if isinstance(value, str)}
    return (
        not any(re.search(r"\d", word) for word in words)
        and len(words) < len(set(column.values)) / 2
    )


def _is_short(text: str) -> bool:
    numbers = (m for _, mentions in pieces(text) for m in mentions if isinstance(m.value, float))
    return text.count(" ") < 2 and not any(numbers)


def _agreement(numbers: Sequence[float], labels: Sequence[Hashable]) -> tuple[float, float]:
    """How far above chance two rows share a label: with one number, and with neighbouring ones.

    A quantity's neighbours agree nearly as well as its repeats do, and a name's do not.
    """
    by_number: defaultdict[float, Counter[Hashable]] = defaultdict(Counter)
    # A reading that stands still for a while is one observation.
    for (number, label), _ in groupby(zip(numbers, labels, strict=True)):
        by_number[number][label] += 1
    counts = [by_number[number] for number in sorted(by_number)]
    repeated = [each for each in counts if each.total() > 1]
    shares: Counter[Hashable] = Counter()
    for each in counts:
        shares.update({label: count / each.total() / len(counts) for label, count in each.items()})
    chance = sum(share**2 for share in shares.values())
    if len(counts) < 2 or chance > 0.99 or sum(each.total() - 1 for each in repeated) < 20:
        return 0.0, 0.0
    same = fmean(
        sum(n * (n - 1) for n in each.values()) / (each.total() * (each.total() - 1))
        for each in repeated
    )
    near = fmean(
        sum(n * b[label] for label, n in a.items()) / (a.total() * b.total())
        for a, b in pairwise(counts)
    )
    return (same - chance) / (1 - chance), (near - chance) / (1 - chance)
