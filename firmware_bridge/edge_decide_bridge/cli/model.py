"""`edge-decide model`"""

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import click

from edge_decide.access import restriction
from edge_decide.bundles import inspection, installer, loader, packs
from edge_decide.bundles.bundle import INSTALLED_MODEL, Bundle, read_manifest
from edge_decide.cli import shared
from edge_decide.cli.groups import LazyGroup
from edge_decide.errors import ModelError, printable
from edge_decide_bridge.cli.service_address import client_at, socket_option
from edge_decide_bridge.system import switching

_named = shared.options(shared.model_argument, shared.model_options, shared.json_option)
_place = shared.options(
    click.option(
        "--folder",
        type=Path,
        default=INSTALLED_MODEL,
        show_default=True,
        help="Where the model is kept, as for a link with its own.",
    ),
    click.option(
        "--force", is_flag=True, help="Also if it does not suit the live menus, or seems worse."
    ),
    socket_option,
    shared.json_option,
)


@click.group("model", cls=LazyGroup, entry_points="edge_decide.model_actions")
def actions() -> None:
    """Pack, install, roll back or inspect a model, or build its encoders."""


@actions.command()
@click.option("--out", type=Path, required=True, metavar="DIR")
@_named
def export(out: Path, as_json: bool, **named: Any) -> None:
    """Write the model as a folder that is all a device needs."""
    bundle = _bundle(**named)
    loader.export(bundle, out)
    shared.note_indexes(read_manifest(out).manifest)
    _report(as_json, f"wrote model {bundle.id} to {out}", model=bundle.id, bundle=str(out))


@actions.command()
@click.option("--out", type=Path, metavar="FILE", help="By default model-ID.zip.")
@_named
def pack(out: Path | None, as_json: bool, **named: Any) -> None:
    """Write the model as one file to carry."""
    bundle = _bundle(**named)
    out = out or Path(f"model-{bundle.id}.zip")
    if out.is_file() and not packs.is_pack(out):
        raise ModelError("cannot_write", f"{out} is there, and is no pack. Choose another name")
    with tempfile.TemporaryDirectory() as folder:
        loader.export(bundle, Path(folder))
        packs.write_pack(Path(folder), out, restriction(bundle.sources, out))
    _report(as_json, f"wrote model {bundle.id} to {out}", model=bundle.id, pack=str(out))


@actions.command()
@click.argument("source", metavar="MODEL")
@click.option(
    "--journal",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Whose labelled rows to compare it on. By default the service's.",
)
@_place
def install(source: str, **place: Any) -> None:
    """Check MODEL, a bundle or a pack, put it in place, and switch the running service to it."""
    group = switching.reading_group()
    _switch(
        partial(installer.install, source, group=group, force=place["force"]),
        "installed",
        is_judged=not place["force"],
        **place,
    )


@actions.command()
@_place
def rollback(**place: Any) -> None:
    """Go back to the model that was installed before this one."""
    _switch(partial(installer.roll_back, note=shared.note), "rolled back to", **place)


@actions.command()
@_named
def inspect(as_json: bool, **named: Any) -> None:
    """Check a model, and show what it was trained for and what it needs."""
    bundle = _bundle(**named)
    loader.load_anywhere(bundle)
    found = inspection.inspect(bundle, Path(loader.place_of(named["source"] or named["model"])))
    if as_json:
        shared.print_json(found)
    else:
        print(*map(printable, inspection.in_words(found)), sep="\n")


def _switch(
    change: switching.Change,
    done: str,
    folder: Path,
    force: bool,
    socket: str | None,
    as_json: bool,
    is_judged: bool = False,
    journal: Path | None = None,
) -> None:
    place = loader.folder_of(folder)
    with client_at(socket) as service:
        judge = switching.judging(place, journal, service, shared.note) if is_judged else None
        bundle, links = switching.switch(
            change, done, place, service, force=force, must_serve=bool(socket), judge=judge
        )
    if links is None:
        outcome = f"No service runs at {service.name}"
    elif links:
        outcome = f"It now serves {', '.join(map(printable, links))}"
    else:
        outcome = "No link of the running service takes its model from there"
    words = f"{done} model {bundle.id} in {place}. {outcome}"
    _report(as_json, words, model=bundle.id, folder=str(place), links=links or [])
    shared.note_indexes(bundle.manifest)
    if os.environ.get("EDGE_DECIDE_MODEL") and folder == INSTALLED_MODEL:
        shared.note("EDGE_DECIDE_MODEL is set here, and comes before this model")


def _bundle(source: str | None, model: str | None, backend: str | None) -> Bundle:
    return loader.find_bundle(shared.named_once(source, model), backend)


def _report(as_json: bool, words: str, **fields: object) -> None:
    shared.print_json(fields) if as_json else print(words)
