"""The edge-decide client for MicroPython. Copy this one file to the board.

Start a request with `decide`, `ask`, `record` or `tell`, and call `poll` from your loop until it
gives an `Answer`. Nothing waits. The line must be full duplex. docs/protocol.md has the protocol.
"""

import time
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PART_BYTES = 200
_WRITE_BYTES = 128  # an idle UART takes this many without waiting
_LONGEST_REPLY = 2048
_PATIENCE_MS, _LONGEST_RETRY_MS = 10000, 1000
_RESERVED = b"<>|*\\\x7f"


class Answer:
    """`status` is choice, abstain, recorded, timeout, refused, forgotten or bad_reply."""

    def __init__(self, status: str, reason: str = "", detail: str = "") -> None:
        self.status, self.reason, self.detail = status, reason, detail
        self.choice: int | None = None  # act on this one alone
        self.best, self.probability = -1, 0.0
        self.score: float | None = None
        self.probabilities: list[float | None] = []
        self.untrained = self.unused_facts = False
        self.ticket = (0, 0)


class Menu:
    """A question, and the names of its facts. It is sent once.

    An option is a text, or a dict with id and any of text, description and examples. A fact is a
    name, or {"list": name, "members": [names]}.
    """

    def __init__(
        self, options: "Any" = (), facts: "Any" = (), option_facts: "Any" = (), **settings: "Any"
    ) -> None:
        """The settings are type, instructions, min_confidence and stream."""
        keys = ("type", "instructions", "min_confidence", "stream")
        entries = [(key, settings.pop(key)) for key in keys if key in settings]
        self.count = len(options) or (2 if ("type", "yesno") in entries else 0)
        if settings or not self.count:
            raise ValueError("a menu needs options, and has only the settings " + ", ".join(keys))
        for fact in facts:
            is_list = not isinstance(fact, str)
            entries.append(("list", fact["list"]) if is_list else ("fact", fact))
            entries += [("member", name) for name in (fact.get("members", ()) if is_list else ())]
        for given in options:
            option = {"id": given} if isinstance(given, str) else given
            entries.append(("option", option["id"]))
            entries += [(key, option[key]) for key in ("text", "description") if key in option]
            entries += [("example", text) for text in option.get("examples", ())]
        entries += [("option_fact", name) for name in option_facts]
        self.text = _joined([key + "=" + str(value) for key, value in entries])[1:]


class NamedMenu:
    """One in the device's config, or with no name the model's own, and how many options it has."""

    def __init__(self, name: str, count: int) -> None:
        self.name, self.count = name, count


class _Call:
    def __init__(self, verb: str, words: str, fields: "Any", menu: "Any", offered: "Any") -> None:
        self.verb, self.words, self.body, self.menu = verb, words, _joined(fields), menu
        self.offered, self.expires, self.has_deadline, self.tag = offered, 0, False, -1


class _Flight:
    """A frame that awaits its reply."""

    def __init__(self, verb: str, number: int, text: bytes, wait_ms: int) -> None:
        self.verb, self.start = verb, f"<{number} ".encode()
        text = f">{number} ".encode() + text
        self.crc = crc32(text)
        self.data, self.wait_ms = text + f"*{self.crc:08X}\n".encode(), wait_ms
        self.sent: int | None = None
        self.reply: list[str] | None = None


