"""What each request means to the device, and what it keeps from one HELLO to the next. No I/O."""

import random
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

from edge_decide import jsonlines, limits
from edge_decide.decision import Decision
from edge_decide.errors import RequestError, quoted, suggestion
from edge_decide.request import Request, parse_request
from edge_decide_bridge import frames, menus, messages, readings
from edge_decide_bridge.dispatcher import Dispatcher, Record
from edge_decide_bridge.frames import Frame
from edge_decide_bridge.menus import LinkMenu
from edge_decide_bridge.messages import Head

HANDLES = range(10, 100)  # one width, so that a host can build its frame around it
HELD_DECISIONS = 1024
HELD_BYTES = 4 * 1024 * 1024
TAGS = random.SystemRandom()

_TRAINED = LinkMenu()
_USAGE = {
    "HELLO": "no fields",
    "JSON": "one field, the request",
    "DECIDE": "a menu, then its values",
    "TELL": "a decision, a source and an answer",
    "RECORD": "a menu, its values, a source and an answer",
}


@dataclass
class _Held:
    """A decision that TELL may label."""

    frame_hash: int
    request: Request
    decision: Decision
    answers: Sequence[str]
    size: int
    told: bool = False


class Conversation:
    def __init__(self, dispatcher: Dispatcher, link: str, encoding: str = "utf-8") -> None:
        self.link = link
        self._dispatcher = dispatcher
        self._encoding = encoding
        self._begin(None)

    def respond(self, head: Head, frame: Frame) -> list[str]:
        """The fields of the reply, or a `RequestError`."""
        if head.verb in messages.REPORTING:
            self._dispatcher.needed_journal()
        if head.conversation not in (None, self._tag):
            raise _need_hello("that conversation is over")
        if head.verb == "MENU":
            return self._define(head, frame)
        match head.verb, frame.fields(self._encoding)[1:]:
            case "HELLO", []:
                self._begin(TAGS.randrange(1, 2**32))
                model = self._dispatcher.model
                return messages.greeting_fields(model.id, model.manifest.limits, self._greeted())
            case "ASK", arguments:
                situation, *options = arguments or [""]
                request = parse_request({"situation": situation, "options": options or None})
                decision = self._decide(frame, request)
                return messages.answer_fields(decision, [*decision.probabilities], head.all)
            case "JSON", [document]:
                decision = self._decide(frame, parse_request(jsonlines.decode(document.encode())))
                document = messages.json_text(jsonlines.encode_reply(decision), self._encoding)
                return ["JSON", document]
            case "DECIDE", [name, *values]:
                menu = self._menu(name)
                answers, request = menu.answers, readings.to_request(menu, values, head.open)
                decision = self._decide(frame, request, answers)
                return messages.answer_fields(decision, answers, head.all)
            case "TELL", [crc, source, answer]:
                self._tell(messages.parse_crc(crc), messages.parse_source(source), answer)
                return ["OK"]
            case "RECORD", [name, *values, source, answer]:
                self._greeted()  # else a retry could outlive a restart, and be recorded again
                menu = self._menu(name)
                request = readings.to_request(menu, values, head.open)
                label = _label(answer, menu.answers, head.open)
                record = Record(self.link, request, label, messages.parse_source(source))
                self._dispatcher.record(record)
                return ["OK"]
        raise messages.bad_frame(f"{head.verb} takes {_USAGE[head.verb]}")

    def _begin(self, tag: int | None) -> None:
        self._tag = tag
        self._menus: dict[int, LinkMenu] = {}
        self._handles: dict[bytes, int] = {}
        self._parts = bytearray()
        self._last_part: int | None = None
        self._held: OrderedDict[int, _Held] = OrderedDict()
        self._held_bytes = 0

    def _greeted(self) -> int:
        if self._tag is None:
            raise _need_hello("the device has not been greeted since it started")
        return self._tag

    def _define(self, head: Head, frame: Frame) -> list[str]:
        self._greeted()
        last_part, self._last_part = self._last_part, None
        if head.after is None:
            self._parts.clear()
        elif head.after != last_part:
            raise _need_hello("the part before this one is not held")
        self._parts += frame.body.partition(b"|")[2]
        if len(self._parts) > frames.FRAME_BYTES:
            raise limits.too_many_bytes("the menu")
        if head.more:
            self._last_part = frame.crc
            return ["OK"]
        text = bytes(self._parts)
        if text not in self._handles:
            self._add(text)
        handle = self._handles[text]
        return ["MENU", str(handle), str(len(self._menus[handle].answers))]

    def _add(self, text: bytes) -> None:
        size = sum(map(len, [text, *self._handles]))
        if len(self._menus) == len(HANDLES) or size > frames.FRAME_BYTES:
            raise _need_hello("this conversation has no room for another menu")
        menu = menus.parse_entries(frames.split(text, self._encoding) if text else [])
        menu = menu.completed(self._dispatcher.model.manifest.question)
        self._dispatcher.prepare(self.link, menu)
        handle = self._handles[text] = HANDLES[len(self._menus)]
        self._menus[handle] = menu

    def _menu(self, name: str) -> LinkMenu:
        if not name:
            return _TRAINED.completed(self._dispatcher.model.manifest.question)
        if (handle := messages.whole_number(name)) is not None:
            self._greeted()
            if handle not in self._menus:
                raise _need_hello(f"this conversation has no menu {handle}")
            return self._menus[handle]
        named = self._dispatcher.menus
        if name not in named:
            advice = suggestion(name, named) if named else "name it in the config, or send MENU"
            raise RequestError("unknown_menu", f"there is no menu {quoted(name)}; {advice}")
        return named[name]

    def _decide(self, frame: Frame, request: Request, answers: Sequence[str] = ()) -> Decision:
        decision = self._dispatcher.decide(self.link, request)
        if self._tag is not None and self._dispatcher.journal is not None:
            answers = answers or [*decision.probabilities]
            size = _estimated_bytes(frame, request, answers)
            self._hold(frame.crc, _Held(hash(frame), request, decision, answers, size))
        return decision

    def _hold(self, crc: int, held: _Held) -> None:
        if same := self._held.pop(crc, None):
            self._held_bytes -= same.size
            if same.frame_hash != held.frame_hash:
                return  # two requests share a CRC, so TELL could not say which it means
        while self._held and (
            len(self._held) == HELD_DECISIONS or self._held_bytes + held.size > HELD_BYTES
        ):
            self._held_bytes -= self._held.popitem(last=False)[1].size
        self._held[crc] = held
        self._held_bytes += held.size

    def _tell(self, crc: int, source: messages.Source, answer: str) -> None:
        self._greeted()
        if (held := self._held.get(crc)) is None:
            raise RequestError(
                "not_held", f"no decision {crc:08X} is held. Tell sooner, or send RECORD instead"
            )
        if held.told:
            raise RequestError("already_told", f"the decision {crc:08X} has its answer. Tell once")
        flags = "".join("01"[id_ in held.decision.probabilities] for id_ in held.answers)
        label = _label(answer, held.answers, flags)
        self._dispatcher.record(Record(self.link, held.request, label, source, held.decision))
        held.told = True


def _label(answer: str, answers: Sequence[str], open_flags: str | None) -> str | None:
    if answer == messages.NO_OPTION:
        return None
    index = messages.whole_number(answer)
    if index is None or index >= len(answers) or (open_flags and open_flags[index] == "0"):
        raise RequestError(
            "bad_request",
            f"the answer {quoted(answer)} is no open option. Give the index of one, or none",
        )
    return answers[index]


def _estimated_bytes(frame: Frame, request: Request, answers: Sequence[str]) -> int:
    facts = len(request.situation.facts) + sum(len(o.facts) for o in request.question.options or ())
    return 1000 + 4 * len(frame.body) + 200 * (facts + len(answers))


def _need_hello(cause: str) -> RequestError:
    return RequestError(messages.NEED_HELLO, f"{cause}. Send HELLO, then the menus again")
