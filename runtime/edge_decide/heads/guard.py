"""Asking the reader whether a text speaks against the option that a trained head chose for it.

The encoder finds "the oil is full" as like "refill the oil" as "the oil is low" is. A head that
never met the first cannot know better, so words that are new beside an option get a second reading.
"""

import re
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_decide.heads.reader import Reader, Stance, log_odds
from edge_decide.request.request import Option
from edge_decide.vectors import Numbers

OBJECTIONS = (Stance.AGAINST, Stance.LATER, Stance.ASKED)
MOST_WORDS = 60
"""A longer text is a report, in which one sentence may well speak against what the rest needs."""
_WORD = re.compile(r"[^\W\d_]+")


def option_hash(option: Option) -> int:
    return zlib.crc32(option.learned_id.encode())


def word_hashes(text: str, option: Option) -> set[int]:
    """Part of the bundle format. Empty for a text that is not guarded."""
    words, seed = _WORD.findall(text.lower()), option_hash(option)
    return {zlib.crc32(word.encode(), seed) for word in words if len(words) <= MOST_WORDS}


def objections(reader: Reader, text: str, option: Option) -> Numbers:
    """The log-odds of each of `OBJECTIONS`."""
    stances = reader.read([(text, option.text)])
    return np.concatenate([log_odds(stances, each) for each in OBJECTIONS])


class Guard:
    def __init__(self, tensors: Mapping[str, NDArray[Any]]) -> None:
        self._reader = Reader()
        self._met = frozenset(tensors["guard.met"].tolist())
        self._limits = dict(
            zip(tensors["guard.options"].tolist(), tensors["guard.limits"], strict=True)
        )

    def objects(self, text: str, option: Option) -> bool:
        """More strongly than the reader did to any of that option's own rows."""
        limits = self._limits.get(option_hash(option))
        if limits is None or word_hashes(text, option) <= self._met:
            return False
        return bool((objections(self._reader, text, option) > limits).any())
