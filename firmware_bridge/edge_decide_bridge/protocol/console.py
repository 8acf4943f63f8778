"""From what a person types to a frame, and from its reply to words. No I/O."""

import re
from contextlib import suppress

from edge_decide.errors import EdgeDecideError, counted, printable
from edge_decide_bridge.protocol import menus, messages, packets
from edge_decide_bridge.protocol.packets import Packet

HELP = r"""Type a request. Its id, escapes and CRC are added; write \| for a | within a text.
  HELLO
  ASK|the belt is squealing|tension the belt|refill the oil
  MENU|fact=oil level|option=refill the oil|option=carry on
  DECIDE all open=11|10|low
  TELL|last|operator|0
A line that begins like '>7 ' is sent as it is, and its CRC is added or corrected. Ctrl-D leaves."""

_WHOLE_FRAME = re.compile(r">(?P<id>[0-9]{1,4}) (?P<body>.*?)(\*(?P<crc>[0-9A-Fa-f]{8})(\\[rn])*)?")


class Console:
    """It keeps the options that were typed, so that it can name an index."""

    def __init__(self, encoding: str, first_id: int) -> None:
        self._encoding = encoding
        self._next_id = first_id
        self._menus: dict[str, tuple[str, ...]] = {}
        self._last_decision = ""

    def request(self, typed: str) -> tuple[bytes, Packet, str | None]:
        """The bytes to send, their frame, and a remark."""
        if whole := _WHOLE_FRAME.fullmatch(typed):
            return self._as_typed(whole)
        if typed.startswith(("<", ">")):
            raise messages.bad_frame("that is no request. One begins with its verb, or like '>7 '")
        header, *fields = (text.replace("\\|", "|") for text in re.split(r"(?<!\\)\|", typed))
        verb, *modifiers = header.split() or [""]
        if verb.upper() == "TELL" and fields[:1] == ["last"]:
            fields[0] = self._last_decision or "last"
        body = packets.join([" ".join([verb.upper(), *modifiers]), *fields], self._encoding)
        frame_id, self._next_id = self._next_id, (self._next_id + 1) % packets.IDS
        data, crc = packets.seal(packets.REQUEST, frame_id, body)
        return data, Packet(frame_id, body, crc), None

    def describe(self, request: Packet, reply: Packet) -> str:
        fields = reply.fields(self._encoding)
        match fields:
            case ["ERROR", code, message, *_]:
                words = f"refused ({code}): {message}"
            case ["HELLO", *_]:
                self._menus.clear()
                greeting = messages.parse_greeting(fields)
                words = f"protocol {greeting.version}, model {greeting.model}; a new conversation"
            case ["MENU", handle, count, *_]:
                with suppress(EdgeDecideError):  # the last of several parts is no whole menu
                    menu = menus.parse_entries(request.fields(self._encoding)[1:])
                    self._menus[handle] = menu.answers if count == str(len(menu.answers)) else ()
                words = f"menu {handle}, with {count} options"
            case ["CHOICE" | "ABSTAIN", *_]:
                self._last_decision = f"{request.crc:08X}"
                words = _decision(messages.parse_answer(fields), self._options(request))
            case ["JSON", document, *_]:
                self._last_decision, words = f"{request.crc:08X}", document
            case _:
                words = " ".join(fields)
        return printable(words)

    def _as_typed(self, whole: re.Match[str]) -> tuple[bytes, Packet, str | None]:
        body = packets.encoded(whole["body"], self._encoding)
        data, crc = packets.seal(packets.REQUEST, whole["id"], body)
        remark = None
        if given := whole["crc"]:
            is_right = int(given, 16) == crc
            remark = "its CRC is right" if is_right else f"its CRC should be {crc:08X}, not {given}"
        if raw := re.search("[<>*]", whole["body"]):
            remark = f"a {raw[0]} within a frame must be written \\{ord(raw[0]):02X}"
        return data, Packet(int(whole["id"]), body, crc), remark

    def _options(self, request: Packet) -> tuple[str, ...]:
        header, first, *rest = request.fields(self._encoding)
        return tuple(rest) if header.startswith("ASK") else self._menus.get(first.lstrip(" 0"), ())


def _decision(answer: messages.Answer, options: tuple[str, ...]) -> str:
    def named(index: int) -> str:
        return f"{index} ({options[index]})" if index < len(options) else str(index)

    verdict = f"abstains ({answer.reason}); its best guess is" if answer.reason else "chooses"
    parts = [f"{verdict} option {named(answer.best)} at {answer.probability:.0%}"]
    if answer.untrained:
        parts.append("it was not trained on that option")
    if answer.score is not None:
        parts.append(f"score {answer.score}")
    shares = enumerate(answer.probabilities)
    parts += [f"{named(index)}: {share:.1%}" for index, share in shares if share is not None]
    if answer.blamed:
        parts.append(f"to blame: {', '.join(answer.blamed)}")
    if answer.bad_facts:
        parts.append(f"bad facts: {', '.join(answer.bad_facts)}")
    if answer.unused_facts:
        parts.append(f"{counted(answer.unused_facts, 'fact')} that it does not read")
    return "; ".join(parts)
