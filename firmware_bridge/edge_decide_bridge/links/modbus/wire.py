"""Modbus requests and replies as bytes. pymodbus finds and makes the frames. No I/O."""

import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pymodbus import FramerType, pdu
from pymodbus.framer import FRAMER_NAME_TO_CLASS

from edge_decide_bridge.links.modbus.exchange import Check, Exchange

_READ_HOLDING, _READ_INPUT, _WRITE_ONE, _WRITE_MANY, _WRITE_AND_READ = 3, 4, 6, 16, 23
_ILLEGAL_FUNCTION, _ILLEGAL_ADDRESS, _ILLEGAL_VALUE = 1, 2, 3
_MOST_READ, _LONGEST_FRAME = 125, 260
_OLD_DECODER = getattr(pdu, "DecodePDU", None)
"""pymodbus 3.17 changed its framers, and JetPack 6's Python gets only the releases before it."""


class Message(NamedTuple):
    unit: int
    transaction: int
    body: bytes
    """Its function code and data."""


class Framing:
    """Of one connection or port. With a `unit` it is RTU, and passes over what is for others."""

    def __init__(self, unit: int | None) -> None:
        kind: Callable[..., Any] = FRAMER_NAME_TO_CLASS[
            FramerType.RTU if unit else FramerType.SOCKET
        ]
        self._framer = kind(_OLD_DECODER(True)) if _OLD_DECODER else kind(True, None)
        self._unit, self.unread = unit, b""

    def feed(self, data: bytes) -> Iterator[Message]:
        """Raises ValueError for TCP that is not Modbus."""
        self.unread += data
        while message := self._next() if self._unit is None else self._next_on_a_bus():
            yield message

    def sealed(self, message: Message) -> bytes:
        unit, transaction, body = message
        if _OLD_DECODER:
            return bytes(self._framer.encode(body, unit, transaction))
        return bytes(self._framer.intern_encode(bytes([unit]) + body, transaction))

    def _next(self) -> Message | None:
        if len(self.unread) < 8:
            return None
        protocol, length = struct.unpack_from(">HH", self.unread, 2)
        if protocol or not 2 <= length <= _LONGEST_FRAME - 6:
            raise ValueError("it does not speak Modbus")
        if message := self._decoded(self.unread[: 6 + length]):
            self.unread = self.unread[6 + length :]
        return message

    def _next_on_a_bus(self) -> Message | None:
        """Other devices' frames lie between ours, and an adapter hides the gaps."""
        assert self._unit
        at = -1
        while (at := self.unread.find(self._unit, at + 1)) >= 0:
            for end in _ends(self.unread, at):
                frame = self.unread[at:end]
                is_whole = self._framer.check_CRC(frame[:-2], int.from_bytes(frame[-2:], "big"))
                if end <= len(self.unread) and is_whole:
                    self.unread = self.unread[end:]
                    return Message(self._unit, 0, frame[1:-2])
        self.unread = self.unread[-_LONGEST_FRAME:]
        return None

    def _decoded(self, frame: bytes) -> Message | None:
        _, unit, transaction, body = getattr(
            self._framer, "decode" if _OLD_DECODER else "intern_decode"
        )(frame)
        return Message(unit, transaction, body if _OLD_DECODER else body[1:]) if body else None


def _ends(data: bytes, start: int) -> list[int]:
    """Where a request that starts there would end, by its function."""
    function, counted = data[start + 1 : start + 2], {15: 6, _WRITE_MANY: 6, _WRITE_AND_READ: 10}
    if not function or function[0] not in (*range(1, 7), *counted):
        return []
    if (count_at := counted.get(function[0])) is None:
        return [start + 8]
    return [start + count_at + 3 + count for count in data[start + count_at :][:1]]


def respond(body: bytes, exchange: Exchange, check_reporter: Check) -> bytes:
    """With both, the write comes first, so one frame can ask and fetch the answer."""
    function, data = body[0], body[1:]
    if function not in (_READ_HOLDING, _READ_INPUT, _WRITE_ONE, _WRITE_MANY, _WRITE_AND_READ):
        return bytes([function | 0x80, _ILLEGAL_FUNCTION])
    try:
        read, start, words = _parsed(function, data)
    except (ValueError, struct.error):
        return bytes([function | 0x80, _ILLEGAL_VALUE])
    may_write = not words or exchange.may_write(range(start, start + len(words)))
    if not may_write or (read and exchange.read(read) is None):
        return bytes([function | 0x80, _ILLEGAL_ADDRESS])
    if words:
        exchange.write(start, words, check_reporter)
    if not read:
        return body[:5]
    return struct.pack(f">BB{len(read)}H", function, 2 * len(read), *exchange.read(read) or ())


def _parsed(function: int, data: bytes) -> tuple[range, int, tuple[int, ...]]:
    """What is to be read, and where to write what."""
    first, second = struct.unpack(">HH", data[:4] if function >= _WRITE_MANY else data)
    if function == _WRITE_ONE:
        return range(0), first, (second,)
    read = range(0) if function == _WRITE_MANY else range(first, first + second)
    if function != _WRITE_MANY and not 1 <= second <= _MOST_READ:
        raise ValueError
    if function < _WRITE_MANY:
        return read, 0, ()
    rest = data[4:] if read else data
    start, count, size = struct.unpack_from(">HHB", rest)
    if not count or size != 2 * count:
        raise ValueError
    return read, start, struct.unpack(f">{count}H", rest[5:])
