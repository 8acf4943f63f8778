"""How alike the encoder finds a situation and each option. This picks what the reader reads."""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from edge_decide.encoders.tokenizer import Tokens
from edge_decide.vectors import Floats, cosines, direction, unit

PASSAGE_TOKENS = 64
"""The reader takes a longer situation a passage at a time."""
_PART_TOKENS = 8
_MOST_PARTS = 256
_PIECE = re.compile(r"\w{1,8}|[^\w\s]")
_NEAREST_ANCHORS = 2
_ANCHOR_SHARPNESS = 10
_ANCHOR_PULL = 0.3


class ReadSituation(Struct, frozen=True):
    text: str
    direction: Floats
    parts: Floats | None = None
    """Of a long text, the sum of each few neighbouring rows."""

    @property
    def nbytes(self) -> int:
        return (
            len(self.text)
            + self.direction.nbytes
            + (0 if self.parts is None else self.parts.nbytes)
        )


class Phrase(Struct, frozen=True):
    """An option's text, its description or one of its examples. Small, so that thousands cache."""

    text: str
    direction: NDArray[np.float16]
    hubness: float
    """How like it everyday text is. Such a phrase draws situations that belong elsewhere."""


def read_situation(text: str, windows: list[Tokens], rows: Iterable[Floats]) -> ReadSituation:
    if (tokens := sum(map(len, windows))) <= PASSAGE_TOKENS:
        return ReadSituation(text, direction(rows))
    step = max(_PART_TOKENS, tokens // _MOST_PARTS)
    parts = np.concatenate([np.add.reduceat(block, range(0, len(block), step)) for block in rows])
    return ReadSituation(text, direction([parts]), parts)


def read_phrase(text: str, mean: Floats, anchors: Floats, politeness: Floats) -> Phrase:
    """An option is a terse label, so it is moved toward the way that people ask for things.

    Everyday text clusters around `anchors`, and `politeness` is what a "please" adds.
    """
    towards = unit(mean + politeness)
    nearness = cosines(anchors, towards)
    nearby = np.einsum("a,ad->d", np.exp(_ANCHOR_SHARPNESS * nearness), anchors)
    hubness = float(np.sort(nearness)[-_NEAREST_ANCHORS:].mean())
    return Phrase(text, (towards + _ANCHOR_PULL * unit(nearby)).astype(np.float16), hubness)


def passages_of(situation: ReadSituation) -> tuple[list[str], Floats]:
    """The whole text in order, and a direction for each passage."""
    text, parts = situation.text, situation.parts
    if parts is None:
        return [text], situation.direction[None]
    passages = list(_passages(text))
    sizes = [0, *accumulate(len(_PIECE.findall(each)) or 1 for each in passages)]
    edges = [len(parts) * size / sizes[-1] for size in sizes]
    sums = [parts[int(start) : int(np.ceil(end))].sum(axis=0) for start, end in pairwise(edges)]
    return passages, np.array(list(map(unit, sums)))


def _passages(text: str) -> Iterator[str]:
    """Whole sentences, where they are short enough."""
    start = 0
    pieces = list(_PIECE.finditer(text))
    while len(pieces) - start > PASSAGE_TOKENS:
        longest = range(start + PASSAGE_TOKENS * 3 // 4, start + _PART_TOKENS, -1)
        ends = (
            at
            for at in longest
            if pieces[at][0] in ".!?;" and pieces[at].end() < pieces[at + 1].start()
        )
        end = next(ends, longest[0])
        yield text[pieces[start].start() : pieces[end].end()]
        start = end + 1
    yield text[pieces[start].start() :] if pieces else text
