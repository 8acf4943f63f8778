"""`edge-decide model build`"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from edge_decide.bundles import loader, stock
from edge_decide.bundles.bundle import (
    MANIFEST_NAME,
    Bundle,
    check_destination,
    read_manifest,
    write_bundle,
)
from edge_decide.cli import shared
from edge_decide.encoders.base import BACKENDS, CUDA_BACKEND, DEFAULT_BACKEND
from edge_decide.encoders.tokenizer import open_tokenizer
from edge_decide.encoders.wordpiece import WordPiece
from edge_decide.errors import ModelError, printable, require
from edge_decide_models.encoders.published import Published, is_vision_language, read_published


@click.command()
@shared.model_argument
@click.option("--model", metavar="DIR", help="The model that gets the encoders.")
@click.option(
    "--base",
    metavar="NAME",
    help="Published weights: a name on the Hugging Face hub, or a folder. By default, the model's.",
)
@click.option(
    "--backend",
    "backends",
    multiple=True,
    type=shared.BACKEND,
    help=f"Once for each. The first becomes the bundle's own. By default {DEFAULT_BACKEND}, or "
    "without --out all that cannot be downloaded.",
)
@click.option(
    "--out",
    type=Path,
    metavar="DIR",
    help="The bundle to write. Without it, the stock encoder's files go into this user's cache.",
)
@shared.json_option
def build(
    base: str | None, backends: Sequence[str], out: Path | None, as_json: bool, **given: Any
) -> None:
    """Make an encoder's files, or a vision-language model, from published weights."""
    named = shared.named_once(**given)
    if out is None:
        _check_for_cache(base, backends, named)
    folder = out or stock.built_folder()
    check_destination(folder)
    for package in ("onnx", "huggingface_hub"):
        require(package, "build", "building an encoder")
    from edge_decide_models.encoders import builder

    if out and base and is_vision_language(base):
        _build_vision_language(base, backends, named, out, as_json=as_json)
        return
    if out is None:
        model = stock.built_bundle()
    else:
        model = None if base and named is None else loader.find_bundle(named, None)
    _check_nothing_is_lost(folder, model)
    published = _weights_for(model, base, out)
    usual = [DEFAULT_BACKEND] if out else [b for b in BACKENDS if b not in stock.ENCODERS]
    with tempfile.TemporaryDirectory() as scratch:
        backends = list(dict.fromkeys(backends or usual))
        bundle, likeness = builder.build(published, model, backends, Path(scratch))
        loader.export(bundle, folder)
    _report(read_manifest(folder), likeness, folder, as_json=as_json)


def _build_vision_language(
    base: str, backends: Sequence[str], named: str | None, out: Path, *, as_json: bool
) -> None:
    from edge_decide_models.backbones import vlm

    if named is not None or len(backends) > 1:
        raise click.UsageError("a vision-language model takes one --backend, and no other model")
    _check_nothing_is_lost(out, None)
    with tempfile.TemporaryDirectory() as scratch:
        bundle = vlm.build(base, [*backends, DEFAULT_BACKEND][0], Path(scratch))
        # One for a GPU cannot give its known answers on the PC that builds it.
        (write_bundle if CUDA_BACKEND in backends else loader.export)(bundle, out)
    vision = bundle.manifest.vision
    assert vision
    if as_json:
        shared.print_json({"model": bundle.id, "base": vision.backbone, "bundle": str(out)})
        return
    print(f"wrote model {bundle.id} on {printable(str(vision.backbone))} to {out}")
    print("A device that runs it needs the vision and tokenizers extras")
    if vision.backbone != vlm.CALIBRATED:
        print("It is not calibrated, so it abstains unless a request gives its own min_confidence")


def _report(bundle: Bundle, likeness: dict[str, float], folder: Path, *, as_json: bool) -> None:
    encoders = {
        backend: {"bytes": (folder / file.name).stat().st_size, "cosine_to_fp32": likeness[backend]}
        for backend, file in bundle.manifest.encoders.items()
        if backend in likeness
    }
    if as_json:
        fields = {"model": bundle.id, "base": bundle.manifest.base, "bundle": str(folder)}
        shared.print_json(fields | {"encoders": encoders})
        return
    for backend, found in encoders.items():
        size, cosine = found["bytes"] / 1e6, found["cosine_to_fp32"]
        print(f"{backend:<16}{size:6.1f} MB, with a cosine of {cosine:.4f} to fp32")
    print(f"wrote model {bundle.id} on {printable(bundle.manifest.base)} to {folder}")
    if not (bundle.manifest.weights or bundle.manifest.reader):
        print(f"It abstains until it is trained: `edge-decide train DATA --base {folder} ...`")
    words = bundle.manifest.tokenizer
    if words and not isinstance(open_tokenizer(bundle.paths[words]), WordPiece):
        print("A device that runs it needs the tokenizers extra")


def _weights_for(model: Bundle | None, given: str | None, out: Path | None) -> Published:
    if model and not model.manifest.encoders:
        raise ModelError("no_backend", "this model runs no encoder, so there is nothing to build")
    base = model.manifest.base if model else stock.BASE
    name, _, weights = base.rpartition("@")
    published = read_published(given or name or base)
    if (model or not out) and published.base.rpartition("@")[2] != weights:
        advice = "Give --base its weights, or name no model to make a new one"
        if not out:
            advice = "Give --out, the folder for a new model on that encoder"
        raise ModelError("no_model", f"the model is on {base}, not {published.base}. {advice}")
    return published


def _check_for_cache(base: str | None, backends: Sequence[str], named: str | None) -> None:
    if base not in (None, stock.BASE) and not Path(base).is_dir():
        raise click.UsageError("give --out, the folder for a new model on that encoder")
    if named is not None:
        raise click.UsageError("give --out, the bundle to write. It may be the model's own folder")
    if downloaded := sorted(stock.ENCODERS.keys() & set(backends)):
        raise click.UsageError(f"the stock {downloaded[0]} is downloaded. To build one, give --out")


def _check_nothing_is_lost(folder: Path, model: Bundle | None) -> None:
    there = read_manifest(folder) if (folder / MANIFEST_NAME).exists() else None
    is_built = there and there.manifest.vision and there.manifest.vision.language
    if there and there.manifest.weights and not (is_built or (model and model.id == there.id)):
        raise ModelError(
            "cannot_write",
            f"{folder} holds the trained model {there.id}, which this would replace. To give it "
            f"more encoders, name it too: `model build {folder} ...`. Or choose another folder",
        )
