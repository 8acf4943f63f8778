"""A head maps the situation's rows and the options' rows to one logit per option."""

from collections.abc import Iterable
from typing import Literal, Protocol

from edge_decide.menu import Menu
from edge_decide.onnx_session import Floats
from edge_decide.spans import Wording

HeadName = Literal["text", "cross"]


class Head(Protocol):
    option_token_type: int

    def wordings(self, menu: Menu) -> list[Wording]:
        """What to encode: one wording per option, or a single one for a yes/no question."""

    def option_vector(self, spans: list[Floats]) -> Floats:
        """All that `logits` needs of one option, from the rows of its spans."""

    def situation_vectors(self, windows: Iterable[Floats]) -> Floats:
        """All that `logits` needs of the situation, from the rows of its windows."""

    def logits(self, situation: Floats, options: Floats) -> Floats: ...
