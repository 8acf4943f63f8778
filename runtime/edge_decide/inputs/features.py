"""A situation or option as a model reads it: wordings, names, and numbers as numbers."""

import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from itertools import count

from msgspec import Struct, structs

from edge_decide.cache import MIB, Cache
from edge_decide.inputs import bursts
from edge_decide.inputs.numbers import CODE, Mention, clauses, parts_of, spelled
from edge_decide.inputs.schema import (
    ANY_WORD,
    WHOLE,
    Field,
    Schema,
    is_failure_code,
    is_in_text,
    key_in_text,
    keyed,
    shown,
)
from edge_decide.request.facts import Fact, Path, bad_names
from edge_decide.request.frames import Pixels
from edge_decide.request.menu import Menu
from edge_decide.request.request import Option, Situation
from edge_decide.request.spelling import folded

CODE_SCALE = -1
"""In place of a scale: the number is the row of a lifted code in the head's table of names."""

_IGNORED = Field("ignored")
_RANKED_NUMBERS = 4
_REMEMBERED_CLAUSE = 100
_LETTERS = re.compile(r"[^\W\d]*")
_COMMA_IN_A_NUMBER = re.compile(r"\d,\d")


class Form(Struct, frozen=True, cache_hash=True):
    """All of a fact but its numbers."""

    texts: tuple[str, ...]
    names: tuple[int, ...] = ()
    """Rows in the head's table of names: its key, and the identifiers in it."""
    scales: tuple[int, ...] = ()
    """For each of its numbers, the scale that the head reads it on."""
    is_free_text: bool = False


Item = tuple[Form, tuple[float, ...]]
_Plan = list[tuple[int, float, float, Form]]
"""For each item in turn: the place of its fact, its trained range and its form."""


class Features(Struct):
    text: str = ""
    """For a head that reads whole texts."""
    items: list[Item] = []
    bad: list[str] = []
    """The facts that are absent though required, failed, or far outside their trained range."""
    strange: list[str] = []
    """The facts that hold an identifier which training never met."""
    unused: list[str] = []
    """The facts that training never met."""
    pictures: list[Pixels] = []
    far: list[tuple[int, float]] = []
    """The scale and number of each bad fact that is only far out of range, and may be true."""
    time: float = math.nan
    """For a model with a history."""


def read_whole(situation: Situation) -> Features:
    """For a model that has no schema."""
    return Features("" if situation.is_empty else situation.text, bad=bad_names(situation.facts))


