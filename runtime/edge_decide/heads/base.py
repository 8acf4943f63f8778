"""What every head is: its abilities, and a scorer that works in three stages."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import safetensors
from numpy.typing import NDArray

from edge_decide import limits
from edge_decide.abstention.evidence import Scores
from edge_decide.abstention.modes import KnownStates
from edge_decide.abstention.novelty import Topics
from edge_decide.abstention.scenes import KnownScenes
from edge_decide.abstention.thresholds import Calibration
from edge_decide.cache import Cache
from edge_decide.encoders.base import WIDTH
from edge_decide.encoders.picture import PictureEncoder
from edge_decide.encoders.spans import TextEncoder
from edge_decide.inputs.features import FeatureReader, Features
from edge_decide.inputs.history import History
from edge_decide.request.menu import Menu, Ordered
from edge_decide.request.request import Question
from edge_decide.vectors import Floats, State

Tensors = dict[str, NDArray[Any]]
T = TypeVar("T")
E = TypeVar("E")


class Scorer(ABC, Generic[T, E]):
    """A loaded head with its caches. `tokenize` hands `encode` a T, and that hands `score` an E."""

    blank: State = None
    """For a head with memory, the state that holds nothing."""

    @abstractmethod
    def tokenize(self, features: Features, question: Question) -> T:
        """Apply every limit, before anything is encoded."""

    @abstractmethod
    def encode(self, job: T) -> E:
        """The slow part, which needs no stream's state."""

    @abstractmethod
    def score(self, job: E, state: State) -> tuple[Ordered, Scores]:
        """The logits are in the menu's fixed order, so that the caller's order cannot count."""

    def is_quick(self, job: T) -> bool:
        """For a head with two stages, whether the first would settle it."""
        return False

    def with_own_caches(self) -> "Scorer[T, E]":
        """As warm as this one, and what either is asked pushes nothing out of the other's."""
        twin = copy.copy(self)
        for name, part in vars(self).items():
            if isinstance(part, Cache | Scorer):
                setattr(
                    twin, name, part.copy() if isinstance(part, Cache) else part.with_own_caches()
                )
        return twin

    def known_logits(self) -> tuple[float, ...]:
        """Its answers on made-up input, which a bundle stores and checks at load."""
        return ()


@dataclass(frozen=True)
class HeadParts:
    """What a bundle gives its head. Each is None where the bundle has none."""

    weights: Path | None
    has_reader: bool
    question: Menu | None
    learned: tuple[str, ...]
    calibration: Calibration
    topics: Topics
    states: KnownStates | None
    has_memory: bool
    history: History | None
    precision: str
    text: TextEncoder | None
    reader: FeatureReader | None
    pictures: PictureEncoder | None
    scenes: KnownScenes | None


@dataclass(frozen=True)
class Head:
    """Other code asks for these abilities, and never for a head's name."""

    load: Callable[[HeadParts], Scorer[Any, Any]]
    needs_encoder: bool = True
    reads_tokens: bool = False
    """Though it needs no encoder, it needs the tokenizer."""
    reads_facts: bool = False
    """It reads each fact by itself, and numbers as numbers. Any other reads them written out."""
    reads_pictures: bool = False
    has_backbone: bool = False
    """It reads them with a pretrained network, and is of no use without them."""
    has_fixed_options: bool = False
    """It knows options only by their ids, and reads none of their words or facts."""
    needs_labels: bool = True
    """Else it learns from normal running, and takes a far reading for a true one."""
    can_remember: bool = False
    has_default: bool = False
    """It answers with no training, and keeps the default model for options that are new to it."""
    most_options: int = limits.OPTIONS


def read_tensors(path: Path | None) -> Tensors:
    """One at a time, since an open file stays in memory beside the copies."""
    if path is None:
        return {}
    with safetensors.safe_open(path, "numpy") as file:
        names = file.keys()
    tensors = {}
    for name in names:
        with safetensors.safe_open(path, "numpy") as file:
            tensor = file.get_tensor(name)
        # On a 32-bit system, NumPy indexes only with its own integers.
        tensors[name] = tensor.astype(np.intp, copy=False) if tensor.dtype == np.int64 else tensor
    return tensors


def made_up_rows() -> Floats:
    """Eight rows that need no encoder. They are part of the bundle format."""
    return np.array(np.sin(np.arange(8 * WIDTH) ** 1.5) / 2, np.float32).reshape(8, WIDTH)
