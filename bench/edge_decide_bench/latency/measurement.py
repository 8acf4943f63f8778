"""From trials to results: who answers each workload, and what is kept of their times."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path

from edge_decide.bundles import stock
from edge_decide.encoders.base import DEFAULT_BACKEND
from edge_decide.errors import LinkError
from edge_decide.model import Model
from edge_decide.request.menu import complete
from edge_decide.request.request import parse_request
from edge_decide_bench.latency.plan import Setup, Trial
from edge_decide_bench.latency.results import (
    ENCODER,
    WORDS,
    Footprint,
    Result,
    Rival,
    Timing,
    paired_ratio,
)
from edge_decide_bench.latency.targets import in_process
from edge_decide_bench.latency.targets.hosts import Link, connect
from edge_decide_bench.latency.targets.service import served
from edge_decide_bench.latency.timing import Contender, Prepare, Race, run_races
from edge_decide_bench.latency.workloads.built_in import NEW_OPTIONS, Query
from edge_decide_bridge.protocol.settings import LineSettings

BARE, BASELINE = "bare int8 pass", "published layout"
SENTENCE = f"a new {in_process.SENTENCE_TOKENS}-token sentence"

_OURS, _REPEATED, _STAGES = "ours", "repeated", "stages"
_SAMPLED = 200
_BEFORE_PEAK = 3
_LONGEST_IDLE_S = 10  # one round of the watchdog

Peers = Callable[[Trial], dict[str, Prepare]]


@dataclass(frozen=True)
class Method:
    seconds: float
    scratch: Path
    link: Link = "process"
    line: LineSettings = LineSettings()  # noqa: RUF009 (frozen)
    address: str | None = None
    """Of a service that is running already."""
    rate: float | None = None
    baseline: bool = False
    peers: Peers | None = None
    yardsticks: bool = True


def race(trials: Sequence[Trial], method: Method) -> list[Race]:
    with ExitStack() as stack:
        entrants = _Entrants(method, stack)
        races = [
            Race(
                trial.workload.calls(),
                entrants.of(trial),
                trial.workload.size,
                bool(trial.setup.bundle.manifest.calibration.gates),
            )
            for trial in trials
        ]
        run_races(races, method.seconds, method.rate)
    for trial, ran in zip(trials, races, strict=True):
        if ran.has_two_stages:
            ran.quick = _settled_quickly(trial.setup.start(), ran.asked)
    return races


def _settled_quickly(model: Model, calls: Mapping[int, Query]) -> set[int]:
    """The stage depends on the request alone, so this holds for any link."""
    jobs = {at: model.tokenize(parse_request(call.fields)) for at, call in calls.items()}
    return {at for at, job in jobs.items() if model.scorer.is_quick(job.stage)}


def result_of(trial: Trial, ran: Race, model: Model, method: Method) -> Result:
    ours, others = ran.ours, dict(ran.contenders)
    del others[_OURS]
    repeated, stages = others.pop(_REPEATED, None), others.pop(_STAGES, None)

    def accuracy(contender: Contender) -> float | None:
        replies = contender.replies.items()
        pairs = [
            (each.best, ran.labels[at]) for at, each in replies if each.best and ran.labels[at]
        ]
        if not (trial.workload.is_labelled and pairs):
            return None
        return round(statistics.fmean(best == label for best, label in pairs), 4)

    sample = [parse_request(call.fields) for call in islice(trial.workload.calls(), _SAMPLED)]
    trained = trial.setup.bundle.manifest.question
    facts = statistics.median_low(len(each.situation.facts) for each in sample)
    facts *= trial.setup.bundle.manifest.abilities.reads_facts
    tokens = statistics.median_low(model.count_tokens(r.situation.text) for r in sample)
    by_stage = {
        name: [seconds for at, seconds in ours.seconds.items() if (at in ran.quick) == is_quick]
        for name, is_quick in ((WORDS, True), (ENCODER, False))
    }
    return Result(
        workload=trial.workload.name,
        backend=None if method.address else trial.setup.backend,
        threads=None if method.address else trial.setup.threads,
        swept=trial.swept,
        model=trial.setup.bundle.id,
        tokens=None if facts or sample[0].situation.is_empty else tokens,
        frames=len(sample[0].frames) or None,
        facts=facts or None,
        options=statistics.median_low(len(complete(r.question, trained).answers) for r in sample),
        latency=_timing(ours),
        stages={name: Timing.of(each) for name, each in by_stage.items() if each and ran.quick},
        unsent=ran.unsent,
        accuracy=accuracy(ours),
        parts_ms=_parts(ours, stages, has_link=method.link != "process"),
        repeated=_timing(repeated) if repeated else None,
        rivals={
            name: Rival(_timing(each), paired_ratio(ours.seconds, each.seconds), accuracy(each))
            for name, each in others.items()
        },
    )


def footprints(trials: Sequence[Trial], method: Method) -> tuple[list[Footprint], list[float]]:
    """Of a new service for each setup, and its peak memory after a few requests of each trial."""
    setups = list(dict.fromkeys(trial.setup for trial in trials))
    idle_s = min(max(method.seconds / 4 / len(setups), 0.5), _LONGEST_IDLE_S)
    found, peaks = [], {}
    for setup in setups:  # one at a time, since a board has little memory
        own = {
            place: _few_and_longest(trial.workload.calls())
            for place, trial in enumerate(trials)
            if trial.setup is setup
        }
        flags, began = _flags(setup, method), time.perf_counter()
        with served(flags, method.link, method.line, setup.bundle.manifest) as service:
            service.host.prepare(own[min(own)][0])()
            start_s = round(time.perf_counter() - began, 3)
            for place, calls in own.items():
                for call in calls:
                    service.host.prepare(call)()
                peaks[place] = service.peak_mib()
            idle = round(100 * service.idle_share(idle_s), 3)
            names = setup.bundle.id, setup.backend, setup.threads
            found.append(Footprint(*names, start_s, service.peak_mib(), idle))
    return found, [peaks[place] for place in range(len(trials))]


class _Entrants:
    """Each trial has caches of its own, but for a service, which is large and so is shared."""

    def __init__(self, method: Method, stack: ExitStack) -> None:
        self._method, self._stack = method, stack
        self._services: dict[object, Prepare] = {}
        self._bare = cache(in_process.bare_pass)
        self._baseline = cache(in_process.published_layout)

    def of(self, trial: Trial) -> dict[str, Contender]:
        setup, method = trial.setup, self._method
        manifest, paths = setup.bundle.manifest, setup.bundle.paths
        under_test = self._under_test(trial)
        ours = {_OURS: Contender(under_test)}
        if method.rate or not method.yardsticks:
            return ours
        others = {_REPEATED: under_test}
        if not method.address:
            others[_STAGES] = in_process.by_stages(setup.start())
        if method.baseline or method.peers:  # these may download
            paths = {**stock.default_bundle(DEFAULT_BACKEND).paths, **paths}
        stock_file = paths.get(stock.ENCODERS[DEFAULT_BACKEND])
        has_one_pass = not manifest.abilities.reads_facts and trial.workload.name != NEW_OPTIONS
        if stock_file and has_one_pass and method.link == "process":
            others[BARE] = self._bare(
                stock_file, paths[stock.TOKENIZER], manifest.limits, setup.threads
            )
        if manifest.vision and manifest.encoders and method.link == "process":
            default = replace(setup, bundle=stock.untrained_beside(setup.bundle))
            others[SENTENCE] = in_process.fresh_sentence(default.start())
        if method.baseline:
            others[BASELINE] = self._baseline(manifest.question, setup.threads)
        peers = method.peers(trial) if method.peers else {}
        return (
            ours
            | {name: Contender(each, answers_all=False) for name, each in others.items()}
            | {name: Contender(each) for name, each in peers.items()}
        )

    def _under_test(self, trial: Trial) -> Prepare:
        if self._method.link == "process":
            return in_process.in_process(trial.setup.start())
        # Large menus would push each other out of one service's cache.
        key = None if self._method.address else (trial.setup, trial.swept.get("options"))
        if key not in self._services:
            self._services[key] = self._service(trial.setup)
        return self._services[key]

    def _service(self, setup: Setup) -> Prepare:
        method, trained = self._method, setup.bundle.manifest.question
        if method.address is None:
            service = served(_flags(setup, method), method.link, method.line, setup.bundle.manifest)
            return self._stack.enter_context(service).host.prepare
        host = connect(method.link, method.address, method.line, trained)
        if (serving := self._stack.enter_context(closing(host)).model()) != setup.bundle.id:
            cause = f"{method.address} serves model {serving}, and not {setup.bundle.id}"
            raise LinkError("no_model", f"{cause}. Name that one with --model")
        return host.prepare


def _flags(setup: Setup, method: Method) -> list[str]:
    return setup.flags(method.scratch / f"{setup.bundle.id}-{setup.backend}")


def _few_and_longest(calls: Iterable[Query]) -> list[Query]:
    sample = list(islice(calls, _SAMPLED))
    return [*sample[:_BEFORE_PEAK], max(sample, key=lambda call: len(repr(call.fields)))]


def _timing(contender: Contender) -> Timing:
    return Timing.of(list(contender.seconds.values()))


def _parts(ours: Contender, stages: Contender | None, *, has_link: bool) -> dict[str, float]:
    """What a link adds is the rest of the round trip, after the stages and the wire."""
    found: dict[str, list[float]] = {}
    for number, reply in ours.replies.items():
        parts = dict(reply.parts or {})
        if stages and number in stages.replies:
            parts = (stages.replies[number].parts or {}) | parts
            if has_link:
                parts["link"] = max(ours.seconds[number] - sum(parts.values()), 0)
        for name, seconds in parts.items():
            found.setdefault(name, []).append(seconds)
    return {name: round(1000 * statistics.median(each), 4) for name, each in found.items()}
