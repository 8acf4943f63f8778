"""Feeding a head that reads whole texts, from caches wherever they can answer."""

from collections.abc import Iterable
from typing import Generic, Protocol, TypeVar

from msgspec import Struct, structs

from edge_decide import limits
from edge_decide.abstention.evidence import Scores
from edge_decide.cache import MIB, Cache
from edge_decide.encoders.spans import Wording
from edge_decide.encoders.tokenizer import Tokens, can_read
from edge_decide.heads.base import HeadParts, Scorer
from edge_decide.inputs.features import Features
from edge_decide.request.menu import Menu, Ordered, complete, in_fixed_order
from edge_decide.request.request import Question
from edge_decide.vectors import Floats, State


class Cached(Protocol):
    @property
    def nbytes(self) -> int: ...


S = TypeVar("S", bound=Cached)
O = TypeVar("O", bound=Cached)  # noqa: E741
M = TypeVar("M", bound=Cached)


class SpanHead(Protocol[S, O, M]):
    """A head that reads whole texts. What it keeps of a situation, option or menu is cached."""

    option_token_type: int

    def wordings(self, menu: Menu) -> list[Wording]:
        """What to encode: one wording per option, a single one for a yes/no question, or none."""

    def read_option(self, wording: Wording, tokens: list[Tokens], rows: list[Floats]) -> O:
        """`tokens` and `rows` have an entry for each span of the wording."""

    def read_menu(self, menu: Menu, options: list[O]) -> M:
        """The options of a choice come sorted by id, and those of a score lowest first."""

    def read_situation(self, text: str, windows: list[Tokens], rows: Iterable[Floats]) -> S: ...

    def score(self, situation: S, menu: M) -> Scores: ...

    def known_logits(self) -> tuple[float, ...]:
        """Its answers on `made_up_rows`, which a bundle stores and checks at load."""


class _CachedSituation(Struct, Generic[S], frozen=True):
    read: S
    readable: bool


class _CachedOption(Struct, Generic[O], frozen=True):
    read: O
    tokens: int


class _TokenizedMenu(Struct, Generic[O], frozen=True):
    menu: Menu
    options: list[tuple[Wording, _CachedOption[O] | list[Tokens]]]


class _CachedMenu(Struct, Generic[M], frozen=True):
    ordered: Ordered
    read: M


class _SpanTokens(Struct, Generic[S, O, M], frozen=True):
    """A request that has passed every limit. A part that was cached is already encoded."""

    text: str
    question: Question
    situation: _CachedSituation[S] | list[Tokens]
    menu: _CachedMenu[M] | _TokenizedMenu[O]


class SpanScorer(Scorer[_SpanTokens[S, O, M], tuple[_CachedSituation[S], _CachedMenu[M]]]):
    def __init__(self, head: SpanHead[S, O, M], parts: HeadParts) -> None:
        assert parts.text
        self.head, self._text, self._trained = head, parts.text, parts.question
        # Apart, so that a stream of fresh situations cannot push the options out.
        self.option_cache = Cache[Wording, _CachedOption[O]](10 * MIB)
        self.menu_cache = Cache[Question, _CachedMenu[M]](3 * MIB, keeps_one=True)
        self.situation_cache = Cache[str, _CachedSituation[S]](3 * MIB)

    def tokenize(self, features: Features, question: Question) -> _SpanTokens[S, O, M]:
        menu = self.menu_cache.get(question) or self._tokenize_menu(question)
        text = features.text
        situation = self.situation_cache.get(text) or self._text.situation_windows(text)
        return _SpanTokens(text, question, situation, menu)

    def encode(self, job: _SpanTokens[S, O, M]) -> tuple[_CachedSituation[S], _CachedMenu[M]]:
        situation, menu = job.situation, job.menu
        if isinstance(menu, _TokenizedMenu):
            menu = self._encode_menu(menu)
            self.menu_cache.put(job.question, menu, menu.read.nbytes)
        if isinstance(situation, list):
            rows = self._text.rows(situation)
            read = self.head.read_situation(job.text, situation, rows)
            situation = _CachedSituation(read, can_read(self._text.tokenizer, situation))
            self.situation_cache.put(job.text, situation, read.nbytes)
        return situation, menu

    def score(
        self, job: tuple[_CachedSituation[S], _CachedMenu[M]], state: State
    ) -> tuple[Ordered, Scores]:
        situation, menu = job
        scores = self.head.score(situation.read, menu.read)
        if not situation.readable:
            scores = structs.replace(scores, sign="unreadable")
        if bad_facts := menu.ordered.asked.bad_facts:
            scores = structs.replace(scores, bad_facts=bad_facts)
        return menu.ordered, scores

    def known_logits(self) -> tuple[float, ...]:
        return self.head.known_logits()

    def _tokenize_menu(self, question: Question) -> _TokenizedMenu[O]:
        menu = complete(question, self._trained)
        options, tokens = [], 0
        for index, wording in enumerate(self.head.wordings(menu)):
            what = f"option {index}" if menu.options else "the question"
            part = self.option_cache.get(wording) or self._text.option_spans(wording, what)
            options.append((wording, part))
            # Cached ones count too, so that a refusal does not depend on the cache.
            tokens += sum(map(len, part)) if isinstance(part, list) else part.tokens
            if tokens > limits.MENU_TOKENS:
                raise limits.exceeded(
                    "the list of options", tokens, "or more tokens", limits.MENU_TOKENS
                )
        return _TokenizedMenu(menu, options)

    def _encode_menu(self, job: _TokenizedMenu[O]) -> _CachedMenu[M]:
        ordered = in_fixed_order(job.menu)
        options = [
            self._encode_option(wording, part) if isinstance(part, list) else part.read
            for wording, part in map(job.options.__getitem__, ordered.order if job.options else ())
        ]
        return _CachedMenu(ordered, self.head.read_menu(ordered.sorted, options))

    def _encode_option(self, wording: Wording, tokens: list[Tokens]) -> O:
        rows = [self._text.encode(span, self.head.option_token_type) for span in tokens]
        read = self.head.read_option(wording, tokens, rows)
        self.option_cache.put(wording, _CachedOption(read, sum(map(len, tokens))), read.nbytes)
        return read
