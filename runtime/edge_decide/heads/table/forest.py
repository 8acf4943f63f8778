"""Boosted trees, all walked at once."""

from dataclasses import dataclass

import numpy as np

from edge_decide.vectors import Indexes, Numbers, Stored


@dataclass(frozen=True)
class Forest(Stored):
    """All trees' nodes. A node's two children lie side by side, and a leaf is its own child."""

    roots: Indexes
    """[rounds, labels]"""
    columns: Indexes
    thresholds: Numbers
    children: Indexes
    values: Numbers
    depth: Indexes

    prefix = "trees"

    def logits(self, row: Numbers) -> Numbers:
        # The trees were grown on single precision.
        nodes, numbers = self.roots, row.astype(np.float32).astype(np.float64)
        for _ in range(self.depth[0]):
            goes_right = numbers.take(self.columns.take(nodes)) > self.thresholds.take(nodes)
            nodes = self.children.take(nodes) + goes_right
        logits: Numbers = self.values.take(nodes).sum(axis=0)
        return logits
