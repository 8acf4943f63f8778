"""The rows of a log in which a sensor had failed. They teach a model nothing."""

import re

import numpy as np
from numpy.typing import NDArray

from edge_decide.request.failures import FAILURE_CODES, FULL_SCALES, NO_READING_AMONG_NUMBERS
from edge_decide.vectors import Indexes, Numbers
from edge_decide_models.data.columns import Column

_ENOUGH_ROWS = 20
_MANY_NUMBERS = 10
_RESET_TEMPERATURES = (85.0, 185.0)
"""What a DS18B20 reads after it has lost power, in °C and in °F."""


def rows_with_words(column: Column) -> Indexes:
    """In a column of numbers. One word from a logger would otherwise turn it all into text."""
    if column.texts is None:
        return column.rows[:0]
    is_word = np.isnan(column.numbers)
    words, numbers = set(column.texts[is_word]), column.numbers[~is_word]
    is_measured = (numbers % 1 != 0).any() or len(np.unique(numbers)) >= _MANY_NUMBERS
    are_known = all(map(NO_READING_AMONG_NUMBERS.fullmatch, words))
    # Among a few whole numbers, a word such as "off" is one more state, and E17 one more code.
    are_stray = (
        is_measured
        and len(words) <= len(numbers) / 5
        and (is_word.mean() <= 0.05 or not any(re.search(r"\d", w) for w in words))
    )
    is_failure = (are_known or are_stray) and is_word.mean() < 0.5
    return column.rows[is_word & is_failure]


def wild_rows(column: Column) -> tuple[Indexes, Indexes]:
    """The rows with a failed sensor's code, and those with any other number far from the rest."""
    numbers = column.numbers
    is_code = np.isin(numbers, [*FAILURE_CODES, *FULL_SCALES, *_RESET_TEMPERATURES])
    rest = numbers[~is_code]
    if len(numbers) < _ENOUGH_ROWS or len(rest) < len(numbers) / 2:
        return column.rows[:0], column.rows[:0]
    low, high = np.quantile(rest, [0.01, 0.99], method="nearest")
    spans_away = np.maximum(low - numbers, numbers - high) / (high - low or np.inf)
    is_varied = len(np.unique(rest[:1000])) >= _ENOUGH_ROWS
    is_failed = np.zeros(len(numbers), bool)
    for code in np.unique(numbers[is_code]):
        own = numbers == code
        away, is_rare = spans_away[own][0], own.mean() <= 0.05
        if code in _RESET_TEMPERATURES:
            is_failed |= _jumps(numbers, own) | (own & (away > 1 and is_varied))
        elif code in FULL_SCALES:  # a valve may really be full open
            is_failed |= own & (away > 3 and is_rare and is_varied)
        elif code == -1:  # it is near a distance or a level. If it is common, it means "no echo"
            is_failed |= own & (is_rare and (away > 1 or (rest.min() >= 0 and is_varied)))
        else:
            is_failed |= own & (away > 1)
    low, high = np.quantile(rest, [0.05, 0.95], method="nearest")
    is_far = np.maximum(low - numbers, numbers - high) > 20 * (high - low or np.inf)
    for end in (numbers.min(), numbers.max()):  # a failed sensor repeats itself
        own, is_apart = numbers == end, not low - 3 * (high - low) <= end <= high + 3 * (high - low)
        is_far |= own & (is_apart and is_varied and own.sum() > 2)
    is_wild = ~is_failed & is_far & (numbers != 0)
    return column.rows[is_failed], column.rows[is_wild]


def _jumps(numbers: Numbers, own: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Those of the rows `own` that lie far from the readings before and after them."""
    places, others = np.flatnonzero(own), np.flatnonzero(~own)
    after = np.searchsorted(others, places).clip(1, len(others) - 1)
    leaps = np.abs(numbers[others[[after - 1, after]]] - numbers[places]).min(axis=0)
    is_jump = np.zeros(len(numbers), bool)
    is_jump[places] = leaps > 8 * (np.quantile(np.abs(np.diff(numbers[others])), 0.9) or np.inf)
    return is_jump
