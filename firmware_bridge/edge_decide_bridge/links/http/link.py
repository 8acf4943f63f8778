"""The service's hold on HTTP: it owns the port, and keeps a process answering on it.

That process only speaks HTTP, and the service decides. In a thread, parsing HTTP would share the
interpreter's lock with the serial line, and no priority can undo that.
"""

import importlib.util
import logging
import re
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from multiprocessing import Pipe

from msgspec import Struct

from edge_decide.errors import EdgeDecideError, LinkError, how_to_add
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.dispatch.queue import WAITING
from edge_decide_bridge.dispatch.stats import Traffic
from edge_decide_bridge.links.base import Link, LinkConfig, Service
from edge_decide_bridge.links.http.channel import Caller, answer_callers
from edge_decide_bridge.links.http.replies import Brief
from edge_decide_bridge.links.http.routes import Routes
from edge_decide_bridge.secrets import read_secret
from edge_decide_bridge.transport import tcp
from edge_decide_bridge.transport.stop import Stop

_log = logging.getLogger(__name__)

_STARTING_S = 120.0  # it yields the CPU to everything else
_ANSWERING_S = 20.0
_CHECK_EVERY_S = 10.0
_MAKE = "Make one with `openssl rand -hex 32 > FILE`"
_TOKEN = re.compile(rb"[!-~]{16,1024}")
# It imports from where the service does, and not from the working folder.
_PROGRAM = """import sys; sys.path = sys.argv[4:]
from edge_decide_bridge.links.http.process import main; main(*map(int, sys.argv[1:4]))"""
_ZSTD = "backports.zstd" if sys.version_info < (3, 14) else "compression.zstd"
_LIBRARIES = ("starlette", "uvicorn", _ZSTD)


class HttpConfig(Struct, LinkConfig, frozen=True, kw_only=True):
    address: str | int
    token_file: str | None = None
    hosts: tuple[str, ...] = ()
    """More names under which it may be called."""
    model: str | None = None

    may_repeat = False
    example = """
        # The System One API, /v1/decide, /health and /metrics. It needs the http extra.
        #[http]
        #address = "127.0.0.1:8080"  # beyond loopback, it needs a token
        #token_file = "/etc/edge-decide/token"
        #hosts = ["cabinet.example"]  # more names under which it may be called
    """

    def open(self, service: Service) -> Link:
        return HttpLink(self, service)

    def check(self, *, on_device: bool) -> None:
        if on_device:
            _checked_token(self)
        elif self.token_file is None and not tcp.is_loopback(str(self.address)):
            raise LinkError(
                "bad_setting",
                f"HTTP on {self.address} would be open to the network, so it needs a token. "
                f"{_MAKE}, and name it with --token-file, or with token_file in the config",
            )


class HttpLink(Link):
    kind = "http"

    def __init__(self, config: HttpConfig, service: Service) -> None:
        self._config, self._service, token = config, service, _checked_token(config)
        self._listener = tcp.listen(str(config.address), tcp.LOOPBACK)
        self.name = f"http://{tcp.name_of(self._listener)}"
        most_posts = service.queueing.workers + WAITING
        self._brief = Brief(self.name, token, config.hosts, most_posts, service.has_lines)
        self._process: subprocess.Popen[bytes] | None = None
        self._caller: Caller | None = None
        self._refusals: dict[str, int] = {}
        try:
            self._door = self._start()
        except BaseException:
            self.close()
            raise

    @property
    def pid(self) -> int:
        return self._process.pid if self._process else 0

    def outdated(self) -> str | None:
        return "the token" if _checked_token(self._config) != self._brief.token else None

    def traffic(self, dispatcher: Dispatcher) -> Traffic:
        if caller := self._caller:
            with suppress(LinkError):
                self._refusals = caller.call(1.0, "refusals")
        traffic = dispatcher.traffic(self.name)
        traffic.errors = dict(Counter(traffic.errors) + Counter(self._refusals))
        return traffic

    def serve(self, dispatcher: Dispatcher, stop: Stop) -> None:
        routes, checked = Routes(self.name, dispatcher, self._service, stop), time.monotonic()
        _answer(self._door, routes)
        while not stop.wait(1.0):
            if not self._process or self._process.poll() is not None:
                self._restart("it has ended", routes)
            elif self._caller and time.monotonic() - checked > _CHECK_EVERY_S:
                try:
                    self._caller.call(_ANSWERING_S, "look_after")
                except LinkError:
                    self._restart("it does not answer", routes)
                checked = time.monotonic()
        self._end(grace_s=2)

    def close(self) -> None:
        self._end(grace_s=0)
        self._listener.close()

    def _restart(self, cause: str, routes: Routes) -> None:
        self.failure = LinkError("no_service", f"{self.name}: its process is down: {cause}")
        _log.error("%s. Starting it again", self.failure)
        self._end(grace_s=0)
        try:
            _answer(self._start(), routes)
        except (EdgeDecideError, OSError) as error:
            _log.error("%s: %s", self.name, error)
            self._end(grace_s=0)
        else:
            self.failure = None
            _log.info("%s: answers again", self.name)

    def _start(self) -> socket.socket:
        """Gives the door on which the process will call."""
        (orders, their_orders), (door, their_door) = Pipe(), socket.socketpair()
        with their_orders, their_door:
            passed = [self._listener.fileno(), their_orders.fileno(), their_door.fileno()]
            words = [sys.executable, "-c", _PROGRAM, *map(str, passed), *sys.path]
            self._process = subprocess.Popen(words, stdin=subprocess.DEVNULL, pass_fds=passed)
        self._caller = Caller(orders)
        self._caller.call(_STARTING_S, "start", self._brief)
        return door

    def _end(self, grace_s: float) -> None:
        process, caller, self._process, self._caller = self._process, self._caller, None, None
        if process:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(grace_s)
            process.kill()
            process.wait()
        if caller:
            caller.close()


def _checked_token(config: HttpConfig) -> bytes | None:
    """Raises unless HTTP can be served as configured, and safely."""
    try:
        is_installed = all(map(importlib.util.find_spec, _LIBRARIES))
    except ModuleNotFoundError:
        is_installed = False
    if not is_installed:
        raise EdgeDecideError("missing_extra", f"HTTP needs its extra. {how_to_add('http')}")
    config.check(on_device=False)
    if config.token_file is None:
        return None
    token = read_secret(config.token_file).strip().encode()
    if not _TOKEN.fullmatch(token):
        cause = "is not 16 to 1024 ASCII characters with no space"
        raise LinkError("bad_setting", f"the token in {config.token_file} {cause}. {_MAKE}")
    return token


def _answer(door: socket.socket, routes: Routes) -> None:
    arguments = (door, {"answer": routes.answer})
    threading.Thread(target=answer_callers, args=arguments, daemon=True).start()
