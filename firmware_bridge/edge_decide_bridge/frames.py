"""Frames of the serial protocol, as `docs/protocol.md` defines them. No I/O."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from zlib import crc32

from edge_decide import limits
from edge_decide.errors import RequestError
from edge_decide.jsonlines import decode_text

REQUEST = b">"
REPLY = b"<"
LARGEST_ID = 9999
FRAME_BYTES = limits.REQUEST_BYTES

_TRAILER_BYTES = len("*01234567")
_BOUNDARY = re.compile(rb"([<>\r\n])")
_HEADER = re.compile(rb"[<>](\d{1,4}) ")
_RESERVED = re.compile(rb"[\x00-\x1f\x7f<>|*\\]")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2})?")


@dataclass(frozen=True)
class Frame:
    """A frame whose CRC was right."""

    id: int
    body: bytes | None
    """None if it was too long to keep."""
    crc: int

    def fields(self) -> list[str]:
        """The verb, then what follows it."""
        if self.body is None:
            raise limits.too_many_bytes("the frame")
        return [decode_text(_ESCAPE.sub(_unescape, field)) for field in self.body.split(b"|")]


@dataclass
class Counters:
    frames: int = 0
    damaged_frames: int = 0
    noise_bytes: int = 0

    def __str__(self) -> str:
        damage = f"{self.damaged_frames} damaged, {self.noise_bytes} bytes of noise"
        return f"{self.frames} good frames, {damage}"


def encode(mark: bytes, frame_id: int, fields: Iterable[str], seed: int = 0) -> tuple[bytes, int]:
    """A frame's bytes and its CRC. For a reply, `seed` is the request's CRC."""
    body = b"|".join(_RESERVED.sub(_escape, field.encode()) for field in fields)
    checked = b"%s%d %s" % (mark, frame_id, body)
    if len(checked) + _TRAILER_BYTES > FRAME_BYTES:
        raise limits.too_many_bytes("the request" if mark == REQUEST else "the reply")
    crc = crc32(checked, seed)
    return b"%s*%08X\n" % (checked, crc), crc


class Parser:
    """Finds the frames of one direction in a stream of bytes, however the stream is cut up."""

    def __init__(self, mark: bytes, seed: int = 0, counters: Counters | None = None) -> None:
        self.counters = counters or Counters()
        self._mark = mark
        self._seed = seed
        self._reset()

    @property
    def in_frame(self) -> bool:
        return bool(self._buffer)

    def feed(self, data: bytes) -> list[Frame]:
        frames = []
        for piece in _BOUNDARY.split(data):
            if piece in (b"\r", b"\n"):
                if self._buffer and (frame := self._finish()):
                    frames.append(frame)
            elif piece in (REQUEST, REPLY):
                self.counters.damaged_frames += bool(self._buffer)
                self._reset()
                if piece == self._mark:
                    self._buffer += piece
                else:
                    self.counters.noise_bytes += 1
            elif self._buffer:
                self._append(piece)
            else:
                self.counters.noise_bytes += len(piece)
        return frames

    def _reset(self) -> None:
        self._buffer = bytearray()  # empty between frames
        self._crc = self._seed
        self._overlong_start = b""

    def _append(self, piece: bytes) -> None:
        self._buffer += piece
        if len(self._buffer) > FRAME_BYTES:
            # Keep only the id and a running CRC: enough to send its sender an error.
            self._overlong_start = self._overlong_start or bytes(self._buffer[:8])
            self._crc = crc32(self._buffer[:-_TRAILER_BYTES], self._crc)
            del self._buffer[:-_TRAILER_BYTES]

    def _finish(self) -> Frame | None:
        checked, trailer = bytes(self._buffer[:-_TRAILER_BYTES]), self._buffer[-_TRAILER_BYTES:]
        crc, overlong_start = crc32(checked, self._crc), self._overlong_start
        self._reset()
        header = _HEADER.match(overlong_start or checked)
        if header is None or trailer.upper() != b"*%08X" % crc:
            self.counters.damaged_frames += 1
            return None
        self.counters.frames += 1
        return Frame(int(header[1]), None if overlong_start else checked[header.end() :], crc)


def _escape(match: re.Match[bytes]) -> bytes:
    return b"\\%02X" % match[0][0]


def _unescape(match: re.Match[bytes]) -> bytes:
    if match[1] is None:
        raise RequestError("bad_frame", "a backslash needs two hex digits; its own code is 5C")
    return bytes([int(match[1], 16)])
