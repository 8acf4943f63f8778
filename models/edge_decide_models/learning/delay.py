"""Answers that come late, as they do over a link."""

import math
import random
from collections import deque
from pathlib import Path

import msgspec
from msgspec import Struct

from edge_decide.errors import DataError
from edge_decide_models.learning.environment import Environment

Delay = tuple[float, float]
"""The median and the 99th percentile, in milliseconds."""
_AT_P99 = 2.326


class _Latency(Struct):
    p50_ms: float
    p99_ms: float


class _Result(Struct):
    latency: _Latency


class _Report(Struct):
    results: list[_Result]


def parse_delay(text: str) -> Delay:
    """Milliseconds, as one number or two, or a file from `bench --json`: its slowest workload."""
    try:
        if Path(text).is_file():
            results = msgspec.json.decode(Path(text).read_bytes(), type=_Report).results
            return max((each.latency.p50_ms, each.latency.p99_ms) for each in results)
        numbers = [float(each) for each in text.split(",", 1)]
        if 0 <= numbers[0] <= numbers[-1] <= 60_000:
            return numbers[0], numbers[-1]
    except (OSError, ValueError, msgspec.DecodeError):
        pass
    advice = "Give milliseconds, such as 30 or 30,45, or a file that `bench --json` wrote"
    raise DataError("bad_recipe", f"{text[:100]!r} is no delay. {advice}")


class LateAnswers:
    """Each answer's delay is drawn anew. None overtakes the one before it."""

    def __init__(self, environment: Environment, delay: Delay) -> None:
        self._own = getattr(environment, "delay", None)
        self._step_ms: float = getattr(environment, "step_ms", 0)
        if not (self._own or self._step_ms > 0):
            advice = "Give it step_ms, the length of one step, or leave --delay out"
            raise DataError("bad_environment", f"the environment has no time. {advice}")
        self._median, self._spread = delay[0], math.log(delay[1] / delay[0]) / _AT_P99
        self.reset(0)

    def reset(self, seed: int) -> None:
        self._rng, self._steps, self._held = random.Random(seed), 0, ""
        self._coming = deque[tuple[float, str]]()

    def in_force(self, option: str, open_now: tuple[str, ...]) -> str:
        """What the next step carries out. An earlier option that has closed gives way to this."""
        ms = self._median * self._rng.lognormvariate(0, self._spread)
        if self._own:
            self._own(ms)
            return option
        self._coming.append((self._steps + round(ms / self._step_ms), option))
        while self._coming and self._coming[0][0] <= self._steps:
            self._held = self._coming.popleft()[1]
        self._steps += 1
        self._held = self._held if self._held in open_now else option
        return self._held
