"""Measure the latency of a decision on this device."""

import argparse
from dataclasses import asdict

from edge_decide.commands import shared
from edge_decide_bench import machine, stand_in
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
    telemetry = measure(stand_in.facts_model(model), baseline, arguments.seconds / 3)
    if arguments.json:
        shared.print_json(setup | asdict(latency) | {"telemetry": telemetry})
    else:
        print(*(f"{name:<12}{value}" for name, value in setup.items()), sep="\n")
        print(_table(latency))
        print("\nSteady telemetry, on a facts head with stand-in weights:")
        print(_table(telemetry))


def _table(latency: Latency) -> str:
    columns = f"{'p50':>9}{'p99':>9}{'max':>9}"
    size = f"{latency.facts} facts" if latency.facts else f"{latency.situation_tokens} tokens"
    lines = [
        f"{'workload':<12}{size}, {latency.options} known options, "
        f"{latency.fresh['decide'].samples} samples",
        "",
        f"{'':<28}{'fresh situation':>27}{'repeated situation':>27}",
        f"{'milliseconds':<28}{columns}{columns}",
        *(
            _row(_LABELS.get(part, f"  {part}"), timing, latency.repeated[part])
            for part, timing in latency.fresh.items()
        ),
    ]
    verdicts = []
    if latency.bare_encoder:
        lines.append(_row("bare encoder pass (limit)", latency.bare_encoder))
        verdicts.append(f"takes {latency.times_bare_encoder:.2f} times the bare encoder pass")
    if latency.baseline:
        lines.append(_row("published layout (baseline)", latency.baseline))
        verdicts.append(
            f"is {latency.times_faster_than_baseline:.1f} times faster than the baseline"
        )
    if verdicts:
        lines += ["", f"A fresh decision {', and '.join(verdicts)}."]
    return "\n".join(lines)


def _row(label: str, *timings: Timing) -> str:
    cells = (f"{t.p50_ms:9.3f}{t.p99_ms:9.3f}{t.max_ms:9.3f}" for t in timings)
    return f"{label:<28}{''.join(cells)}"
