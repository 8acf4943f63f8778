"""The workers that serve a Unix socket: one to accept, and one for each connection."""

import errno
import logging
import os
import select
import socket
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from edge_decide import jsonlines
from edge_decide.errors import LinkError
from edge_decide_bridge.dispatcher import Dispatcher
from edge_decide_bridge.stop import Stop, wait_for

CONNECTIONS = 64

_log = logging.getLogger(__name__)


class SocketLink:
    def __init__(self, name: str) -> None:
        self.name = name
        self._path = Path(name)
        self._workers: dict[socket.socket, threading.Thread] = {}
        self._listener = socket.socket(socket.AF_UNIX)
        try:
            _remove_if_stale(self._path)
            self._listener.bind(str(self._path))
            self._path.chmod(0o660)  # before listen, so that no one else gets in meanwhile
            self._listener.listen(CONNECTIONS)
        except OSError as error:
            self._listener.close()
            if error.errno == errno.EADDRINUSE:
                raise LinkError(
                    "socket_busy", f"{name} is in use. Stop what serves it, or choose another path"
                ) from None
            raise LinkError(
                "socket_failed",
                f"cannot listen on {name}: {error.strerror or error}. "
                "Choose a new, short path in a folder that this user can write to",
            ) from None

    def serve(self, dispatcher: Dispatcher, stop: Stop) -> None:
        decide = partial(dispatcher.decide, self.name)
        while wait_for(self._listener.fileno(), select.POLLIN, None, stop):
            try:
                self._admit(self._listener.accept()[0], decide)
            except OSError as error:
                _log.error("%s: cannot accept a connection: %s", self.name, error.strerror)
                stop.wait(1.0)
        for connection, worker in self._workers.copy().items():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            worker.join()

    def close(self) -> None:
        if self._listener.fileno() != -1:  # by a second close, the path may be a successor's
            self._path.unlink(missing_ok=True)
            self._listener.close()

    def _admit(self, connection: socket.socket, decide: jsonlines.Decide) -> None:
        if len(self._workers) < CONNECTIONS:
            worker = threading.Thread(target=self._answer, args=(connection, decide))
            self._workers[connection] = worker
            worker.start()
            return
        busy = LinkError("busy", f"all {CONNECTIONS} connections are taken. Close one and retry")
        with connection, suppress(OSError):
            connection.sendall(jsonlines.encode_reply(jsonlines.refusal(busy)) + b"\n")

    def _answer(self, connection: socket.socket, decide: jsonlines.Decide) -> None:
        try:
            # Not makefile(), which reads through a layer of Python.
            reader = os.fdopen(connection.fileno(), "rb", closefd=False)
            with connection, reader, suppress(ConnectionError):
                for _, line in jsonlines.numbered_lines(reader.readline):
                    reply = jsonlines.answer(line, decide)
                    connection.sendall(jsonlines.encode_reply(reply) + b"\n")
        finally:
            del self._workers[connection]


def _remove_if_stale(path: Path) -> None:
    """A killed service leaves its socket behind. A live one, or any other file, is left alone."""
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if probe.connect_ex(str(path)) == errno.ECONNREFUSED:
                path.unlink()
    elif path.exists():
        raise FileExistsError("something that is not a socket is there")
