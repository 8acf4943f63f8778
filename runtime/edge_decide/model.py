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
from edge_decide.request import Request
from edge_decide.spans import Wording
from edge_decide.tokenizer import Tokenizer, Tokens

State = Floats | None
"""What a model remembers of a stream. Neither head has memory, so they hand it back unchanged."""

OPTION_CACHE_BYTES = 12 * 1024 * 1024  # holds the largest menu allowed
SITUATION_CACHE_BYTES = 4 * 1024 * 1024


class Tokenized(Struct, frozen=True):
    """A request that has passed every limit. Each part is cached vectors, or tokens to encode."""

    request: Request
    menu: Menu
    situation: Floats | list[Tokens]
    options: list[tuple[Wording, Floats | list[Tokens]]]


class Encoded(Struct, frozen=True):
    request: Request
    menu: Menu
    situation: Floats
    options: list[Floats]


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
        self.option_cache = Cache(OPTION_CACHE_BYTES)
        self.situation_cache = Cache(SITUATION_CACHE_BYTES)

    def step(self, request: Request, state: State) -> tuple[Decision, State]:
        return self.score(self.encode(self.tokenize(request))), state

    def decide(self, request: Request) -> Decision:
        """One step outside any stream."""
        return self.step(request, None)[0]

    def tokenize(self, request: Request) -> Tokenized:
        menu = complete(request.question, self.manifest.question)
        most = self.manifest.limits
        situation: Floats | list[Tokens] | None
        [situation] = self.situation_cache.get([request.situation.text])
        if situation is None:
            situation = spans.situation_windows(request.situation, self.tokenizer, most)
        wordings = self.head.wordings(menu)
        options: list[tuple[Wording, Floats | list[Tokens]]] = []
        for index, cached in enumerate(self.option_cache.get(wordings)):
            wording = wordings[index]
            if cached is None:
                what = f"option {index}" if menu.options else "the question"
                options.append((wording, spans.option_spans(wording, what, self.tokenizer, most)))
            else:
                options.append((wording, cached))
        return Tokenized(request, menu, situation, options)

    def encode(self, job: Tokenized) -> Encoded:
        options = [
            self._encode_option(wording, part) if isinstance(part, list) else part
            for wording, part in job.options
        ]
        situation = job.situation
        if isinstance(situation, list):
            situation = self.head.situation_vectors(spans.situation_rows(situation, self.encoder))
            self.situation_cache.put(job.request.situation.text, situation)
        return Encoded(job.request, job.menu, situation, options)

    def score(self, job: Encoded) -> Decision:
        logits = self.logits(job)
        if not all(map(math.isfinite, logits)):
            raise ModelError("bad_bundle", "the head's arithmetic overflowed. Train it again")
        return conclude(job.request, job.menu, logits, self.manifest.calibration, self.id)

    def logits(self, job: Encoded) -> list[float]:
        """One per answer, in the menu's order."""
        if job.menu.type == "yesno":  # a softmax against zero is the sigmoid
            return [self.head.logits(job.situation, np.array(job.options)).item(), 0.0]
        # A row's place in a matrix can change how its sums round, so the place follows the id.
        order = sorted(range(len(job.options)), key=job.menu.answers.__getitem__)
        in_order = self.head.logits(job.situation, np.array([job.options[i] for i in order]))
        logits = [0.0] * len(order)
        for index, logit in zip(order, in_order.tolist(), strict=True):
            logits[index] = logit
        return logits

    def _encode_option(self, wording: Wording, tokens: list[Tokens]) -> Floats:
        rows = [self.encoder.encode(span, self.head.option_token_type) for span in tokens]
        vector = self.head.option_vector(rows)
        self.option_cache.put(wording, vector)
        return vector
