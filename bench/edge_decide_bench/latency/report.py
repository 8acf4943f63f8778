"""A report as tables."""

import math
import textwrap
from collections.abc import Iterator, Sequence

from edge_decide.errors import counted, printable
from edge_decide_bench.latency.comparison import FOR_A_P99
from edge_decide_bench.latency.results import (
    BINS_PER_DECADE,
    BenchReport,
    Footprint,
    Result,
    Timing,
    Tuning,
)
from edge_decide_bench.latency.tuning import MOST_CHANGED

_PARTS = ("tokenize", "encode", "head", "link", "wire")
_SHADES = " .:-=+*#"

Rows = Sequence[Sequence[str]]


def in_words(report: BenchReport) -> str:
    rate = f", {report.rate:g} requests a second" if report.rate else ""
    facts = {"model": f"{report.model}, {report.head} head", "link": report.link + rate}
    if len(setups := {_setup(each) for each in report.results}) == 1:
        facts["back end"] = setups.pop()
    heading = _table([[key, text] for key, text in (facts | report.machine).items()], left=2)
    if report.tuning:
        return _tuned(heading, report.tuning, report.notes)
    sections = [heading, _latencies(report), _histograms(report), *_details(report)]
    return "\n\n".join(filter(None, [*sections, "\n".join(report.notes), _verdict(report)]))


def labels(report: BenchReport) -> list[str]:
    """Of the results, with as much as tells them apart."""
    varies = len({_setup(each) for each in report.results}) > 1
    return [printable(r.name) + f", {_setup(r)}" * varies for r in report.results]


def _setup(result: Result | Footprint) -> str:
    if result.threads is None:
        return "the service's own"
    return f"{result.backend}, {counted(result.threads, 'thread')}"


def _latencies(report: BenchReport) -> str:
    rows = [
        ["milliseconds", "request", "samples", "mean", "p50", "p99", "p99.9", "max", "accuracy"]
    ]
    for label, result in zip(labels(report), report.results, strict=True):
        sizes = {"frame": result.frames, "fact": result.facts, "token": result.tokens}
        size = ", ".join(counted(count, noun) for noun, count in sizes.items() if count)
        timing = result.latency
        cells = [*_cells(timing), _percent(result.accuracy)]
        rows.append([label, f"{size}, {counted(result.options, 'option')}", *cells])
        for stage, own in result.stages.items():
            rows.append([f"  by {stage}", f"{own.samples / timing.samples:.1%}", *_cells(own), ""])
    return _table(rows, left=2)


def _cells(timing: Timing) -> list[str]:
    times = timing.mean_ms, timing.p50_ms, timing.p99_ms, timing.p99_9_ms, timing.max_ms
    return [str(timing.samples), *map(_ms, times)]


def _histograms(report: BenchReport) -> str:
    """On one axis. A shade is the logarithm of a count, so that a lone stall shows."""
    counts = [
        {round(math.log10(edge) * BINS_PER_DECADE): count for edge, count in each.latency.histogram}
        for each in report.results
    ]
    first = min(map(min, counts)) // BINS_PER_DECADE
    last = max(map(max, counts)) // BINS_PER_DECADE
    bins = range(first * BINS_PER_DECADE, (last + 1) * BINS_PER_DECADE)
    axis = "".join(f"|{10.0**each:<{2 * BINS_PER_DECADE - 1}g}" for each in range(first, last + 1))
    rows = [["histogram, ms", axis]]
    for label, own in zip(labels(report), counts, strict=True):
        top = math.log(1 + max(own.values()))
        shades = (math.log(1 + own.get(at, 0)) / top * (len(_SHADES) - 1) for at in bins)
        rows.append([label, "".join(2 * _SHADES[math.ceil(round(each, 6))] for each in shades)])
    return _table(rows, left=2)


