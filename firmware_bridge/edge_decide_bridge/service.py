"""Running links side by side, each on its own thread."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Protocol

from edge_decide_bridge.dispatcher import Dispatcher
from edge_decide_bridge.stop import Stop


class Link(Protocol):
    name: str

    def serve(self, dispatcher: Dispatcher, stop: Stop) -> None: ...

    def close(self) -> None: ...


@contextmanager
def serving(links: Sequence[Link], dispatcher: Dispatcher) -> Iterator[None]:
    """The links answer while the block runs, and are closed after it."""
    with closing(Stop()) as stop:
        workers = [
            threading.Thread(target=link.serve, args=(dispatcher, stop), name=link.name)
            for link in links
        ]
        for worker in workers:
            worker.start()
        try:
            yield
        finally:
            stop.set()
            for worker, link in zip(workers, links, strict=True):
                worker.join()
                link.close()
