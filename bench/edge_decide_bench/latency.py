"""Timing a decision, its stages and its yardsticks, interleaved so that all meet the same noise."""

import math
import signal
import statistics
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import numpy as np
from tqdm import tqdm

from edge_decide import Decider, Decision
from edge_decide.facts_scorer import FactsScorer
from edge_decide.model import Model
from edge_decide.request import Request, parse_request, parse_situation
from edge_decide.spans import option_text
from edge_decide.tokenizer import Tokens
from edge_decide_bench import workload
from edge_decide_bench.baseline import Baseline
from edge_decide_bench.workload import Call
from edge_decide_bridge import SocketClient
from edge_decide_bridge.dispatcher import Dispatcher
from edge_decide_bridge.service import serving
from edge_decide_bridge.socket_link import SocketLink

STAGES = ("tokenize", "encode", "head")

_ROUND_REQUESTS = 20


@dataclass(frozen=True)
class Timing:
    p50_ms: float
    p99_ms: float
    max_ms: float
    samples: int

    @classmethod
    def of(cls, seconds: list[float]) -> "Timing":
        p50, p99, most = (float(ms) for ms in np.percentile(seconds, [50, 99, 100]) * 1000)
        return cls(round(p50, 4), round(p99, 4), round(most, 4), len(seconds))


@dataclass(frozen=True)
class Latency:
    situation_tokens: int
    """Facts are counted as they would be written out."""
    facts: int
    options: int
    fresh: dict[str, Timing]
    """By stage, then "link", their "total" through the socket, and "decide" in process."""
    repeated: dict[str, Timing]
    bare_encoder: Timing | None
    """None for steady telemetry, which runs no encoder pass."""
    baseline: Timing | None
    times_bare_encoder: float | None
    times_faster_than_baseline: float | None


class _Stopwatch(Dispatcher):
    """Takes the steps of `Model.step` one by one, and keeps how long each took."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.model = model
        self.laps: deque[tuple[float, float, float]] = deque()

    def _step(self, link: str, model: Model, request: Request) -> Decision:
        start = perf_counter()
        tokenized = self.model.tokenize(request)
        after_tokenize = perf_counter()
        encoded = self.model.encode(tokenized)
        after_encode = perf_counter()
        decision = self.model.score(encoded)
        end = perf_counter()
        self.laps.append(
            (after_tokenize - start, after_encode - after_tokenize, end - after_encode)
        )
        return decision


def _timed(decide: Callable[..., object], call: Call) -> float:
    start = perf_counter()
    decide(call.situation, call.options, call.instructions)
    return perf_counter() - start


def _timed_through_socket(path: str, calls: list[Call]) -> list[float]:
    """Runs in a process of its own, as a host program does."""
    with SocketClient(path, timeout=60) as client:
        return [_timed(client.decide, call) for call in calls]


class _Run:
    def __init__(self, stopwatch: _Stopwatch, baseline: Baseline | None) -> None:
        self.seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
        self.token_counts: list[int] = []
        self._model = stopwatch.model
        self._decider = Decider(stopwatch.model)
        self._stopwatch = stopwatch
        self._baseline = baseline
        self._is_steady = isinstance(stopwatch.model.scorer, FactsScorer)
        manifest = stopwatch.model.manifest
        self._calls = workload.telemetry(manifest) if self._is_steady else workload.shift_reports()
        self.sample = parse_request(vars(next(self._calls)))

    def round(self, host: Executor, path: str) -> None:
        self._through_socket(host, path, list(islice(self._calls, _ROUND_REQUESTS)))
        self._in_process(list(islice(self._calls, _ROUND_REQUESTS)))
        if self._baseline:
            self.seconds["baseline", ""].append(
                _timed(self._baseline.encode, _written_out(next(self._calls)))
            )

    def timings(self, kind: str) -> dict[str, Timing]:
        parts = (*STAGES, "link", "total", "decide")
        return {part: Timing.of(self.seconds[kind, part]) for part in parts}

    def _through_socket(self, host: Executor, path: str, calls: list[Call]) -> None:
        totals = host.submit(_timed_through_socket, path, calls * 2).result()
        laps = [self._stopwatch.laps.popleft() for _ in totals]
        for index in range(1, len(totals)):  # the first one also connects
            kind = "fresh" if index < len(calls) else "repeated"
            parts = dict(zip(STAGES, laps[index], strict=True))
            parts |= {"link": totals[index] - sum(laps[index]), "total": totals[index]}
            for part, seconds in parts.items():
                self.seconds[kind, part].append(seconds)

    def _in_process(self, calls: list[Call]) -> None:
        for call in calls:
            self.seconds["fresh", "decide"].append(_timed(self._decider.decide, call))
            if not self._is_steady:
                tokens = self._tokens(call)
                start = perf_counter()
                self._model.encoder.encode(tokens, token_type=0)
                self.seconds["bare", ""].append(perf_counter() - start)
        for call in calls:
            self.seconds["repeated", "decide"].append(_timed(self._decider.decide, call))
        self.token_counts += [len(self._tokens(call)) for call in calls]

    def _tokens(self, call: Call) -> Tokens:
        return self._model.tokenizer.span([parse_situation(call.situation).text])


def _written_out(call: Call) -> Call:
    request = parse_request(vars(call))
    options = [option_text(option) for option in request.question.options or ()]
    return Call(request.situation.text, options, call.instructions)


def measure(model: Model, baseline: Baseline | None, seconds: float) -> Latency:
    stopwatch = _Stopwatch(model)
    run = _Run(stopwatch, baseline)
    with ExitStack() as stack:
        path = str(Path(stack.enter_context(tempfile.TemporaryDirectory()), "socket"))
        stack.enter_context(serving([SocketLink(path)], stopwatch))
        # Ctrl-C reaches the host too; leave it to this process to wind things up.
        deaf = (signal.SIGINT, signal.SIG_IGN)
        host = stack.enter_context(
            ProcessPoolExecutor(1, get_context("spawn"), signal.signal, deaf)
        )
        run.round(host, path)  # to warm up
        run.seconds.clear()
        progress = stack.enter_context(
            tqdm(desc="timing", total=math.ceil(seconds), disable=None, leave=False)
        )
        start = perf_counter()
        while (elapsed := perf_counter() - start) < seconds:
            progress.update(int(elapsed) - progress.n)
            run.round(host, path)
    decide, bare = run.seconds["fresh", "decide"], run.seconds["bare", ""]
    published = run.seconds["baseline", ""]
    last_of_each_round = decide[_ROUND_REQUESTS - 1 :: _ROUND_REQUESTS]
    return Latency(
        situation_tokens=statistics.median_low(run.token_counts),
        facts=len(run.sample.situation.facts),
        options=len(run.sample.question.options or ()),
        fresh=run.timings("fresh"),
        repeated=run.timings("repeated"),
        bare_encoder=Timing.of(bare) if bare else None,
        baseline=Timing.of(published) if baseline else None,
        times_bare_encoder=paired_ratio(decide, bare) if bare else None,
        times_faster_than_baseline=paired_ratio(published, last_of_each_round)
        if baseline
        else None,
    )


def paired_ratio(first: list[float], second: list[float]) -> float:
    """The median ratio of neighbours in time. A ratio of medians jumps with the CPU speed."""
    return round(statistics.median(a / b for a, b in zip(first, second, strict=True)), 3)
