"""Every link hands its work to one dispatcher, which owns the models and the streams' state."""

import copy
import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from time import perf_counter
from weakref import WeakSet

from msgspec import Struct, structs

from edge_decide.errors import EdgeDecideError, LinkError, RequestError, quoted, suggestion
from edge_decide.journal import Source
from edge_decide.model import Model
from edge_decide.request.decision import Decision
from edge_decide.request.frames import NO_PICTURE, Frame
from edge_decide.request.menu import Menu
from edge_decide.request.request import Request, Situation
from edge_decide.streams import Streams
from edge_decide_bridge.dispatch import menu_check
from edge_decide_bridge.dispatch.drift import Drift, DriftWatch
from edge_decide_bridge.dispatch.pacing import Pacer
from edge_decide_bridge.dispatch.queue import Queueing, RequestQueue
from edge_decide_bridge.dispatch.stats import Stats, Traffic
from edge_decide_bridge.protocol.menus import LinkMenu, Slot
from edge_decide_bridge.protocol.values import question_of

_log = logging.getLogger(__name__)

_MOST_WARNINGS = 100
_TRAINED = LinkMenu()


class ReportedAnswer(Struct, frozen=True):
    """What a machine reports to have been the answer to a request."""

    link: str
    request: Request
    answer: str | None
    """An option's id, or None where no option was right."""
    source: Source
    decision: Decision | None = None
    """For TELL, what the model had said."""
    trained: Menu | None = None
    """The model's question, which the request may rely on."""


Journal = Callable[[ReportedAnswer], None]
"""It keeps the record, or raises."""
Witness = Callable[[str, Request, Decision], None]
"""It sees every decision, with its link, and must not wait or raise."""
Camera = Callable[[], Frame]
"""It gives the present picture, or `NO_PICTURE`."""


@dataclass(frozen=True)
class Assignment:
    model: Model
    menus: Mapping[str, LinkMenu] = field(default_factory=dict)
    """The named menus, completed."""


class _LinkState:
    """What the dispatcher keeps for one link."""

    def __init__(self, queueing: Queueing) -> None:
        self.queue = RequestQueue(queueing)
        self.stats = Stats()
        self.watch = DriftWatch()
        self.streams = Streams()
        self.defined: WeakSet[LinkMenu] = WeakSet()  # for as long as a conversation holds them
        self.expected: LinkMenu | None = None
        self.used: dict[str, LinkMenu] = {}


