"""The states that a model with memory keeps, one for each named stream."""

import threading
import time
from collections import OrderedDict
from hashlib import blake2b

import msgspec
from msgspec import Struct, structs

from edge_decide import limits
from edge_decide.model import Model
from edge_decide.request.decision import Decision
from edge_decide.request.request import Request
from edge_decide.vectors import State


class _Stream(Struct, frozen=True):
    state: State
    before: State
    """The last request's own state, from which a retry is answered again."""
    last: bytes | None
    """A hash of that request, if a retry of it could be known."""


class Streams:
    """Thread-safe. Past the limit, the stream that was idle longest is forgotten."""

    def __init__(self) -> None:
        self._held: OrderedDict[bytes, _Stream] = OrderedDict()
        self._model = ""
        self._lock = threading.Lock()

    def decide(self, model: Model, request: Request) -> Decision:
        """A retry is its stream's last request again, with the same id."""
        if request.stream is None or not model.manifest.has_memory:
            if self._held:
                with self._lock:
                    self._follow(model)
            return model.step(request, None)[0]
        this = None if request.id is None else _hash(structs.replace(request, time=None))
        if request.time is None and model.manifest.history:
            request = structs.replace(request, time=time.monotonic())
        job, name = model.encode(model.tokenize(request)), _hash(request.stream)
        with self._lock:
            self._follow(model)
            before = None
            if held := self._held.get(name):
                before = held.before if this and this == held.last else held.state
            decision, state = model.advance(job, before)
            if state is not None:
                self._held[name] = _Stream(state, before, this)
                self._held.move_to_end(name)
            if len(self._held) > limits.STREAMS:
                self._held.popitem(last=False)
        return decision

    def before_last(self, stream: str | None) -> State:
        """The state that the stream's last request was answered from."""
        held = None if stream is None else self._held.get(_hash(stream))
        return held.before if held else None

    def _follow(self, model: Model) -> None:
        """A state means nothing to another model, and after a rollback it has missed steps."""
        if model.id != self._model:
            self._model = model.id
            self._held.clear()


def _hash(value: object) -> bytes:
    """So that a long name or request takes no more room than a short one."""
    return blake2b(msgspec.json.encode(value), digest_size=16).digest()
