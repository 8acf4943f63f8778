"""A least-recently-used store of encoded text, bounded in bytes."""

import sys
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable

from edge_decide.onnx_session import Floats

_ENTRY_OVERHEAD = 300  # bytes of array header and bookkeeping


class Cache:
    """Thread-safe. The lock covers look-ups and stores, never the encoding between them."""

    def __init__(self, capacity_bytes: int) -> None:
        self.capacity_bytes = capacity_bytes
        self.used_bytes = 0
        self._entries: OrderedDict[Hashable, Floats] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, keys: Iterable[Hashable]) -> list[Floats | None]:
        found = []
        with self._lock:
            for key in keys:
                value = self._entries.get(key)
                if value is not None:
                    self._entries.move_to_end(key)
                found.append(value)
        return found

    def put(self, key: Hashable, value: Floats) -> None:
        size = _entry_bytes(key, value)
        with self._lock:
            if size > self.capacity_bytes or key in self._entries:
                return
            self._entries[key] = value
            self.used_bytes += size
            while self.used_bytes > self.capacity_bytes:
                self.used_bytes -= _entry_bytes(*self._entries.popitem(last=False))


def _entry_bytes(key: Hashable, value: Floats) -> int:
    return _key_bytes(key) + value.nbytes + _ENTRY_OVERHEAD


def _key_bytes(key: Hashable) -> int:
    if isinstance(key, str):
        # Not getsizeof: that changes when a string's UTF-8 form is kept beside it.
        return 60 + len(key) * (1 if key.isascii() else 8)
    return sys.getsizeof(key) + (sum(map(_key_bytes, key)) if isinstance(key, tuple) else 0)
