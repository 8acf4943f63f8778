"""What sources share: a pace, and making each decision known."""

import logging
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import structs

from edge_decide.errors import EdgeDecideError, LinkError, printable, quoted
from edge_decide.request.decision import Decision
from edge_decide.request.frames import Frame
from edge_decide.request.request import Situation
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.links.base import Link
from edge_decide_bridge.monitoring.status import LastDecision
from edge_decide_bridge.transport.stop import Stop

_log = logging.getLogger(__name__)

_GAPS = ("bad_reading", "no_memory")


class Source(Link):
    _refusal: str | None = None
    _model = ""

    def decide(
        self, dispatcher: Dispatcher, menu: str, situation: Situation, *frames: Frame
    ) -> Decision:
        """All its requests are one stream, which begins anew after a gap or with a new model."""
        before, model = self.last, dispatcher.assigned(self.name).model
        reset = not before or before.reason in _GAPS or model.id != self._model
        request = dispatcher.request(self.name, menu, situation, self.name)
        request = dispatcher.menu(self.name, menu).without_retired(request)
        request = structs.replace(request, reset=reset, frames=frames)
        decision = dispatcher.decide(self.name, dispatcher.with_picture(self.name, request))
        self._model = decision.model
        best, reason = decision.best, decision.reason
        self.last = LastDecision(
            decision.choice, best, decision.probabilities[best], reason, time.time()
        )
        if not before or (before.choice, before.reason) != (decision.choice, reason):
            _log.info("%s: %s", self.name, f"abstained, {reason}" if reason else printable(best))
        for listener in dispatcher.listeners:
            listener(self.name, request, decision)
        return decision

    @contextmanager
    def noting_errors(self, dispatcher: Dispatcher) -> Iterator[None]:
        """No machine is there to be told, so each new one is logged."""
        try:
            yield
            self._refusal = None
        except EdgeDecideError as error:
            dispatcher.refused(self.name, error.code)
            if self._refusal != error.code:
                _log.error("%s: %s: %s", self.name, error.code, error)
            self.last, self._refusal = None, error.code


def ticks(every_s: float, stop: Stop) -> Iterator[None]:
    """Until the stop. Those that are missed are not made up for."""
    due = time.monotonic()
    while not stop.wait(due - time.monotonic()):
        yield
        due = max(due + every_s, time.monotonic())


def check_name(name: str) -> None:
    """It goes into topics and metrics."""
    if not re.fullmatch(r"[\w-]{1,32}", name, re.ASCII):
        advice = "Use up to 32 letters, digits, _ or -"
        raise LinkError("bad_setting", f"{quoted(name)} is no name for a link. {advice}")


def check_fact_names(names: Sequence[str]) -> None:
    for name, uses in Counter(names).items():
        if uses > 1:
            raise LinkError("bad_setting", f"the fact {quoted(name)} is given twice. Leave one out")
