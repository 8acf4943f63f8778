"""The core: a model, a request and a stream's state give a decision and the next state."""

import copy
import math
from typing import Generic, NewType, TypeVar

from msgspec import Struct, structs

from edge_decide.abstention.evidence import Evidence, Scores
from edge_decide.abstention.negations import is_negated_anew
from edge_decide.abstention.verdict import make_decision
from edge_decide.bundles.loader import ModelPath, Parts, find_bundle, load
from edge_decide.encoders.picture import refuse_frames
from edge_decide.errors import ModelError
from edge_decide.heads.base import Scorer
from edge_decide.inputs.features import Features, read_whole
from edge_decide.request.decision import Decision
from edge_decide.request.menu import Menu
from edge_decide.request.request import Request
from edge_decide.vectors import State

Tokenized = NewType("Tokenized", object)
Encoded = NewType("Encoded", object)
"""Each head has types of its own for these. The model only keeps the two apart."""
_Stage = TypeVar("_Stage", Tokenized, Encoded)


class Job(Struct, Generic[_Stage], frozen=True):
    request: Request
    features: Features
    stage: _Stage


class Model:
    """Thread-safe, and unchanging but for its caches, which never change an answer."""

    def __init__(self, parts: Parts) -> None:
        self.manifest, self.id, self.text = parts.manifest, parts.id, parts.given.text
        self.scorer: Scorer[Tokenized, Encoded] = parts.scorer
        self.check = parts.check
        self._reader, self._pictures = parts.given.reader, parts.given.pictures
        self._repeats, self._negations = parts.repeats, parts.negations
        self._guard = parts.guard

    def count_tokens(self, text: str) -> int:
        return len(self.text.tokenizer.span([text])) if self.text else 0

    def with_own_caches(self) -> "Model":
        twin = copy.copy(self)
        twin.scorer = self.scorer.with_own_caches()
        return twin

    def step(self, request: Request, state: State) -> tuple[Decision, State]:
        return self.advance(self.encode(self.tokenize(request)), state)

    def decide(self, request: Request) -> Decision:
        """One step outside any stream."""
        return self.step(request, None)[0]

    def tokenize(self, request: Request) -> Job[Tokenized]:
        situation, frames = request.situation, request.frames
        if frames and not self._pictures:
            raise refuse_frames()
        reader = self._reader
        features = reader.situation(situation, bool(frames)) if reader else read_whole(situation)
        if self._pictures:
            self._pictures.look(frames, situation, features)
        if history := self.manifest.history:
            features.time = history.time_of(request)
        return Job(request, features, self.scorer.tokenize(features, request.question))

    def encode(self, job: Job[Tokenized]) -> Job[Encoded]:
        return Job(job.request, job.features, self.scorer.encode(job.stage))

    def advance(self, job: Job[Encoded], state: State) -> tuple[Decision, State]:
        return self.conclude(job, self.weigh(job, state), state)

    def conclude(
        self, job: Job[Encoded], evidence: Evidence, state: State
    ) -> tuple[Decision, State]:
        """A bad reading leaves no mark on the state, and a lost state stays lost until a reset."""
        decision = make_decision(job.request, evidence, self.manifest.calibration, self.id)
        if evidence.lacks_memory or self.scorer.blank is None:
            return decision, None
        if not (decision.bad_facts or evidence.scores.state is None):
            return decision, evidence.scores.state
        return decision, self.scorer.blank if job.request.reset else state

    def as_read(self, request: Request) -> Request:
        """With each burst of samples replaced by the measures that the model reads of it."""
        reader = self._reader
        return (
            structs.replace(request, situation=reader.summarized(request.situation))
            if reader
            else request
        )

    def _may_begin(self, request: Request) -> bool:
        """A history is only a help, so it can begin anywhere. A policy's memory cannot."""
        return request.reset or bool(self.manifest.history and request.stream is not None)

    def evidence(self, request: Request, state: State = None) -> Evidence:
        return self.weigh(self.encode(self.tokenize(request)), state)

    def weigh(self, job: Job[Encoded], state: State = None) -> Evidence:
        menu, scores = self.scorer.score(job.stage, None if job.request.reset else state)
        if not math.isfinite(sum(scores.logits)):
            raise ModelError("bad_bundle", "the head's arithmetic overflowed. Train it again")
        features, heard = job.features, self._negations
        return Evidence(
            features,
            menu,
            scores,
            self._repeats.find(features, menu.sorted) if self._repeats else None,
            scores.state is not None and state is None and not self._may_begin(job.request),
            heard is not None and is_negated_anew(heard, features, menu.sorted, scores),
            self._is_objected_to(features, menu.sorted, scores),
        )

    def _is_objected_to(self, features: Features, menu: Menu, scores: Scores) -> bool:
        is_the_defaults = scores.min_confidence is not None  # and so has had its reading
        if not self._guard or menu.type != "choice" or is_the_defaults:
            return False
        best = menu.options[scores.logits.index(max(scores.logits))]
        return self._guard.objects(features.text, best)


def load_model(path: ModelPath = None, backend: str | None = None, threads: int = 1) -> Model:
    if not isinstance(threads, int) or threads < 1:
        raise ValueError(f"threads must be a whole number from 1, not {threads!r}")
    return Model(load(find_bundle(path, backend), backend, threads))
