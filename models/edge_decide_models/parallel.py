"""Work on every core. The encoder lets go of Python's lock, so threads are enough."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_CHUNK = 16


def cores() -> int:
    return len(os.sched_getaffinity(0))


def on_every_core(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """In order, and only a little ahead, so that a long job stays small and stops at once."""
    rest = iter(items)
    with ThreadPoolExecutor(cores()) as pool:
        while batch := list(islice(rest, 16 * _CHUNK * cores())):
            chunks = (batch[at : at + _CHUNK] for at in range(0, len(batch), _CHUNK))
            for results in pool.map(lambda chunk: list(map(work, chunk)), chunks):
                yield from results
