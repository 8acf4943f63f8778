"""Ordering doubtful texts so that each label teaches about as many of the others as it can."""

import heapq
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from edge_decide.journal import Entry
from edge_decide.vectors import Floats
from edge_decide_models.review.queue import Item

_MOST_TEXTS, _MOST_COLUMNS, _MOST_CHARACTERS = 3000, 1024, 1000


def by_coverage(items: Sequence[Item]) -> list[Item]:
    """The first abstentions on a text change places among themselves. Other items stay."""
    lines = islice(((at, item.line) for at, item in enumerate(items) if item.line), _MOST_TEXTS)
    entries = {at: entry for at, line in lines if (entry := line.entry)}
    ordered, places = list(items), list(entries)
    if places:
        weights = [(1 - min(items[at].lead, 0.5)) * len(items[at].places) ** 0.25 for at in places]
        gains = _likeness(list(entries.values()))
        gains *= np.array(weights, np.float32)
        for at, source in zip(places, _greedily(gains), strict=True):
            ordered[at] = items[places[source]]
    return ordered


def _likeness(entries: Sequence[Entry]) -> Floats:
    """Half by their rarer words, and half by the options that the model wavered between."""
    texts = (str(entry.request.get("situation"))[:_MOST_CHARACTERS] for entry in entries)
    words = [sorted({*re.findall(r"\w+", text.casefold())}) for text in texts]
    counts = Counter(word for each in words for word in each)
    rarity = {word: np.log((1 + len(words)) / count) for word, count in counts.items()}
    likeliest = (
        heapq.nlargest(8, entry.decision.probabilities.items(), key=lambda pair: pair[1])
        for entry in entries
        if entry.decision
    )
    rows = np.hstack(
        [
            _unit_rows([{word: rarity[word] for word in each} for each in words]),
            _unit_rows([{option: share**0.5 for option, share in each} for each in likeliest]),
        ]
    )
    likeness: Floats = rows @ rows.T
    likeness /= 2
    likeness **= 2
    np.fill_diagonal(likeness, 1)
    return likeness


def _unit_rows(rows: Sequence[Mapping[str, float]]) -> Floats:
    """Only the commonest keys get a column. The others are seldom shared."""
    commonest = Counter(key for row in rows for key in row).most_common(_MOST_COLUMNS)
    columns = {key: at for at, (key, _) in enumerate(commonest)}
    table = np.zeros((len(rows), len(columns)), np.float32)
    for own, row in zip(table, rows, strict=True):
        length = sum(value**2 for value in row.values()) ** 0.5 or 1
        for key in row.keys() & columns.keys():
            own[columns[key]] = row[key] / length
    return table


def _greedily(gains: Floats) -> Iterator[int]:
    """Each time, the row that adds most to the best that every column has had so far.

    What a row adds can only fall, so it is worked out again only when the row comes to the top.
    """
    had = np.zeros(len(gains), np.float32)
    heap = sorted((-total, at) for at, total in enumerate(gains.sum(axis=1).tolist()))
    while heap:
        _, at = heapq.heappop(heap)
        added = float(np.maximum(gains[at] - had, 0).sum())
        if heap and added < -heap[0][0]:
            heapq.heappush(heap, (-added, at))
        else:
            np.maximum(had, gains[at], out=had)
            yield at
