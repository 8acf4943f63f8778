"""Every link hands its work to one dispatcher, which owns the model and the streams' state."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from msgspec import Struct

from edge_decide.decision import Decision
from edge_decide.errors import EdgeDecideError, RequestError, quoted
from edge_decide.lifting import folded
from edge_decide.model import Model, State
from edge_decide.request import Request, parse_situation
from edge_decide_bridge.menus import LinkMenu
from edge_decide_bridge.messages import Source

_log = logging.getLogger(__name__)

_MOST_WARNINGS = 100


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
        self._warned: set[str] = set()

    def decide(self, link: str, request: Request) -> Decision:
        key = (link, request.stream)
        with _guarded(link):
            # `model` is read once, so one request never meets two models.
            decision, state = self.model.step(request, self._states.get(key))
        if request.stream is not None and state is not None:
            self._states[key] = state
        return decision

    def prepare(self, link: str, menu: LinkMenu) -> None:
        """Encode it now, so that the first decision need not, and warn of names that do not fit."""
        # A menu that this model refuses may still be recorded on, or asked in part.
        with suppress(RequestError):
            sample = {slot.name: 0 for slot in menu.slots if not slot.is_list} or "ready"
            request = Request(parse_situation(sample), menu.question)
            misfits = _misfits(menu, self.decide(link, request))
            if misfits and misfits not in self._warned and len(self._warned) < _MOST_WARNINGS:
                self._warned.add(misfits)
                _log.warning("%s: the model %s. Check the menu's spelling", link, misfits)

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


def _misfits(menu: LinkMenu, sample: Decision) -> str:
    given = [folded(slot.name) for slot in menu.slots]
    if menu.option_facts:
        given += [folded(f"{answer}.") for answer in menu.answers]
    # The sample's own values are bad ones too, but those facts are not missing.
    missing = [bad for bad in map(folded, sample.bad_facts) if not any(n in bad for n in given)]
    found = {
        "needs the facts": missing if menu.slots else [],
        "does not read the facts": [s.name for s in menu.slots if s.name in sample.unused_facts],
        "was not trained on the options": sample.untrained,
    }
    return ", and ".join(f"{what} {quoted(list(names))}" for what, names in found.items() if names)


@contextmanager
def _guarded(link: str) -> Iterator[None]:
    try:
        yield
    except EdgeDecideError:
        raise
    except Exception as error:
        _log.exception("%s: a request failed", link)
        raise EdgeDecideError("internal", "the service failed; see its log") from error
