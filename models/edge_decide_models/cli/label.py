"""`edge-decide label`"""

from collections import Counter
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from edge_decide.cli import shared
from edge_decide.errors import DataError, RequestError, counted, printable
from edge_decide.inputs.albums import add_picture, label_folder
from edge_decide.model import load_model
from edge_decide.request.frames import read_frame
from edge_decide.request.menu import complete
from edge_decide.request.request import parse_question, parse_request
from edge_decide_models.data.pictures import in_album


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--out", type=Path, required=True, metavar="DIR", help="Gets a folder for each label."
)
@click.option("-o", "--option", "options", multiple=True, help="Once for each label.")
@click.option("-i", "--instructions", help="What is asked of each picture.")
@click.option("--min-confidence", type=float, metavar="P", help="Leave it to you below this.")
@shared.options(shared.json_option, shared.model_options, shared.threads_option)
def label(folder: Path, out: Path, as_json: bool, **given: Any) -> None:
    """Have a model propose a label for each picture in a folder, and copy them there."""
    if out.resolve().is_relative_to(folder.resolve()):
        raise click.UsageError("give --out a folder outside the one that is read")
    model = load_model(given.pop("model"), given.pop("backend"), given.pop("threads"))
    asked = {name: value for name, value in given.items() if value not in (None, ())}
    if "instructions" in asked and "options" not in asked:
        asked["type"] = "yesno"
    answers = complete(parse_question(asked), model.manifest.question).answers
    folders = {answer: label_folder(out, answer) for answer in answers}
    paths = [path for path, _ in in_album(folder, shared.note, needs_labels=False)]
    if not paths:
        raise DataError("no_picture", f"{folder} has no PNG or JPEG file. Name another folder")
    counts, damaged = Counter[str | None](), 0
    for path in tqdm(paths, "labelling", unit="picture", disable=None, leave=False):
        try:
            frame = read_frame(path)
            decision = model.decide(parse_request(asked | {"frames": frame}))
        except RequestError as error:
            if error.code not in ("bad_picture", "no_picture", "picture_too_large"):
                raise
            shared.note(f"skipped {printable(str(path))}: {error}")
            damaged += 1
            continue
        counts[decision.choice] += 1
        if decision.choice:
            add_picture(folders[decision.choice], path.name, frame.data)
        else:
            add_picture(out, f"maybe {decision.best[:60]} - {path.name[-120:]}", frame.data)
    unsure = counts.pop(None, 0)
    if as_json:
        shared.print_json({"labels": dict(counts), "unsure": unsure, "skipped": damaged})
        return
    print(*(f"{counts[answer]:6}  {printable(answer)}" for answer in answers), sep="\n")
    print(f"It left {counted(unsure, 'picture')} loose in {out}, for you to sort.")
    print(f"Look over each folder, and then run: edge-decide train {out} --out MODEL")
