"""Host clients: `Decider.decide` across a Unix socket or a serial line."""

import os
import random
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

from edge_decide import jsonlines, limits
from edge_decide.decider import OptionsLike, SituationLike
from edge_decide.decision import Decision
from edge_decide.errors import LinkError, RequestError
from edge_decide.request import QuestionType, RequestId
from edge_decide.values import checked_list, checked_text
from edge_decide_bridge import frames, messages
from edge_decide_bridge.port import DEFAULT_BAUD, Port

DEFAULT_TIMEOUT_S = 5.0

_SENDS_PER_TIMEOUT = 3
_LONGEST_WAIT_S = 1e6  # the system calls overflow on infinity
_Message = TypeVar("_Message")
_Self = TypeVar("_Self", bound="Client")


class Client(ABC):
    """Threads may share one; they take turns. After a `LinkError` the next call reconnects."""

    def __init__(self, name: str, timeout: float) -> None:
        self.name = name
        if timeout is None:
            raise TypeError("timeout is a number of seconds; give math.inf to wait for good")
        self.timeout = timeout
        self._lock = threading.Lock()

    def decide(
        self,
        situation: SituationLike,
        options: OptionsLike | None = None,
        instructions: str | None = None,
        *,
        timeout: float | None = None,
        type: QuestionType | None = None,
        id: RequestId = None,
        min_confidence: float | None = None,
        stream: str | None = None,
    ) -> Decision:
        """Raises `RequestError` for a refusal, and `LinkError` when there is no answer in time."""
        asked = {"situation": situation, "options": options, "instructions": instructions}
        extras = {"type": type, "id": id, "min_confidence": min_confidence, "stream": stream}
        request = jsonlines.encode_request(asked | extras)
        reply = jsonlines.decode_reply(self._in_turn(self._exchange_json, request, timeout))
        if isinstance(reply, Decision):
            return reply
        kind = LinkError if reply.error.code == "busy" else RequestError
        raise kind(reply.error.code, reply.error.message)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _exchange_json(self, request: bytes, deadline: float) -> bytes: ...

    def _in_turn(
        self,
        exchange: Callable[[_Message, float], _Message],
        request: _Message,
        timeout: float | None,
    ) -> _Message:
        """Hold the link for one exchange. The time-out covers the wait for it."""
        seconds = min(max(self.timeout if timeout is None else timeout, 0), _LONGEST_WAIT_S)
        deadline = time.monotonic() + seconds
        if not self._lock.acquire(timeout=seconds):
            raise self._timed_out()
        try:
            return exchange(request, deadline)
        finally:
            self._lock.release()

    def _timed_out(self) -> LinkError:
        return LinkError(
            "timeout",
            f"no answer on {self.name} in time. Check that `edge-decide serve` is running there "
            "(at the same baud rate, on a serial line), or raise the time-out",
        )

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class SocketClient(Client):
    def __init__(self, path: str | os.PathLike[str], timeout: float = DEFAULT_TIMEOUT_S) -> None:
        super().__init__(os.fspath(path), timeout)
        self._socket: socket.socket | None = None

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None

    def _exchange_json(self, request: bytes, deadline: float) -> bytes:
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


class SerialClient(Client):
    def __init__(
        self, port: str, baud: int = DEFAULT_BAUD, timeout: float = DEFAULT_TIMEOUT_S
    ) -> None:
        super().__init__(port, timeout)
        self._baud = baud
        self._port: Port | None = Port(port, baud)
        self._frame_id = random.SystemRandom().randint(0, frames.LARGEST_ID)

    def hello(self, *, timeout: float | None = None) -> messages.Greeting:
        return messages.parse_greeting(self._in_turn(self._exchange, ["HELLO"], timeout))

    def ask(
        self, situation: str, options: Sequence[str] | None = None, *, timeout: float | None = None
    ) -> messages.Answer:
        """The short form that firmware uses: plain texts in, an index out."""
        texts = [checked_text(situation, "the situation")]
        if options is not None:
            listed = checked_list(options, '"options"', limits.OPTIONS)
            if not listed:  # on the wire that would mean the trained question's options
                raise RequestError("no_options", "there are no options. List at least one")
            texts += [checked_text(option, "each option of ASK") for option in listed]
        return messages.parse_answer(self._in_turn(self._exchange, ["ASK", *texts], timeout))

    def close(self) -> None:
        if self._port:
            self._port.close()
            self._port = None

    def _exchange_json(self, request: bytes, deadline: float) -> bytes:
        return messages.parse_json(self._exchange(["JSON", request.decode()], deadline))

    def _exchange(self, fields: list[str], deadline: float) -> list[str]:
        self._frame_id = (self._frame_id + 1) % (frames.LARGEST_ID + 1)
        request, crc = frames.encode(frames.REQUEST, self._frame_id, fields)
        parser = frames.Parser(frames.REPLY, seed=crc)
        port = self._port = self._port or Port(self.name, self._baud)
        quiet_s = (deadline - time.monotonic()) / _SENDS_PER_TIMEOUT
        quiet_s += port.wire_seconds(len(request))
        try:
            while port.write(request, _time_left(deadline)):
                resend_at = time.monotonic() + quiet_s
                while (wait_s := min(resend_at - time.monotonic(), _time_left(deadline))) > 0:
                    data = port.read(wait_s)
                    for frame in parser.feed(data):
                        if frame.id == self._frame_id:
                            return frame.fields()
                    if data and parser.in_frame:  # do not talk over a long reply
                        resend_at = time.monotonic() + quiet_s
        except TimeoutError:
            pass
        except LinkError:
            self.close()
            raise
        raise self._timed_out()


def _time_left(deadline: float) -> float:
    seconds = deadline - time.monotonic()
    if seconds <= 0:
        raise TimeoutError
    return seconds
