"""Measure a model's accuracy, calibration and abstentions on labelled rows."""

import argparse
from pathlib import Path

from edge_decide.commands import shared
from edge_decide_models.data import read_rows
from edge_decide_models.evaluation import evaluate


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", type=Path, metavar="DATA", help="JSON Lines, plain or .gz, of situation and label"
    )
    parser.add_argument(
        "--question", type=Path, metavar="FILE", help="JSON with type, instructions and options"
    )
    shared.add_json_argument(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    shared.add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    model = shared.model_from(arguments)
    report = evaluate(model, read_rows(arguments.data, arguments.question, model.manifest.question))
    if arguments.json:
        shared.print_json(report)
    else:
        print(report)
