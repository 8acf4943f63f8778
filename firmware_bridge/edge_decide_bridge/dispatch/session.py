"""What each request means to the device, and what it keeps from one HELLO to the next. No I/O."""

import random
from collections.abc import Callable, Sequence

from msgspec import structs

from edge_decide import limits
from edge_decide.errors import EdgeDecideError, RequestError, quoted
from edge_decide.journal import Source, parse_source
from edge_decide.model import Model
from edge_decide.request import jsonlines
from edge_decide.request.decision import Decision
from edge_decide.request.request import Request, parse_request
from edge_decide.streams import Streams
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.dispatch.feedback import Feedback, HeldDecision
from edge_decide_bridge.protocol import menus, messages, packets, values
from edge_decide_bridge.protocol.menus import LinkMenu
from edge_decide_bridge.protocol.messages import Header
from edge_decide_bridge.protocol.packets import Packet

Check = Callable[[], None]
HANDLES = range(10, 100)  # one width, so that a host can build its frame around it
TAGS = random.SystemRandom()

_USAGE = {
    "HELLO": "no fields",
    "JSON": "one field, the request",
    "DECIDE": "a menu, then its values",
    "TELL": "a decision, a source and an answer",
    "RECORD": "a menu, its values, a source and an answer",
}


class Session:
    def __init__(
        self,
        dispatcher: Dispatcher,
        link: str,
        encoding: str = "utf-8",
        check_reporter: Check | None = None,
    ) -> None:
        """`check_reporter` raises if the host may not report answers."""
        self.link = link
        self._check_reporter = check_reporter
        self._dispatcher = dispatcher
        self._encoding = encoding
        self.last_remembered: Packet | None = None
        """The last frame that a memory took in, from a host that has greeted."""
        self._begin(None)

    def respond(self, header: Header, packet: Packet) -> list[str]:
        """The fields of the reply, or a `RequestError`."""
        if header.verb in messages.REPORTING:
            self._dispatcher.needed_journal()
            if self._check_reporter:
                self._check_reporter()
        if header.conversation not in (None, self._tag):
            raise _need_hello("that conversation is over")
        if header.verb == "MENU":
            return self._define(header, packet)
        has_camera = self._dispatcher.has_camera(self.link)
        match header.verb, packet.fields(self._encoding)[1:]:
            case "HELLO", []:
                self._begin(TAGS.randrange(1, 2**32))
                model = self._model
                return messages.greeting_fields(model.id, model.manifest.limits, self._greeted())
            case "ASK", arguments:
                situation, *options = arguments or [""]
                request = parse_request(
                    {"situation": situation, "options": options or None}, may_be_empty=has_camera
                )
                model, answers = self._model, tuple[str, ...]()
                if not options and model.manifest.question:
                    self._dispatcher.menu(self.link, "")  # its host counts on that menu's order
                    answers = model.manifest.order
                decision = self._decide(packet, model, _in_stream(request, header, None), answers)
                return messages.answer_fields(
                    decision, answers or [*decision.probabilities], header.all
                )
            case "JSON", [document]:
                request = parse_request(
                    jsonlines.decode(document.encode()), may_be_empty=has_camera
                )
                decision = self._decide(packet, self._model, request)
                document = messages.json_text(jsonlines.encode_reply(decision), self._encoding)
                return ["JSON", document]
            case "DECIDE", [name, *cells]:
                menu = self._menu(name)
                request = values.to_request(menu, cells, header.open, may_be_empty=has_camera)
                request = menu.without_retired(request)
                request, answers = _in_stream(request, header, menu.stream), _counted(menu, header)
                decision = self._decide(packet, self._model, request, answers)
                return messages.answer_fields(decision, answers, header.all)
            case "TELL", [crc, source, answer]:
                self._tell(messages.parse_crc(crc), parse_source(source), answer)
                return ["OK"]
            case "RECORD", [name, *cells, source, answer]:
                self._greeted()  # else a retry could outlive a restart, and be recorded again
                menu = self._menu(name)
                request = values.to_request(menu, cells, header.open, may_be_empty=has_camera)
                if has_camera:
                    request = _in_stream(request, header, menu.stream)
                    request = self._dispatcher.with_picture(self.link, request)
                label = _label(answer, _counted(menu, header), header.open)
                self._feedback.record(request, parse_source(source), label)
                return ["OK"]
        raise messages.bad_frame(f"{header.verb} takes {_USAGE[header.verb]}")

    def refused(self, error: EdgeDecideError) -> None:
        self._dispatcher.refused(self.link, error.code)

    @property
    def has_memory(self) -> bool:
        return self._model.manifest.has_memory

    @property
    def _model(self) -> Model:
        return self._dispatcher.assigned(self.link).model

    def _begin(self, tag: int | None) -> None:
        self._tag = tag
        self._menus: dict[int, LinkMenu] = {}
        self._handles: dict[bytes, int] = {}
        self._parts = bytearray()
        self._last_part: int | None = None
        self._feedback = Feedback(self._dispatcher, self.link)
        self._streams = Streams()

    def _greeted(self) -> int:
        if self._tag is None:
            raise _need_hello("the device has not been greeted since it started")
        return self._tag

    def _define(self, header: Header, packet: Packet) -> list[str]:
        self._greeted()
        last_part, self._last_part = self._last_part, None
        if header.after is None:
            self._parts.clear()
        elif header.after != last_part:
            raise _need_hello("the part before this one is not held")
        self._parts += packet.body.partition(b"|")[2]
        if len(self._parts) > packets.FRAME_BYTES:
            raise limits.too_many_bytes("the menu")
        if header.more:
            self._last_part = packet.crc
            return ["OK"]
        text = bytes(self._parts)
        if text not in self._handles:
            self._add(text)
        handle = self._handles[text]
        return ["MENU", str(handle), str(len(self._menus[handle].answers))]

    def _add(self, text: bytes) -> None:
        size = sum(map(len, [text, *self._handles]))
        if len(self._menus) == len(HANDLES) or size > packets.FRAME_BYTES:
            raise _need_hello("this conversation has no room for another menu")
        menu = menus.parse_entries(packets.split(text, self._encoding) if text else [])
        manifest = self._model.manifest
        menu = menu.completed(manifest.question, manifest.order)
        self._dispatcher.define(self.link, menu)
        handle = self._handles[text] = HANDLES[len(self._menus)]
        self._menus[handle] = menu

    def _menu(self, name: str) -> LinkMenu:
        if (handle := messages.whole_number(name)) is None:
            return self._dispatcher.menu(self.link, name)
        self._greeted()
        if handle not in self._menus:
            raise _need_hello(f"this conversation has no menu {handle}")
        return self._menus[handle]

    def _decide(
        self, packet: Packet, model: Model, request: Request, answers: Sequence[str] = ()
    ) -> Decision:
        request = self._dispatcher.with_picture(self.link, request)
        [decision] = self._dispatcher.decide_all(self.link, model, [request], self._streams)
        if self._tag is not None and request.stream is not None and model.manifest.has_memory:
            self.last_remembered = packet
        if self._tag is not None and self._dispatcher.journal is not None:
            answers, trained = answers or [*decision.probabilities], model.manifest.question
            held = HeldDecision(request, decision, trained, answers, len(packet.body), hash(packet))
            self._feedback.hold(f"{packet.crc:08X}", held)
        return decision

    def _tell(self, crc: int, source: Source, answer: str) -> None:
        self._greeted()

        def pick(held: HeldDecision) -> str | None:
            flags = "".join("01"[id_ in held.decision.probabilities] for id_ in held.answers)
            return _label(answer, held.answers, flags)

        self._feedback.tell(f"{crc:08X}", source, pick)


def _counted(menu: LinkMenu, header: Header) -> tuple[str, ...]:
    """The ids that the host counts in."""
    return menu.answers[: len(header.open)] if header.open else menu.answers


def _in_stream(request: Request, header: Header, of_menu: str | None) -> Request:
    stream = header.stream or of_menu
    if stream is None and not header.reset:
        return request
    return structs.replace(request, stream=stream, reset=header.reset)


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


def _need_hello(cause: str) -> RequestError:
    return RequestError(messages.NEED_HELLO, f"{cause}. Send HELLO, then the menus again")