class FeatureReader:
    """Numbers the schema's names and scales, in an order that is part of the bundle format."""

    def __init__(
        self, schema: Schema, learned: Sequence[str], *, as_text: bool, trusts_far: bool = False
    ) -> None:
        """One that `trusts_far` takes a far reading for a true one, unless it is a failure code."""
        names, scales = count(1), count()
        self.option_names = dict(zip(learned, names, strict=False))
        self._situation = _Fields(schema.situation, names, scales, of_options=False)
        self._situation.trusts_far = trusts_far
        self._options = _Fields(schema.options, names, scales, of_options=True)
        self.name_count, self.scale_count = next(names), next(scales)
        self.rank_scales = {scale for each in self._options.ranks.values() for scale in each}
        self.compares_options = any(field.kind == "quantity" for field in schema.options.values())
        self.own_scales = self._situation.own_scales, self._options.own_scales
        """Each quantity's, by its key: the situation's, then the options'."""
        self._as_text = as_text
        self._bursts = {key for key, field in schema.situation.items() if field.kind == "burst"}
        self._reads_instructions = schema.reads_instructions
        used = [
            key
            for key, field in schema.situation.items()
            if field.kind != "ignored" and not is_in_text(key)
        ]
        self._only_key = used[0] if len(used) == 1 else None

    def situation(self, situation: Situation, has_frames: bool = False) -> Features:
        facts, features = self.summarized(situation).facts, Features()
        if facts and not self._as_text and (items := self._situation.read_steady(facts)):
            return Features(items=items)
        if self._only_key == WHOLE and any(isinstance(fact.path[0], str) for fact in facts):
            facts, features.bad = (), bad_names(facts)  # trained on strings: read it written out
        if not (facts or situation.is_empty):
            facts = (Fact((self._only_key or WHOLE,), situation.text),)
        kept = self._situation.read(facts, features)
        for key in self._bursts if features.bad else ():
            if (
                len(
                    own := [
                        name for name in features.bad if f"{folded(name)}.".startswith(f"{key}.")
                    ]
                )
                > 3
            ):
                features.bad, features.far = [key, *(n for n in features.bad if n not in own)], []
        if not (kept or features.bad or has_frames):  # it says only what the model cannot read
            features.strange += features.unused
        if self._as_text:
            bare = (self._only_key, WHOLE)
            texts = (f"{'' if key in bare else key + ': '}{spelled(value)}" for key, value in kept)
            features.text = "; ".join(texts) or "no readings"
        return features

    def items_of(self, fact: Fact) -> list[Item]:
        """One fact by itself, for training on a whole column at once."""
        self._situation.read([fact], features := Features(), is_whole=False)
        return features.items

    def key_at(self, place: int) -> str:
        """The fact behind a scale, or behind a name where those are counted on from the scales."""
        return shown(self._keys[place])

    @cached_property
    def _keys(self) -> dict[int, str]:
        names = {self.scale_count + row: key for (key, _), row in self._situation.names.items()}
        return names | {scale: key for key, scale in self.own_scales[0].items()}

    def summarized(self, situation: Situation) -> Situation:
        """With the measures of its bursts, where the model was trained on any."""
        return (
            bursts.summarized(situation, self._bursts.__contains__)[0]
            if self._bursts
            else situation
        )

    def instructions(self, menu: Menu) -> list[Item]:
        if not (self._reads_instructions and menu.options and menu.instructions.strip()):
            return []
        return [(Form((folded(menu.instructions),)), ())]

    def options(self, menu: Menu) -> list[Features]:
        """One for each option, or for a yes/no question. Its first item is its text."""
        options = menu.options or (Option(menu.learned_ids[0], menu.instructions),)
        readings = [self._option(option) for option in options]
        self._rank([features.items for features in readings])
        return readings

    def _option(self, option: Option) -> Features:
        features = Features()
        self._options.read((Fact((WHOLE,), option.text), *option.facts), features)
        form, numbers = features.items[0] if features.items else (Form((option.text,)), ())
        more = filter(None, map(folded, (option.description, *option.examples)))
        name = self.option_names.get(option.learned_id)
        names = (*form.names, name) if name else form.names
        features.items[:1] = [
            (structs.replace(form, texts=(*form.texts, *more), names=names), numbers)
        ]
        return features

    def _rank(self, options: list[list[Item]]) -> None:
        """On a scale of rank, a number becomes its place among its peers, from 0 to 1."""
        peers = defaultdict(list)
        for items in options:
            for form, numbers in items:
                for scale, number in zip(form.scales, numbers, strict=True):
                    if scale in self.rank_scales:
                        peers[scale].append(number)
        if not peers:
            return
        for numbers_on_offer in peers.values():
            numbers_on_offer.sort()
        for items in options:
            for index, (form, numbers) in enumerate(items):
                pairs = zip(form.scales, numbers, strict=True)
                ranked = [_place(n, peers[scale]) if scale in peers else n for scale, n in pairs]
                items[index] = (form, tuple(ranked))


def _place(number: float, peers: list[float]) -> float:
    below, above = bisect_left(peers, number), len(peers) - bisect_right(peers, number)
    return below / (below + above) if below + above else 0.5


