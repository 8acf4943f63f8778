"""The stock encoder, pinned by hash, and the models that need no training."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import platformdirs
from msgspec import UNSET, UnsetType
from numpy.typing import NDArray

from edge_decide.abstention.thresholds import NEVER, Calibration
from edge_decide.bundles.bundle import (
    INSTALLED_MODEL,
    MANIFEST_NAME,
    Bundle,
    check_file,
    read_manifest,
)
from edge_decide.bundles.manifest import KnownAnswers, Manifest, Similarity
from edge_decide.encoders.base import DEFAULT_BACKEND, FLOAT_BACKEND, GPU_BACKENDS, WIDTH
from edge_decide.encoders.spans import TokenLimits
from edge_decide.errors import ModelError
from edge_decide.files import File, sha256_of
from edge_decide.heads.cross.head import read_weights
from edge_decide.heads.default import WEIGHTS, cosine

BASE = "sentence-transformers/all-MiniLM-L6-v2"
TOKENIZER = File.named_by_hash(
    "tokenizer", ".json", "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"
)
ENCODERS = {
    DEFAULT_BACKEND: File.named_by_hash(
        "encoder-int8", ".onnx", "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"
    ),
    FLOAT_BACKEND: File.named_by_hash(
        "encoder-fp32", ".onnx", "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e"
    ),
}
"""Those that can be downloaded. `model build` makes the others."""
BORROWED = (TOKENIZER, ENCODERS[DEFAULT_BACKEND])
BORROWING_MARK = "uses-stock-encoder"
"""In a bundle that leaves those files out."""
PUBLISHED_WEIGHTS = "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db"
TUNED_GRAPH = Path(__file__).parents[1] / "encoders/stock_int8.onnx"
"""Over the weights in the int8 file, and quicker and truer than its own."""
WORD_TABLE, WORD_TABLE_AT, WORDS = "words", 288_599, 30_522
"""That graph's name for the table of words, where in the file it starts, and its rows."""

DEFAULT_CALIBRATION = Calibration({"choice": 1.0, "score": 1.0, "yesno": 1.0}, min_confidence=0.75)

_FOR_POOLING = TokenLimits(overlap=8)  # `cross` has its published 32, which costs a tenth more

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_NAMES_ON_HUB = {
    TOKENIZER: "tokenizer.json",
    ENCODERS[DEFAULT_BACKEND]: "onnx/model_quantized.onnx",
    ENCODERS[FLOAT_BACKEND]: "onnx/model.onnx",
}

_ENCODER_ANSWERS = KnownAnswers(
    (
        Similarity(("the belt is squealing", "tension the belt"), 0.64),
        Similarity(("the belt is squealing", "refill the oil"), 0.09),
    )
)


def fetch(file: File) -> Path:
    """One of the stock encoder's."""
    return fetch_from(_REPOSITORY, _REVISION, _NAMES_ON_HUB[file], file)


def fetch_from(repository: str, revision: str, name: str, file: File) -> Path:
    """From this user's cache or this device's model, or else downloaded."""
    path = _cache() / file.name
    if path.exists():
        check_file(path, file, "Delete it, and the next run downloads it again")
    elif at_hand := [each for each in _beside_models(file) if os.access(each, os.R_OK)]:
        check_file(path := at_hand[0], file, "Install that model again")
    else:
        from edge_decide.bundles.download import download  # loads TLS, which serving has no use for

        download(repository, revision, name, file.sha256, path)
    return path


def encoder(backend: str) -> tuple[File, Path]:
    if backend in ENCODERS:
        return ENCODERS[backend], fetch(ENCODERS[backend])
    built = built_bundle()
    if not (built and (file := built.manifest.encoders.get(backend))):
        needs = ". It runs only on an NVIDIA GPU" if backend in GPU_BACKENDS else ""
        raise ModelError(
            "no_backend",
            f"there is no encoder for {backend} in the model or in this user's cache. Make one "
            f"with `edge-decide model build --backend {backend}`. For a service or another device, "
            f"then install what `edge-decide model pack --backend {backend}` writes{needs}",
        )
    check_file(built.paths[file], file, "Run `edge-decide model build` again")
    return file, built.paths[file]


def word_vectors(path: Path) -> NDArray[np.uint8]:
    """Those in the stock int8 file."""
    return np.fromfile(path, np.uint8, WORDS * WIDTH, offset=WORD_TABLE_AT).reshape(WORDS, WIDTH)


def built_folder() -> Path:
    """Where `model build` keeps the stock encoders that it made, in a copy of the default model."""
    return _cache() / "built"


def built_bundle() -> Bundle | None:
    exists = os.path.lexists(built_folder() / MANIFEST_NAME)
    return read_manifest(built_folder()) if exists else None


def default_bundle(backend: str) -> Bundle:
    words, (file, path) = fetch(TOKENIZER), encoder(backend)
    paths = {TOKENIZER: words, file: path}
    bundle = untrained(BASE, TOKENIZER, {backend: file}, _ENCODER_ANSWERS, paths)
    return replace(bundle, is_stock=True)


def untrained_beside(bundle: Bundle) -> Bundle:
    """On that bundle's tokenizer and encoders."""
    manifest = bundle.manifest
    if not (manifest.tokenizer and manifest.encoders):
        return default_bundle(DEFAULT_BACKEND)
    parts = manifest.base, manifest.tokenizer, manifest.encoders, manifest.known_answers
    return replace(untrained(*parts, bundle.paths), holds=bundle.holds)


def untrained(
    base: str,
    tokenizer: File,
    encoders: dict[str, File],
    known: KnownAnswers,
    paths: Mapping[File, Path],
) -> Bundle:
    """On the stock encoder, the default model. Nothing calibrates any other, so that abstains."""
    reader: str | UnsetType = UNSET
    calibration = Calibration(dict.fromkeys(("choice", "score"), cosine.TEMPERATURE), NEVER)
    if base == BASE:
        reader = sha256_of(WEIGHTS)[:12]
        tokenizer, calibration, known = TOKENIZER, DEFAULT_CALIBRATION, _ENCODER_ANSWERS
        words = paths.get(TOKENIZER) or fetch(TOKENIZER)
        paths = {**paths, TOKENIZER: words}
    manifest = Manifest(
        head="text",
        base=base,
        tokenizer=tokenizer,
        encoders=encoders,
        reader=reader,
        limits=_FOR_POOLING,
        calibration=calibration,
        known_answers=KnownAnswers(known.similarities),
    )
    return Bundle.of(manifest, paths)


def cross_bundle(head_file: Path, backend: str) -> Bundle:
    """A head file in the published format, on the stock encoder."""
    read_weights(head_file, BASE)  # a wrong file should fail before any download
    weights = File.named_by_hash("head", ".safetensors", sha256_of(head_file))
    file, path = encoder(backend)
    manifest = Manifest(
        head="cross",
        base=BASE,
        tokenizer=TOKENIZER,
        encoders={backend: file},
        weights=weights,
        calibration=Calibration({"choice": 1.0, "score": 1.0, "yesno": 1.0}, knows_readings=True),
        known_answers=_ENCODER_ANSWERS,
    )
    bundle = Bundle.of(manifest, {TOKENIZER: fetch(TOKENIZER), file: path, weights: head_file})
    return replace(bundle, sources=(head_file,))


def _cache() -> Path:
    return platformdirs.user_cache_path("edge-decide")


def _beside_models(file: File) -> list[Path]:
    """A device with no network can train on the encoder that its model brought."""
    folders = (os.environ.get("EDGE_DECIDE_MODEL"), INSTALLED_MODEL)
    return [Path(folder, file.name) for folder in folders if folder]
