"""Arrays of numbers, and the directions and cosines that texts are compared by."""

import math
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

Numbers = NDArray[np.float64]
Indexes = NDArray[np.intp]
State = NDArray[np.floating[Any]] | None
"""What a head with memory holds of a stream. None is nothing."""


def unit(vector: Floats) -> Floats:
    return vector / math.sqrt(vector.dot(vector))


def direction(blocks: Iterable[Floats]) -> Floats:
    """The unit vector along the mean of all the rows."""
    return unit(reduce(np.add, (rows.sum(axis=0) for rows in blocks)))


def cosines(directions: Floats, other: Floats) -> Floats:
    # Row by row it stays on this thread, where one product would wake BLAS's spinning workers.
    products: Floats = (directions[:, None, :] @ other)[:, 0]
    return products


def log_shares(logits: Numbers) -> Numbers:
    """The log-softmax, along the last axis."""
    below = logits - logits.max(axis=-1, keepdims=True)
    shares: Numbers = below - np.log(np.exp(below).sum(axis=-1, keepdims=True))
    return shares


_Stored = TypeVar("_Stored", bound="Stored")


class Stored:
    """A dataclass of arrays, which a bundle keeps as the tensors `prefix.field`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    prefix: ClassVar[str]

    @classmethod
    def of(cls: type[_Stored], tensors: Mapping[str, NDArray[Any]], prefix: str = "") -> _Stored:
        prefix = prefix or cls.prefix
        return cls(*[tensors[f"{prefix}.{name}"] for name in cls.__dataclass_fields__])

    def tensors(self, prefix: str = "") -> dict[str, NDArray[Any]]:
        prefix = prefix or self.prefix
        return {f"{prefix}.{name}": np.asarray(x, order="C") for name, x in vars(self).items()}
