"""What a decision is made from. Heads report what they see, and `verdict` draws the conclusion."""

from typing import Literal

from msgspec import Struct

from edge_decide.abstention.repeats import Precedent
from edge_decide.inputs.features import Features
from edge_decide.request.menu import Ordered
from edge_decide.vectors import Floats, State

Sign = Literal["unreadable", "guess", "poor_fit"]
"""Trouble that only a head can see: a situation that it cannot read, an answer that it could only
guess at, or options that all fit poorly."""


class Glance(Struct, frozen=True):
    """What the first of two stages made of a text."""

    logits: Floats
    lead: float
    """Of its best option's score over any other's."""


class Scores(Struct, frozen=True):
    """All that a head has to say about one request."""

    logits: list[float]
    """One per option, or for a yes/no question the single logit of "yes"."""
    sign: Sign | None = None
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
    """These three are of the options, as `Features` has them of the situation."""
    unknown_state: tuple[str, ...] = ()
    """If the readings together are unlike all that training met, those that are to blame."""
    abnormal: tuple[str, ...] = ()
    """For a model of normal running, the readings that make this abnormal."""
    map: Floats | None = None
    """For each cell of a picture, how far it is from normal. Above 1, it is abnormal."""
    comparisons: tuple[str, ...] = ()
    """The steps by which a limit or a rule was worked out."""
    reads_table: bool = False
    """It could tell what the readings mean, though it was never trained on any."""
    glance: Glance | None = None
    """Where both stages ran. Training sets the gate between them from this."""
    is_quick: bool = False
    """The first stage settled it, and the encoder did not run."""
    state: State = None
    """The memory, with this request taken in."""


class Evidence(Struct, frozen=True):
    """All that a decision is made from."""

    features: Features
    menu: Ordered
    scores: Scores
    precedent: Precedent | None = None
    lacks_memory: bool = False
    """The model has a memory, and nothing of this stream was in it."""
    is_negated_anew: bool = False
    """The text has a negation that training never met beside the best option."""
    is_objected_to: bool = False
    """The reader finds that the text forbids the best option, puts it off or only asks of it."""
