"""The options that say how to read labelled rows, and what to train on."""

from collections.abc import Sequence
from pathlib import Path

import click

from edge_decide.cli import shared
from edge_decide.request.spelling import folded


def _columns_option(flag: str, summary: str) -> shared.Decorator:
    def names(context: object, option: object, given: Sequence[str]) -> tuple[str, ...]:
        """Each argument is a list with commas. A comma in a name is written twice."""
        found = (name for each in given for name in each.replace(",,", "\0").split(","))
        return tuple(sorted({folded(name.replace("\0", ",")) for name in found} - {""}))

    return click.option(flag, multiple=True, callback=names, metavar="COLUMN,...", help=summary)


data_options = shared.options(
    click.argument("data", type=Path, nargs=-1, required=True),
    click.option("--question", type=Path, help="A JSON file with type, instructions and options."),
    click.option("--label", metavar="COLUMN", help="What was done. By default, label."),
    _columns_option("--use", "Read only these columns."),
    _columns_option("--ignore", "Do not read these columns."),
    click.option("--encoding", metavar="NAME", help="Of a CSV file, if it is none of Excel's own."),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="Where a CSV leaves it in doubt."
    ),
    click.option("--link", metavar="NAME", help="Of a journal, only this link's answers."),
    shared.json_option,
)
base_options = shared.options(
    click.option("--base", metavar="DIR", help="A bundle whose encoders to use and keep."),
    click.option("--backend", type=shared.BACKEND, help="To train on, and to keep alone."),
    _columns_option("--as-name", "Read these numbers as identifiers."),
    _columns_option("--as-quantity", "Read these numbers as amounts."),
)
plot_option = click.option(
    "--plot", type=Path, metavar="FILE", help="Also draw the report: .png, .svg or .pdf."
)
