"""The host client for a Unix socket."""

import os
import socket
import time

from edge_decide.errors import LinkError
from edge_decide_bridge.client import DEFAULT_TIMEOUT_S, Client


class SocketClient(Client):
    def __init__(self, path: str | os.PathLike[str], timeout: float = DEFAULT_TIMEOUT_S) -> None:
        super().__init__(os.fspath(path), timeout)
        self._socket: socket.socket | None = None

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None

    def _exchange_json(self, request: bytes, timeout: float | None) -> bytes:
        with self._in_turn(timeout) as deadline:
            return self._exchange(request, deadline)

    def _exchange(self, request: bytes, deadline: float) -> bytes:
        reply = bytearray()
        try:
            connection = self._send(request + b"\n", deadline)
            while not reply.endswith(b"\n"):
                connection.settimeout(_time_left(deadline))
                if not (data := connection.recv(65536)):
                    raise ConnectionError("the service hung up")
                reply += data
        except TimeoutError:
            raise self._timed_out() from None
        except OSError as error:
            raise LinkError(
                "no_service",
                f"cannot reach {self.name}: {error.strerror or error}. "
                "Check that `edge-decide serve --socket` is running, and that this user may use it",
            ) from None
        finally:
            if not reply.endswith(b"\n"):
                self.close()  # a late reply must never pass for the next request's
        return bytes(reply)

    def _send(self, line: bytes, deadline: float) -> socket.socket:
        reused = self._socket is not None
        if self._socket is None:
            self._socket = socket.socket(socket.AF_UNIX)
            self._socket.settimeout(_time_left(deadline))
            self._socket.connect(self.name)
        try:
            self._socket.settimeout(_time_left(deadline))
            self._socket.sendall(line)
        except BrokenPipeError:
            if reused:  # the service has restarted since the last request
                self.close()
                return self._send(line, deadline)
            # Otherwise it has turned this connection away, and said why.
        return self._socket


def _time_left(deadline: float) -> float:
    seconds = deadline - time.monotonic()
    if seconds <= 0:
        raise TimeoutError
    return seconds
