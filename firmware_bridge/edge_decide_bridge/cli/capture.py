"""`edge-decide capture`"""

import sys
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from edge_decide.cli import shared
from edge_decide.errors import EdgeDecideError, counted
from edge_decide.inputs.albums import add_picture, label_folder
from edge_decide.request.frames import NO_PICTURE
from edge_decide_bridge.sources.video import Video, VideoSettings, settings_of

_SETTLING_S = 1.0
"""A device that has just been opened is still finding its exposure."""


@click.command()
@click.argument("source")
@click.option(
    "--out", type=Path, required=True, metavar="DIR", help="Gets a folder for each label."
)
@click.option("--label", help="With none, you type each photo's label.")
@shared.count_option("--count", "How many photos to take of --label.", 10)
@click.option(
    "--every",
    type=click.FloatRange(0, 86_400),
    default=1.0,
    show_default=True,
    metavar="SECONDS",
    help="Between them. Move the part meanwhile.",
)
@click.option("--size", metavar="WxH", help="Of a device's picture.")
@click.option("--format", metavar="NAME", help="Of a device's picture, such as mjpeg.")
@click.option("--password-file", metavar="FILE", help="For the user in an rtsp:// address.")
def capture(
    source: str, out: Path, label: str | None, count: int, every: float, **more: Any
) -> None:
    """Take labelled photos with a device, an rtsp:// stream or a video file."""
    if label is not None:
        label_folder(out, label)
    settings, taken, last = VideoSettings(**settings_of(source), **more), 0, NO_PICTURE
    with closing(Video("camera", settings, lambda: None)) as video:
        video.wait()
        if failure := video.failure:
            raise failure
        time.sleep(_SETTLING_S * bool(settings.device))
        for each in _typed() if label is None else _timed(label, count, every):
            while (frame := video.present()) == last != NO_PICTURE:  # never one picture twice
                time.sleep(0.01)
            if video.has_ended:
                shared.note("the video has ended")
                break
            try:
                if frame == NO_PICTURE:
                    raise video.failure or EdgeDecideError("port_missing", "no picture. Try again")
                name = f"{datetime.now():%Y%m%d-%H%M%S-%f}"[:-3]
                print(add_picture(label_folder(out, each), f"{name}.jpg", frame.data), flush=True)
                taken, last = taken + 1, frame
            except EdgeDecideError as error:
                if label is not None:
                    raise
                shared.note(f"no photo was taken: {error}")
    shared.note(f"took {counted(taken, 'photo')}")


def _timed(label: str, count: int, every: float) -> Iterator[str]:
    for number in range(count):
        time.sleep(every * bool(number))
        yield label


def _typed() -> Iterator[str]:
    shared.note("Type a label and Enter to take a photo. Enter alone repeats it, and Ctrl-D ends.")
    label = ""
    for line in sys.stdin:
        yield (label := line.strip() or label)
