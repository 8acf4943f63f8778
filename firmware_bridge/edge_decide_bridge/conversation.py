"""The device's side of one serial line: bytes in, bytes out. No I/O."""

from collections.abc import Iterator
from functools import partial

from edge_decide import jsonlines
from edge_decide.errors import EdgeDecideError, RequestError, quoted
from edge_decide.request import parse_request
from edge_decide_bridge import frames, messages
from edge_decide_bridge.dispatcher import Dispatcher
from edge_decide_bridge.frames import Counters, Frame


class Conversation:
    def __init__(self, dispatcher: Dispatcher, link: str, counters: Counters | None = None) -> None:
        self._dispatcher = dispatcher
        self._decide = partial(dispatcher.decide, link)
        self._parser = frames.Parser(frames.REQUEST, counters=counters)
        self._last_request: Frame | None = None
        self._last_reply = b""

    def receive(self, data: bytes) -> Iterator[bytes]:
        """The replies that these bytes call for. A retry gets the stored one."""
        for frame in self._parser.feed(data):
            if frame != self._last_request:
                self._last_request, self._last_reply = frame, self._reply(frame)
            yield self._last_reply

    def _reply(self, frame: Frame) -> bytes:
        encode = partial(frames.encode, frames.REPLY, frame.id, seed=frame.crc)
        try:
            return encode(self._respond(frame.fields()))[0]
        except EdgeDecideError as error:
            return encode(messages.error_fields(error))[0]

    def _respond(self, fields: list[str]) -> list[str]:
        match fields:
            case ["HELLO"]:
                model = self._dispatcher.model
                return messages.greeting_fields(model.id, model.manifest.limits)
            case ["ASK", *arguments]:
                return messages.answer_fields(self._decide(messages.parse_ask(arguments)))
            case ["JSON", document]:
                decision = self._decide(parse_request(jsonlines.decode(document.encode())))
                return ["JSON", jsonlines.encode_reply(decision).decode()]
        raise RequestError(
            "bad_frame",
            f"there is no {quoted(fields[0])} with {len(fields) - 1} fields. "
            "Send HELLO with none, ASK with a situation and options, or JSON with one",
        )