class Dispatcher:
    """It runs on its caller's thread, and links share no lock, so none waits for another."""

    def __init__(
        self,
        model: Model,
        menus: Mapping[str, LinkMenu] | None = None,
        journal: Journal | None = None,
        queueing: Queueing | None = None,
    ) -> None:
        self.journal = journal
        self.witness: Witness | None = None
        self.cameras: Mapping[str, Camera] = {}
        self.listeners: list[Witness] = []
        """For the decisions of sources, which no machine has asked for."""
        self.sources: list[str] = []
        self.pacer = Pacer()
        self._queueing = queueing or Queueing()
        self._assignments: Mapping[str | None, Assignment] = {None: Assignment(model, menus or {})}
        self._stations: dict[str, _LinkState] = {}
        self._warned: set[str] = set()
        self._defining = threading.Lock()

    def assigned(self, link: str) -> Assignment:
        assignments = self._assignments
        return assignments.get(link) or assignments[None]

    def assign(self, by_link: Mapping[str, Assignment]) -> None:
        """Switch every link at once. A request under way ends on the model that it began with."""
        self._assignments = dict(by_link.items())
        for link, assigned in by_link.items():
            used, manifest = self._station(link).used, assigned.model.manifest
            if "" in used and menu_check.index_objection(used[""], manifest):
                del used[""]  # the switch was forced, so its host no longer counts on that order

    def has_camera(self, link: str) -> bool:
        return bool(self.cameras and self.assigned(link).model.manifest.vision)

    def with_picture(self, link: str, request: Request) -> Request:
        """One that brings no frame gets the camera's. Among several, its stream names one."""
        if request.frames or not self.has_camera(link):
            return request
        name = next(iter(self.cameras)) if len(self.cameras) == 1 else request.stream
        if name is None or name not in self.cameras:
            advice = f"Name one as the request's stream: {quoted(list(self.cameras))}"
            raise RequestError("no_picture", f"there are several cameras. {advice}")
        return structs.replace(request, frames=(self.cameras[name](),))

    def decide(self, link: str, request: Request) -> Decision:
        return self.decide_all(link, self.assigned(link).model, [request])[0]

    def decide_all(
        self, link: str, model: Model, requests: Sequence[Request], streams: Streams | None = None
    ) -> list[Decision]:
        """In one turn of the link's queue. A conversation brings its own `streams`."""
        station, began = self._station(link), perf_counter()
        streams = streams or station.streams
        try:
            with station.queue:
                decisions = [streams.decide(model, request) for request in requests]
        except EdgeDecideError:
            raise
        except Exception as error:
            raise _internal(link) from error
        seconds = perf_counter() - began
        for request, decision in zip(requests, decisions, strict=True):
            station.stats.decided(decision, seconds)
            station.watch.decided(request.situation, decision)
            if self.witness:
                self.witness(link, request, decision)
        return decisions

    def menu(self, link: str, name: str) -> LinkMenu:
        """A named menu, or with no name the trained question."""
        assigned = self.assigned(link)
        if not name:
            manifest = assigned.model.manifest
            menu = _TRAINED.completed(manifest.question, manifest.order)
        elif name in assigned.menus:
            menu = assigned.menus[name]
        else:
            named = assigned.menus
            advice = suggestion(name, named) if named else "name it in the config, or send MENU"
            raise RequestError("unknown_menu", f"there is no menu {quoted(name)}; {advice}")
        self._station(link).used[name] = menu
        return menu

    def define(self, link: str, menu: LinkMenu) -> None:
        station = self._station(link)
        with self._defining:
            station.defined.add(menu)
        with _guarded(link), suppress(LinkError), station.queue:
            self.prepare(link, menu, self.assigned(link).model)

    def expect(self, link: str, menu: str, facts: Sequence[str]) -> None:
        """For a link whose facts are in the config, so that no model is installed that misfits."""
        with suppress(RequestError):  # its first request will say what is wrong with the menu
            expected = self._station(link).expected = copy.copy(self.menu(link, menu))
            expected.slots = tuple(map(Slot, facts))
            self.define(link, expected)

    def request(
        self, link: str, menu: str, situation: Situation, stream: str, flags: str | None = None
    ) -> Request:
        """On a named or trained menu. Any option past the open `flags` is closed."""
        asked = self.menu(link, menu)
        count = len(asked.answers)
        question = question_of(asked, flags and flags[:count].ljust(count, "0"))
        return Request(situation, question, None, asked.min_confidence, stream)

    def prepare(self, place: str, menu: LinkMenu, model: Model) -> None:
        """Encode it now, so that the first decision need not, and warn of names that do not fit."""
        # A menu that this model refuses may still be recorded on, or asked in part.
        with suppress(RequestError):
            misfits = menu_check.misfits(menu, model)
            if misfits and misfits not in self._warned and len(self._warned) < _MOST_WARNINGS:
                self._warned.add(misfits)
                _log.warning("%s: the model %s. Check the menu's spelling", place, misfits)

    def live_menus(self, link: str) -> list[tuple[str | None, LinkMenu]]:
        """Those that the link has used by name, and with no name those that its hosts hold."""
        station = self._station(link)
        with self._defining:
            return [*station.used.copy().items(), *((None, menu) for menu in station.defined)]

    def record(self, record: ReportedAnswer) -> None:
        if NO_PICTURE in record.request.frames:
            cause = "the camera had no picture for this request, so nothing was recorded"
            raise RequestError("no_picture", f"{cause}. See `edge-decide status`")
        with _guarded(record.link):
            self.needed_journal()(record)
        station = self._station(record.link)
        station.stats.recorded(record.source)
        if record.decision and record.source != "model":
            station.watch.told(record.decision, record.answer)

    def drift(self, link: str) -> Drift:
        model = self.assigned(link).model
        return self._station(link).watch.drift(model.manifest, model.id)

    def needed_journal(self) -> Journal:
        if self.journal is None:
            raise RequestError(
                "no_journal",
                "this service has no journal, so nothing was recorded. "
                "Start it with --journal, or add [journal] to its config",
            )
        return self.journal

    def refused(self, link: str, code: str) -> None:
        self._station(link).stats.refused(code)

    def traffic(self, link: str) -> Traffic:
        station = self._station(link)
        traffic = station.stats.traffic()
        traffic.waiting = station.queue.waiting
        return traffic

    def at_work(self) -> list[tuple[str, threading.Thread, float]]:
        """The link, thread and starting time of each request that is being decided."""
        queues = {link: station.queue for link, station in self._stations.copy().items()}
        return [
            (link, *job) for link, queue in queues.items() for job in queue.working.copy().items()
        ]

    def _station(self, link: str) -> _LinkState:
        return self._stations.get(link) or self._stations.setdefault(
            link, _LinkState(self._queueing)
        )


@contextmanager
def _guarded(link: str) -> Iterator[None]:
    try:
        yield
    except EdgeDecideError:
        raise
    except Exception as error:
        raise _internal(link) from error


def _internal(link: str) -> EdgeDecideError:
    _log.exception("%s: a request failed", link)
    return EdgeDecideError("internal", "the service failed; see its log")
