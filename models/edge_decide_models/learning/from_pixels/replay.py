"""The latest steps of each simulator, from which runs are drawn to learn from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edge_decide.encoders.picture import SUMMARY
from edge_decide.errors import DataError
from edge_decide.inputs.pictures import Size


def step_type(size: Size, masks: tuple[int, ...], options: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("pixels", np.uint8, (size[1], size[0], 3)),
            ("masks", np.uint8, masks),
            ("lstm", np.float16, SUMMARY),  # as it was before this step
            ("number", np.int32),  # in its episode
            ("advice", np.int32),
            ("shares", np.float16, (options,)),  # the teacher's probability for each option
            ("action", np.int32),
            ("reward", np.float32),
            ("ended", np.bool_),
            ("timed_out", np.bool_),
        ]
    )


@dataclass(frozen=True)
class Runs:
    """Each array is [runs, steps]."""

    steps: NDArray[np.void]
    asked: NDArray[np.object_]
    """Each step's situation and menu."""
    spacing: int = 1
    """From one of its steps to the next, in the simulator's steps."""

    def __getitem__(self, name: str) -> Tensor:
        return torch.from_numpy(self.steps[name].copy())

    def part(self, start: int, stop: int | None = None) -> "Runs":
        return Runs(self.steps[:, start:stop], self.asked[:, start:stop], self.spacing)


class Replay:
    def __init__(self, lanes: int, length: int, kind: np.dtype[np.void]) -> None:
        try:
            # As plain bytes, which NumPy copies far quicker than it does fields.
            self._steps: NDArray[Any] = np.zeros((lanes, length), f"V{kind.itemsize}")
        except MemoryError:
            cause = f"the replay needs {lanes * length * kind.itemsize / 2**30:.0f} GiB of memory"
            raise DataError("bad_recipe", f"{cause}. Lower --replay-steps") from None
        self._asked = np.empty((lanes, length), object)
        self._kind, self._added = kind, 0

    def __len__(self) -> int:
        """The steps in each lane."""
        return min(self._added, self._steps.shape[1])

    def add(self, now: Runs) -> None:
        """One step of each lane."""
        at = self._added % self._steps.shape[1]
        self._steps[:, at] = now.steps.view(self._steps.dtype)[:, 0]
        self._asked[:, at] = now.asked[:, 0]
        self._added += 1

    def latest(self, length: int) -> Runs:
        """One run of each lane, of at most this length."""
        places = np.arange(self._added - min(length, len(self)), self._added) % self._steps.shape[1]
        return Runs(self._steps[:, places].view(self._kind), self._asked[:, places])

    def draw(self, count: int, length: int, spacing: int, rng: np.random.Generator) -> Runs:
        """A run may cross from one episode into the next."""
        lanes, held = self._steps.shape
        offsets = spacing * np.arange(length)
        starts = rng.integers(self._added - len(self), self._added - offsets[-1], (count, 1))
        places = rng.integers(lanes, size=(count, 1)), (starts + offsets) % held
        return Runs(self._steps[places].view(self._kind), self._asked[places], spacing)
