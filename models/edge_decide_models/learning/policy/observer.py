"""Each step as the networks take it, read by the runtime's own code, and a record of all met."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from msgspec import Struct, structs

from edge_decide.abstention.negations import negations_in
from edge_decide.encoders.spans import TextEncoder
from edge_decide.encoders.words import Words, row_of
from edge_decide.errors import quoted
from edge_decide.heads.facts import scorer
from edge_decide.heads.facts.head import ANCHOR, Layout, flattened
from edge_decide.inputs.features import CODE_SCALE, FeatureReader, Features, Form, Item, read_whole
from edge_decide.inputs.schema import Field, Schema, shown
from edge_decide.request.menu import Menu
from edge_decide.vectors import Floats, Indexes, Numbers
from edge_decide_models.data.records import blaming
from edge_decide_models.data.rows import Row
from edge_decide_models.heads.facts.knots import fit_scales
from edge_decide_models.heads.facts.network import CENTRING_SITUATIONS

_QUANTILES = 16
_REACH = (0.25, 1, 3, 9)
"""More knots, this many spans past the survey's numbers: a good policy goes to new places."""
_ANY_RANGE = 1e29


class Items(Struct, frozen=True, eq=False):
    """A situation's, or those of all its options."""

    words: Indexes
    """Each item's row in the table of wordings."""
    starts: Indexes
    """Where each option's items start."""
    owners: Indexes
    rows: Indexes
    weights: Floats
    """An item's code is the weighted sum of the table's rows that it owns."""


_NONE = np.zeros(0, np.intp)
NO_ITEMS = Items(_NONE, _NONE, _NONE, _NONE, np.zeros(0, np.float32))


class View(Struct):
    row: Row
    menu: Menu
    """In the order of the logits."""
    facts: Items
    options: Items
    is_sound: bool
    """It has no bad reading, so a memory takes it in."""
    encoded: Any = None
    """What a policy wants to keep with it."""


class Met(Struct):
    """What the bundle must know of all the steps, since it abstains on anything else."""

    ranges: dict[int, tuple[float, float]] = {}
    """By scale."""
    texts: set[str] = set()
    negations: set[int] = set()
    unread: set[str] = set()
    """Facts that the survey did not meet."""
    unsound: set[str] = set()
    """Facts that failed, went missing or held a name that the survey did not meet."""
    untrained: set[str] = set()

    def add(self, other: "Met") -> None:
        for scale, ends in other.ranges.items():
            both = (*ends, *self.ranges.get(scale, ()))
            self.ranges[scale] = min(both), max(both)
        for name in self.__struct_fields__[1:]:
            getattr(self, name).update(getattr(other, name))


