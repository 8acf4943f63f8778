"""The answer to a request."""

from typing import Literal

from msgspec import Struct

from edge_decide.request.request import RequestId

Reason = Literal["bad_reading", "no_memory", "unfamiliar", "no_fit", "low_confidence"]


class Influence(Struct, frozen=True):
    part: str
    """A fact, or a word of the situation."""
    effect: float
    """How far the log-odds of `best` fall without it. Below zero, it spoke against `best`."""


class Explanation(Struct, frozen=True, omit_defaults=True):
    repeated: bool
    """Training met this very situation, and its label there counts first."""
    influences: tuple[Influence, ...]
    comparisons: tuple[str, ...] = ()
    """The steps by which a limit or a rule was worked out. They replace the influences."""
    map: tuple[tuple[float, ...], ...] = ()
    """Or, line by line, how far each cell of a picture is from normal. Above 1, it is abnormal."""


class Decision(Struct, frozen=True, omit_defaults=True):
    id: RequestId
    choice: str | None
    """`best`, or None when the model abstains. Act on this one."""
    best: str
    """The most probable option, also when the model abstains."""
    probabilities: dict[str, float]
    """By option id, in the order that the options were given."""
    reason: Reason | None
    """Why the model abstained."""
    model: str
    score: float | None = None
    """For a score question, the expected level counted from 0."""
    bad_facts: tuple[str, ...] = ()
    """The facts that are absent, failed, far out of range, or hold an unknown identifier."""
    unused_facts: tuple[str, ...] = ()
    """The facts that the model was not trained on, and so did not read."""
    untrained: tuple[str, ...] = ()
    """The options that a trained model has never met, and so judged by their words alone."""
    blamed: tuple[str, ...] = ()
    """The readings that make the situation abnormal, or unlike all that training met."""
    explanation: Explanation | None = None
    ticket: str | None = None
    """From a service with a journal: the name under which the right answer can be told."""
