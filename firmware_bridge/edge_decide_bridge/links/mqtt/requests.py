"""What a message on the request topic means, and how a repeat of it is known. No I/O."""

import time
from collections import OrderedDict
from hashlib import blake2b

from msgspec import Struct

from edge_decide.errors import EdgeDecideError, RequestError
from edge_decide.request import jsonlines
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.dispatch.json_handler import JsonHandler

_REMEMBERED_S, _REMEMBERED_BYTES = 300.0, 4 * 1024 * 1024


class Asked(Struct, frozen=True):
    payload: bytes
    reply_to: str
    correlation: bytes | None
    expires: float


class Requests:
    """MQTT may deliver a message twice. A repeat gets the stored reply, and does nothing more."""

    def __init__(self, dispatcher: Dispatcher, link: str, *, may_report: bool) -> None:
        self._dispatcher, self._link, self._may_report = dispatcher, link, may_report
        self._handler = JsonHandler(dispatcher, link)
        self._replies: OrderedDict[bytes, tuple[bytes, float]] = OrderedDict()
        self._bytes = 0

    def answer(self, asked: Asked, *, is_turned_away: bool) -> bytes:
        now, parts = time.monotonic(), (asked.reply_to, asked.correlation, len(asked.payload))
        key = blake2b(repr(parts).encode() + asked.payload, digest_size=16).digest()
        while self._replies and (
            self._bytes > _REMEMBERED_BYTES or next(iter(self._replies.values()))[1] < now
        ):
            self._bytes -= 200 + len(self._replies.popitem(last=False)[1][0])
        if stored := self._replies.get(key):
            return stored[0]
        is_named = asked.correlation is not None

        def carry_out(document: object) -> Struct:
            nonlocal is_named
            fields = document if isinstance(document, dict) else {}
            is_named |= fields.get("id") is not None
            if is_turned_away:
                raise EdgeDecideError(
                    "busy", "requests come faster than they are decided. Ask again"
                )
            self._check(fields, is_named=is_named)
            return self._handler.answer(document, len(asked.payload))

        reply = jsonlines.handled(asked.payload, carry_out)
        data = jsonlines.encode_reply(reply)
        if isinstance(reply, jsonlines.Refusal):
            self._dispatcher.refused(self._link, reply.error.code)
        elif is_named:
            self._replies[key] = data, now + _REMEMBERED_S
            self._bytes += 200 + len(data)
        return data

    def _check(self, fields: dict[str, object], *, is_named: bool) -> None:
        is_report = "tell" in fields or "record" in fields
        if is_report and not self._may_report:
            advice = "Limit who may publish to its topic, and set reports = true in [[mqtt]]"
            raise RequestError("forbidden", f"nothing was recorded: reports are off. {advice}")
        moves_memory = fields.get("stream") is not None and self._handler.model.manifest.has_memory
        if ("record" in fields or moves_memory) and not is_named:
            cause = "a repeat of this message could not be told from a new one"
            raise RequestError("bad_request", f'{cause}. Give each an "id" of its own')