class Observer:
    def __init__(
        self, rows: Sequence[Row], schema: Schema, learned: Sequence[str], text: TextEncoder
    ) -> None:
        self.met = Met()
        self.device = torch.device("cpu")
        """Where its batches go."""
        self.schema, self.learned, self.text = schema, tuple(learned), text
        self.reader = FeatureReader(unbounded(schema), learned, as_text=False)
        self.words = Words(text)
        self._wordings: list[Floats] = []
        self._numbered: dict[tuple[str, ...], int] = {}
        self.offer = lru_cache(1024)(self._read_offer)
        scales, numbers, outcomes = self._numbers_in(rows)
        count, ranks, first = (
            self.reader.scale_count,
            self.reader.rank_scales,
            self.reader.name_count,
        )
        self.scales = fit_scales(scales, numbers, outcomes, count, ranks, first, _QUANTILES, _REACH)
        self.usual = rows[:: math.ceil(len(rows) / CENTRING_SITUATIONS)]
        """A few of the survey's rows, from all over it."""

    def view(self, row: Row) -> View:
        with blaming(row.place):
            features = self.reader.situation(row.situation)
            offer, options = self.offer(row.menu)
            facts = self._items([(ANCHOR, ()), *features.items], ())
        self._note(row, features, offer)
        is_sound = not (features.bad or features.strange or offer.bad or offer.strange)
        return View(row, offer.menu.sorted, facts, options, is_sound)

    def wordings(self, numbers: Indexes) -> Floats:
        return np.array([self._wordings[number] for number in numbers.tolist()])

    def widened(self, schema: Schema) -> Schema:
        """With the ranges that the whole run met."""

        def fields(given: Mapping[str, Field], scales: Mapping[str, int]) -> dict[str, Field]:
            met = {key: self.met.ranges.get(scales.get(key, CODE_SCALE)) for key in given}
            return {
                key: structs.replace(field, low=min(field.low, *ends), high=max(field.high, *ends))
                if field.kind == "quantity" and (ends := met[key])
                else field
                for key, field in given.items()
            }

        sides = zip((schema.situation, schema.options), self.reader.own_scales, strict=True)
        situation, options = (fields(*side) for side in sides)
        return Schema(situation, options)

    def off_the_scale(self) -> list[str]:
        """The facts that went far past their last knots, where all values look the same."""
        low, span, ranges = self.scales.low, self.scales.span, self.met.ranges
        return [
            shown(key)
            for side in self.reader.own_scales
            for key, scale in side.items()
            if any(
                abs((end - low[scale]) / span[scale] - 0.5) > 0.5 for end in ranges.get(scale, ())
            )
        ]

    def _read_offer(self, menu: Menu) -> tuple[scorer.Offer, Items]:
        offer = scorer.read_offer(menu, self.reader)
        starts = np.cumsum([0, *map(len, offer.options[:-1])]).tolist()
        return offer, self._items([item for option in offer.options for item in option], starts)

    def _items(self, items: Sequence[Item], starts: Sequence[int]) -> Items:
        forms = tuple([form for form, _ in items])
        numbers = [number for _, numbers in items for number in numbers]
        layout, ranges = Layout.of(forms, starts), self.met.ranges
        for scale, number in zip(layout.scales.tolist(), numbers, strict=True):
            low, high = ranges.setdefault(scale, (number, number))
            if not low <= number <= high:
                ranges[scale] = min(low, number), max(high, number)
        words = np.array([self._number(form) for form in forms], np.intp)
        terms = layout.terms(np.array(numbers, np.float64), self.scales)
        return Items(words, layout.starts, layout.owners, *terms)

    def _number(self, form: Form) -> int:
        if (number := self._numbered.get(form.texts)) is None:
            row = row_of(form, self.words.encode(self.words.tokenize([form])))
            number = self._numbered[form.texts] = len(self._wordings)
            self._wordings.append(row)
        return number

    def _note(self, row: Row, features: Features, offer: scorer.Offer) -> None:
        met = self.met
        met.texts.update([form.texts[0] for form, _ in features.items if form.is_free_text])
        met.unread.update(features.unused, offer.unused)
        met.unsound.update(features.bad, features.strange, offer.bad, offer.strange)
        met.untrained.update(offer.untrained)
        for each in (features, read_whole(row.situation)):  # as either head reads it
            if negations_in(each, row.menu, 0):
                places = range(len(row.menu.options))
                met.negations.update(*[negations_in(each, row.menu, at) for at in places])

    def _numbers_in(self, rows: Sequence[Row]) -> tuple[Indexes, Numbers, Indexes]:
        """Every number with its scale and its row's label."""
        labels = {label: at for at, label in enumerate(dict.fromkeys(row.label for row in rows))}
        scales, numbers, outcomes = [], [], []
        for row in rows:
            with blaming(row.place):
                offer = (
                    scorer.read_offer(row.menu, self.reader)
                    if self.reader.compares_options
                    else None
                )
                features = self.reader.situation(row.situation)
                forms, starts, own = flattened(features.items, offer.options if offer else ())
                scorer.check_size((forms, starts))
            scales += [scale for form in forms for scale in form.scales]
            numbers += own.tolist()
            outcomes += [labels[row.label]] * len(own)
        return np.array(scales, np.intp), np.array(numbers, np.float64), np.array(outcomes, np.intp)


def unbounded(schema: Schema) -> Schema:
    """While learning, no number is out of range. The bundle gets the ranges that were met."""
    situation, options = (
        {key: structs.replace(each, low=-_ANY_RANGE, high=_ANY_RANGE) for key, each in side.items()}
        for side in (schema.situation, schema.options)
    )
    return Schema(situation, options)


def warnings(observer: Observer) -> Iterator[str]:
    met, longer = observer.met, "If the machine is like that, learn again with a longer survey"
    remarks = (
        (met.unread, "these facts came only after the survey, and are not read"),
        (met.untrained, "these options came only after the survey, so it may abstain on them"),
        (met.unsound, "the model abstains where these facts fail, go missing or have a new name"),
        (
            observer.off_the_scale(),
            "these went so far past the survey that their extremes look alike",
        ),
    )
    for names, remark in remarks:
        if names:
            yield f"{remark}: {quoted(sorted(names))}. {longer}"
