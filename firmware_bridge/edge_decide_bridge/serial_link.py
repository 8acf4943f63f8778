"""The worker that serves one serial port, and finds it again when it has been away."""

import logging
import os
from contextlib import closing
from weakref import WeakSet

from edge_decide.errors import LinkError
from edge_decide_bridge.answering import Answerer
from edge_decide_bridge.dispatcher import Dispatcher
from edge_decide_bridge.port import Port, lasting_name
from edge_decide_bridge.settings import LineSettings
from edge_decide_bridge.stop import Stop

_log = logging.getLogger(__name__)

_REOPEN_EVERY_S = 1.0
_links: "WeakSet[SerialLink]" = WeakSet()


class SerialLink:
    def __init__(self, name: str, settings: LineSettings) -> None:
        self.name = name
        self.failure: LinkError | None = None
        """Why the port is not open."""
        self.adapter: str | None = None
        """The lasting name of the adapter that it had last."""
        self._settings = settings
        self._answerer = Answerer(name, settings)
        self.counters = self._answerer.counters
        self._port: Port | None = None
        self._was_open = False
        _links.add(self)
        try:
            self._port = self._open()
        except LinkError as error:
            self.failure = error

    def serve(self, dispatcher: Dispatcher, stop: Stop) -> None:
        """Answer until the stop. A port that is away is tried again until it is back."""
        while True:
            try:
                port, self._port = self._port or self._open(), None
                if self.failure:
                    how = "open again" if self.counters.reconnects else "open now"
                    _log.info("%s: %s, as %s", self.name, how, os.path.realpath(port.name))
                self.failure = None
                with closing(port):
                    self._answerer.answer(port, dispatcher, stop)
            except LinkError as error:
                if self.failure is None or self.failure.code != error.code:
                    _log.error("%s: %s", error.code, error)
                self.failure = error
            except Exception:
                _log.exception("%s: failed, and starts again", self.name)
            if stop.wait(_REOPEN_EVERY_S):
                return

    def close(self) -> None:
        _links.discard(self)
        if self._port:
            self._port.close()

    def _open(self) -> Port:
        """Follow the adapter to its new number, and leave another link's adapter to that link."""
        is_back = self.adapter is not None and os.path.exists(self.adapter)  # noqa: PTH110
        name = self.adapter if self.adapter and is_back else self.name
        adapter = lasting_name(name)
        if adapter and not is_back and any(link.adapter == adapter for link in list(_links)):
            raise LinkError(
                "port_missing",
                f"serial port {name} is missing: another link's adapter has its name",
            )
        port = Port(name, self._settings)
        self.counters.reconnects += self._was_open
        self.adapter, self._was_open = adapter, True
        return port
