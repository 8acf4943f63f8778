"""The workers behind a listening socket: one to accept, and one for each connection."""

import logging
import select
import socket
import threading
from abc import ABC, abstractmethod
from contextlib import suppress

from edge_decide_bridge.dispatcher import Dispatcher
from edge_decide_bridge.stop import Stop, wait_for

CONNECTIONS = 64

_log = logging.getLogger(__name__)


class ListeningLink(ABC):
    def __init__(self, name: str, listener: socket.socket) -> None:
        self.name = name
        self._listener = listener
        self._workers: dict[socket.socket, threading.Thread] = {}

    def serve(self, dispatcher: Dispatcher, stop: Stop) -> None:
        while wait_for(self._listener.fileno(), select.POLLIN, None, stop):
            try:
                connection, peer = self._listener.accept()
            except OSError as error:
                _log.error("%s: cannot accept a connection: %s", self.name, error.strerror)
                stop.wait(1.0)
                continue
            if self._admits(connection, peer, has_room=len(self._workers) < CONNECTIONS):
                worker = threading.Thread(target=self._work, args=(connection, dispatcher, stop))
                self._workers[connection] = worker
                worker.start()
            else:
                connection.close()
        for connection, worker in self._workers.copy().items():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            worker.join()

    def close(self) -> None:
        self._listener.close()

    @abstractmethod
    def _admits(self, connection: socket.socket, peer: tuple[str, ...], has_room: bool) -> bool: ...

    @abstractmethod
    def _answer(self, connection: socket.socket, dispatcher: Dispatcher, stop: Stop) -> None: ...

    def _work(self, connection: socket.socket, dispatcher: Dispatcher, stop: Stop) -> None:
        try:
            with connection:
                self._answer(connection, dispatcher, stop)
        finally:
            del self._workers[connection]
