"""The core: a model, a request and a stream's state give a decision and the next state."""

import math

import numpy as np
from msgspec import Struct

from edge_decide import limits, spans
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


class EncodedSituation(Struct, frozen=True):
    vectors: Floats
    readable: bool


class EncodedOption(Struct, frozen=True):
    vector: Floats
    tokens: int


class TokenizedMenu(Struct, frozen=True):
    menu: Menu
    options: list[tuple[Wording, EncodedOption | list[Tokens]]]


class EncodedMenu(Struct, frozen=True):
    menu: Menu
    options: Floats
    """Sorted by id: a row's place in a matrix can change how its sums round."""
    places: list[int]
    """Where each of the menu's options is in `options`."""


class Tokenized(Struct, frozen=True):
    """A request that has passed every limit. A part that was cached is already encoded."""

    request: Request
    situation: EncodedSituation | list[Tokens]
    menu: EncodedMenu | TokenizedMenu


class Encoded(Struct, frozen=True):
    request: Request
    situation: EncodedSituation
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
        self.option_cache = Cache[Wording, EncodedOption](10 * _MIB)
        self.menu_cache = Cache[Question, EncodedMenu](3 * _MIB)
        self.situation_cache = Cache[str, EncodedSituation](3 * _MIB)

    def step(self, request: Request, state: State) -> tuple[Decision, State]:
        return self.score(self.encode(self.tokenize(request))), state

    def decide(self, request: Request) -> Decision:
        """One step outside any stream."""
        return self.step(request, None)[0]

    def tokenize(self, request: Request) -> Tokenized:
        menu = self.menu_cache.get(request.question) or self._tokenize_menu(request.question)
        text = request.situation.text
        situation = self.situation_cache.get(text) or spans.situation_windows(
            text, self.tokenizer, self.manifest.limits
        )
        return Tokenized(request, situation, menu)

    def encode(self, job: Tokenized) -> Encoded:
        situation, menu = job.situation, job.menu
        if isinstance(menu, TokenizedMenu):
            menu = self._encode_menu(menu)
            self.menu_cache.put(job.request.question, menu, menu.options.nbytes)
        if isinstance(situation, list):
            vectors = self.head.situation_vectors(spans.window_rows(situation, self.encoder))
            situation = EncodedSituation(vectors, self.tokenizer.can_read(situation))
            self.situation_cache.put(job.request.situation.text, situation, vectors.nbytes)
        return Encoded(job.request, situation, menu)

    def score(self, job: Encoded) -> Decision:
        logits, readable = self.logits(job), job.situation.readable
        calibration = self.manifest.calibration
        return conclude(job.request, job.menu.menu, logits, readable, calibration, self.id)

    def logits(self, job: Encoded) -> list[float]:
        """One per answer, in the menu's order."""
        by_id: list[float] = self.head.logits(job.situation.vectors, job.menu.options).tolist()
        if not math.isfinite(sum(by_id)):
            raise ModelError("bad_bundle", "the head's arithmetic overflowed. Train it again")
        if job.menu.menu.type == "yesno":
            return [*by_id, 0.0]  # a softmax against zero is the sigmoid
        return [by_id[place] for place in job.menu.places]

    def _tokenize_menu(self, question: Question) -> TokenizedMenu:
        menu = complete(question, self.manifest.question)
        options, tokens = [], 0
        for index, wording in enumerate(self.head.wordings(menu)):
            what = f"option {index}" if menu.options else "the question"
            part = self.option_cache.get(wording) or spans.option_spans(
                wording, what, self.tokenizer, self.manifest.limits
            )
            options.append((wording, part))
            # Cached ones count too, so that a refusal does not depend on the cache.
            tokens += sum(map(len, part)) if isinstance(part, list) else part.tokens
            if tokens > limits.MENU_TOKENS:
                raise limits.exceeded(
                    "the list of options", tokens, "or more tokens", limits.MENU_TOKENS
                )
        return TokenizedMenu(menu, options)

    def _encode_menu(self, job: TokenizedMenu) -> EncodedMenu:
        vectors = [
            self._encode_option(wording, part) if isinstance(part, list) else part.vector
            for wording, part in job.options
        ]
        order = sorted(range(len(vectors)), key=job.menu.answers.__getitem__)
        places = sorted(range(len(order)), key=order.__getitem__)
        return EncodedMenu(job.menu, np.array([vectors[index] for index in order]), places)

    def _encode_option(self, wording: Wording, tokens: list[Tokens]) -> Floats:
        rows = [self.encoder.encode(span, self.head.option_token_type) for span in tokens]
        vector = self.head.option_vector(rows)
        self.option_cache.put(wording, EncodedOption(vector, sum(map(len, tokens))), vector.nbytes)
        return vector
