"""Measure the latency of a decision on this device."""

import argparse
from dataclasses import asdict

from edge_decide.commands import shared
from edge_decide_bench import machine
from edge_decide_bench.baseline import Baseline
from edge_decide_bench.latency import Latency, Timing, measure

_LABELS = {"total": "total, through a socket", "decide": "Decider.decide, in process"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--baseline",
        action="store_true",
        help="also time the published layout; downloads the fp32 encoder (90 MB) once",
    )
    parser.add_argument(
        "--seconds", type=shared.positive_integer, default=15, metavar="N", help="default: 15"
    )
    shared.add_json_argument(parser)
    shared.add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    model = shared.model_from(arguments)
    baseline = Baseline(model.tokenizer, arguments.threads) if arguments.baseline else None
    setup = {
        "model": model.id,
        "head": model.manifest.head,
        "backend": arguments.backend or model.manifest.own_backend,
        "threads": arguments.threads,
        **machine.describe(),
    }
    latency = measure(model, baseline, arguments.seconds)
    if arguments.json:
        shared.print_json(setup | asdict(latency))
    else:
        print(*(f"{name:<12}{value}" for name, value in setup.items()), sep="\n")
        print(_table(latency))


def _table(latency: Latency) -> str:
    columns = f"{'p50':>9}{'p99':>9}{'max':>9}"
    lines = [
        f"{'workload':<12}{latency.situation_tokens} tokens, {latency.options} known options, "
        f"{latency.bare_encoder.samples} samples",
        "",
        f"{'':<28}{'fresh situation':>27}{'repeated situation':>27}",
        f"{'milliseconds':<28}{columns}{columns}",
        *(
            _row(_LABELS.get(part, f"  {part}"), timing, latency.repeated[part])
            for part, timing in latency.fresh.items()
        ),
        _row("bare encoder pass (limit)", latency.bare_encoder),
    ]
    verdict = f"A fresh decision takes {latency.times_bare_encoder:.2f} times the bare encoder pass"
    if latency.baseline:
        lines.append(_row("published layout (baseline)", latency.baseline))
        verdict += (
            f", and is {latency.times_faster_than_baseline:.1f} times faster than the baseline"
        )
    return "\n".join([*lines, "", f"{verdict}."])


def _row(label: str, *timings: Timing) -> str:
    cells = (f"{t.p50_ms:9.3f}{t.p99_ms:9.3f}{t.max_ms:9.3f}" for t in timings)
    return f"{label:<28}{''.join(cells)}"
