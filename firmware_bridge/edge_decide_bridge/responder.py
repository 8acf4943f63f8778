"""The device's end of a line: which frames get a reply, and when it may be sent. No I/O."""

import logging
import math
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from edge_decide.errors import EdgeDecideError, RequestError
from edge_decide_bridge import frames, messages
from edge_decide_bridge.conversation import Conversation
from edge_decide_bridge.counters import Counters, is_worth_logging
from edge_decide_bridge.frames import Frame
from edge_decide_bridge.messages import Head
from edge_decide_bridge.settings import LineSettings

REMEMBERED_REQUESTS = 1000

_log = logging.getLogger(__name__)

_ADAPTER_DELAY_S = 0.002  # a USB adapter holds bytes for 1 ms each way
_EXPIRED = RequestError(messages.EXPIRED, "too late, or replaced by a newer request")


@dataclass(frozen=True)
class Reply:
    request: Frame
    data: bytes
    brief: bytes = b""
    """A shorter form, for a half-duplex line that has no time for the whole."""
    goes_stale: bool = False
    deadline: float = math.inf


class Responder:
    def __init__(
        self,
        conversation: Conversation,
        settings: LineSettings,
        clock: Callable[[], float],
        counters: Counters | None = None,
    ) -> None:
        self.counters = counters or Counters()
        self._settings = settings
        self._conversation = conversation
        self._clock = clock
        self._parser = frames.Parser(frames.REQUEST, counters=self.counters)
        # On a half-duplex line only the newest request can be answered.
        self._waiting: deque[Frame] = deque(maxlen=1 if settings.half_duplex else None)
        self._last: Reply | None = None
        self._served = 0
        self._remembered: OrderedDict[tuple[int, int], tuple[int, bytes]] = OrderedDict()
        self._refusals = Counter[str]()

    def feed(self, data: bytes, arrived: float) -> None:
        self._waiting += self._parser.feed(data, arrived)

    def replies(self) -> Iterator[Reply]:
        """Do the work that waits. Pass each reply through `release` just before sending it."""
        while self._waiting:
            frame = self._waiting.popleft()
            try:
                head = messages.parse_head(frame.body)
            except RequestError as error:
                yield self._refusal(frame, error)
                continue
            deadline = frame.began + head.ms / 1000 if head.ms else math.inf
            goes_stale = head.ms is not None and head.verb in messages.DECIDING
            if reply := self._repeated(frame):
                self.counters.retries += 1
            elif goes_stale and self._is_shed(frame, deadline):
                reply, deadline = Reply(frame, b""), -math.inf
            else:
                reply = self._serve(head, frame)
            yield replace(reply, goes_stale=goes_stale, deadline=deadline)

    def release(self, reply: Reply) -> bytes:
        """What may go on the line at this moment, which can be nothing."""
        left = reply.deadline - self._clock()
        if not self._settings.half_duplex:
            if left > 0 or not reply.goes_stale:
                return reply.data
            self.counters.late += 1
            return self._sealed(reply.request, messages.error_fields(_EXPIRED))
        if not (self._waiting or self._parser.in_frame):  # else the host has moved on
            for data in filter(None, (reply.data, reply.brief)):
                if self._needed_s(data) < left:
                    return data
            if reply.data and is_worth_logging(self.counters.late + 1):
                _log.warning(
                    "%s: stayed silent: a reply needs %.0f ms, and ms= left it %.0f",
                    self._conversation.link,
                    1000 * self._needed_s(reply.brief or reply.data),
                    1000 * max(left, 0),
                )
        self.counters.late += 1
        return b""

    def _needed_s(self, data: bytes) -> float:
        return self._settings.wire_seconds(len(data) + 1) + _ADAPTER_DELAY_S

    def _is_shed(self, frame: Frame, deadline: float) -> bool:
        """A memory needs every step, and above all a reset, even if the answer is of no use."""
        is_replaced = bool(self._waiting) and self._waiting[-1] != frame
        return (is_replaced or self._clock() >= deadline) and not self._conversation.has_memory

    def _repeated(self, frame: Frame) -> Reply | None:
        if self._last and self._last.request == frame:
            return self._last
        if remembered := self._remembered.get((frame.crc, hash(frame))):
            return Reply(frame, remembered[1])
        return None

    def _serve(self, head: Head, frame: Frame) -> Reply:
        try:
            reply = self._reply(frame, self._conversation.respond(head, frame))
            if head.verb == "HELLO":
                self._remembered.clear()
        except EdgeDecideError as error:
            reply = self._refusal(frame, error)
        self._last = reply
        self._served += 1
        # Only such a host has promised that equal frames are one request.
        if head.conversation is not None or self._conversation.last_remembered is frame:
            self._remembered[frame.crc, hash(frame)] = (self._served, reply.data)
        oldest, _ = next(iter(self._remembered.values()), (self._served, b""))
        if self._served - oldest > REMEMBERED_REQUESTS:
            self._remembered.popitem(last=False)
        return reply

    def _refusal(self, frame: Frame, error: EdgeDecideError) -> Reply:
        self._conversation.refused(error)
        self._refusals[error.code] += 1
        count = self._refusals[error.code]
        # Firmware seldom has anywhere to show the message.
        if is_worth_logging(count):
            link = self._conversation.link
            _log.warning("%s: refused with %s (%d so far): %s", link, error.code, count, error)
        return self._reply(frame, messages.error_fields(error))

    def _reply(self, request: Frame, fields: list[str]) -> Reply:
        brief = self._settings.half_duplex and self._sealed(request, messages.briefly(fields))
        return Reply(request, self._sealed(request, fields), brief or b"")

    def _sealed(self, request: Frame, fields: list[str]) -> bytes:
        body = frames.join(fields, self._settings.encoding, "backslashreplace")
        return frames.seal(frames.REPLY, request.id, body, request.crc)[0]
