"""The worker that serves one serial port."""

import logging
from contextlib import closing

from edge_decide.errors import LinkError
from edge_decide_bridge.conversation import Conversation
from edge_decide_bridge.dispatcher import Dispatcher
from edge_decide_bridge.frames import Counters
from edge_decide_bridge.port import Port
from edge_decide_bridge.stop import Stop

_log = logging.getLogger(__name__)

_REOPEN_EVERY_S = 1.0
_WRITE_GRACE_S = 2.0


class SerialLink:
    def __init__(self, name: str, baud: int) -> None:
        self.name = name
        self.counters = Counters()
        self.failure: LinkError | None = None
        """Why the port is not open."""
        self._baud = baud
        self._next_warning = 1
        self._port: Port | None = None
        try:
            self._port = Port(name, baud)
        except LinkError as error:
            self.failure = error

    def serve(self, dispatcher: Dispatcher, stop: Stop) -> None:
        """Answer until the stop. A port that is away is tried again until it is back."""
        while True:
            try:
                port, self._port = self._port or Port(self.name, self._baud), None
                if self.failure:
                    _log.info("%s: open again", self.name)
                self.failure = None
                with closing(port):
                    self._answer(port, dispatcher, stop)
            except LinkError as error:
                if self.failure is None or self.failure.code != error.code:
                    _log.error("%s: %s", error.code, error)
                self.failure = error
            except Exception:
                _log.exception("%s: failed, and starts again", self.name)
            if stop.wait(_REOPEN_EVERY_S):
                _log.info("%s: %s", self.name, self.counters)
                return

    def _answer(self, port: Port, dispatcher: Dispatcher, stop: Stop) -> None:
        conversation = Conversation(dispatcher, self.name, self.counters)
        while data := port.read(None, stop):
            for reply in conversation.receive(data):
                timeout_s = _WRITE_GRACE_S + 2 * port.wire_seconds(len(reply))
                if not port.write(reply, timeout_s, stop):
                    _log.warning("%s: dropped a reply that the host did not read", self.name)
                    break
            if self.counters.damaged_frames >= self._next_warning:
                self._next_warning = 10 * self.counters.damaged_frames
                _log.warning(
                    "%s: %s. A damaged frame gets no reply: check its CRC, id and escapes",
                    self.name,
                    self.counters,
                )

    def close(self) -> None:
        if self._port:
            self._port.close()
