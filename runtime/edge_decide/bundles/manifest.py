"""A bundle's manifest: what its files are, and how to turn their output into decisions."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from edge_decide.abstention.thresholds import Calibration
from edge_decide.encoders.base import BACKENDS, NO_BACKEND
from edge_decide.encoders.picture import Vision
from edge_decide.encoders.spans import TokenLimits
from edge_decide.files import File
from edge_decide.heads import head_named
from edge_decide.heads.base import Head
from edge_decide.inputs.history import History
from edge_decide.inputs.schema import Schema
from edge_decide.request.menu import Menu

_INCIDENTAL = ("encoders", "known_answers", "made", "indexes", "inputs", "requires", "recipe")
"""The fields that a model's id does not hash."""

Input = Literal["text", "facts", "pictures"]


class Similarity(Struct, frozen=True):
    texts: tuple[str, str]
    cosine: float


class KnownAnswers(Struct, frozen=True):
    similarities: tuple[Similarity, ...] = ()
    logits: dict[str, tuple[float, ...]] = {}
    """By precision."""
    cosine_tolerance: float = 0.1  # int8 and fp32 differ by up to 0.04
    logit_tolerance: float = 0.01


class Recipe(Struct, frozen=True):
    """What `train` was given, so that `review` can train again."""

    data: tuple[str, ...]
    options: dict[str, Any]
    labels: int
    """How many lines of labels its journals had."""
    usual: dict[str, tuple[float, float]] = {}
    """Each reading's range in normal running, where a label says which rows those are."""


class Manifest(Struct, frozen=True, kw_only=True):
    format: int = 0
    inputs: tuple[Input, ...] = ()
    """What it reads. Only one that reads text carries a tokenizer, or an encoder."""
    requires: tuple[str, ...] = ()
    """What a release must know to run it. `Bundle.of` fills in these three."""
    head: str
    base: str = ""
    """The published model that the tokenizer and encoders come from."""
    tokenizer: File | None = None
    encoders: dict[str, File] = {}
    """By back end."""
    weights: File | None = None
    """What the head learned from the user's rows."""
    reader: str | UnsetType = UNSET
    """It uses the release's reader: this one, when it was made. Else `text` has plain cosine."""
    general: File | None = None
    """Formats 2 to 5 had the default model's weights here. Only earlier releases read them."""
    experience: File | None = None
    """The topics, and the hashed situations and negations, that training met."""
    limits: TokenLimits = TokenLimits()
    calibration: Calibration
    question: Menu | None = None
    learned: tuple[str, ...] = ()
    """The ids of the options, and the yes/no questions, that the head has weights for."""
    schema: Schema | None = None
    memory: Literal["gru"] | UnsetType = UNSET
    vision: Vision | UnsetType = UNSET
    history: History | UnsetType = UNSET
    known_answers: KnownAnswers = KnownAnswers()
    made: dict[str, Any] = {}
    recipe: Recipe | UnsetType = UNSET
    indexes: tuple[str, ...] | UnsetType = UNSET
    """The option of each index, where an earlier model's indexes are kept."""

    def __post_init__(self) -> None:
        head = self.abilities
        parts = [self.base, self.tokenizer, self.encoders][: 2 if head.reads_tokens else 3]
        if (head.needs_encoder or head.reads_tokens or any(parts)) and not all(parts):
            raise ValueError("to read text, it needs a base, a tokenizer and an encoder")
        if not self.encoders.keys() <= BACKENDS.keys():
            raise ValueError(f"its encoders may be for {' or '.join(BACKENDS)}, and no other")
        if self.weights is None and not head.has_default:
            raise ValueError(f"a {self.head} head needs weights")
        if self.schema is None and head.reads_facts:
            raise ValueError(f"a {self.head} head needs a schema")

    @property
    def abilities(self) -> Head:
        return head_named(self.head)

    @property
    def has_memory(self) -> bool:
        return bool(self.memory or self.history or (self.vision and self.vision.memory))

    @property
    def order(self) -> tuple[str, ...]:
        """The ids that an index into the trained question counts in."""
        return self.indexes or (self.question.answers if self.question else ())

    @property
    def own_backend(self) -> str:
        return next(iter(self.encoders), NO_BACKEND)

    @property
    def files(self) -> list[File]:
        optional = [self.weights, self.general, self.experience]
        optional += self.vision.files if self.vision else []
        return [*filter(None, [self.tokenizer, *dict.fromkeys(self.encoders.values()), *optional])]


def to_fields(manifest: Manifest) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(manifest)
    return fields


def checksum(fields: Mapping[str, Any]) -> str:
    """Taken from the stored fields, not the types, so that it outlives changes to the types."""
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def model_id(fields: Mapping[str, Any]) -> str:
    """A short hash of what decides the answers, the same for a model and its exported copy."""
    return checksum({name: value for name, value in fields.items() if name not in _INCIDENTAL})[:12]


def with_incidentals(stored: Mapping[str, Any], manifest: Manifest) -> dict[str, Any]:
    """The stored fields, but those that do not name the model as the manifest has them now."""
    now = to_fields(manifest)
    fields = {**stored, **{name: now.get(name) for name in _INCIDENTAL}}
    return {name: value for name, value in fields.items() if name in now or name not in _INCIDENTAL}
