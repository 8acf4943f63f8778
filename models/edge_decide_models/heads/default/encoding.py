"""Cases through the encoder and a head, with each text encoded once."""

from functools import cache, lru_cache
from typing import Any, Generic, TypeVar

from edge_decide.bundles import stock
from edge_decide.bundles.backends import open_encoder
from edge_decide.encoders import spans
from edge_decide.encoders.base import DEFAULT_BACKEND
from edge_decide.encoders.spans import TextEncoder
from edge_decide.encoders.tokenizer import Tokens, open_tokenizer
from edge_decide.heads.span_scorer import SpanHead
from edge_decide.request.menu import Menu
from edge_decide.vectors import Floats, direction
from edge_decide_models.heads.default.cases import Case

_Head = TypeVar("_Head", bound=SpanHead[Any, Any, Any])


class CachingEncoder:
    def __init__(self) -> None:
        self.text = TextEncoder(
            stock.BASE,
            open_tokenizer(stock.fetch(stock.TOKENIZER)),
            open_encoder(DEFAULT_BACKEND, *stock.encoder(DEFAULT_BACKEND), threads=1),
            spans.TokenLimits(),
        )
        self._encoded: dict[str, tuple[list[Tokens], list[Floats]]] = {}

    def encode(self, text: str) -> tuple[list[Tokens], list[Floats]]:
        if text not in self._encoded:
            windows = self.text.situation_windows(text)
            rows = [block.copy() for block in self.text.rows(windows)]
            self._encoded[text] = windows, rows
        return self._encoded[text]

    def direction(self, text: str) -> Floats:
        """The rows are not kept, since tuning asks this of many thousands of texts."""
        return direction(self.text.rows(self.text.situation_windows(text)))


class HeadReader(Generic[_Head]):
    def __init__(self, head: _Head, encoder: CachingEncoder) -> None:
        self.head, self._encoder = head, encoder
        self._option = cache(self._read_option)
        self._menu = lru_cache(256)(self._read_menu)

    def both(self, case: Case) -> tuple[Any, Any]:
        """Its situation and its menu, as the head has read them."""
        encoded = self._encoder.encode(case.situation)
        return self.head.read_situation(case.situation, *encoded), self._menu(case.menu)

    def _read_menu(self, menu: Menu) -> Any:
        return self.head.read_menu(menu, list(map(self._option, self.head.wordings(menu))))

    def _read_option(self, wording: spans.Wording) -> Any:
        [(text,)] = wording
        return self.head.read_option(wording, *self._encoder.encode(text))
