"""A whole benchmark, from its settings to its report."""

import math
import random
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msgspec import structs

from edge_decide.bundles import loader
from edge_decide.encoders.base import BACKENDS
from edge_decide.errors import DataError, EdgeDecideError, counted, printable, quoted, require
from edge_decide_bench.latency import comparison, machine, measurement, peers, trained_peers, tuning
from edge_decide_bench.latency.measurement import Method
from edge_decide_bench.latency.plan import SIZES, Planner, Sweep, Trial
from edge_decide_bench.latency.report import labels
from edge_decide_bench.latency.results import BenchReport
from edge_decide_bench.latency.targets.hosts import Link
from edge_decide_bench.latency.timing import Race
from edge_decide_bench.latency.workloads import recorded
from edge_decide_bench.latency.workloads.built_in import (
    FRAME,
    JPEG,
    NEW_WORDING,
    TELEMETRY,
    suiting,
)
from edge_decide_bridge.protocol.settings import LineSettings
from edge_decide_bridge.system.findings import System
from edge_decide_models.data.columns import ColumnChoices
from edge_decide_models.data.model_rows import log_for
from edge_decide_models.data.records import Note, Source

SECONDS = 20


@dataclass(frozen=True)
class BenchSettings:
    """As the options of `bench` name them."""

    workload: Sequence[str]
    requests: Path | None
    data: Path | None
    question: Path | None
    label: str | None
    link: Link
    line: LineSettings
    connect: str | None
    seconds: float | None
    rate: float | None
    budget_ms: float | None
    tune: bool
    peers: bool
    peers_train: Path | None
    baseline: bool
    model: str | None
    backend: str | None
    threads: int
    note: Note


def measure(settings: BenchSettings, sweeps: dict[str, Sequence[Any]]) -> BenchReport:
    for package in peers.PACKAGES * settings.peers + trained_peers.PACKAGES * bool(
        settings.peers_train
    ):
        require(package, "peers", "--peers")
    with _winding_up_when_stopped(), tempfile.TemporaryDirectory() as scratch:
        return _measured(settings, sweeps, Path(scratch))


@contextmanager
def _winding_up_when_stopped() -> Iterator[None]:
    """So that no service and no copy of a model is left behind."""
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:  # under nohup, SIGHUP stays ignored
                signal.signal(number, lambda number, _: sys.exit(128 + number))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _measured(
    settings: BenchSettings, sweeps: dict[str, Sequence[Any]], scratch: Path
) -> BenchReport:
    line = settings.line
    bundle = loader.find_bundle(settings.model, None if settings.tune else settings.backend)
    own = bundle.manifest.own_backend
    backend = settings.backend if settings.backend and own in BACKENDS else own
    usual: dict[str, Sequence[Any]] = {"backend": [backend], "threads": [settings.threads]}
    if settings.tune:
        if own not in BACKENDS:
            raise DataError("bad_setting", "this model has no encoder to tune. Leave --tune out")
        usual["backend"], unavailable = tuning.usable_backends(bundle, backend)
        usual["threads"] = tuning.thread_counts(settings.threads)
    # A running service may still hold the texts of the last run.
    series = random.randrange(10**6) if settings.connect else 0
    planner = Planner(bundle, Sweep(**usual | sweeps), scratch, series)
    trials = _trials(settings, planner, sweeps)
    if any(each.setup.bundle.manifest.vision for each in trials) and (
        settings.peers or settings.baseline or settings.link in ("serial", "tcp", "http", "modbus")
    ):
        advice = "Time it on --link process or socket, with no --peers or --baseline"
        raise EdgeDecideError("bad_setting", f"this model reads frames. {advice}")
    is_own = settings.requests or settings.data
    seconds = settings.seconds or (math.inf if is_own else SECONDS)
    method = Method(seconds, scratch, settings.link, line, settings.connect, settings.rate)
    method = replace(method, baseline=settings.baseline, yardsticks=not settings.tune)
    system = System()
    described = machine.describe(system)
    if settings.tune:
        trials = [each for each in trials if tuning.is_worth_trying(each, planner.setups[0])]
    if settings.peers:
        method = replace(method, peers=(others := peers.Peers(settings.threads, scratch)))
        if settings.peers_train:
            source = Source(settings.peers_train, settings.question, settings.label)
            rows = log_for(planner.models[0], [source], ColumnChoices(), settings.note).rows
            of_readings = bundle.manifest.abilities.reads_facts
            others.trained = trained_peers.trained_peers(
                rows, scratch, settings.note, of_readings=of_readings
            )
        described["peers"] = others.versions()
        if not (is_own or settings.workload or sweeps):
            settings.note("training on simthinkd's bundled requests")
            trained, workload = others.doom()
            trials += [Trial(setup, workload) for setup in planner.setups_of(trained)]

    began = time.monotonic()
    races = measurement.race(trials, method)
    method = replace(method, seconds=min(seconds, 4 * (time.monotonic() - began)))
    described |= machine.afterwards(system)
    pairs = zip(trials, races, strict=True)
    report = BenchReport(
        machine=described,
        model=bundle.id,
        head=bundle.manifest.head,
        link=_link_in_words(settings, line),
        rate=settings.rate,
        results=[
            measurement.result_of(trial, ran, planner.models[0], method) for trial, ran in pairs
        ],
    )
    if settings.tune:
        report.tuning = tuning.choose(trials, races, report.results, unavailable)
    elif not (settings.connect or settings.peers):
        report.footprints, peaks = measurement.footprints(trials, method)
        with_peaks = zip(report.results, peaks, strict=True)
        report.results = [structs.replace(each, peak_mib=peak) for each, peak in with_peaks]
    report.notes = list(_notes(report, races, settings))
    if settings.budget_ms:
        caveats = list(_caveats(races, settings))
        report.budget = comparison.check_budget(report, races, settings.budget_ms, caveats)
    return report


