"""Serving the page: on loopback, under a secret path, and to no other origin."""

import hmac
import inspect
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from edge_decide import limits
from edge_decide.errors import EdgeDecideError
from edge_decide_models.review.actions import Actions

_log = logging.getLogger(__name__)

_STATIC = Path(__file__).with_name("static")
_FILES = {"": ("index.html", "text/html"), "page.css": ("page.css", "text/css")}
_FILES |= {path.name: (path.name, "text/javascript") for path in _STATIC.glob("*.js")}
_ACTIONS = (
    "now",
    "ask",
    "next",
    "open",
    "look",
    "label",
    "skip",
    "rollout",
    "retrain",
    "shadow",
    "install",
    "roll_back",
)
_LOOPBACK = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?")
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Application:
    def __init__(self, actions: Actions, token: str) -> None:
        self._token = token.encode()
        self._actions = {f"api/{name}": _checked(getattr(actions, name)) for name in _ACTIONS}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._respond(Request(scope, receive))
        response.headers.update(_HEADERS)
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        host = request.headers.get("host", "")
        token, slash, path = request.scope["path"][1:].partition("/")
        is_ours = request.headers.get("origin", f"http://{host}") == f"http://{host}"
        if not (_LOOPBACK.fullmatch(host) and is_ours):
            return PlainTextResponse("Only this device's own page may call here.", 403)
        if not hmac.compare_digest(token.encode(errors="replace"), self._token):
            return PlainTextResponse("Open the address that `edge-decide review` printed.", 403)
        if not slash:
            return RedirectResponse(f"/{token}/")
        if request.method == "GET" and path in _FILES:
            name, kind = _FILES[path]
            return Response((_STATIC / name).read_bytes(), media_type=kind)
        if request.method != "POST" or path not in self._actions:
            return PlainTextResponse("There is no such page.", 404)
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > limits.REQUEST_BYTES:
                return _refusal("too_long", "the request is too large. Shorten it", 413)
        try:
            return _json(await run_in_threadpool(self._actions[path], body))
        except EdgeDecideError as error:
            return _refusal(error.code, error.message, 422)
        except msgspec.DecodeError as error:
            return _refusal("bad_request", str(error), 422)
        except Exception:
            _log.exception("%s failed", path)
            return _refusal("internal", "that failed. See the terminal that runs the review", 500)


def _checked(action: Callable[..., object]) -> Callable[[bytes], object]:
    """Its arguments come as a JSON object, and must have their declared types."""
    hints = get_type_hints(action)
    fields: list[Any] = [
        (name, hints[name], *[each.default] * (each.default is not each.empty))
        for name, each in inspect.signature(action).parameters.items()
    ]
    kind = msgspec.defstruct("Arguments", fields, forbid_unknown_fields=True)
    return lambda body: action(
        **msgspec.structs.asdict(msgspec.json.decode(body or b"{}", type=kind))
    )


def _refusal(code: str, message: str, status: int) -> Response:
    return _json({"error": {"code": code, "message": message}}, status)


def _json(document: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(document), status, media_type="application/json")
