"""Every link hands its work to one dispatcher, which owns the model and the streams' state."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from msgspec import Struct

from edge_decide.decision import Decision
from edge_decide.errors import EdgeDecideError, RequestError
from edge_decide.model import Model, State
from edge_decide.request import Question, Request, Situation
from edge_decide_bridge.menus import LinkMenu
from edge_decide_bridge.messages import Source

_log = logging.getLogger(__name__)


class Record(Struct, frozen=True):
    """What a machine reports to have been the answer to a request."""

    link: str
    request: Request
    answer: str | None
    """An option's id, or None where no option was right."""
    source: Source
    decision: Decision | None = None
    """For TELL, what the model had said."""


Journal = Callable[[Record], None]
"""It keeps the record, or raises."""


class Dispatcher:
    """It runs on its caller's thread and holds no lock, so no link waits for another."""

    def __init__(
        self,
        model: Model,
        menus: Mapping[str, LinkMenu] | None = None,
        journal: Journal | None = None,
    ) -> None:
        self.model = model
        self.menus = menus or {}
        """The named menus, completed."""
        self.journal = journal
        self._states: dict[tuple[str, str | None], State] = {}

    def decide(self, link: str, request: Request) -> Decision:
        key = (link, request.stream)
        with _guarded(link):
            # `model` is read once, so one request never meets two models.
            decision, state = self.model.step(request, self._states.get(key))
        if request.stream is not None and state is not None:
            self._states[key] = state
        return decision

    def prepare(self, link: str, question: Question) -> None:
        """Encode the options now, so that the first decision does not pay for them."""
        # A menu that this model refuses may still be recorded on, or asked in part.
        with suppress(RequestError):
            self.decide(link, Request(Situation("ready"), question))

    def record(self, record: Record) -> None:
        with _guarded(record.link):
            self.needed_journal()(record)

    def needed_journal(self) -> Journal:
        if self.journal is None:
            raise RequestError(
                "no_journal",
                "this service has no journal, so nothing was recorded. Keep the answer on the host",
            )
        return self.journal


@contextmanager
def _guarded(link: str) -> Iterator[None]:
    try:
        yield
    except EdgeDecideError:
        raise
    except Exception as error:
        _log.exception("%s: a request failed", link)
        raise EdgeDecideError("internal", "the service failed; see its log") from error
