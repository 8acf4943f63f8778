"""Keeping resident memory near what is in use. glibc alone has these calls, and needs them."""

import ctypes

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)


def release_free_memory() -> None:
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def share_between_threads() -> None:
    """Otherwise every connection's thread keeps a heap as large as its largest request."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)
