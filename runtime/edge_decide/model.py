"""The core: a model, a request and a stream's state give a decision and the next state."""

import math

import numpy as np
from msgspec import Struct

from edge_decide import spans
from edge_decide.cache import Cache
from edge_decide.calibration import conclude
from edge_decide.decision import Decision
from edge_decide.encoder import Encoder
from edge_decide.errors import ModelError
from edge_decide.heads import Head
from edge_decide.manifest import Manifest
from edge_decide.menu import Menu, complete
from edge_decide.onnx_session import Floats
from edge_decide.request import Question, Request
from edge_decide.spans import Wording
from edge_decide.tokenizer import Tokenizer, Tokens

State = Floats | None
"""What a model remembers of a stream. Neither head has memory, so they hand it back unchanged."""

_MIB = 1024 * 1024


class TokenizedMenu(Struct, frozen=True):
    menu: Menu
    options: list[tuple[Wording, Floats | list[Tokens]]]
    """For each option, its cached vector or the tokens to encode."""


class EncodedMenu(Struct, frozen=True):
    menu: Menu
    options: Floats
    """Sorted by id: a row's place in a matrix can change how its sums round."""
    places: list[int]
    """Where each of the menu's options is in `options`."""


class Tokenized(Struct, frozen=True):
    """A request that has passed every limit. A part that was cached is already encoded."""

    request: Request
    situation: Floats | list[Tokens]
    menu: EncodedMenu | TokenizedMenu


class Encoded(Struct, frozen=True):
    request: Request
    situation: Floats
    menu: EncodedMenu


class Model:
    """Thread-safe, and unchanging but for its caches, which never change an answer."""

    def __init__(
        self, manifest: Manifest, model_id: str, tokenizer: Tokenizer, encoder: Encoder, head: Head
    ) -> None:
        self.manifest = manifest
        self.id = model_id
        self.tokenizer = tokenizer
        self.encoder = encoder
        self.head = head
        # Apart, so that a stream of fresh situations cannot push the options out.
        self.option_cache = Cache[Wording, Floats](10 * _MIB)
        self.menu_cache = Cache[Question, EncodedMenu](3 * _MIB)
        self.situation_cache = Cache[str, Floats](3 * _MIB)

    def step(self, request: Request, state: State) -> tuple[Decision, State]:
        return self.score(self.encode(self.tokenize(request))), state

    def decide(self, request: Request) -> Decision:
        """One step outside any stream."""
        return self.step(request, None)[0]

    def tokenize(self, request: Request) -> Tokenized:
        menu = self.menu_cache.get(request.question) or self._tokenize_menu(request.question)
        text = request.situation.text
        cached = self.situation_cache.get(text)
        if cached is not None:
            return Tokenized(request, cached, menu)
        windows = spans.situation_windows(text, self.tokenizer, self.manifest.limits)
        return Tokenized(request, windows, menu)

    def encode(self, job: Tokenized) -> Encoded:
        situation, menu = job.situation, job.menu
        if isinstance(menu, TokenizedMenu):
            menu = self._encode_menu(menu)
            self.menu_cache.put(job.request.question, menu, menu.options.nbytes)
        if isinstance(situation, list):
            situation = self.head.situation_vectors(spans.window_rows(situation, self.encoder))
            self.situation_cache.put(job.request.situation.text, situation, situation.nbytes)
        return Encoded(job.request, situation, menu)

    def score(self, job: Encoded) -> Decision:
        menu = job.menu.menu
        return conclude(job.request, menu, self.logits(job), self.manifest.calibration, self.id)

    def logits(self, job: Encoded) -> list[float]:
        """One per answer, in the menu's order."""
        by_id: list[float] = self.head.logits(job.situation, job.menu.options).tolist()
        if not math.isfinite(sum(by_id)):
            raise ModelError("bad_bundle", "the head's arithmetic overflowed. Train it again")
        if job.menu.menu.type == "yesno":
            return [*by_id, 0.0]  # a softmax against zero is the sigmoid
        return [by_id[place] for place in job.menu.places]

    def _tokenize_menu(self, question: Question) -> TokenizedMenu:
        menu = complete(question, self.manifest.question)
        options = []
        for index, wording in enumerate(self.head.wordings(menu)):
            part: Floats | list[Tokens] | None = self.option_cache.get(wording)
            if part is None:
                what = f"option {index}" if menu.options else "the question"
                part = spans.option_spans(wording, what, self.tokenizer, self.manifest.limits)
            options.append((wording, part))
        return TokenizedMenu(menu, options)

    def _encode_menu(self, job: TokenizedMenu) -> EncodedMenu:
        vectors = [
            self._encode_option(wording, part) if isinstance(part, list) else part
            for wording, part in job.options
        ]
        order = sorted(range(len(vectors)), key=job.menu.answers.__getitem__)
        places = sorted(range(len(order)), key=order.__getitem__)
        return EncodedMenu(job.menu, np.array([vectors[index] for index in order]), places)

    def _encode_option(self, wording: Wording, tokens: list[Tokens]) -> Floats:
        rows = [self.encoder.encode(span, self.head.option_token_type) for span in tokens]
        vector = self.head.option_vector(rows)
        self.option_cache.put(wording, vector, vector.nbytes)
        return vector
