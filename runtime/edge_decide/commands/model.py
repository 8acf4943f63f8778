"""Export a model, to carry it to a device with no network."""

import argparse
from pathlib import Path

from edge_decide.commands import shared
from edge_decide.loading import export, find_bundle


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    summary = "write the model as a bundle that is all a device needs"
    export_parser = actions.add_parser("export", help=summary, description=summary)
    export_parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    shared.add_json_argument(export_parser)
    shared.add_model_arguments(export_parser, threads=False)


def run(arguments: argparse.Namespace) -> None:
    bundle = find_bundle(arguments.model, arguments.backend)
    export(bundle, arguments.out)
    if arguments.json:
        shared.print_json({"model": bundle.id, "bundle": str(arguments.out)})
    else:
        print(f"wrote model {bundle.id} to {arguments.out}")
