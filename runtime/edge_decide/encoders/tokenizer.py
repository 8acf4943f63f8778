"""Text to tokens. Nothing here pads or cuts, and a literal "[SEP]" is never a control token."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

import msgspec

from edge_decide.encoders.wordpiece import WordPiece
from edge_decide.errors import require

Tokens = list[int]


class Tokenizer(Protocol):
    unknown: int
    size: int

    def span(self, texts: Iterable[str]) -> Tokens:
        """`[CLS]`, then each text followed by `[SEP]`."""


def open_tokenizer(path: Path) -> Tokenizer:
    """Of a `tokenizer.json`. Raises ValueError for a damaged one."""
    data = path.read_bytes()
    try:
        return WordPiece(data)
    except (msgspec.ValidationError, KeyError):
        return _Library(data)
    except msgspec.DecodeError as error:
        raise ValueError(error) from None


def can_read(tokenizer: Tokenizer, spans: list[Tokens]) -> bool:
    """Unknown tokens are all one token, so any two texts made of them would seem to match."""
    unknown = sum([span.count(tokenizer.unknown) for span in spans])
    return 2 * unknown < sum(map(len, spans)) - 2  # less [CLS] and [SEP]


def as_plain_text(tokenizer_json: bytes) -> Any:
    """The `tokenizers` package's own, set so that it neither pads, cuts nor obeys a text."""
    require("tokenizers", "tokenizers", "this model's tokenizer")
    import tokenizers

    try:
        inner = tokenizers.Tokenizer.from_buffer(tokenizer_json)
    except Exception as error:  # it raises nothing narrower
        raise ValueError(error) from None
    inner.no_padding()
    inner.no_truncation()
    inner.encode_special_tokens = True
    return inner


class _Library:
    """Any kind that the `tokenizers` package reads."""

    def __init__(self, tokenizer_json: bytes) -> None:
        self._inner = as_plain_text(tokenizer_json)
        added = self._inner.get_added_tokens_decoder()
        self._control = {number for number, token in added.items() if token.special}
        unknown = [n for n in self._control if added[n].content.lower() in ("[unk]", "<unk>")]
        if len(around := self._inner.encode("").ids) != 2 or not unknown:
            raise ValueError("it lacks a token for the start, the end or the unknown")
        (self._cls, self._sep), self.unknown = around, unknown[0]
        self.size = self._inner.get_vocab_size()

    def span(self, texts: Iterable[str]) -> Tokens:
        tokens = [self._cls]
        for text in texts:
            # A Unigram vocabulary has "</s>" as an ordinary piece too.
            pieces = self._inner.encode(text, add_special_tokens=False).ids
            tokens += [self.unknown if piece in self._control else piece for piece in pieces]
            tokens.append(self._sep)
        return tokens
