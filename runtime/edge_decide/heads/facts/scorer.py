"""Feeding the `facts` head. Only a wording that it has not met lately is encoded."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from edge_decide import limits
from edge_decide.abstention.evidence import Scores, Sign
from edge_decide.cache import MIB, Cache
from edge_decide.encoders.picture import FRAMES, Seen
from edge_decide.encoders.tokenizer import Tokens
from edge_decide.encoders.words import Word, Words, row_of
from edge_decide.heads.base import Head, HeadParts, Scorer, read_tensors
from edge_decide.heads.facts.head import BLANK, FactsHead, Inputs, Layout, flattened
from edge_decide.inputs.features import FeatureReader, Features, Form, Item
from edge_decide.inputs.rows import full_row
from edge_decide.request.menu import Menu, Ordered, complete, in_fixed_order
from edge_decide.request.request import Question
from edge_decide.vectors import Numbers, State

_Shape = tuple[tuple[Form, ...], tuple[int, ...]]


class Offer(Struct, frozen=True):
    """A menu, read."""

    menu: Ordered
    instructions: list[Item]
    options: list[list[Item]]
    bad: tuple[str, ...]
    strange: tuple[str, ...]
    unused: tuple[str, ...]
    untrained: tuple[str, ...]


def read_offer(menu: Menu, reader: FeatureReader) -> Offer:
    if len(menu.options) > limits.FACTS_HEAD_OPTIONS:
        what, most = "the list of options", limits.FACTS_HEAD_OPTIONS
        raise limits.exceeded(what, len(menu.options), "entries", most, "too_many")
    ordered = in_fixed_order(menu)
    readings = reader.options(ordered.sorted)
    named = list(zip(ordered.sorted.answers, readings, strict=False))
    return Offer(
        ordered,
        reader.instructions(menu),
        [features.items for features in readings],
        tuple(f"{option}.{name}" for option, features in named for name in features.bad),
        tuple(f"{option}.{name}" for option, features in named for name in features.strange),
        tuple(f"{option}.{name}" for option, features in named for name in features.unused),
        ordered.sorted.untrained(reader.option_names),
    )


def laid_out(features: Features, offer: Offer) -> tuple[_Shape, Numbers]:
    forms, starts, numbers = flattened([*features.items, *offer.instructions], offer.options)
    return (forms, starts), numbers


def check_size(shape: _Shape) -> None:
    forms, _ = shape
    numbers, names = (
        sum([len(getattr(form, part)) for form in forms]) for part in ("scales", "names")
    )
    # A number is read on up to three scales.
    size = max(len(forms) - 1, numbers // 3, names // 3)
    if size > limits.FACTS_HEAD_FACTS:
        what, unit = "the request", "facts, options or numbers"
        raise limits.exceeded(what, size, unit, limits.FACTS_HEAD_FACTS, "too_many")


class _EncodedLayout(Struct, frozen=True):
    inputs: Inputs
    familiarity: float | None
    readable: bool


class _Tokenized(Struct, frozen=True):
    offer: Offer
    shape: _Shape
    numbers: Numbers
    words: _EncodedLayout | dict[str, Word | Tokens]
    features: Features


class _Encoded(Struct, frozen=True):
    request: _Tokenized
    layout: _EncodedLayout
    seen: Sequence[Seen]


class FactsScorer(Scorer[_Tokenized, _Encoded]):
    def __init__(self, parts: HeadParts) -> None:
        assert parts.text
        assert parts.reader
        self.head = FactsHead(read_tensors(parts.weights), memory=parts.has_memory)
        self.words = Words(parts.text)
        self._reader, self._frames = parts.reader, parts.pictures
        self._states, self._scenes = parts.states, parts.scenes
        self._topics, self._trained = parts.topics, parts.question
        self._knows_new_options = parts.calibration.knows_new_options
        self.blank = self._frames.blank if self._frames else BLANK if parts.has_memory else None
        self.menu_cache = Cache[Question, Offer](1 * MIB)
        self.layout_cache = Cache[tuple[_Shape, bool], _EncodedLayout](5 * MIB)

    def tokenize(self, features: Features, question: Question) -> _Tokenized:
        offer = self.menu_cache.get(question)
        if offer is None:
            offer = read_offer(complete(question, self._trained), self._reader)
            # Options that carry readings seldom come again.
            if not any(option.facts for option in question.options or ()):
                self.menu_cache.put(question, offer, 1000 * len(offer.options))
        if self._frames and not features.pictures:
            self._frames.check_unseen(offer.menu.asked)
        shape, numbers = laid_out(features, offer)
        if encoded := self.layout_cache.get((shape, bool(features.pictures))):
            return _Tokenized(offer, shape, numbers, encoded, features)
        check_size(shape)
        return _Tokenized(offer, shape, numbers, self.words.tokenize(shape[0]), features)

    def encode(self, job: _Tokenized) -> _Encoded:
        seen = list(map(self._frames.encode, job.features.pictures)) if self._frames else []
        if isinstance(job.words, _EncodedLayout):
            return _Encoded(job, job.words, seen)
        forms, starts = job.shape
        words = self.words.encode(job.words)
        rows = np.array([row_of(form, words) for form in forms])
        free = [words[form.texts[0]] for form in forms[: starts[0]] if form.is_free_text]
        likeness = [self._topics.familiarity(word.direction) for word in free]
        inputs = self.head.inputs(Layout.of(forms, starts), rows)
        layout = _EncodedLayout(
            inputs.with_room(len(seen[-1].rows)) if seen else inputs,
            min((each for each in likeness if each is not None), default=None),
            all(word.readable for word in free),
        )
        self.layout_cache.put((job.shape, bool(seen)), layout, layout.inputs.nbytes)
        return _Encoded(job, layout, seen)

    def score(self, job: _Encoded, state: State) -> tuple[Ordered, Scores]:
        offer, numbers, layout = job.request.offer, job.request.numbers, job.layout
        if self._frames and job.seen:
            rows, state = self._frames.recall(job.seen, state)
            logits, _ = self.head.logits(layout.inputs.with_frame(rows), numbers, None)
        else:
            logits, state = self.head.logits(layout.inputs, numbers, state)
        menu, fit = offer.menu.sorted, max(logits)
        is_empty = job.request.shape[1][0] == 1 + len(offer.instructions) and not job.seen
        sign: Sign | None = None
        if is_empty or not layout.readable:
            sign = "unreadable"
        elif not self._knows_new_options and menu.answers[logits.index(fit)] in offer.untrained:
            sign = "guess"
        return offer.menu, Scores(
            logits,
            sign,
            fit=fit if menu.options else None,
            familiarity=layout.familiarity,
            untrained=offer.untrained,
            bad_facts=offer.bad,
            strange_facts=offer.strange + (FRAMES,) * self._is_strange(job),
            unused_facts=offer.unused,
            unknown_state=self._unknown_state(job.request.features),
            state=state,
        )

    def _is_strange(self, job: _Encoded) -> bool:
        scenes, pairs = self._scenes, zip(job.request.features.pictures, job.seen, strict=True)
        return any(scenes and scenes.is_strange(pixels, seen.rows) for pixels, seen in pairs)

    def _unknown_state(self, features: Features) -> tuple[str, ...]:
        if not (states := self._states):
            return ()
        row = full_row(features.items, self._reader)[states.scales]
        return states.blame(features, row)

    def known_logits(self) -> tuple[float, ...]:
        return self.head.known_logits() + (self._frames.known_answers() if self._frames else ())


HEAD = Head(
    FactsScorer,
    reads_facts=True,
    reads_pictures=True,
    can_remember=True,
    most_options=limits.FACTS_HEAD_OPTIONS,
)
