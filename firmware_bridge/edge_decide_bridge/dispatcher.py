"""Every link hands its requests to one dispatcher, which owns the model and the streams' state."""

import logging

from edge_decide.decision import Decision
from edge_decide.errors import EdgeDecideError
from edge_decide.model import Model, State
from edge_decide.request import Request

_log = logging.getLogger(__name__)


class Dispatcher:
    """It runs on its caller's thread and holds no lock, so no link waits for another."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._states: dict[tuple[str, str | None], State] = {}

    def decide(self, link: str, request: Request) -> Decision:
        key = (link, request.stream)
        try:
            # `model` is read once, so one request never meets two models.
            decision, state = self.model.step(request, self._states.get(key))
        except EdgeDecideError:
            raise
        except Exception as error:
            _log.exception("%s: a request failed", link)
            raise EdgeDecideError("internal", "the service failed; see its log") from error
        if request.stream is not None and state is not None:
            self._states[key] = state
        return decision
