"""`edge-decide train`"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from edge_decide.bundles.bundle import read_manifest
from edge_decide.cli import shared
from edge_decide.encoders.picture import CELL, LONGEST_SIDE
from edge_decide.inputs.pictures import Size
from edge_decide_models import api
from edge_decide_models.backbones.stock import BACKBONES
from edge_decide_models.cli.data_options import base_options, data_options
from edge_decide_models.evaluation.report import in_words
from edge_decide_models.heads import TRAINERS
from edge_decide_models.training.job import Settings


def _size(text: str) -> Size:
    sides = [int(side) if side.isdecimal() else 0 for side in text.lower().split("x")]
    if len(sides) != 2 or not all(side in range(CELL, LONGEST_SIDE + 1, CELL) for side in sides):
        rule = f"multiples of {CELL} up to {LONGEST_SIDE}, as in 256x192"
        raise click.BadParameter(f"{text!r} is not a width and a height in {rule}")
    return sides[0], sides[1]


def _region(text: str) -> tuple[float, ...]:
    with suppress(ValueError):
        if len(edges := tuple(float(each.rstrip("% ")) for each in text.split(","))) == 4:
            return edges
    raise click.BadParameter(f"{text!r} is not four numbers in percent, as in 25,10,75,90")


@click.command()
@data_options
@click.option("--out", type=Path, required=True, metavar="DIR", help="The bundle to write.")
@click.option("--head", type=click.Choice(list(TRAINERS)), help="By default, what suits the data.")
@click.option(
    "--target-precision",
    type=float,
    default=Settings.target_precision,
    show_default=True,
    metavar="P",
    help="How often an answer must be right. It abstains to get there.",
)
@shared.count_option(
    "--history", "Let it see a stream's last N rows: their level, spread and trend."
)
@click.option("--normal", is_flag=True, help="The rows need no label, and all show normal running.")
@click.option(
    "--no-encoder", is_flag=True, help="For text: always quick, and a little less accurate."
)
@base_options
@click.option(
    "--picture-size",
    type=_size,
    metavar="WxH",
    help="At which pictures are read. Larger sees more, and is slower. By default, 224x224.",
)
@click.option(
    "--region",
    type=_region,
    metavar="L,T,R,B",
    help="Read only this part of each picture: its left, top, right and bottom, in percent.",
)
@click.option(
    "--backbone", type=click.Choice(list(BACKBONES)), help="For photos. By default, small."
)
@click.option("--seed", type=int, default=0, show_default=True)
@shared.count_option(
    "--epochs", "Passes over the rows, for a network. By default, by their number."
)
def train(as_json: bool, **options: Any) -> None:
    """Train a model on any mix of log files, folders and journals."""
    trained = api.train(**options, note=shared.note)
    shared.note_indexes(read_manifest(options["out"]).manifest)
    least, report = trained.min_confidence, trained.validation
    if as_json:
        shared.print_json(trained)
        for remark in (*trained.remarks, *(f"warning: {each}" for each in report.warnings)):
            shared.note(remark)
    else:
        print(f"wrote {trained.bundle}{'' if not least else f': it abstains below {least:.2f}'}")
        print(f"on rows that it was not fitted on ({trained.split}):\n{in_words(report)}")
        for remark in trained.remarks:
            print(remark)
