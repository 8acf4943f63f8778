"""A question and all its replies as one tree of tokens, which one pass of the model scores."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from edge_decide import limits
from edge_decide.encoders.tokenizer import Tokens
from edge_decide.request.menu import Menu

Indexes = NDArray[np.int64]

_OPEN_QUESTION = "What is in the picture?"
_WAYS_TO_ASK = ((" Answer briefly.", "", ""), ("\nGive a very brief answer.", "", "."))
"""What follows the question, what comes before the reply, and what ends it.

The options are not listed in the question. A model this small then picks one by its place.
"""
_DESCRIBING = ("", " The picture shows", "")


class Marks(Struct, frozen=True):
    """The chat's control tokens."""

    start: int
    around_picture: int
    whole_picture: int
    end_of_turn: int


class Tree(Struct, frozen=True):
    before: Indexes
    after: Indexes
    """The tokens on either side of the picture's rows."""
    parents: list[int]
    """Of each token after them, or -1 for the picture."""
    speakers: Indexes
    said: Indexes
    owners: Indexes
    """For each token of each reply: the token before it, itself, and its option."""
    ways: int

    def attention(self, picture_rows: int) -> NDArray[np.bool_]:
        """Each token sees those on its own path, so that no option sees another."""
        first = len(self.before) + picture_rows
        sees = np.tri(first + len(self.after), dtype=bool)
        for at, parent in enumerate(self.parents, first):
            sees[at] = sees[first + parent]
            sees[at, at] = True
        return sees


def tree_of(menu: Menu, situation: str, marks: Marks, encode: Callable[[str], Tokens]) -> Tree:
    places: dict[tuple[int, int], int] = {}

    def added(at: int, tokens: Sequence[int]) -> list[int]:
        path = [at]
        for token in tokens:
            path.append(places.setdefault((path[-1], token), len(places)))
            if len(places) > limits.QUESTION_TOKENS:
                what, most = "the question, with its options,", limits.QUESTION_TOKENS
                raise limits.exceeded(what, len(places), "or more tokens", most)
        return path

    texts = [option.text.strip() for option in menu.options] or menu.answers
    question = "\n".join(filter(None, [situation, menu.instructions.strip() or _OPEN_QUESTION]))
    ways = [*_WAYS_TO_ASK, *[_DESCRIBING] * (not menu.instructions.strip())]
    steps = []
    for request, opening, ending in ways:
        asked = [marks.around_picture, *encode(question + request), marks.end_of_turn]
        root = added(-1, asked + encode(f"\nAssistant:{opening}"))[-1]
        for owner, text in enumerate(texts):
            reply = encode(f" {text if opening else text[:1].upper() + text[1:]}{ending}")
            steps += [(*step, owner) for step in zip(added(root, reply[:-1]), reply, strict=True)]
    before = [marks.start, *encode("User:"), marks.around_picture, marks.whole_picture]
    parents, after = zip(*places, strict=True)
    speakers, said, owners = np.array(steps, np.int64).T
    return Tree(np.array(before), np.array(after), [*parents], speakers, said, owners, len(ways))
