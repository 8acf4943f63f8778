"""What passes between the service and its HTTP process, and the shape of HTTP's errors."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from edge_decide.errors import EdgeDecideError, RequestError

METHODS = {
    **dict.fromkeys(("/v1/systemone", "/v1/decide", "/v1/tell", "/v1/record"), "POST"),
    **dict.fromkeys(("/v1/models", "/health", "/metrics"), "GET"),
}
REPORTING = ("/v1/tell", "/v1/record")
_OWN_CONTRACT = ("/v1/decide", *REPORTING)
_INVALID, UNAVAILABLE = 422, 503
_STATUS_CODES = {
    "authentication_error": 401,
    "forbidden": 403,
    **dict.fromkeys(("not_found", "no_model", "not_held"), 404),
    "wrong_method": 405,
    "timeout": 408,
    **dict.fromkeys(("no_journal", "already_told"), 409),
    "unsupported": 415,
    **dict.fromkeys(("internal", "bad_bundle"), 500),
    **dict.fromkeys(("busy", "journal_failed", "no_service", "unhealthy"), 503),
}


@dataclass(frozen=True)
class Brief:
    """What the process is told at its start."""

    name: str
    token: bytes | None = field(repr=False)
    hosts: tuple[str, ...]
    most_posts: int
    """At once."""
    yields_to_lines: bool


class Reply(NamedTuple):
    body: bytes
    status: int = 200
    content_type: str = "application/json"


class HugeError(RequestError):
    """The body is too large."""


class InvalidError(RequestError):
    """It knows where in the body the fault is."""

    place: tuple[str, ...] = ()


def status_of(code: str) -> int:
    return _STATUS_CODES.get(code, _INVALID)


def refusal(error: EdgeDecideError, path: str) -> Reply:
    status = 413 if isinstance(error, HugeError) else status_of(error.code)
    document: object = {"detail": {"error_type": error.code, "message": error.message}}
    if path in _OWN_CONTRACT:
        document = {"id": None, "error": {"code": error.code, "message": error.message}}
    elif status == _INVALID:
        place = error.place if isinstance(error, InvalidError) else ()
        document = {"detail": [{"loc": ["body", *place], "msg": error.message, "type": error.code}]}
    # Unlike msgspec, json can write half a surrogate pair, which a question's name may be.
    return Reply(json.dumps(document).encode(), status)
