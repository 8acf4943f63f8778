"""What every trainer is: it encodes the rows once, and then fits any part of them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from edge_decide import limits
from edge_decide.abstention.evidence import Scores
from edge_decide.encoders.base import WIDTH
from edge_decide.encoders.picture import PictureEncoder, Vision
from edge_decide.encoders.spans import TextEncoder, TokenLimits
from edge_decide.heads.base import Tensors
from edge_decide.heads.fixed import Openings
from edge_decide.inputs.blank_pictures import has_grey
from edge_decide.inputs.features import FeatureReader, Features
from edge_decide.vectors import Floats, Indexes
from edge_decide_models.data.records import Note
from edge_decide_models.data.rows import Row
from edge_decide_models.heads.matrix import Matrix
from edge_decide_models.parallel import on_every_core

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class TrainingSet:
    rows: Sequence[Row]
    features: Sequence[Features]
    """Of each row's situation, as the device will read it."""
    learned: tuple[str, ...]
    """The options and yes/no questions that get weights of their own."""
    reader: FeatureReader | None
    text: TextEncoder
    seed: int
    epochs: int | None
    note: Note
    word_vectors: NDArray[np.uint8] | None = None
    """The stock encoder's, where the tokens are its own."""

    def each(self) -> Iterable[tuple[Row, Features]]:
        pairs = zip(self.rows, self.features, strict=True)
        return tqdm(pairs, "encoding", len(self.rows), unit="row", disable=None, leave=False)


@dataclass(frozen=True)
class Fit:
    """What was learned, by `train` or from a simulator."""

    weights: Tensors
    directions: Floats = field(default_factory=lambda: np.zeros((0, WIDTH), np.float32))
    """Of the free text that it was fitted on."""
    has_memory: bool = False
    states: Tensors = field(default_factory=dict)
    """The combinations of readings that it met."""
    vision: Vision | None = None
    looks: Floats | None = None
    """With `vision`, the plain pictures that are familiar."""
    scenes: Tensors = field(default_factory=dict)
    """And what all its pictures were like."""


class Trainer(ABC):
    even_odds = 0.0
    """The `Scores.fit` at which an option is as likely right as wrong."""
    knows_new_options = False
    has_two_stages = False
    token_limits: TokenLimits | None = None
    """In place of the base bundle's."""

    def __init__(self, data: TrainingSet) -> None:
        self._data = data

    @abstractmethod
    def fit(self, rows: Sequence[int], scratch: Path) -> Fit:
        """On the rows with these indexes. Any files of its own go into `scratch`."""

    @classmethod
    def learned_ids(cls, rows: Sequence[Row]) -> tuple[str, ...]:
        """The options and questions that recur. The commonest are kept, if there are too many."""
        offers = count_offers(rows)
        ranked = sorted(
            (each for each in offers if offers[each] > 1), key=lambda each: (-offers[each], each)
        )
        return tuple(sorted(ranked[: limits.OPTIONS]))


@dataclass(frozen=True)
class Validation:
    """Rows as a fit that had not seen them judged them."""

    method: str
    rows: Indexes
    folds: Indexes
    groups: Indexes
    """The promised precision must hold in each of these, since the next run may be like it."""
    scores: list[Scores]
    remarks: list[str]


class LogTrainer(ABC):
    """For a head that learns from whole columns, of logs that are too long to go row by row."""

    def __init__(self, matrix: Matrix, seed: int) -> None:
        self._matrix, self._seed = matrix, seed

    @abstractmethod
    def fit(self, progress: Callable[[float], object]) -> tuple[Fit, Validation]:
        """`progress` is told each share of the work as that is done."""


@dataclass(frozen=True)
class Album:
    """Rows with pictures, for a head on a backbone."""

    rows: Sequence[Row]
    features: Sequence[Features]
    offers: Sequence[Openings]
    """These three have an entry for each row."""
    folds: Sequence[Indexes]
    """The rows that each trial leaves out."""
    learned: tuple[str, ...]
    reader: FeatureReader
    pictures: PictureEncoder
    most_views: int
    seed: int


class AlbumTrainer(ABC):
    def __init__(self, album: Album) -> None:
        self._album = album
        self.reads_grey = has_grey(each for row in album.features for each in row.pictures)
        self.remarks: list[str] = []

    @abstractmethod
    def fit(self) -> tuple[Tensors, list[Scores]]:
        """With each row's scores from a fit that had not seen it."""

    def _each(self, work: Callable[[int], _Result]) -> list[_Result]:
        count = len(self._album.rows)
        done = on_every_core(work, range(count))
        return list(tqdm(done, "looking", count, unit="picture", disable=None, leave=False))


AnyTrainer = type[Trainer] | type[LogTrainer] | type[AlbumTrainer]


def count_offers(rows: Sequence[Row]) -> Counter[str]:
    offers = Counter[str]()
    for menu, uses in Counter(row.menu for row in rows).items():
        offers.update(dict.fromkeys(menu.learned_ids, uses))
    return offers
