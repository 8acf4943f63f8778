"""The reader: a small transformer that reads a situation and one claim about it together.

A claim is an option or a yes/no question. The same network marks the parts of a rule.
`edge_decide_models.heads.default` tunes the weights.
"""

import re
import threading
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_decide.cache import MIB, Cache
from edge_decide.device import heap
from edge_decide.encoders.session import OnnxSession
from edge_decide.encoders.tokenizer import Tokens
from edge_decide.encoders.wordpiece import WordPiece
from edge_decide.errors import ModelError
from edge_decide.vectors import Numbers, log_shares

GRAPH = Path(__file__).with_name("default") / "reader.onnx"
WORDS = GRAPH.with_name("reader_words.json")
PAD = 0
ROLES = ("if", "or", "alt", "not", "scope", "do", "but", "top", "yes", "no")
TAGS = ("", "more", *ROLES, *(f"first {role}" for role in ROLES))
"""For a word of a rule: it is in no part, goes on with one, or begins one, and maybe a branch."""
_SYMBOLS = str.maketrans(
    {
        "_": " ",
        "→": "->",
        "⇒": "->",
        "≥": ">=",
        "≤": "<=",
        "±": "+/-",
        "\u2019": "'",
        "\u2013": "-",
        "\u2014": "-",
    }
)
_KNOWN_PAIR = ("the pump is not running", "Is the pump running?")
_BATCH_TOKENS = 512
"""More at once would be no quicker, and would take more memory."""
_OPENING = threading.Lock()


class Stance(IntEnum):
    """What a situation says of a claim."""

    SILENT = 0
    FOR = 1
    AGAINST = 2
    """It is false, forbidden, withdrawn, done already, or the opposite is wanted."""
    LATER = 3
    ASKED = 4


def option_claim(instructions: str, option: str) -> str:
    return f"{instructions} {option}".strip()


def question_claim(question: str) -> str:
    """The mark tells the state "pump off?" from the order "pump off"."""
    return question.strip() + "?" * ("?" not in question)


def name_claim(subject: str) -> str:
    """Whether a reading's name is what that part of a question means."""
    return f"# {subject}"


def pieces_of(rule: str) -> list[re.Match[str]]:
    return list(re.finditer(r"\d+(?:[.,]\d+)+|\w+|[^\w\s]", rule))


def rule_tokens(words: WordPiece, pieces: Sequence[str]) -> tuple[Tokens, list[int]]:
    """And the place of each piece's first token."""
    first, last = words.span([""])
    tokens, starts = [first], []
    for piece in pieces:
        starts.append(len(tokens))
        tokens += words.span([piece.translate(_SYMBOLS)])[1:-1] or [words.unknown]
    return [*tokens, last], starts


def pair_tokens(words: WordPiece, situation: str, claim: str) -> Tokens:
    return words.span(
        [
            situation.replace(" < ", " below ").replace(" > ", " above ").translate(_SYMBOLS),
            claim.translate(_SYMBOLS),
        ]
    )


def padded(pairs: Sequence[Tokens]) -> NDArray[np.int64]:
    longest = max(map(len, pairs))
    return np.array([pair + [PAD] * (longest - len(pair)) for pair in pairs], np.int64)


def log_odds(stances: Numbers, stance: Stance = Stance.FOR) -> Numbers:
    """Of that stance against all the others."""
    odds: Numbers = stances[:, stance] - np.logaddexp.reduce(np.delete(stances, stance, 1), axis=1)
    return odds


@cache
def _open() -> tuple[WordPiece, OnnxSession]:
    words, session = WordPiece(WORDS.read_bytes()), OnnxSession(GRAPH)
    known = session.run(tokens=padded([pair_tokens(words, *_KNOWN_PAIR)]))
    if known.argmax() != Stance.AGAINST:
        cause = "the reader fails a known answer on this CPU"
        raise ModelError("bundle_mismatch", f"{cause}. Upgrade onnxruntime")
    heap.release_free_memory()
    return words, session


class Reader:
    """Each has its own cache. The network loads at its first use, once for the whole process."""

    def __init__(self) -> None:
        # Whole batches, since padding can change how a pair's sums round.
        self._cache = Cache[tuple[tuple[str, str], ...], Numbers](MIB)

    def load(self) -> tuple[WordPiece, OnnxSession]:
        with _OPENING:
            return _open()

    def read(self, pairs: Sequence[tuple[str, str]]) -> Numbers:
        """For each situation and claim, the log-probability of each `Stance`."""
        if (known := self._cache.get(key := tuple(pairs))) is not None:
            return known
        words, session = self.load()
        tokens = [pair_tokens(words, *pair) for pair in pairs]
        step = max(_BATCH_TOKENS // max(map(len, tokens)), 1)
        batches = (padded(tokens[at : at + step]) for at in range(0, len(tokens), step))
        logits = np.concatenate([session.run(tokens=batch) for batch in batches])
        stances = log_shares(logits.astype(np.float64))
        self._cache.put(key, stances, stances.nbytes)
        return stances

    def tag(self, pieces: Sequence[str]) -> Numbers:
        """For each piece of a rule, the probability of each of `TAGS`."""
        words, session = self.load()
        tokens, starts = rule_tokens(words, pieces)
        logits = session.run_all(tokens=padded([tokens]))[1][0, starts]
        return np.exp(log_shares(logits.astype(np.float64)))
