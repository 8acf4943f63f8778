"""Score the options that a machine has right now, or abstain."""

from edge_decide.decider import Decider
from edge_decide.decision import Decision
from edge_decide.errors import DataError, EdgeDecideError, LinkError, ModelError, RequestError

__all__ = [
    "DataError",
    "Decider",
    "Decision",
    "EdgeDecideError",
    "LinkError",
    "ModelError",
    "RequestError",
]
