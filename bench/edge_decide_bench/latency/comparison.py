"""This run against a saved one, or against a budget."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from edge_decide.errors import DataError, quoted
from edge_decide.files import reading
from edge_decide_bench.latency.results import (
    FORMAT,
    BenchReport,
    Budget,
    Difference,
    Result,
    Timing,
)
from edge_decide_bench.latency.timing import Race

FOR_A_P99 = 100
_MOST_BYTES = 16 * 1024 * 1024


def read_report(path: Path) -> BenchReport:
    with reading(path) as file:
        data = file.read(_MOST_BYTES)
    try:
        report = msgspec.json.decode(data.decode("utf-8-sig"), type=BenchReport)
        if report.format != FORMAT:
            raise ValueError(f"it has format {report.format}, and this release reads {FORMAT}")
        if not all(each.latency.p50_ms > 0 < each.latency.p99_ms for each in report.results):
            raise ValueError("it has a time that is not above zero")
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        advice = "Save one in UTF-8 with `edge-decide bench --json > FILE`"
        raise DataError("bad_data", f"{path} is no benchmark's report: {error}. {advice}") from None
    return report


def compare(old: BenchReport, new: BenchReport) -> None:
    """Adds the changes to `new`, with a note of what else differs."""
    for place, result in enumerate(new.results):
        if before := _counterpart(result, old):
            new.changes += _changes(place, before, result)
    if not new.changes:
        names = quoted(list(dict.fromkeys(each.name for each in old.results)))
        new.notes.append(f"nothing to compare: rows match by name, and the saved run has {names}")
    was, now = (_conditions(report) for report in (old, new))
    new.notes += [
        f"the saved run's {key} was {quoted(was.get(key))}"
        for key in now
        if was.get(key) != now[key]
    ]


def check_budget(
    report: BenchReport, races: Sequence[Race], p99_ms: float, caveats: list[str]
) -> Budget:
    """The slow requests must meet it by themselves: not repeats, nor what words alone settle."""
    missed, unproven = [], []
    for place, (result, race) in enumerate(zip(report.results, races, strict=True)):
        easy = race.repeats | race.quick
        new = [seconds for at, seconds in race.ours.seconds.items() if at not in easy]
        slowest = max(result.latency.p99_ms, Timing.of(new).p99_ms if new else 0)
        if slowest > p99_ms or result.unsent:
            missed.append(place)
        elif len(new) < FOR_A_P99:
            unproven.append(place)
    return Budget(p99_ms, missed, caveats, unproven)


def _counterpart(result: Result, old: BenchReport) -> Result | None:
    """Where the saved run has one row for a workload, any back end is compared with that."""
    before = {
        (each.backend, each.threads): each for each in old.results if each.name == result.name
    }
    return before.popitem()[1] if len(before) == 1 else before.get((result.backend, result.threads))


def _changes(place: int, old: Result, new: Result) -> Iterator[Difference]:
    for percentile in ("p50", "p99"):
        was, now = (getattr(each.latency, f"{percentile}_ms") for each in (old, new))
        noise = math.hypot(*(getattr(r.latency, f"{percentile}_noise_ms") for r in (old, new)))
        verdict = "slower" if now > was else "faster"
        if abs(now - was) <= noise:
            verdict = "within noise"
        if min(old.latency.samples, new.latency.samples) < (
            FOR_A_P99 if percentile == "p99" else 10
        ):
            verdict = "too few samples"
        yield Difference(place, percentile, was, now, round(noise, 4), verdict)


def _conditions(report: BenchReport) -> dict[str, object]:
    machine = {key: report.machine.get(key) for key in ("board", "governor", "software")}
    setups = ", ".join(sorted({f"{each.backend} x{each.threads}" for each in report.results}))
    own = {
        "model": report.model,
        "link": report.link,
        "rate": report.rate or "not fixed",
        "back end": setups,
    }
    return {**machine, **own}
