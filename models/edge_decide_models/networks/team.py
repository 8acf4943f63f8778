"""Several processes that learn one network, each from its own steps. Alone, this does nothing.

They meet in shared memory, which for small networks is far quicker than `torch.distributed`.
"""

import mmap
import multiprocessing
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing import connection
from multiprocessing.synchronize import Barrier
from typing import TypeVar

import torch
from torch import Tensor

from edge_decide.errors import DataError, EdgeDecideError

_Value = TypeVar("_Value")
_SLOT_BYTES = 2**27
"""For what one worker says at once. Only the part that is used takes memory."""


@dataclass(frozen=True)
class _Team:
    rank: int
    slots: list[mmap.mmap]
    barrier: Barrier


_team: _Team | None = None


def size() -> int:
    return len(_team.slots) if _team else 1


def rank() -> int:
    return _team.rank if _team else 0


def share_of(batch: int, most_parts: int) -> int:
    """One worker's. A whole batch for each would leave too few updates."""
    return batch // min(size(), most_parts)


def together(count: int, work: Callable[[], _Value]) -> _Value:
    """Run it here, and in `count` less one copies of this process. Gives this one's result."""
    if count == 1:
        return work()
    forking = multiprocessing.get_context("fork")  # a simulator's maker need not be picklable
    first = _Team(0, [mmap.mmap(-1, _SLOT_BYTES) for _ in range(count)], forking.Barrier(count))

    def helper(number: int) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        parent = multiprocessing.parent_process()
        assert parent
        with suppress(KeyboardInterrupt, threading.BrokenBarrierError):
            try:
                _as_member(replace(first, rank=number), [parent.sentinel], work)
            except EdgeDecideError as error:
                sys.exit(f"worker {number}: {error}")

    others = [forking.Process(target=helper, args=[number]) for number in range(1, count)]
    for each in others:
        each.start()
    try:
        return _as_member(first, [each.sentinel for each in others], work)
    except threading.BrokenBarrierError:
        advice = "If memory ran out, give fewer --workers. Else run it again to go on"
        raise DataError("worker_failed", f"a worker has stopped. {advice}") from None
    finally:
        first.barrier.abort()
        for each in others:
            each.join()


def _as_member(team: _Team, watched: list[int], work: Callable[[], _Value]) -> _Value:
    global _team

    def watch() -> None:
        connection.wait(watched)
        team.barrier.abort()

    threading.Thread(target=watch, daemon=True).start()
    torch.set_num_threads(1)
    _team = team
    try:
        result = work()
        with suppress(threading.BrokenBarrierError):
            team.barrier.wait()  # one that left early would be taken for dead
    finally:
        _team = None
    return result


def gathered(value: _Value) -> list[_Value]:
    """Every worker's, with the first one's first."""
    if not _team:
        return [value]
    data = pickle.dumps(value)
    _team.slots[_team.rank][: len(data)] = data
    _team.barrier.wait()
    values = [pickle.loads(memoryview(slot)) for slot in _team.slots]
    _team.barrier.wait()
    return values


def mean(values: Tensor) -> Tensor:
    """Each worker adds up its own part, so that all get the very same numbers."""
    if not _team:
        return values
    slots = [torch.frombuffer(x, dtype=values.dtype, count=values.numel()) for x in _team.slots]
    slots[_team.rank].copy_(values.detach().flatten())
    _team.barrier.wait()
    length = -(-values.numel() // size())
    parts = [slot[_team.rank * length :][:length] for slot in slots]
    means = torch.stack(parts).mean(dim=0)
    for part in parts:
        part.copy_(means)
    _team.barrier.wait()
    return slots[_team.rank].to(values.device, copy=True).view(values.shape)


def share_gradients(parameters: Sequence[Tensor]) -> None:
    """Each becomes the mean of all workers', so that their weights stay the same."""
    if not _team:
        return
    slopes = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
    means = mean(torch.cat([each.reshape(-1).cpu() for each in slopes]))
    parts = torch.split(means, [each.numel() for each in slopes])
    for each, slope, part in zip(parameters, slopes, parts, strict=True):
        each.grad = slope.copy_(part.view(slope.shape))
