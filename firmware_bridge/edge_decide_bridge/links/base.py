"""What every link is: a table of the config, and a worker with a thread of its own."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol, cast

from msgspec import Struct, structs

from edge_decide.bundles import loader
from edge_decide.bundles.bundle import Bundle
from edge_decide.errors import LinkError
from edge_decide.model import Model
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.dispatch.queue import Queueing
from edge_decide_bridge.dispatch.stats import Traffic
from edge_decide_bridge.monitoring.status import LastDecision, Status
from edge_decide_bridge.protocol.counters import Counters
from edge_decide_bridge.transport.stop import Stop


@dataclass(frozen=True)
class LoadedModel:
    path: str | None
    """As it was given. With None it was found in the usual order."""
    bundle: Bundle
    model: Model
    backend: str
    threads: int
    damage: str | None = None
    """What is wrong with the installed model, where this is an earlier one."""

    @property
    def folder(self) -> Path:
        return loader.folder_of(self.path)


class Service(Protocol):
    """What a link may ask of the service that opens it."""

    queueing: Queueing
    has_lines: bool
    """Some link speaks the serial protocol, and so has deadlines to keep."""
    fault: str | None

    def status(self) -> Status: ...

    def obey(self, document: object) -> Struct: ...


class Link(ABC):
    kind: ClassVar[str]
    needs_own_caches: ClassVar[bool] = False
    """So that no flood on another link can push its menus out."""
    name: str
    failure: LinkError | None = None
    """Why it is down."""
    counters: Counters | None = None
    """Where it speaks the serial protocol."""
    last: LastDecision | None = None
    """Of a source."""

    def join(self, dispatcher: Dispatcher) -> None:  # noqa: B027 (few links need it)
        """Called for every link before any of them serves."""

    @abstractmethod
    def serve(self, dispatcher: Dispatcher, stop: Stop) -> None:
        """Answer until the stop."""

    @abstractmethod
    def close(self) -> None:
        """It may be called twice."""

    def traffic(self, dispatcher: Dispatcher) -> Traffic:
        return dispatcher.traffic(self.name)

    def outdated(self) -> str | None:
        """What has changed outside the config since it was opened, and takes a restart."""
        return None

    @property
    def pid(self) -> int | None:
        """Of any process of its own. While that is down, the service counts as unhealthy."""
        return None


class LinkConfig:
    """The second base of a frozen `Struct`, whose fields are the keys of one table.

    One of them must be `model`. A key that ends in `_file` is a path from the config's folder.
    """

    __slots__ = ()
    model: str | None
    example: ClassVar[str] = ""
    """Commented out, for the config that `service install` writes."""
    may_repeat: ClassVar[bool] = True
    is_line: ClassVar[bool] = False
    """It speaks the serial protocol."""

    def open(self, service: Service) -> Link:
        raise NotImplementedError

    def check(self, *, on_device: bool) -> None:
        """For `doctor` and `service install`. It may look at files only `on_device`."""

    @property
    def ports(self) -> tuple[str, ...]:
        """The serial ports that it opens."""
        return ()

    @property
    def cameras(self) -> tuple[str, ...]:
        """The video devices that it opens."""
        return ()

    @property
    def files(self) -> list[str]:
        """Those that it reads."""
        return [path for key, path in self.keys().items() if key.endswith("_file") and path]

    def keys(self) -> dict[str, Any]:
        return structs.asdict(cast(Struct, self))


@contextmanager
def serving(links: Sequence[Link], dispatcher: Dispatcher) -> Iterator[list[threading.Thread]]:
    """The links answer while the block runs, and are closed after it."""
    for link in links:
        link.join(dispatcher)
    with closing(Stop()) as stop:
        workers = [
            threading.Thread(target=link.serve, args=(dispatcher, stop), name=link.name)
            for link in links
        ]
        for worker in workers:
            worker.start()
        try:
            yield workers
        finally:
            stop.set()
            for worker, link in zip(workers, links, strict=True):
                worker.join()
                link.close()
