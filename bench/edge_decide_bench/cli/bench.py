"""`edge-decide bench`"""

import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import click

from edge_decide.cli import shared
from edge_decide.encoders.base import BACKENDS
from edge_decide.errors import quoted, suggestion
from edge_decide_bench.latency import comparison
from edge_decide_bench.latency.plan import SIZES
from edge_decide_bench.latency.report import in_words
from edge_decide_bench.latency.run import SECONDS, BenchSettings, measure
from edge_decide_bench.latency.targets.hosts import Link
from edge_decide_bench.latency.workloads.built_in import BUILT_IN, TELEMETRY
from edge_decide_bridge.cli.link_options import line_options, line_settings_in
from edge_decide_bridge.protocol.settings import LineSettings
from edge_decide_models.api import checked_plot
from edge_decide_models.cli.data_options import plot_option

_RANGES = {"length": (6, 8192), "facts": (1, 1000), "options": (1, 4096), "threads": (1, 64)}
_MOST_ROWS = 64
_MOST_SCHEDULED = 2_000_000
_BUDGET_MISSED = 3
_CONFLICTS = {
    "workload": ("requests", "data"),
    "requests": ("data",),
    "tune": ("peers", "rate", "baseline", "compare", "budget_ms", "connect", "sweep"),
    "peers": ("rate", "connect"),
    "rate": ("baseline",),
    "connect": ("backend",),
}


def _positive(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0.001 <= float(text) <= 1e6:
        raise click.BadParameter(f"{text!r} is not a number from 0.001 to 1000000")
    return float(text)


def _sweep(text: str) -> tuple[str, Sequence[Any]]:
    what, _, listed = text.partition("=")
    values, known = list(dict.fromkeys(map(str.strip, listed.split(",")))), (*_RANGES, "backend")
    if what not in known:
        raise click.BadParameter(f"cannot sweep {quoted(what)}; {suggestion(what, known)}")
    for value in values:
        if what == "backend" and value not in BACKENDS:
            advice = suggestion(value, BACKENDS)
            raise click.BadParameter(f"there is no back end {quoted(value)}; {advice}")
        least, most = _RANGES.get(what, (0, 0))
        if what != "backend" and not (value.isdecimal() and least <= float(value) <= most):
            advice = f"Give whole numbers from {least} to {most}, as in {what}=8,16"
            raise click.BadParameter(f"{quoted(value)} is no value for {what}. {advice}")
    return what, values if what == "backend" else list(dict.fromkeys(map(int, values)))


@click.command()
@click.option("--workload", multiple=True, type=click.Choice(list(BUILT_IN)), help="Once for each.")
@click.option("--requests", type=Path, help="Your own requests: JSON Lines, or a journal.")
@click.option("--data", type=Path, help="Labelled rows as for `eval`, to show accuracy too.")
@click.option("--question", type=Path, help="Of --data.")
@click.option("--label", metavar="COLUMN", help="Of --data.")
@click.option(
    "--sweep",
    multiple=True,
    type=_sweep,
    metavar="WHAT=A,B",
    help="Time each length (in tokens), facts, options, threads or backend: length=16,160.",
)
@click.option(
    "--link",
    type=click.Choice(get_args(Link)),
    default="process",
    help="Any but process starts a service. Serial is a pseudo-terminal paced at --baud.",
)
@click.option("--connect", metavar="ADDRESS", help="Time a running service, on --link.")
@click.option(
    "--seconds",
    type=_positive,
    metavar="N",
    help=f"For all rows together. By default {SECONDS}, or until your own requests end.",
)
@click.option("--rate", type=_positive, metavar="HZ", help="Send on a schedule.")
@click.option("--budget-ms", type=_positive, metavar="MS", help="Exit with 3 if a p99 is above it.")
@click.option("--compare", type=Path, metavar="OLD.json", help="With a saved --json.")
@click.option("--tune", is_flag=True, help="Find the quickest back end and thread count.")
@click.option("--peers", is_flag=True, help="Also time other deciders. Needs the peers extra.")
@click.option("--peers-train", type=Path, help="Rows to train more peers on, with --data.")
@click.option("--baseline", is_flag=True, help="Also time the published layout (a 90 MB download).")
@shared.options(plot_option, shared.json_option, line_options)
@shared.options(shared.model_options, shared.threads_option)
def bench(**flags: Any) -> None:
    """Measure the latency of a decision on this device."""
    sweeps, line = _checked_sweeps(flags), LineSettings(**line_settings_in(flags))
    if flags["plot"]:
        checked_plot(flags["plot"])
    old = comparison.read_report(flags["compare"]) if flags["compare"] else None
    own = {name: flags[name] for name in BenchSettings.__dataclass_fields__ if name in flags}
    report = measure(BenchSettings(**own, line=line, note=shared.note), sweeps)
    if old:
        comparison.compare(old, report)
    shared.print_json(report) if flags["as_json"] else print(in_words(report))
    if flags["plot"]:
        from edge_decide_bench.latency.plots import plot

        plot(report, flags["plot"])
    if report.budget and not report.budget.is_met:
        sys.stdout.flush()
        raise SystemExit(_BUDGET_MISSED)


def _checked_sweeps(flags: Mapping[str, Any]) -> dict[str, Sequence[Any]]:
    """Stops the command where flags contradict each other."""
    for flag, others in _CONFLICTS.items():
        for other in filter(flags.get, others if flags[flag] else ()):
            raise click.UsageError(f"--{flag} does not go with --{other.replace('_', '-')}")
    sweeps = dict(flags["sweep"])
    is_own = flags["requests"] or flags["data"]
    has_sizes = sweeps.keys() & set(SIZES)
    workloads = set(flags["workload"] or [TELEMETRY] * ("facts" in sweeps))
    has_setups = sweeps.keys() & {"backend", "threads"}
    rules = {
        "--peers-train needs --peers and --data": flags["peers_train"]
        and not (flags["peers"] and flags["data"]),
        "sweep each thing once, with commas": len(sweeps) < len(flags["sweep"]),
        f"a sweep has at most {_MOST_ROWS} rows": math.prod(map(len, sweeps.values())) > _MOST_ROWS,
        "sizes are swept on the built-in workloads": has_sizes and is_own,
        "length is swept on the text workloads": "length" in sweeps and TELEMETRY in workloads,
        "facts are swept on telemetry alone": "facts" in sweeps and workloads != {TELEMETRY},
        "give the back end once, or sweep it": flags["backend"] and "backend" in sweeps,
        "give the threads once, or sweep them": flags["threads"] != 1 and "threads" in sweeps,
        "--question and --label are for --data": (flags["question"] or flags["label"])
        and not flags["data"],
        "--connect needs --link socket, http, tcp or serial": flags["connect"] is not None
        and flags["link"] in ("process", "modbus", "mqtt"),
        "a running service has its own back end and threads": flags["connect"]
        and (has_setups or flags["threads"] != 1),
        "--peers runs all in this process, on one thread count": flags["peers"]
        and (flags["link"] != "process" or "threads" in sweeps),
        "line settings are for --link serial": line_settings_in(flags)
        and flags["link"] != "serial",
        "--direction is for a real port, with --connect": flags["direction"]
        and not flags["connect"],
        f"--rate times --seconds is at most {_MOST_SCHEDULED:,} requests": (flags["rate"] or 0)
        * (flags["seconds"] or SECONDS)
        > _MOST_SCHEDULED,
    }
    for message in (message for message, is_broken in rules.items() if is_broken):
        raise click.UsageError(message)
    return sweeps