class Client:
    def __init__(
        self, uart: "Any", baud: int = 115200, retry_ms: int = 50, clock: "Any" = time
    ) -> None:
        """`uart` has any, read, write and txdone, as `machine.UART` does."""
        self._uart, self._baud, self._retry_ms, self._clock = uart, baud, retry_ms, clock
        self._call: _Call | None = None
        self._flight: _Flight | None = None
        self._id, self._unsent, self._heard = 0, b"", b""
        self._begin(-1)

    @property
    def busy(self) -> bool:
        return self._call is not None

    def ask(self, situation: str, options: "Any", ms: int = 0) -> None:
        """`ms` is the deadline. A new request drops the one before it."""
        if not options:
            raise ValueError("there are no options")
        call = _Call("ASK", "", [situation], None, range(len(options)))
        call.body += _joined(options)
        self._start(call, ms)

    def decide(
        self,
        menu: "Menu | NamedMenu",
        values: "Any",
        ms: int = 0,
        closed: "Any" = (),
        want_all: bool = False,
        reset: bool = False,
    ) -> None:
        """`values` are in the menu's order. None is a failed reading, and "" is one left out."""
        words = " all" * want_all + " reset" * reset
        self._start(_on_menu("DECIDE", words, menu, values, closed), ms)

    def record(
        self,
        menu: "Menu | NamedMenu",
        values: "Any",
        source: str,
        option: "int | None",
        closed: "Any" = (),
    ) -> None:
        """`source` is rule, operator or model. With `option` None, no option was right."""
        call = _on_menu("RECORD", "", menu, values, closed)
        call.body += _report(source, option)
        self._start(call, 0)

    def tell(self, answer: Answer, source: str, option: "int | None") -> None:
        call = _Call("TELL", "", [f"{answer.ticket[1]:08X}"], None, ())
        call.body, call.tag = call.body + _report(source, option), answer.ticket[0]
        self._start(call, 0)

    def cancel(self) -> None:
        """A greeting or menu goes on, or short deadlines would never see one through."""
        self._call = None
        if self._flight and self._flight.verb not in ("HELLO", "MENU"):
            self._flight, self._unsent = None, b""

    def poll(self) -> "Answer | None":
        self._listen()
        call, now = self._call, self._clock.ticks_ms()
        if call is None:
            return None
        is_late = self._clock.ticks_diff(now, call.expires) >= 0
        # A late decision is stale, also when it is at hand.
        answer = None if is_late and call.verb in ("ASK", "DECIDE") else self._conclude(call)
        if answer is None and is_late:
            answer = Answer("timeout")
        if answer is None and call.verb == "TELL" and call.tag != self._tag:
            answer = Answer("forgotten")
        if answer is None:
            self._speak(call, now)
        else:
            self.cancel()
        return answer

    def _start(self, call: _Call, ms: int) -> None:
        self.cancel()
        call.expires = self._clock.ticks_add(self._clock.ticks_ms(), ms or _PATIENCE_MS)
        call.has_deadline, self._call = bool(ms), call

    def _begin(self, tag: int) -> None:
        self._tag, self._offset, self._after = tag, 0, 0
        self._handles: dict[bytes, str] = {}
        self._defining = b""

    def _listen(self) -> None:
        count = self._uart.any()
        heard = self._heard + (
            (self._uart.read(min(count, _LONGEST_REPLY)) or b"") if count else b""
        )
        lines, flight = heard.replace(b"\r", b"\n").split(b"\n"), self._flight
        self._heard = lines.pop()[-_LONGEST_REPLY:]
        for line in lines:
            frame = line[max(line.rfind(b"<"), 0) :]
            if flight and frame.startswith(flight.start):
                trailer = f"*{crc32(frame[:-9], flight.crc):08X}".encode()
                if frame[-9:] == trailer:
                    fields = [_unescaped(x) for x in frame[len(flight.start) : -9].split(b"|")]
                    if fields[:2] != ["ERROR", "expired"]:  # this end's clock says what is late
                        flight.reply = fields

    def _conclude(self, call: _Call) -> "Answer | None":
        flight = self._flight
        if flight is None or flight.reply is None:
            return None
        self._flight, self._unsent, fields = None, b"", flight.reply
        if fields[:2] == ["ERROR", "need_hello"]:
            self._begin(-1)
            # An earlier copy may have been recorded, so it is never sent again.
            return Answer("forgotten") if flight.verb in ("TELL", "RECORD") else None
        try:
            if flight.verb == "MENU":
                return self._advance(call, flight, fields)
            if fields[0] == "ERROR":
                return Answer("refused", fields[1], fields[2])
            if flight.verb == "HELLO" and fields[:2] == ["HELLO", "1"]:
                self._begin(int(fields[7], 16))
                self._id = self._tag % 10000
                return None
            if flight.verb in ("TELL", "RECORD"):
                return Answer("recorded" if fields[0] == "OK" else "bad_reply")
            return _decision(fields, call.offered, (self._tag, flight.crc))
        except (ValueError, IndexError):
            return Answer("bad_reply")

    def _advance(self, call: _Call, flight: _Flight, fields: "list[str]") -> "Answer | None":
        text, self._offset, self._after = self._defining, self._offset + _PART_BYTES, flight.crc
        if fields[0] != "OK" or self._offset >= len(text):
            self._defining = b""
        if fields[0] == "MENU":
            self._handles[text] = fields[1]
        elif fields[0] == "ERROR":
            is_wanted = call.menu and call.menu.text == text
            return Answer("refused", fields[1], fields[2]) if is_wanted else None
        return None

    def _speak(self, call: _Call, now: int) -> None:
        flight = self._flight
        if flight is None:
            flight = self._flight = self._next_flight(call, now)
            self._unsent = flight.data
        elif not self._unsent and self._clock.ticks_diff(now, flight.sent) >= flight.wait_ms:
            flight.wait_ms = max(flight.wait_ms, min(flight.wait_ms * 13 // 10, _LONGEST_RETRY_MS))
            self._unsent = flight.data
        if self._unsent and self._uart.txdone():
            count = self._uart.write(self._unsent[:_WRITE_BYTES]) or 0
            self._unsent, flight.sent = self._unsent[count:], now

    def _next_flight(self, call: _Call, now: int) -> _Flight:
        if self._tag < 0:
            return self._sealed("HELLO", "", b"")
        within, body = f" in={self._tag:08X}", call.body
        if call.menu and call.menu.text not in self._handles:
            if not self._defining:
                self._defining, self._offset = call.menu.text, 0
            end = self._offset + _PART_BYTES
            within += f" after={self._after:08X}" if self._offset else ""
            within += " more" if end < len(self._defining) else ""
            return self._sealed("MENU", within, b"|" + self._defining[self._offset : end])
        if call.menu:
            body = _joined([self._handles[call.menu.text]]) + body
        words = f" ms={self._clock.ticks_diff(call.expires, now)}" if call.has_deadline else ""
        if call.verb in ("TELL", "RECORD"):
            words += within + f" at={call.expires & 0xFFFFFFFF:08X}"
        return self._sealed(call.verb, words + call.words, body)

    def _sealed(self, verb: str, words: str, body: bytes) -> _Flight:
        self._id = (self._id + 1) % 10000
        wire_ms = (len(body) + 192) * 10000 // self._baud
        return _Flight(verb, self._id, (verb + words).encode() + body, self._retry_ms + wire_ms)


def _on_menu(verb: str, words: str, menu: "Any", values: "Any", closed: "Any") -> _Call:
    if any(isinstance(each, bool) or not 0 <= each < menu.count for each in closed):
        raise ValueError("closed takes the indexes of options, from 0")
    offered = [index for index in range(menu.count) if index not in closed]
    fields, is_named = [values] if isinstance(values, str) else list(values), hasattr(menu, "name")
    if is_named:
        fields.insert(0, menu.name)
    if closed or is_named:
        words += " open=" + "".join("0" if at in closed else "1" for at in range(menu.count))
    return _Call(verb, words, fields, None if is_named else menu, offered)


def _decision(fields: "list[str]", offered: "Any", ticket: "tuple[int, int]") -> Answer:
    if fields[0] not in ("CHOICE", "ABSTAIN"):
        return Answer("bad_reply")
    is_choice = fields[0] == "CHOICE"
    answer = Answer("choice") if is_choice else Answer("abstain", fields.pop(1))
    answer.best, answer.probability, answer.ticket = int(fields[1]), float(fields[2]), ticket
    if answer.best not in offered:
        return Answer("bad_reply")
    answer.choice, answer.untrained = answer.best if is_choice else None, "untrained" in fields
    for key, text in (each.split("=", 1) for each in fields[3:] if "=" in each):
        if key == "score":
            answer.score = float(text)
        elif key == "all":
            answer.probabilities = [float(each) if each else None for each in text.split(",")]
        elif key == "unused":
            answer.unused_facts = True
        elif key in ("bad", "blame") and not answer.detail:
            answer.detail = text
    return answer


def _report(source: str, option: "int | None") -> bytes:
    return _joined([source, "none" if option is None else option])


def _joined(values: "Any") -> bytes:
    data = bytearray()
    for value in values:
        text = (
            "null"
            if value is None
            else str(value).lower()
            if isinstance(value, bool)
            else str(value)
        )
        data.append(0x7C)
        for byte in text.encode():
            if byte < 0x20 or bytes([byte]) in _RESERVED:
                data.extend(f"\\{byte:02X}".encode())
            else:
                data.append(byte)
    return bytes(data)


def _unescaped(field: bytes) -> str:
    parts = field.split(b"\\")
    rest = (bytes([int(part[:2].decode(), 16)]) + part[2:] for part in parts[1:])
    return (parts[0] + b"".join(rest)).decode()
