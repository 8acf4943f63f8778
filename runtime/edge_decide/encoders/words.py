"""Short texts as directions, from a cache wherever it can answer."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from edge_decide import limits
from edge_decide.cache import MIB, Cache
from edge_decide.encoders.base import WIDTH
from edge_decide.encoders.spans import TextEncoder, windows_of
from edge_decide.encoders.tokenizer import Tokens, can_read
from edge_decide.inputs.features import Form
from edge_decide.vectors import Floats, direction


class Word(Struct, frozen=True):
    """One text, encoded."""

    direction: Floats
    tokens: int
    readable: bool


class Words:
    """Encodes texts, and remembers them."""

    def __init__(self, text: TextEncoder) -> None:
        self._text = text
        self.cache = Cache[str, Word](10 * MIB)

    def tokenize(self, forms: Sequence[Form]) -> dict[str, Word | Tokens]:
        found: dict[str, Word | Tokens] = {}
        total = 0
        for text in dict.fromkeys(text for form in forms for text in form.texts):
            word = found[text] = self.cache.get(text) or self._text.tokenizer.span([text])
            tokens = len(word) if isinstance(word, list) else word.tokens
            total += tokens
            if tokens > self._text.limits.situation:
                raise limits.exceeded("a text", tokens, "tokens", self._text.limits.situation)
            if total > limits.MENU_TOKENS:
                raise limits.exceeded("the request", total, "or more tokens", limits.MENU_TOKENS)
        return found

    def encode(self, texts: dict[str, Word | Tokens]) -> dict[str, Word]:
        return {
            text: self._encode(text, word) if isinstance(word, list) else word
            for text, word in texts.items()
        }

    def read(self, text: str) -> Word:
        return self.encode(self.tokenize([Form((text,))]))[text]

    def _encode(self, text: str, tokens: Tokens) -> Word:
        windows = windows_of(tokens, self._text.limits)
        towards = direction(self._text.rows(windows))
        word = Word(towards, len(tokens), can_read(self._text.tokenizer, windows))
        self.cache.put(text, word, towards.nbytes)
        return word


def row_of(form: Form, words: dict[str, Word]) -> Floats:
    if len(form.texts) == 1:
        return words[form.texts[0]].direction
    if not form.texts:
        return np.zeros(WIDTH, np.float32)
    return direction([np.array([words[text].direction for text in form.texts])])
