"""A file's lines, read only as they are needed, so that a bad one is refused early."""

import codecs
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from io import BufferedIOBase
from itertools import count, islice, takewhile
from typing import BinaryIO, TextIO, cast

from edge_decide.errors import DataError

_NOT_UTF8 = "\ufdd0"
"""A code point that no text has, by which such a line is counted."""
LINE_CHARACTERS = 4 * 1024 * 1024
_MONITOR_STAMP = re.compile(
    r"\d\d:\d\d:\d\d[.:]\d{3} -?> "
    r"|\[(\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d[\d.,]*\] (<\w{3}> \w+: )?"
    r"|[IWD] \(\d+\) [\w.]+: "
)
"""What goes before each line: in the Arduino IDE or PlatformIO, minicom or Zephyr, and ESP-IDF."""


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return _NOT_UTF8 + error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("as Windows-1252", _as_windows)


def text_of(file: BufferedIOBase, encoding: str | None) -> io.TextIOWrapper:
    """Excel saves UTF-8, UTF-16 or Windows' own code page, and a booting board prints noise."""
    if encoding:
        return io.TextIOWrapper(cast(BinaryIO, file), encoding, newline="")
    start = cast(io.BufferedReader, file).peek(4)[:4]
    found = json.detect_encoding(start) if start.strip(b"\0") else "utf-8"
    return io.TextIOWrapper(cast(BinaryIO, file), found, "as Windows-1252", newline="")


class Lines:
    def __init__(self, file: TextIO, source: str) -> None:
        self._file, self._source = file, source
        self._read: dict[int, str] = {}
        self._count = 0
        self.noted: defaultdict[str, list[int]] = defaultdict(list)
        """What was passed over or interpreted, with the numbers of those lines."""

    def __getitem__(self, index: int) -> str:
        """Of those that `has` has found, and that are not forgotten."""
        return self._read[index]

    def has(self, index: int) -> bool:
        while index >= self._count and (line := self._file.readline(LINE_CHARACTERS + 1)):
            self._count += 1
            self._read[self._count - 1] = self._cleaned(line)
        return index < self._count

    def starting_at(self, index: int) -> Iterator[str]:
        return map(self._read.__getitem__, takewhile(self.has, count(index)))

    def opening(self, most: int) -> list[str]:
        """The first lines: fewer, where they are huge."""
        lines, size = [], 0
        for line in islice(self.starting_at(0), most):
            lines.append(line)
            if (size := size + len(line)) > LINE_CHARACTERS:
                break
        return lines

    def forget_before(self, index: int) -> None:
        self._read = {at: line for at, line in self._read.items() if at >= index}

    def _cleaned(self, line: str) -> str:
        if len(line) > LINE_CHARACTERS:
            problem = f"it is over the limit of {LINE_CHARACTERS} characters. Shorten or delete it"
            raise DataError("bad_data", f"{self._source}, line {self._count}: {problem}")
        if _NOT_UTF8 in line:
            self.noted["not UTF-8, so read as Windows-1252 (see --encoding)"].append(self._count)
            line = line.replace(_NOT_UTF8, "")
        if "\0" in line:
            self.noted["dropped the NUL bytes of a power loss, and what they cut"].append(
                self._count
            )
            line = line.rpartition("\0")[2] or "\n"
        if stamp := _MONITOR_STAMP.match(line):
            self.noted["read without the serial monitor's time"].append(self._count)
            line = line[stamp.end() :]
        return line
