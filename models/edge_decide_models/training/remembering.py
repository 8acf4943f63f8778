"""A held-out text is encoded to fit on, and again to be tried. This saves the second pass."""

from collections.abc import Iterable
from dataclasses import replace

from edge_decide.cache import MIB, Cache
from edge_decide.encoders.spans import TextEncoder
from edge_decide.encoders.tokenizer import Tokens
from edge_decide.vectors import Floats


class _RememberingEncoder:
    def __init__(self, text: TextEncoder, wanted: Iterable[str]) -> None:
        self._text, self._rows = text, Cache[str, Floats](100 * MIB)
        self._wanted = {f"{text.tokenizer.span([each])} 0" for each in wanted}

    def encode(self, tokens: Tokens, token_type: int) -> Floats:
        if (rows := self._rows.get(key := f"{tokens} {token_type}")) is None:
            rows = self._text.encode(tokens, token_type)
            if key in self._wanted:
                self._rows.put(key, rows, rows.nbytes)
        return rows.copy()


def remembering(text: TextEncoder, wanted: Iterable[str]) -> TextEncoder:
    return replace(text, encoder=_RememberingEncoder(text, wanted))
