"""A Unix socket that carries JSON Lines."""

import errno
import os
import shutil
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from edge_decide import jsonlines
from edge_decide.errors import LinkError
from edge_decide.files import locked
from edge_decide_bridge import places
from edge_decide_bridge.dispatcher import Dispatcher
from edge_decide_bridge.json_desk import JsonDesk
from edge_decide_bridge.listening import CONNECTIONS, ListeningLink
from edge_decide_bridge.stop import Stop


class SocketLink(ListeningLink):
    kind = "socket"

    def __init__(self, name: str, obey: Callable[[object], Struct] | None = None) -> None:
        """`obey` answers the lines that are meant for the service itself."""
        super().__init__(name, socket.socket(socket.AF_UNIX))
        self._path, self._obey = Path(name), obey
        try:
            if self._path == places.SOCKET:
                self._path.parent.mkdir(exist_ok=True)
            with locked(self._path.parent):  # one that is bound and not yet listening looks stale
                _remove_if_stale(self._path)
                self._listener.bind(str(self._path))
                self._restrict()  # before listen, so that no one else gets in meanwhile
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
                "Give --socket a new, short path in a folder that this user can write to",
            ) from None

    def serve(self, dispatcher: Dispatcher, stop: Stop) -> None:
        self._desk = JsonDesk(dispatcher, self.name)
        super().serve(dispatcher, stop)

    def close(self) -> None:
        if self._listener.fileno() != -1:  # by a second close, the path may be a successor's
            self._path.unlink(missing_ok=True)
            super().close()

    def _restrict(self) -> None:
        self._path.chmod(0o660)
        # The unit has that group already. This is for root, who runs it by hand.
        if self._path == places.SOCKET and os.geteuid() == 0:
            with suppress(LookupError):
                shutil.chown(self._path, group=places.NAME)

    def _admits(self, connection: socket.socket, peer: tuple[str, ...], has_room: bool) -> bool:
        if not has_room:
            busy = LinkError(
                "busy", f"all {CONNECTIONS} connections are taken. Close one and retry"
            )
            with suppress(OSError):
                connection.sendall(jsonlines.encode_reply(jsonlines.refusal(busy)) + b"\n")
        return has_room

    def _answer(self, connection: socket.socket, dispatcher: Dispatcher, stop: Stop) -> None:
        # Not makefile(), which reads through a layer of Python.
        reader = os.fdopen(connection.fileno(), "rb", closefd=False)
        with reader, suppress(ConnectionError):
            for _, line in jsonlines.numbered_lines(reader.readline):
                reply = jsonlines.handled(line, partial(self._reply, len(line)))
                if isinstance(reply, jsonlines.Refusal):
                    dispatcher.refused(self.name, reply.error.code)
                connection.sendall(jsonlines.encode_reply(reply) + b"\n")

    def _reply(self, size: int, document: object) -> Struct:
        if self._obey and isinstance(document, dict) and "service" in document:
            return self._obey(document)
        return self._desk.answer(document, size)


def _remove_if_stale(path: Path) -> None:
    """A killed service leaves its socket behind. A live one, or any other file, is left alone."""
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            if probe.connect_ex(str(path)) == errno.ECONNREFUSED:
                path.unlink()
    elif path.exists():
        raise FileExistsError("something that is not a socket is there")
