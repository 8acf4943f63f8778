"""A line's settings on the command line."""

import argparse
from typing import Any, get_args

from edge_decide.commands import shared
from edge_decide_bridge.settings import Direction, LineSettings


def add_line_arguments(parser: argparse.ArgumentParser, description: str | None = None) -> None:
    usual = LineSettings()
    group = parser.add_argument_group("line settings", description)
    group.add_argument("--baud", type=shared.positive_integer, help=f"default: {usual.baud}")
    group.add_argument(
        "--framing", help=f"data bits, parity and stop bits (default: {usual.framing})"
    )
    group.add_argument("--encoding", help=f"of text, such as latin-1 (default: {usual.encoding})")
    group.add_argument(
        "--half-duplex",
        action="store_true",
        default=None,
        help="only one end can talk at a time, as on two-wire RS-485",
    )
    group.add_argument(
        "--direction",
        choices=get_args(Direction),
        help="what switches the RS-485 driver on: the adapter (the default), RTS high or RTS low",
    )


def line_settings_from(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that were given."""
    values = {name: getattr(arguments, name, None) for name in LineSettings.__struct_fields__}
    return {name: value for name, value in values.items() if value is not None}
