"""Keeping resident memory near what is in use. glibc alone has these calls, and needs them."""

import ctypes
import os
from contextlib import suppress
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_SLACK_BYTES = 1024 * 1024
_libc = ctypes.CDLL(None)


def release_free_memory() -> None:
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def share_between_threads() -> None:
    """Otherwise every connection's thread keeps a heap as large as its largest request."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)


def keep_free_memory() -> None:
    """For training on pictures, which would spend a quarter of its time on fresh pages."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_MMAP_THRESHOLD, 32 * 1024 * 1024)
        _libc.mallopt(_M_TRIM_THRESHOLD, 1024 * 1024 * 1024)


def resident_bytes(pid: int) -> int:
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 0


class Trimmer:
    """Caches that turn over leave free pages between their entries, which glibc holds on to."""

    def __init__(self) -> None:
        self._least = resident_bytes(os.getpid())

    def trim_if_grown(self) -> None:
        """Only then, because every thread that allocates waits for it."""
        if resident_bytes(os.getpid()) > self._least + _SLACK_BYTES:
            release_free_memory()
            self._least = resident_bytes(os.getpid())
