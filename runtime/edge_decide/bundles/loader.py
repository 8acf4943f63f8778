"""Finding a bundle, and loading the parts of a model from it."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import safetensors
from msgspec import structs

from edge_decide.abstention.modes import KnownStates
from edge_decide.abstention.novelty import Topics
from edge_decide.abstention.repeats import Repeats
from edge_decide.abstention.scenes import VIEWS, KnownScenes
from edge_decide.bundles import known_answers, packs, stock
from edge_decide.bundles.backends import open_encoder
from edge_decide.bundles.bundle import INSTALLED_MODEL, Bundle, read_bundle, write_bundle
from edge_decide.bundles.manifest import Manifest
from edge_decide.device import heap
from edge_decide.encoders.base import BACKENDS, DEFAULT_BACKEND, FLOAT_BACKEND, GPU_BACKENDS, WIDTH
from edge_decide.encoders.picture import PictureEncoder
from edge_decide.encoders.spans import TextEncoder
from edge_decide.encoders.tokenizer import open_tokenizer
from edge_decide.errors import EdgeDecideError, ModelError, quoted, suggestion
from edge_decide.files import File
from edge_decide.heads.base import HeadParts, Scorer, read_tensors
from edge_decide.heads.guard import Guard
from edge_decide.inputs.features import FeatureReader

ModelPath = str | os.PathLike[str] | None
Shared = WeakValueDictionary[File | tuple[File, str, int], Any]
"""The tokenizers and encoders in use, so that models can share them."""


@dataclass(frozen=True)
class Parts:
    """A bundle, loaded."""

    manifest: Manifest
    id: str
    scorer: Scorer[Any, Any]
    given: HeadParts
    repeats: Repeats | None
    negations: frozenset[int] | None
    guard: Guard | None

    def check(self) -> None:
        """Raises unless it gives the bundle's known answers."""
        known, given = self.manifest.known_answers, self.given
        known_answers.check(known, given.text, self.scorer.known_logits(), given.precision)


def find_bundle(path: ModelPath, backend: str | None) -> Bundle:
    """`path`, then EDGE_DECIDE_MODEL, then the model installed on this device, then the default."""
    if backend is not None and backend not in BACKENDS:
        raise ModelError(
            "no_backend", f"there is no back end {quoted(backend)}; {suggestion(backend, BACKENDS)}"
        )
    if path is None and not _named_model() and not os.path.lexists(INSTALLED_MODEL):
        return stock.default_bundle(backend or DEFAULT_BACKEND)
    path = place_of(path)
    if not os.path.lexists(path):
        raise ModelError(
            "no_model",
            f"there is no model at {os.fspath(path)!r} that this user can see. "
            "Name a bundle's folder, a pack or a head file: on the command line, in the "
            "config or in EDGE_DECIDE_MODEL",
        )
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises where access is denied)
        return on_backend(_read_folder(Path(path)), backend)
    if packs.is_pack(Path(path)):
        return on_backend(packs.open_pack(Path(path)), backend)
    return stock.cross_bundle(Path(path), backend or DEFAULT_BACKEND)


def _read_folder(folder: Path) -> Bundle:
    """A head that ships in the package names the stock encoder by its hash, and has no copy."""
    if not os.path.lexists(folder / stock.BORROWING_MARK):
        return read_bundle(folder)
    return read_bundle(folder, elsewhere={file: stock.fetch(file) for file in stock.BORROWED})


def place_of(path: ModelPath) -> str | os.PathLike[str]:
    """Where that model is, or would be once one is installed."""
    return _named_model() or INSTALLED_MODEL if path is None else path


def folder_of(path: ModelPath) -> Path:
    return Path(os.path.realpath(place_of(path)))


def load(
    bundle: Bundle, backend: str | None = None, threads: int = 1, shared: Shared | None = None
) -> Parts:
    """On `backend`, or the bundle's first, and with its known answers checked."""
    backend, text = backend or bundle.manifest.own_backend, None
    if bundle.manifest.tokenizer:
        text = _text_encoder(bundle, backend, threads, Shared() if shared is None else shared)
    try:
        parts = assemble(bundle, BACKENDS.get(backend, "fp32"), text, threads)
    except (KeyError, ValueError, safetensors.SafetensorError) as error:
        raise ModelError(
            "bundle_mismatch", f"the bundle's weights are not its head's ({error}). Train it again"
        ) from None
    parts.check()
    heap.release_free_memory()  # loading a graph leaves 10 MiB behind
    return parts


