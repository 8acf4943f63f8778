"""The journal's files: appended to, synced, and rotated under a cap."""

import errno
import fcntl
import os
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import get_args

from edge_decide import journal
from edge_decide.files import sync_folder
from edge_decide.journal import Segment, Series

_FILES_AT_THE_CAP = 16


class JournalFiles:
    """For one thread. Raises `OSError`: `BlockingIOError` if another service has the folder."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.bytes = self._number = 0
        self._folder, self._max_bytes = folder, max_bytes
        self._sizes: dict[Series, dict[Path, int]] = {}
        self._open: dict[Series, tuple[Path, int]] = {}
        if not folder.is_dir():
            folder.mkdir(0o750, parents=True)
            folder.chmod(0o750)
            sync_folder(folder.parent)
        if not os.access(folder, os.W_OK):
            raise PermissionError(errno.EACCES, "it is not writable")
        self._lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._survey()
        except OSError:
            os.close(self._lock)
            raise

    def write(self, series: Series, lines: deque[bytes]) -> None:
        """Move the lines to the disk. After an error, those not yet there are left in `lines`."""
        most = self._max_bytes // _FILES_AT_THE_CAP
        while lines:
            room = most - self._sizes[series][self._open[series][0]] if series in self._open else 0
            if len(lines[0]) > room != most:  # a file that is still empty takes any line
                self._close(series)
                room = most
            batch = [lines.popleft()]
            room -= len(batch[0])
            while lines and len(lines[0]) <= room:
                batch.append(lines.popleft())
                room -= len(batch[-1])
            try:
                self._append(series, batch)
            except OSError:
                lines.extendleft(reversed(batch))
                raise

    def close(self) -> None:
        for series in list(self._open):
            self._close(series)
        os.close(self._lock)

    def _survey(self) -> None:
        """Read the folder again, since users copy files away."""
        found = [each for each in journal.segments(self._folder) if not each.is_renamed]
        sizes: dict[Series, dict[Path, int]] = {each: {} for each in get_args(Series)}
        for segment in found:
            sizes[segment.series][segment.path] = segment.path.stat().st_size
        for series in list(self._open):
            if not self._is_in_place(series):
                self._close(series)
        self._sizes, self.bytes = sizes, sum(sum(each.values()) for each in sizes.values())
        self._number = max([self._number, *(segment.number for segment in found)])

    def _append(self, series: Series, lines: Sequence[bytes]) -> None:
        data = memoryview(b"".join(lines))
        if self.bytes + len(data) > self._max_bytes or not self._is_in_place(series):
            self._survey()
        self._make_room(len(data))
        path, file = self._open.get(series) or self._begin(series)
        size, written = self._sizes[series][path], 0
        try:
            while written < len(data):
                written += os.pwrite(file, data[written:], size + written)
            os.fdatasync(file)
        except OSError:
            with suppress(OSError):
                os.ftruncate(file, size)  # the lines will be written again
            raise
        self._sizes[series][path] += written
        self.bytes += written

    def _is_in_place(self, series: Series) -> bool:
        """Not if it was moved, deleted, emptied, or replaced as an editor does."""
        with suppress(KeyError, FileNotFoundError):
            path, file = self._open[series]
            found = path.stat()
            is_same = os.path.samestat(found, os.fstat(file))
            return is_same and found.st_size == self._sizes[series][path]
        return False

    def _begin(self, series: Series) -> tuple[Path, int]:
        """Never an old file, whose last line a power cut may have torn."""
        self._number += 1
        path = Segment.new(self._folder, series, self._number).path
        file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o640)
        self._open[series], self._sizes[series][path] = (path, file), 0
        with suppress(PermissionError):  # FAT has no modes
            os.fchmod(file, 0o640)  # whatever the umask
        sync_folder(self._folder)
        return path, file

    def _close(self, series: Series) -> None:
        if series in self._open:
            os.close(self._open.pop(series)[1])

    def _make_room(self, size: int) -> None:
        """The larger series gives way, so each is sure of half the cap."""
        while self.bytes and self.bytes + size > self._max_bytes:
            series = max(self._sizes, key=lambda each: sum(self._sizes[each].values()))
            oldest = next(iter(self._sizes[series]))
            if series in self._open and self._open[series][0] == oldest:
                self._close(series)
            oldest.unlink(missing_ok=True)
            self.bytes -= self._sizes[series].pop(oldest)
