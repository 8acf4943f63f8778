"""A Unix socket that carries JSON Lines."""

import errno
import os
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path

from edge_decide import jsonlines
from edge_decide.errors import LinkError
from edge_decide_bridge.dispatcher import Dispatcher
from edge_decide_bridge.listening import CONNECTIONS, ListeningLink
from edge_decide_bridge.stop import Stop


class SocketLink(ListeningLink):
    def __init__(self, name: str) -> None:
        super().__init__(name, socket.socket(socket.AF_UNIX))
        self._path = Path(name)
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

    def close(self) -> None:
        if self._listener.fileno() != -1:  # by a second close, the path may be a successor's
            self._path.unlink(missing_ok=True)
            super().close()

    def _admits(self, connection: socket.socket, peer: tuple[str, ...], has_room: bool) -> bool:
        if not has_room:
            busy = LinkError(
                "busy", f"all {CONNECTIONS} connections are taken. Close one and retry"
            )
            with suppress(OSError):
                connection.sendall(jsonlines.encode_reply(jsonlines.refusal(busy)) + b"\n")
        return has_room

    def _answer(self, connection: socket.socket, dispatcher: Dispatcher, stop: Stop) -> None:
        decide = partial(dispatcher.decide, self.name)
        # Not makefile(), which reads through a layer of Python.
        reader = os.fdopen(connection.fileno(), "rb", closefd=False)
        with reader, suppress(ConnectionError):
            for _, line in jsonlines.numbered_lines(reader.readline):
                reply = jsonlines.answer(line, decide)
                connection.sendall(jsonlines.encode_reply(reply) + b"\n")


def _remove_if_stale(path: Path) -> None:
    """A killed service leaves its socket behind. A live one, or any other file, is left alone."""
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if probe.connect_ex(str(path)) == errno.ECONNREFUSED:
                path.unlink()
    elif path.exists():
        raise FileExistsError("something that is not a socket is there")
