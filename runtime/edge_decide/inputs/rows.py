"""A situation's features as one row of numbers."""

from collections.abc import Iterable, Iterator

import numpy as np

from edge_decide.inputs.features import CODE_SCALE, FeatureReader, Item
from edge_decide.vectors import Numbers

ABSENT = -1e30
"""Below every reading, so that a tree can tell an absent one from all others."""


def entries(items: Iterable[Item], reader: FeatureReader) -> Iterator[tuple[int, float]]:
    """Places and numbers. Each scale has a place, and after those each name has one."""
    for form, numbers in items:
        if form.is_free_text or not numbers:
            yield from ((reader.scale_count + name, 1.0) for name in form.names[1:])
        for scale, number in zip(form.scales, numbers, strict=True):
            yield (
                (reader.scale_count + int(number), 1.0) if scale == CODE_SCALE else (scale, number)
            )


def full_row(items: Iterable[Item], reader: FeatureReader) -> Numbers:
    row = [ABSENT] * reader.scale_count + [0.0] * reader.name_count
    for item in items:
        form, numbers = item
        if numbers and not form.is_free_text:  # a plain reading, which most are
            row[form.scales[0]] = numbers[0]
        else:
            for place, number in entries([item], reader):
                row[place] = number
    return np.array(row)