def assemble(bundle: Bundle, precision: str, text: TextEncoder | None, threads: int = 1) -> Parts:
    """Around an encoder that is running already."""
    manifest, head = bundle.manifest, bundle.manifest.abilities
    weights, experience_file = (
        bundle.paths[file] if file else None for file in (manifest.weights, manifest.experience)
    )
    experience, reader, pictures = read_tensors(experience_file), None, None
    if manifest.schema:
        reader = FeatureReader(
            manifest.schema,
            manifest.learned,
            as_text=not head.reads_facts,
            trusts_far=not head.needs_labels,
        )
    if manifest.vision and head.reads_pictures:
        pictures = PictureEncoder(manifest.vision, bundle.paths, experience["looks"], threads)
    given = HeadParts(
        weights,
        bool(manifest.reader),
        manifest.question,
        manifest.learned,
        manifest.calibration,
        Topics(experience.get("topics", np.zeros((0, WIDTH), np.float32))),
        KnownStates(experience, reader) if reader and "states.means" in experience else None,
        bool(manifest.memory),
        manifest.history or None,
        precision,
        text,
        reader,
        pictures,
        KnownScenes(experience) if f"{VIEWS[0]}.means" in experience else None,
    )
    repeats = Repeats(experience) if experience else None
    negations = frozenset(experience["negations"].tolist()) if "negations" in experience else None
    guard = Guard(experience) if "guard.limits" in experience else None
    return Parts(manifest, bundle.id, head.load(given), given, repeats, negations, guard)


def _text_encoder(bundle: Bundle, backend: str, threads: int, shared: Shared) -> TextEncoder:
    words, paths, encoder = bundle.manifest.tokenizer, bundle.paths, None
    assert words
    try:
        shared[words] = tokenizer = shared.get(words) or open_tokenizer(paths[words])
        if bundle.manifest.encoders:
            running = (graph := bundle.manifest.encoders[backend]), backend, threads
            encoder = shared.get(running) or open_encoder(backend, graph, paths[graph], threads)
            shared[running] = encoder
    except EdgeDecideError as error:
        raise ModelError(error.code, error.message) from None
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise ModelError(
            "bundle_mismatch",
            f"this release cannot run the bundle's tokenizer or encoder ({error}). "
            "Export or train the bundle again",
        ) from None
    return TextEncoder(bundle.manifest.base, tokenizer, encoder, bundle.manifest.limits)


def anywhere(backend: str) -> str:
    """What can check that back end's file with no GPU, as on the PC that packs it for a Jetson."""
    return FLOAT_BACKEND if backend in GPU_BACKENDS else backend


def load_anywhere(bundle: Bundle) -> Parts:
    """To check a bundle, and never to serve it."""
    first = list(bundle.manifest.encoders.items())[:1]
    encoders = {anywhere(backend): file for backend, file in first}
    return load(replace(bundle, manifest=structs.replace(bundle.manifest, encoders=encoders)))


def export(bundle: Bundle, folder: Path) -> None:
    """Write a bundle that is all a device needs, known answers included."""
    text = load_anywhere(bundle).given.text  # what fails its present answers gets no new ones
    logits = {
        precision: assemble(bundle, precision, text).scorer.known_logits()
        for precision in dict.fromkeys(BACKENDS.values())
    }
    known = structs.replace(bundle.manifest.known_answers, logits=logits)
    manifest = structs.replace(bundle.manifest, known_answers=known)
    write_bundle(replace(bundle, manifest=manifest), folder)


def on_backend(bundle: Bundle, backend: str | None) -> Bundle:
    """With that back end's encoder alone: its own, or else the stock one."""
    if backend is None or not bundle.manifest.encoders:
        return bundle
    if file := bundle.manifest.encoders.get(backend):
        path = bundle.paths[file]
    elif bundle.manifest.base == stock.BASE:
        file, path = stock.encoder(backend)
    else:
        raise ModelError(
            "no_backend",
            f"the bundle has no encoder for {backend}. Use one of "
            f"{quoted(list(bundle.manifest.encoders))}, or add it with "
            f"`edge-decide model build MODEL --backend {backend} --out MODEL`",
        )
    manifest = structs.replace(bundle.manifest, encoders={backend: file})
    return replace(bundle, manifest=manifest, paths={**bundle.paths, file: path})


def _named_model() -> str | None:
    return os.environ.get("EDGE_DECIDE_MODEL")
