"""The HTTP process's work: checking callers, reading bodies, and passing them to the service."""

import asyncio
import logging
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from edge_decide.errors import EdgeDecideError, LinkError, RequestError, quoted
from edge_decide_bridge.dispatch.pacing import LARGE_BYTES
from edge_decide_bridge.links.http import guard
from edge_decide_bridge.links.http.replies import (
    METHODS,
    REPORTING,
    UNAVAILABLE,
    Brief,
    Reply,
    refusal,
)

_log = logging.getLogger(__name__)

_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


@dataclass
class _Lane:
    """Threads for one kind of work. A request that would have to wait for one is refused."""

    size: int
    taken: int = 0

    def __post_init__(self) -> None:
        self.threads = ThreadPoolExecutor(self.size)

    def __enter__(self) -> None:
        if self.taken == self.size:
            raise LinkError("busy", f"{self.size} requests are under way. Retry later")
        self.taken += 1

    def __exit__(self, *_: object) -> None:
        self.taken -= 1


class _Brake:
    """Callers that retry at once would otherwise keep the device busy with refusing them."""

    _PERIOD_S, _PROMPT = 0.25, 8

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=self._PROMPT)

    async def apply(self) -> None:
        now = time.monotonic()
        if len(self._recent) == self._PROMPT and now - self._recent[0] < self._PERIOD_S:
            await asyncio.sleep(self._PERIOD_S)
        else:
            self._recent.append(now)


class Application:
    def __init__(self, brief: Brief, service: Callable[[str, bytes], Reply]) -> None:
        self._brief, self._service, self._brake = brief, service, _Brake()
        # Apart, so that a flooded service still reports on itself.
        self._lanes = {"POST": _Lane(brief.most_posts), "GET": _Lane(16)}
        self.refusals = Counter[str]()
        """By code. These never reach the service."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope, receive), scope["path"]
        try:
            reply = await self._respond(request, path)
        except EdgeDecideError as error:
            reply = self._refuse(error, path)
        except Exception:
            _log.exception("%s: a request failed", self._brief.name)
            reply = self._refuse(EdgeDecideError("internal", "the service failed"), path)
        is_large = int(request.headers.get("content-length", 0)) > LARGE_BYTES
        if reply.status == UNAVAILABLE or (is_large and reply.status >= 400):
            await self._brake.apply()
        headers = _HEADERS.get(reply.status, {}) | {"x-typesafe-request-id": uuid.uuid4().hex}
        if reply.status == 405:
            headers["allow"] = METHODS[path]
        await Response(reply.body, reply.status, headers, reply.content_type)(scope, receive, send)

    async def _respond(self, request: Request, path: str) -> Reply:
        guard.check_caller(request.headers, self._brief, needs_token=path != "/health")
        if (method := METHODS.get(path)) is None:
            known = ", ".join(METHODS)
            raise RequestError("not_found", f"there is no {quoted(path)}. Use one of {known}")
        if request.method.replace("HEAD", "GET") != method:
            raise RequestError("wrong_method", f"{path} takes only {method}")
        if path in REPORTING and not self._brief.token:
            await asyncio.to_thread(request.state.peer.check_may_report)
        body = await guard.read_body(request) if method == "POST" else b""
        lane, loop = self._lanes[method], asyncio.get_running_loop()
        with lane:
            return await loop.run_in_executor(lane.threads, self._service, path, body)

    def _refuse(self, error: EdgeDecideError, path: str) -> Reply:
        self.refusals[error.code] += 1
        return refusal(error, path)
