"""Timing requests: in turns, so that all meet the same noise, or on a fixed schedule."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from time import perf_counter
from typing import NamedTuple

from tqdm import tqdm

from edge_decide_bench.latency.workloads.built_in import Query

_TURN_S = 0.15
_MOST_IN_A_TURN = 300
_FEWEST_FOR_A_YARDSTICK = 10  # its first few meet a CPU cache that holds another's weights
_LONGEST_FOR_A_YARDSTICK_S = 0.4
_SPIN_S = 0.0003  # a sleep ends late by about this much


class Response(NamedTuple):
    best: str | None = None
    is_choice: bool = False
    parts: dict[str, float] | None = None
    """Seconds of its time, by what took them."""


Prepare = Callable[[Query], Callable[[], Response]]
"""Gives what is timed. Turning a call into the form that a contender takes is not."""


@dataclass
class Contender:
    prepare: Prepare
    answers_all: bool = True
    """Otherwise only the first requests of each turn."""
    seconds: dict[int, float] = field(default_factory=dict)
    replies: dict[int, Response] = field(default_factory=dict)
    """Both by the request's number."""


@dataclass
class Race:
    """One workload, answered by each contender in turn. The first is the one under test."""

    calls: Iterator[Query]
    contenders: dict[str, Contender]
    size: int | None = None
    has_two_stages: bool = False
    labels: dict[int, str | None] = field(default_factory=dict)
    asked: dict[int, Query] = field(default_factory=dict)
    quick: set[int] = field(default_factory=set)
    """Those that the first of two stages settles."""
    repeats: set[int] = field(default_factory=set)
    unsent: int = 0
    is_over: bool = False
    _per_turn: int = 1

    @property
    def ours(self) -> Contender:
        return next(iter(self.contenders.values()))

    def warm_up(self) -> None:
        call = next(self.calls)
        for contender in self.contenders.values():
            contender.prepare(call)()

    def turn(self) -> None:
        calls = dict(enumerate(islice(self.calls, self._per_turn), len(self.labels)))
        for number, call in calls.items():
            self._note(number, call)
        self.is_over = len(self.labels) + 1 == self.size
        for contender in self.contenders.values():
            _answer(contender, calls)
        if spent := sum(self.ours.seconds[number] for number in calls):
            fitting = math.ceil(_TURN_S * len(calls) / spent)
            self._per_turn = min(fitting, 8 * self._per_turn, _MOST_IN_A_TURN)

    def at_rate(self, rate: float, seconds: float) -> None:
        """A request is timed from when it was due, so a stall counts for all that it held up."""
        left = math.inf if self.size is None else self.size - 1
        scheduled = max(round(min(rate * seconds, left)), 1)
        start, ours = perf_counter() + 0.01, self.ours
        for number in range(scheduled):
            free = perf_counter()
            if free > start + 2 * scheduled / rate + 1:
                waits = {at: free - start - at / rate for at in range(number, scheduled)}
                ours.seconds |= waits
                self.unsent = len(waits)
                break
            call = next(self.calls)
            ask = ours.prepare(call)
            # Whatever making the request adds to its lateness is ours, so the schedule gives way.
            start += max(perf_counter() - max(free, start + number / rate), 0)
            due = start + number / rate
            if (early := due - _SPIN_S - perf_counter()) > 0:
                time.sleep(early)
            while perf_counter() < due:
                pass
            ours.replies[number] = ask()
            ours.seconds[number] = perf_counter() - due
            self._note(number, call)
        self.is_over = scheduled == left

    def _note(self, number: int, call: Query) -> None:
        self.labels[number] = call.label
        if self.has_two_stages:
            self.asked[number] = call
        if call.is_repeat:
            self.repeats.add(number)


def run_races(races: Sequence[Race], seconds: float, rate: float | None) -> None:
    """`seconds` is for all of them. If it is infinite, they run until their requests end."""
    for race in races:
        race.warm_up()
    if rate:
        for race in tqdm(races, "timing", unit="workload", disable=None, leave=False):
            race.at_rate(rate, seconds / len(races))
        return
    total = math.ceil(seconds) if math.isfinite(seconds) else None
    with tqdm(desc="timing", total=total, unit="s", disable=None, leave=False) as progress:
        start, running = perf_counter(), list(races)
        while running:
            for race in running:
                race.turn()
            elapsed = perf_counter() - start
            progress.update(int(min(elapsed, seconds)) - progress.n)
            running = [race for race in running if not race.is_over and elapsed < seconds]


def _answer(contender: Contender, calls: dict[int, Query]) -> None:
    spent = 0.0
    for done, (number, call) in enumerate(calls.items(), 1):
        ask = contender.prepare(call)
        start = perf_counter()
        reply = ask()
        contender.seconds[number] = perf_counter() - start
        contender.replies[number] = reply
        spent += contender.seconds[number]
        enough_s = _TURN_S / 5 if done >= _FEWEST_FOR_A_YARDSTICK else _LONGEST_FOR_A_YARDSTICK_S
        if spent > enough_s and not contender.answers_all:
            return