def _trials(
    settings: BenchSettings, planner: Planner, sweeps: dict[str, Sequence[Any]]
) -> list[Trial]:
    model = planner.models[0]
    if settings.requests:
        return planner.of(recorded.of_requests(settings.requests, model, settings.note))
    if settings.data:
        rows = log_for(
            model,
            [Source(settings.data, settings.question, settings.label, picture_size=None)],
            ColumnChoices(),
            settings.note,
        ).rows
        return planner.of(recorded.of_rows(settings.data, rows, model, settings.note))
    manifest = model.manifest
    usual = suited = suiting(manifest)
    if not manifest.abilities.reads_facts:
        if settings.connect:  # it cannot be given the stand-in
            usual = suited = [name for name in suited if name != TELEMETRY]
        if sweeps or settings.tune or settings.rate or settings.peers:
            usual = ["command", *[TELEMETRY] * (settings.peers and not sweeps)]
        if "facts" in sweeps:
            usual = [TELEMETRY]
    elif sweeps.keys() & set(SIZES):
        cause = "a facts model is asked its own facts and options, so no size can be swept"
        raise EdgeDecideError("bad_setting", f"{cause}. Time --requests files of each size")
    elif settings.tune:
        usual = suited[-1:]
    names = dict.fromkeys(settings.workload or usual)
    if not (settings.connect or manifest.vision or sweeps.keys() & set(SIZES)):
        suited = [*suited, FRAME, JPEG]  # on a reader that ships
    if wrong := [name for name in names if name not in suited]:
        cause = f"the workload {wrong[0]} does not suit this model"
        advice = f"Use one of {quoted(suited)}, or give --requests"
        raise EdgeDecideError("bad_setting", f"{cause}. {advice}")
    return [trial for name in names for trial in planner.built_in(name)]


def _link_in_words(settings: BenchSettings, line: LineSettings) -> str:
    place = f" at {printable(settings.connect)}" if settings.connect else ""
    if settings.link == "serial":
        wiring = f"{line.baud} baud, {line.framing}{', half duplex' * line.half_duplex}"
        return f"serial{place or ', a paced pseudo-terminal'}, {wiring}"
    return "in process" if settings.link == "process" else f"{settings.link}{place}"


def _caveats(races: Sequence[Race], settings: BenchSettings) -> Iterator[str]:
    """What may make a user's own requests look quicker than they are."""
    sent, size = min((len(ran.labels), ran.size or 0) for ran in races)
    if not all(ran.is_over or ran.size is None for ran in races):
        yield f"only {sent} of {size - 1} requests were sent. Leave out --seconds to send all"
    if size and settings.connect:
        yield "the service answers from its cache what it has met lately. Restart it before a run"


def _notes(report: BenchReport, races: Sequence[Race], settings: BenchSettings) -> Iterator[str]:
    is_own = settings.requests or settings.data
    if not is_own and any(each.workload == NEW_WORDING for each in report.results):
        yield "the texts are made up, and only your log tells how often one is new. Give --requests"
    if any(each.workload == TELEMETRY and each.model != report.model for each in report.results):
        yield "telemetry ran on a facts head with stand-in weights, which cost what trained ones do"
    if any(each.frames and each.model != report.model for each in report.results):
        yield "the frames went to the reader that ships for Doom's deathmatch"
    yield from _caveats(races, settings)
    fewest = min(each.latency.samples for each in report.results)
    if fewest < (100 if report.tuning else 1000):
        more = "more requests" if is_own else "more --seconds"
        yield f"p99 is the maximum under 100 samples, and p99.9 under 1,000. For those, give {more}"
    for label, each in zip(labels(report), report.results, strict=True):
        if each.unsent:
            yield (
                f"{label} cannot keep up with this rate: {counted(each.unsent, 'request')} never "
                "got a turn, and count with their wait until the end"
            )
