"""Boosted trees, all walked at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_decide.vectors import Indexes, Numbers


@dataclass(frozen=True)
class Forest:
    """All trees' nodes. A node's two children lie side by side, and a leaf is its own child."""

    roots: Indexes
    """[rounds, labels]"""
    columns: Indexes
    thresholds: Numbers
    children: Indexes
    values: Numbers
    depth: Indexes

    @classmethod
    def of(cls, tensors: Mapping[str, NDArray[Any]]) -> "Forest":
        return cls(*[tensors[f"trees.{name}"] for name in cls.__dataclass_fields__])

    def tensors(self) -> dict[str, NDArray[Any]]:
        return {f"trees.{name}": each for name, each in vars(self).items()}

    def logits(self, row: Numbers) -> Numbers:
        # The trees were grown on single precision.
        nodes, numbers = self.roots, row.astype(np.float32).astype(np.float64)
        for _ in range(self.depth[0]):
            goes_right = numbers.take(self.columns.take(nodes)) > self.thresholds.take(nodes)
            nodes = self.children.take(nodes) + goes_right
        logits: Numbers = self.values.take(nodes).sum(axis=0)
        return logits
