"""The HTTP process. It loads neither a model nor NumPy, and lives no longer than the service."""

import logging
import os
import signal
import socket
import threading
import time
from multiprocessing.connection import Connection

from edge_decide.device import heap
from edge_decide.device.priority import yield_the_cpu
from edge_decide_bridge.links.http.app import Application
from edge_decide_bridge.links.http.channel import Callers, answer_calls
from edge_decide_bridge.links.http.replies import Brief
from edge_decide_bridge.links.http.server import Server

_log = logging.getLogger(__name__)

_PATIENCE_S = 600.0  # a request may wait its turn behind many large ones


class _Process:
    def __init__(self, listener: socket.socket, service: Callers) -> None:
        self._listener, self._service, self._trimmer = listener, service, heap.Trimmer()

    def start(self, brief: Brief) -> None:
        self._name = brief.name
        self._app = Application(
            brief, lambda *sent: self._service.call(_PATIENCE_S, "answer", *sent)
        )
        server = Server(self._app)
        signal.signal(signal.SIGTERM, lambda *_: server.stop())
        thread = threading.Thread(target=self._serve, args=(server,), daemon=True)
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.005)
        if brief.yields_to_lines:
            yield_the_cpu()

    def refusals(self) -> dict[str, int]:
        return dict(self._app.refusals)

    def look_after(self) -> None:
        """Called every few seconds."""
        self._trimmer.trim_if_grown()

    def _serve(self, server: Server) -> None:
        try:
            server.run([self._listener])
        except Exception:
            _log.exception("%s: failed", self._name)
        finally:
            os._exit(0)


def main(listener: int, orders: int, calls: int) -> None:
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)  # they are meant for the service
    logging.basicConfig(level=logging.INFO, format="edge-decide: %(message)s")
    heap.share_between_threads()
    process = _Process(socket.socket(fileno=listener), Callers(socket.socket(fileno=calls)))
    offered = (process.start, process.refusals, process.look_after)
    answer_calls(Connection(orders), {function.__name__: function for function in offered})
    os._exit(0)