class _Fields:
    def __init__(
        self,
        fields: Mapping[str, Field],
        names: Iterator[int],
        scales: Iterator[int],
        of_options: bool,
    ) -> None:
        self.trusts_far = False
        self.ranks: dict[str, tuple[int, ...]] = {}
        self._fields = fields
        self._shown = partial(shown, whole="text" if of_options else "the situation")
        self._required = {key for key, field in fields.items() if field.required}
        self.names: dict[tuple[str, str | None], int] = {}
        self._quantities: dict[str, tuple[Field, Form]] = {}
        for key, field in sorted(fields.items()):
            self.names |= {(key, value): next(names) for value in (None, *field.names)}
            if of_options and field.kind != "name" and not is_in_text(key):
                ranks = 1 if field.kind == "quantity" else _RANKED_NUMBERS
                self.ranks[key] = tuple(next(scales) for _ in range(ranks))
            if field.kind == "quantity":
                own = (next(scales), *self.ranks.get(key, ()))
                form = Form((key.replace(".", " "),), (self.names[key, None],), own)
                self._quantities[key] = (field, form)
        self.own_scales = {key: form.scales[0] for key, (_, form) in self._quantities.items()}
        self._plans = Cache[tuple[Path, ...], _Plan](MIB // 4)
        self._remembered_clause = lru_cache(1024)(self._clause)

    def read_steady(self, facts: Sequence[Fact]) -> list[Item] | None:
        """The quick way for a situation of good readings of known quantities, and nothing else."""
        paths = tuple([fact.path for fact in facts])
        if (plan := self._plans.get(paths)) is None:
            self._plans.put(paths, plan := self._plan(paths), 100 * len(plan))
        items: list[Item] = [
            (form, (value,))
            for at, low, high, form in plan
            if isinstance(value := facts[at].value, float) and low <= value <= high
        ]
        return items if len(items) == len(plan) else None

    def _plan(self, paths: Sequence[Path]) -> _Plan:
        """Empty where the quick way does not apply."""
        found = keyed(Fact(path, 0.0) for path in paths)
        keys = {key for key, _, _ in found if self._fields.get(key) != _IGNORED}
        if not self._required <= keys <= self._quantities.keys():
            return []
        places = {path: at for at, path in enumerate(paths)}
        known = [
            (places[fact.path], *self._quantities[key]) for key, _, fact in found if key in keys
        ]
        return [(at, field.low, field.high, form) for at, field, form in known]

    def read(
        self, facts: Sequence[Fact], features: Features, *, is_whole: bool = True
    ) -> list[tuple[str, float | str]]:
        """Add the facts to `reading`. Returns the keys and values of those that may be used."""
        met, kept = set(), []
        for key, value, fact in keyed(facts):
            if key not in self._fields and not (key := self._unknown(key, value, fact, features)):
                continue
            met.add(key)
            field = self._fields[key]
            if field.kind == "quantity":
                _, form = self._quantities[key]
                if isinstance(value, float) and self._admits(field, value):
                    features.items.append((form, (value,) * len(form.scales)))
                else:
                    if isinstance(value, float) and not is_failure_code(value):
                        features.far.append((form.scales[0], value))
                    value = None
            elif field.kind == "ignored":
                continue
            elif field.kind == "burst":  # a burst's samples have been replaced by its measures
                value = None
            elif value is not None and field.kind == "name":
                text = spelled(value)
                names = (self.names[key, None], *self._name(key, text, features, fact.name))
                features.items.append((Form((f"{key.replace('.', ' ')}: {text}",), names), ()))
            elif value is not None:
                self._text(key, spelled(value), met, features)
            if value is None:
                features.bad.append(fact.name)
            else:
                kept.append((key, value))
        features.bad += map(self._shown, sorted(self._required - met) if is_whole else ())
        return kept

    def _admits(self, field: Field, number: float) -> bool:
        return field.admits(number) or (self.trusts_far and not is_failure_code(number))

    def _unknown(self, key: str, value: object, fact: Fact, features: Features) -> str:
        """The key of the list of names that the fact is in. Any other goes on record as unread."""
        listed = self._fields.get(key.rpartition(".")[0])
        if listed and listed.kind in ("name", "ignored") and isinstance(fact.path[-1], int):
            return key.rpartition(".")[0]
        name = fact.name or self._shown(key)
        first = self._fields.get(
            folded(".".join(p if isinstance(p, str) else "0" for p in fact.path))
        )
        if value is None:
            features.bad.append(name)
        elif first and first.kind != "ignored":  # a list is longer than any in training
            features.strange.append(name)
        else:
            features.unused.append(name)
        return ""

    def _name(self, key: str, value: str, features: Features, name: str = "") -> tuple[int, ...]:
        if row := self.names.get((key, value)):
            return (row,)
        if self._fields[key].closed:
            features.strange.append(name or self._shown(key))
        return ()

    def _text(self, key: str, text: str, met: set[str], features: Features) -> None:
        for clause in clauses(text, bars=self._fields[key].bars):
            read = self._remembered_clause if len(clause) <= _REMEMBERED_CLAUSE else self._clause
            part, places = read(key, clause)
            met |= places
            features.items += part.items
            features.bad += part.bad
            features.strange += part.strange

    def _clause(self, key: str, clause: str) -> tuple[Features, set[str]]:
        part, met = Features(), set[str]()
        part.items = [self._piece(key, *piece, met, part) for piece in parts_of(clause)]
        return part, met

    def _piece(
        self, key: str, text: str, mentions: list[Mention], met: set[str], features: Features
    ) -> Item:
        names, start = [self.names[key, None]], 0
        words: list[str] = []
        scales: list[int] = []
        numbers: list[float] = []
        anywhere = key_in_text(key, ANY_WORD)
        for mention in mentions:
            place, value = key_in_text(key, mention.after), mention.value
            met.add(place)
            if place in self._fields and place not in self._quantities:
                rows = self._name(place, spelled(value), features)
                if rows and mention.after == CODE and self._fields[key].lifts_codes:
                    scales.append(CODE_SCALE)
                    numbers.append(float(rows[0]))
                    words.append(text[start : mention.start] + _LETTERS.findall(spelled(value))[0])
                    start = mention.end
                else:
                    names += rows
            elif anywhere in self._quantities and isinstance(value, float):
                # What is learned on the shared scale carries over to a new way of saying it.
                known = [self._quantities[at] for at in (place, anywhere) if at in self._quantities]
                # "2,800" is one number or two. Only training can have shown which.
                is_split = len(known) == 1 and _COMMA_IN_A_NUMBER.match(
                    text, max(mention.start - 2, 0)
                )
                if self._admits(known[0][0], value) and not is_split:
                    scales += [form.scales[0] for _, form in known]
                    scales += self.ranks.get(key, ())[len(words) : len(words) + 1]
                    numbers += [value] * (len(scales) - len(numbers))
                else:
                    features.bad.append(self._shown(place))
                words.append(text[start : mention.start])
                start = mention.end
        wording = "#".join([*words, text[start:]]).strip()
        return Form((wording,), tuple(names), tuple(scales), is_free_text=True), tuple(numbers)
