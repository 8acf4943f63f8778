"""Several processes that learn one network, each from its own steps. Alone, this does nothing."""

import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from edge_decide.errors import DataError

_Value = TypeVar("_Value")


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def together(count: int, work: Callable[[], _Value]) -> _Value:
    """Run it here, and in `count` less one copies of this process. Gives this one's result."""
    if count == 1:
        return work()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"  # or it would listen on the network
    with tempfile.TemporaryDirectory() as folder:

        def joined(number: int) -> _Value:
            torch.set_num_threads(1)
            distributed.init_process_group(
                "gloo", f"file://{folder}/team", world_size=count, rank=number
            )
            try:
                return work()
            except RuntimeError as error:
                if "gloo" not in str(error):
                    raise
                advice = "If memory ran out, give fewer --workers. Else run it again to go on"
                raise DataError("worker_failed", f"a worker has stopped. {advice}") from None
            finally:
                distributed.destroy_process_group()

        def helper(number: int) -> None:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt):
                try:
                    joined(number)
                except DataError as error:
                    sys.exit(0 if error.code == "worker_failed" else f"worker {number}: {error}")

        forking = multiprocessing.get_context("fork")  # a simulator's maker need not be picklable
        others = [forking.Process(target=helper, args=[number]) for number in range(1, count)]
        for each in others:
            each.start()
        try:
            return joined(0)
        finally:
            for each in others:
                each.join(10)
                each.terminate()


def gathered(value: _Value) -> list[_Value]:
    """Every worker's, with the first one's first."""
    values: list[Any] = [value] * size()
    if size() > 1:
        distributed.all_gather_object(values, value)
    return values


def mean(values: Tensor) -> Tensor:
    if size() == 1:
        return values
    distributed.all_reduce(total := values.detach().to("cpu", copy=True))
    return total.div_(size()).to(values.device)


def share_gradients(parameters: Sequence[Tensor]) -> None:
    """Each becomes the mean of all workers', so that their weights stay the same."""
    for device in dict.fromkeys(each.device for each in parameters) if size() > 1 else ():
        own = [each for each in parameters if each.device == device]
        slopes = [torch.zeros_like(x) if x.grad is None else x.grad for x in own]
        means = mean(torch.cat([each.reshape(-1) for each in slopes]))
        for each, slope, part in zip(
            own, slopes, torch.split(means, [x.numel() for x in own]), strict=True
        ):
            each.grad = slope.copy_(part.view(slope.shape))
