"""Setting the guard of a head that reads text, so that it objects to nothing that the rows did."""

import random
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from edge_decide.heads.base import Tensors
from edge_decide.heads.guard import OBJECTIONS, objections, option_hash, word_hashes
from edge_decide.heads.reader import Reader
from edge_decide.request.request import Option
from edge_decide.vectors import Numbers
from edge_decide_models.parallel import on_every_core

_WORD = re.compile(r"\b[^\W\d]{2,}\b")
"""The reader makes nothing of an option that has none, such as K1."""
_MOST_READ = 400
_USELESS = 3.0
"""In log-odds. The reader is seldom surer of a true objection."""
_SPARED = 3
_MANY_ROWS, _MOST_MISREAD = 300, 0.05
_VARIED_ROWS, _VARIED_SHARE = 2000, 0.1


def fit_guard(rows: Sequence[tuple[str, Option]], seed: int) -> Tensors:
    """From each text and its right option. Empty where a guard would cost more than it gives."""
    rows = [row for row in dict.fromkeys(rows) if _WORD.search(row[1].text.replace("_", " "))]
    options = {option_hash(option): option for _, option in rows}
    words = [word_hashes(*row) for row in rows]
    own = (word_hashes(option.text, option) for option in options.values())
    met = Counter(word for each in (*words, *own) for word in each)
    # Had such a row come after training, the reader would have been asked about it.
    fresh = [row for row, each in zip(rows, words, strict=True) if any(met[w] == 1 for w in each)]
    if not rows or (len(rows) > _VARIED_ROWS and len(fresh) > _VARIED_SHARE * len(rows)):
        return {}
    rng = random.Random(seed)
    fresh = rng.sample(fresh, min(len(fresh), _MOST_READ))
    usual = [row for row in rng.sample(rows, min(len(rows), _MOST_READ // 2)) if row not in fresh]
    read = np.array(list(on_every_core(lambda row: objections(Reader(), *row), fresh + usual)))
    owners = np.array([option_hash(option) for _, option in fresh + usual])
    if len(rows) > _MANY_ROWS and (read > 0).any(axis=1).mean() > _MOST_MISREAD:
        return {}  # these are no plain orders or symptoms, and the reader misreads them
    floors = _floors(read, owners, len(fresh))
    if not np.isfinite(floors).any():
        return {}
    limits = [
        np.maximum(floors, read[owners == each].max(axis=0, initial=-np.inf)) for each in options
    ]
    return {
        "guard.met": np.array(sorted(met), np.uint32),
        "guard.options": np.array(list(options), np.uint32),
        "guard.limits": np.array(limits, np.float32),
    }


def _floors(read: Numbers, owners: Numbers, fresh: int) -> Numbers:
    """For each objection, what no row would have passed that stood out among its option's rows.

    A few may, since one odd row must not open the door for every option.
    """
    floors = np.zeros(len(OBJECTIONS))
    for kind, odds in enumerate(read.T):
        tops = [odds[at] for at in range(fresh) if odds[at] == odds[owners == owners[at]].max()]
        floors[kind] = max([0.0, *sorted(tops, reverse=True)[_SPARED:]])
    return np.where(floors < _USELESS, floors, np.inf)
