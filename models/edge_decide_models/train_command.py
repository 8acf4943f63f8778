"""Train a head on labelled rows, and write a calibrated bundle."""

import argparse
import importlib.util
import sys
from collections import Counter
from pathlib import Path

from edge_decide.bundle import check_destination
from edge_decide.commands import shared
from edge_decide.errors import EdgeDecideError, quoted
from edge_decide_models.data import Row, read_rows
from edge_decide_models.eval_command import add_data_arguments

_ENOUGH_ROWS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the bundle to write"
    )
    parser.add_argument("--head", choices=["cross"], default="cross")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument(
        "--epochs",
        type=shared.positive_integer,
        metavar="N",
        help="passes over the rows (default: 12, and more for a small set)",
    )


def run(arguments: argparse.Namespace) -> None:
    if importlib.util.find_spec("torch") is None:
        raise EdgeDecideError(
            "missing_extra",
            'training a cross head needs torch. In the checkout, run: pip install ".[train]"',
        )
    check_destination(arguments.out)
    rows = read_rows(arguments.data, arguments.question)
    _point_out_rare_labels(rows)

    from edge_decide_models.training import train  # torch takes seconds to import

    report = train(rows, arguments.out, arguments.seed % 2**63, arguments.epochs)
    if arguments.json:
        shared.print_json(
            {"model": report.model, "bundle": str(arguments.out), "validation": report}
        )
    else:
        print(f"wrote {arguments.out}. On the validation rows, which set only its temperature:")
        print(report)


def _point_out_rare_labels(rows: list[Row]) -> None:
    counts = Counter(row.label for row in rows if row.label is not None)
    print(f"read {len(rows)} rows with {len(counts)} labels", file=sys.stderr)
    if rare := [label for label, count in reversed(counts.most_common()) if count < _ENOUGH_ROWS]:
        print(f"labels with under {_ENOUGH_ROWS} rows: {quoted(rare)}", file=sys.stderr)
