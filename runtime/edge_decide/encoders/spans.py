"""How text is laid out for the encoder. A span or window attends only to itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct

from edge_decide import limits
from edge_decide.encoders.base import POSITIONS, Encoder
from edge_decide.encoders.tokenizer import Tokenizer, Tokens
from edge_decide.errors import RequestError
from edge_decide.request.facts import facts_text
from edge_decide.request.request import Option, empty_situation
from edge_decide.vectors import Floats

Span = tuple[str, ...]
"""Texts that are encoded together, with `[SEP]` between them."""

Wording = tuple[Span, ...]
"""Every span that a head reads for one option. Its vector is cached under this."""

_Positions = Annotated[int, Meta(gt=0, le=POSITIONS)]


class TokenLimits(Struct, frozen=True):
    """Counts include `[CLS]` and `[SEP]`."""

    situation: int = 8192
    option: _Positions = 256
    window: _Positions = 256
    overlap: Annotated[int, Meta(ge=0)] = 32

    def __post_init__(self) -> None:
        if self.overlap >= self.window:
            raise ValueError("windows must be longer than their overlap")


def option_text(option: Option) -> str:
    if not option.facts:
        return option.text
    return f"{option.text}; {facts_text(option.facts)}"


def windows_of(tokens: Tokens, most: TokenLimits) -> list[Tokens]:
    starts = range(0, max(len(tokens) - most.overlap, 1), most.window - most.overlap)
    return [tokens[start : start + most.window] for start in starts]


@dataclass(frozen=True)
class TextEncoder:
    """All that turns a model's texts into rows."""

    base: str
    """The published model that it comes from."""
    tokenizer: Tokenizer
    encoder: Encoder | None
    limits: TokenLimits

    def situation_windows(self, text: str) -> list[Tokens]:
        tokens = self.tokenizer.span([text])
        if len(tokens) > self.limits.situation:
            raise limits.exceeded("the situation", len(tokens), "tokens", self.limits.situation)
        if len(tokens) == 2:  # [CLS] and [SEP] around nothing but control characters
            raise empty_situation()
        return windows_of(tokens, self.limits)

    def option_spans(self, wording: Wording, what: str) -> list[Tokens]:
        spans = [self.tokenizer.span(span) for span in wording]
        if len(spans[0]) == 1 + len(wording[0]):  # nothing but [CLS] and each [SEP]
            raise RequestError("bad_request", f"{what} has no visible text. Give it some")
        if (longest := max(map(len, spans))) > self.limits.option:
            raise limits.exceeded(what, longest, "tokens", self.limits.option)
        return spans

    def encode(self, tokens: Tokens, token_type: int) -> Floats:
        assert self.encoder
        return self.encoder.encode(tokens, token_type)

    def rows(self, windows: list[Tokens]) -> Iterator[Floats]:
        """One window at a time, so that a head which pools them never holds them all."""
        return (self.encode(window, token_type=0) for window in windows)
