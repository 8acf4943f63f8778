"""Rows that a head is not fitted on, and the temperature that they give it."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from edge_decide.errors import DataError
from edge_decide.request import QuestionType
from edge_decide_models.data import Row

KINDS: dict[str, tuple[QuestionType, ...]] = {
    "choice or score": ("choice", "score"),
    "yes/no": ("yesno",),
}
"""The types of question that share a temperature. Each kind needs validation rows of its own."""

_SHARE = 0.1
_WANTED_ROWS = 30  # a small set gives up to a quarter of its rows to get this many
_TEMPERATURES = np.geomspace(0.05, 50, 241)


def split(rows: Sequence[Row], seed: int) -> tuple[list[Row], list[Row]]:
    """Rows to fit on, and rows to validate on.

    Rows with the same situation stay together, and every label keeps a row to be fitted on.
    """
    by_situation = defaultdict(list)
    for row in rows:
        by_situation[row.situation.text.casefold()].append(row)
    groups = list(by_situation.values())
    random.Random(seed).shuffle(groups)
    sizes = Counter(_kind(row) for row in rows)
    short = Counter(
        {
            kind: math.ceil(max(_SHARE * size, min(_WANTED_ROWS, size / 4)))
            for kind, size in sizes.items()
        }
    )
    left = Counter(row.label for row in rows)
    fitting: list[Row] = []
    held: list[Row] = []
    for group in groups:
        labels, kinds = Counter(row.label for row in group), Counter(map(_kind, group))
        spare = all(count < left[label] for label, count in labels.items())
        if spare and len(group) <= math.ceil(len(rows) / 4) and any(short[k] > 0 for k in kinds):
            left.subtract(labels)
            short.subtract(kinds)
            held += group
        else:
            fitting += group
    if missing := sizes.keys() - {_kind(row) for row in held if row.label is not None}:
        raise DataError(
            "too_few_rows",
            f"there are too few different situations to validate {min(missing)} questions on. "
            "Give each answer several, ten or more if you can",
        )
    return fitting, held


def _kind(row: Row) -> str:
    return next(kind for kind, types in KINDS.items() if row.menu.type in types)


def fit_temperature(rows: Sequence[Row], logits: Sequence[Sequence[float]]) -> float:
    """The temperature under which the labels are likeliest.

    As in Platt scaling, the labels are softened by one row's worth of doubt, so that a few rows,
    all of them right, do not make a model certain.
    """
    doubt = 2 / (len(rows) + 2)
    losses = np.zeros(len(_TEMPERATURES))
    for row, row_logits in zip(rows, logits, strict=True):
        scaled = (np.array(row_logits) - max(row_logits)) / _TEMPERATURES[:, None]
        surprise = np.log(np.exp(scaled).sum(axis=1, keepdims=True)) - scaled
        if row.label is None:
            losses += surprise.mean(axis=1)
        else:
            losses += (1 - doubt) * surprise[:, row.menu.answers.index(row.label)]
            losses += doubt * surprise.mean(axis=1)
    return round(float(_TEMPERATURES[losses.argmin()]), 4)
