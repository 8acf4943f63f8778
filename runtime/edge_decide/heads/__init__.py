"""A head maps the situation's rows and the options' rows to one logit per option."""

from collections.abc import Iterable
from typing import Literal, Protocol, TypeVar

import numpy as np
from msgspec import Struct

from edge_decide.decision import Reason
from edge_decide.encoder import WIDTH
from edge_decide.menu import Menu
from edge_decide.onnx_session import Floats
from edge_decide.spans import Wording
from edge_decide.tokenizer import Tokens

HeadName = Literal["text", "facts", "cross"]
State = Floats | None
"""What a head with memory holds of a stream. None is nothing."""


class Scores(Struct, frozen=True):
    """All that a head has to say about one request."""

    logits: list[float]
    """One per option, or for a yes/no question the single logit of "yes"."""
    doubt: Reason | None = None
    """The head's own reason to abstain."""
    fit: float | None = None
    """How well the best option fits, whatever else is on offer. `min_fit` applies to it."""
    familiarity: float | None = None
    """How like the training text the situation is. `min_familiarity` applies to it."""
    untrained: tuple[str, ...] = ()
    """The ids of the options that a trained head has never met."""
    min_confidence: float | None = None
    """Replaces the model's threshold, for an answer that its calibration does not cover."""
    bad_facts: tuple[str, ...] = ()
    strange_facts: tuple[str, ...] = ()
    unused_facts: tuple[str, ...] = ()
    """These three are of the options, as `Reading` has them of the situation."""
    state: State = None
    """The memory, with this request taken in."""


class Cached(Protocol):
    @property
    def nbytes(self) -> int: ...


S = TypeVar("S", bound=Cached)
O = TypeVar("O", bound=Cached)  # noqa: E741
M = TypeVar("M", bound=Cached)


class Head(Protocol[S, O, M]):
    """A head that reads whole texts. What it keeps of a situation, option or menu is cached."""

    option_token_type: int

    def wordings(self, menu: Menu) -> list[Wording]:
        """What to encode: one wording per option, or a single one for a yes/no question."""

    def read_option(self, wording: Wording, tokens: list[Tokens], rows: list[Floats]) -> O:
        """`tokens` and `rows` have an entry for each span of the wording."""

    def read_menu(self, menu: Menu, options: list[O]) -> M:
        """The options of a choice come sorted by id, and those of a score lowest first."""

    def read_situation(self, text: str, windows: list[Tokens], rows: Iterable[Floats]) -> S: ...

    def score(self, situation: S, menu: M) -> Scores: ...

    def known_logits(self) -> tuple[float, ...]:
        """Its answers on `made_up_rows`, which a bundle stores and checks at load."""


def made_up_rows() -> Floats:
    """Eight rows that need no encoder. They are part of the bundle format."""
    return np.array(np.sin(np.arange(8 * WIDTH) ** 1.5) / 2, np.float32).reshape(8, WIDTH)
