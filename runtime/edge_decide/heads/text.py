"""The `text` head: cosine similarity of pooled rows. It needs no training."""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np

from edge_decide.menu import Menu
from edge_decide.onnx_session import Floats
from edge_decide.request import Option
from edge_decide.spans import Wording, option_text


class TextHead:
    option_token_type = 0

    def wordings(self, menu: Menu) -> list[Wording]:
        if menu.type == "yesno":
            return [((menu.instructions,),)]
        return [_wording(option) for option in menu.options]

    def option_vector(self, spans: list[Floats]) -> Floats:
        return _direction([np.array([_direction([rows]) for rows in spans])])

    def situation_vectors(self, windows: Iterable[Floats]) -> Floats:
        return _direction(windows)

    def logits(self, situation: Floats, options: Floats) -> Floats:
        # einsum stays on this thread, where a matrix product would wake BLAS's spinning workers.
        cosines: Floats = np.einsum("od,d->o", options, situation)
        return cosines


def _wording(option: Option) -> Wording:
    text = (option_text(option),)
    if not (option.description or option.examples):
        return (text,)
    return (text, *((more,) for more in (option.description, *option.examples) if more.strip()))


def _direction(blocks: Iterable[Floats]) -> Floats:
    """The unit vector along the mean of all the rows."""
    total: Floats = reduce(np.add, (rows.sum(axis=0) for rows in blocks))
    total /= math.sqrt(total.dot(total))
    return total
