"""The answer to a request."""

from typing import Literal

from msgspec import Struct

from edge_decide.request import RequestId

Reason = Literal["bad_reading", "unfamiliar", "no_fit", "low_confidence"]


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
    """The names of the readings that were null, NaN or infinite."""
