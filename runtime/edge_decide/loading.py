"""Finding a model and bringing it up."""

import os
from dataclasses import replace
from pathlib import Path

import safetensors
from msgspec import structs

from edge_decide import heap, known_answers, stock
from edge_decide.assembly import assemble
from edge_decide.bundle import Bundle, read_bundle, write_bundle
from edge_decide.encoder import BACKENDS, DEFAULT_BACKEND, OnnxEncoder
from edge_decide.errors import ModelError, quoted, suggestion
from edge_decide.model import Model
from edge_decide.tokenizer import Tokenizer

INSTALLED_MODEL = Path("/var/lib/edge-decide/model")

ModelPath = str | os.PathLike[str] | None


def load_model(path: ModelPath = None, backend: str | None = None, threads: int = 1) -> Model:
    if not isinstance(threads, int) or threads < 1:
        raise ValueError(f"threads must be a whole number from 1, not {threads!r}")
    return start(find_bundle(path, backend), backend, threads)


def find_bundle(path: ModelPath, backend: str | None) -> Bundle:
    """`path`, then EDGE_DECIDE_MODEL, then the model installed on this device, then the default."""
    if backend is not None and backend not in BACKENDS:
        raise ModelError(
            "no_backend", f"there is no back end {quoted(backend)}; {suggestion(backend, BACKENDS)}"
        )
    if path is None:
        installed = INSTALLED_MODEL if os.path.lexists(INSTALLED_MODEL) else None
        path = os.environ.get("EDGE_DECIDE_MODEL") or installed
    if path is None:
        return stock.default_bundle(backend or DEFAULT_BACKEND)
    if not os.path.lexists(path):
        raise ModelError(
            "no_model",
            f"there is no model at {os.fspath(path)!r} that this user can see. "
            "Point --model or EDGE_DECIDE_MODEL at a bundle's folder or a head file",
        )
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises where access is denied)
        return stock.cross_bundle(Path(path), backend or DEFAULT_BACKEND)
    bundle = read_bundle(Path(path))
    if backend is None or backend in bundle.manifest.encoders:
        return bundle
    return _with_stock_encoder(bundle, backend)


def start(bundle: Bundle, backend: str | None = None, threads: int = 1) -> Model:
    """Bring a bundle up on `backend`, or its first, and check its known answers."""
    manifest, paths = bundle.manifest, bundle.paths
    backend = backend or manifest.own_backend
    try:
        tokenizer = Tokenizer(paths[manifest.tokenizer].read_bytes())
        encoder = OnnxEncoder(paths[manifest.encoders[backend]], threads)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise ModelError(
            "bundle_mismatch",
            f"this release cannot run the bundle's tokenizer or encoder ({error}). "
            "Export or train the bundle again",
        ) from None
    try:
        model = assemble(bundle, BACKENDS[backend], tokenizer, encoder)
    except (KeyError, ValueError, safetensors.SafetensorError) as error:
        raise ModelError(
            "bundle_mismatch", f"the bundle's weights are not its head's ({error}). Train it again"
        ) from None
    known_answers.check(model, BACKENDS[backend])
    heap.release_free_memory()  # loading a graph leaves 10 MiB behind
    return model


def export(bundle: Bundle, folder: Path) -> None:
    """Write a bundle that is all a device needs, known answers included."""
    model = start(bundle)  # what fails its present answers must not be given new ones
    logits = {
        precision: assemble(bundle, precision, model.tokenizer, model.encoder).scorer.known_logits()
        for precision in BACKENDS.values()
    }
    known = structs.replace(bundle.manifest.known_answers, logits=logits)
    manifest = structs.replace(bundle.manifest, known_answers=known)
    write_bundle(replace(bundle, manifest=manifest), folder)


def _with_stock_encoder(bundle: Bundle, backend: str) -> Bundle:
    if bundle.manifest.base != stock.BASE:
        raise ModelError(
            "no_backend",
            f"the bundle has no encoder for {backend}. "
            f"Use one of {quoted(list(bundle.manifest.encoders))}",
        )
    file = stock.ENCODERS[backend]
    manifest = structs.replace(bundle.manifest, encoders={backend: file})
    return Bundle(manifest, bundle.stored, {**bundle.paths, file: stock.fetch(file)})
