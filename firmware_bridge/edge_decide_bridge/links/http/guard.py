"""Who may ask over HTTP, and how much they may send."""

import asyncio
import hmac
import re
import socket
import sys
import zlib
from contextlib import suppress
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request

from edge_decide import limits
from edge_decide.errors import RequestError, quoted
from edge_decide_bridge.links.http.replies import Brief, HugeError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BODY_S = 10

_HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+?)\.?)(?::[0-9]*)?")
# A window of 8 MiB, the most that HTTP allows.
_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 23}


def check_caller(headers: Headers, brief: Brief, *, needs_token: bool) -> None:
    """Any web page can make a browser call loopback, also under a name of the page's own."""
    host = headers.get("host", "").lower()
    if not _is_ours(host, brief):
        advice = "Use the device's address, or list the name under hosts in the config's [http]"
        raise RequestError("forbidden", f"{quoted(host)} is not this service's name. {advice}")
    if headers.get("origin", f"http://{host}").lower() != f"http://{host}":
        raise RequestError("forbidden", "a web page may not call this service. Call from a program")
    if brief.token and needs_token:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.strip().encode("latin-1"), brief.token)
        if not (is_right and scheme.lower() == "bearer"):
            advice = "Send it as `Authorization: Bearer TOKEN`"
            raise RequestError("authentication_error", f"the token is missing or wrong. {advice}")


async def read_body(request: Request) -> bytes:
    headers = request.headers
    if headers.get("content-type", "").lower().startswith("multipart/"):
        raise RequestError(
            "unsupported", "this service reads no pictures or files. Send JSON alone"
        )
    if int(headers.get("content-length", 0)) > limits.REQUEST_BYTES:
        raise _huge("the body")
    try:
        body = await asyncio.wait_for(_received(request), BODY_S)
    except (asyncio.TimeoutError, ClientDisconnect):
        raise RequestError("timeout", f"the body did not come in {BODY_S} s. Retry") from None
    return _decompressed(body, headers.get("content-encoding", "identity").strip().lower())


async def _received(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limits.REQUEST_BYTES:
            raise _huge("the body")
    return bytes(body)


def _decompressed(body: bytes, encoding: str) -> bytes:
    if encoding == "identity":
        return body
    if encoding not in ("zstd", "gzip"):
        advice = "Send the body plain, or as zstd or gzip"
        raise RequestError("unsupported", f"{quoted(encoding)} is no known encoding. {advice}")
    reader = (
        zstd.ZstdDecompressor(options=_WINDOW) if encoding == "zstd" else zlib.decompressobj(31)
    )
    with suppress(zstd.ZstdError, zlib.error):
        plain = reader.decompress(body, limits.REQUEST_BYTES + 1)
        if len(plain) > limits.REQUEST_BYTES:
            raise _huge("the body, decompressed,")
        if reader.eof and not reader.unused_data:
            return plain
    advice = "Check Content-Encoding, or send it plain"
    raise RequestError("bad_encoding", f"the body is not one whole {encoding} frame. {advice}")


def _is_ours(host: str, brief: Brief) -> bool:
    if not (found := _HOST.fullmatch(host)):
        return False
    name = found["v6"] or found["name"]
    with suppress(ValueError):
        if ip_address(name).is_loopback or brief.token:
            return True
    own = socket.gethostname().lower()
    by_token = (own, f"{own}.local") if brief.token else ()
    return name in ("localhost", *by_token, *map(str.lower, brief.hosts))


def _huge(what: str) -> HugeError:
    return HugeError(*limits.too_many_bytes(what).args)