def _details(report: BenchReport) -> Iterator[str]:
    named = list(zip(labels(report), report.results, strict=True))
    yield _table(
        [["p50 of", *_PARTS, "repeated", "peak MiB"]]
        + [
            [
                label,
                *(_ms(each.parts_ms.get(part)) for part in _PARTS),
                _ms(each.repeated.p50_ms if each.repeated else None),
                f"{each.peak_mib:.0f}" if each.peak_mib else "",
            ]
            for label, each in named
        ]
    )
    yield _table(
        [["against", "", "its mean", "its p50", "its p99", "our time / its", "its accuracy"]]
        + [
            [
                label,
                name,
                *map(_ms, (r.timing.mean_ms, r.timing.p50_ms, r.timing.p99_ms)),
                f"{r.ratio:g}",
                _percent(r.accuracy),
            ]
            for label, each in named
            for name, r in each.rivals.items()
        ],
        left=2,
    )
    yield _table(
        [["service", "cold start, s", "peak MiB", "idle CPU"]]
        + [
            [
                f"{f.model if f.model == report.model else 'stand-in'}, {_setup(f)}",
                f"{f.cold_start_s:.2f}",
                f"{f.peak_mib:.0f}",
                f"{f.idle_cpu_percent:.2f}%",
            ]
            for f in report.footprints
        ]
    )
    yield _table(
        [["since the saved run", "", "was", "now", "change", "noise", ""]]
        + [
            [
                named[c.result][0],
                c.percentile,
                *map(_ms, (c.old_ms, c.new_ms)),
                f"{c.new_ms / c.old_ms - 1:+.0%}",
                f"{c.noise_ms / c.old_ms:.0%}",
                c.verdict,
            ]
            for c in report.changes
        ],
        left=2,
    )


def _verdict(report: BenchReport) -> str:
    if not (budget := report.budget):
        return ""
    missed, unproven = (
        "; ".join(labels(report)[place] for place in places)
        for places in (budget.missed, budget.unproven)
    )
    verdict = "\n  but ".join(["met", *budget.caveats])
    if missed:
        verdict = f"MISSED by {missed}"
    elif unproven:
        verdict = (
            f"NOT SHOWN by {unproven}: a p99 takes {FOR_A_P99} different requests, since a repeat "
            "comes from a cache, and only the slow stage counts. Give more requests or more "
            "--seconds, or use a --workload"
        )
    return f"p99 budget of {budget.p99_ms:g} ms: {verdict}"


def _tuned(heading: str, tuning: Tuning, notes: list[str]) -> str:
    """All but the config's lines is a comment, so that the whole is TOML."""
    rows = [["back end", "threads", "p50 ms", "p99 ms", "acts otherwise on", ""]]
    for each in tuning.candidates:
        mark = (
            "chosen"
            if each == tuning.best
            else f"over {MOST_CHANGED:.0%}" * (not each.keeps_answers)
        )
        times = map(_ms, (each.p50_ms, each.p99_ms))
        rows.append([each.backend, str(each.threads), *times, _percent(each.changed), mark])
    untried = [f"not tried: {why}" for why in tuning.unavailable.values()]
    advice = (
        "Put these above the config's first [section]. If the service's model lacks this encoder, "
        f"install what `edge-decide model pack --backend {tuning.best.backend}` writes."
    )
    comment = "\n\n".join(
        filter(
            None,
            [heading, _table(rows), "\n".join(map(_wrapped, [*untried, *notes])), _wrapped(advice)],
        )
    )
    lines = [f"# {printable(line)}".rstrip() for line in comment.splitlines()]
    return "\n".join([*lines, tuning.config.rstrip()])


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 96, break_on_hyphens=False, break_long_words=False)


def _table(rows: Rows, left: int = 1) -> str:
    """The first `left` columns are flush left. One with nothing under its title is left out."""
    columns = [(at, column) for at, column in enumerate(zip(*rows, strict=True)) if any(column[1:])]
    if len(columns) < 2:
        return ""
    padded = [
        [(cell.ljust if at < left else cell.rjust)(max(map(len, column))) for cell in column]
        for at, column in columns
    ]
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*padded, strict=True))


def _ms(value: float | None) -> str:
    return "" if value is None else f"{value:.{3 if value < 1 else 2 if value < 100 else 0}f}"


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"
