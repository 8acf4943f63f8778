"""How far each cell of a picture is from the good parts, by two measures.

One compares it with the same place on a good part, and finds what is missing. The other compares
it with any place, and so also works where no two good parts are alike.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from edge_decide.encoders.session import OnnxSession
from edge_decide.inputs.pictures import Size
from edge_decide.vectors import Floats, Indexes, Stored

GRAPH = Path(__file__).with_name("product.onnx")


@dataclass(frozen=True)
class Inspector(Stored):
    usual: Floats
    """Each cell's mean row."""
    in_place: Floats
    anywhere: Floats
    """These two whiten a row: they shrink the ways in which good parts differ."""
    spreads: Floats
    """Of each cell."""
    bank: Floats
    """Whitened cells of good parts."""
    gaps: Floats
    """How far each of those is from its like on other parts."""

    prefix = "cells"

    def maps(self, rows: Floats, grid: Size) -> Floats:
        """[2, lines, columns]"""
        in_place = np.square(_product(rows - self.usual, self.in_place)).sum(axis=1) / self.spreads
        distances, likest = nearest(_product(rows, self.anywhere), self.bank)
        anywhere = (distances / self.gaps[likest]).reshape(grid[::-1])
        return np.stack([in_place.reshape(grid[::-1]), anywhere])


def nearest(rows: Floats, bank: Floats) -> tuple[Floats, Indexes]:
    """The squared distance from each row to its nearest in the bank, and which that is."""
    farness = np.einsum("nd,nd->n", bank, bank) / 2 - _product(rows, bank)
    likest = farness.argmin(axis=1)
    return np.square(rows - bank[likest]).sum(axis=1), likest


def _product(rows: Floats, matrix: Floats) -> Floats:
    """With the matrix transposed. NumPy's would wake BLAS's spinning workers."""
    return _session().run(rows=rows, matrix=matrix)


@cache
def _session() -> OnnxSession:
    return OnnxSession(GRAPH, keep_memory=True)
