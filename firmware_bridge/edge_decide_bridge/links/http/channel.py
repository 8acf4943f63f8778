"""Calls between the service and its HTTP process, over pairs of sockets that only they hold."""

import logging
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from edge_decide.errors import EdgeDecideError, LinkError

_log = logging.getLogger(__name__)


class Caller:
    """Threads take turns."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._number = 0

    def call(self, timeout_s: float, name: str, *arguments: object) -> Any:
        """Raises what the other end raised, or `no_service`."""
        if self._lock.acquire(timeout=timeout_s):
            try:
                return self._exchange(timeout_s, name, arguments)
            except (OSError, EOFError):
                pass
            finally:
                self._lock.release()
        raise LinkError("no_service", "the service and its HTTP process have lost touch. Retry")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _exchange(self, timeout_s: float, name: str, arguments: tuple[object, ...]) -> Any:
        self._number += 1
        self._connection.send((self._number, name, arguments))
        while self._connection.poll(timeout_s):
            number, result = self._connection.recv()
            if number == self._number:  # else it is late for an earlier call
                if isinstance(result, EdgeDecideError):
                    raise result
                return result
        raise TimeoutError


class Callers:
    """Each thread gets a connection of its own, whose other end is sent over `door`."""

    def __init__(self, door: socket.socket) -> None:
        self._door, self._own = door, threading.local()

    def call(self, timeout_s: float, name: str, *arguments: object) -> Any:
        if not hasattr(self._own, "caller"):
            ours, theirs = Pipe()
            with theirs:
                socket.send_fds(self._door, [b"."], [theirs.fileno()])
            self._own.caller = Caller(ours)
        return self._own.caller.call(timeout_s, name, *arguments)


def answer_callers(door: socket.socket, functions: Mapping[str, Callable[..., object]]) -> None:
    """The other end of `Callers`, until that has gone."""
    with door, suppress(OSError):
        while received := socket.recv_fds(door, 1, 1)[1]:
            arguments = (Connection(received[0]), functions)
            threading.Thread(target=answer_calls, args=arguments, daemon=True).start()


def answer_calls(connection: Connection, functions: Mapping[str, Callable[..., object]]) -> None:
    """Until the other end has gone."""
    with connection, suppress(OSError, EOFError):
        while True:
            number, name, arguments = connection.recv()
            try:
                result = functions[name](*arguments)
            except EdgeDecideError as error:
                result = error
            except Exception as error:  # the calls after this one must still be answered
                _log.exception("a call between the service and its HTTP process failed")
                result = EdgeDecideError("internal", f"{name} failed: {error}")
            connection.send((number, result))
