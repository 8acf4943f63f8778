"""The stock encoder, pinned by hash, and the models that need nothing more."""

import os
from pathlib import Path

import platformdirs

from edge_decide.bundle import INSTALLED_MODEL, Bundle, check_file
from edge_decide.calibration import Calibration
from edge_decide.encoder import DEFAULT_BACKEND, FLOAT_BACKEND
from edge_decide.files import sha256_of
from edge_decide.heads import cross
from edge_decide.manifest import File, KnownAnswers, Manifest, Similarity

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

GENERAL_WEIGHTS = Path(__file__).with_name("heads") / "general" / "weights.safetensors"
DEFAULT_CALIBRATION = Calibration({"choice": 1.0, "score": 1.0, "yesno": 1.0}, min_confidence=0.75)

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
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
    """A stock file from this user's cache or this device's model, or else downloaded."""
    path = platformdirs.user_cache_path("edge-decide") / file.name
    if path.exists():
        check_file(path, file, "Delete it, and the next run downloads it again")
    elif at_hand := [each for each in _beside_models(file) if os.access(each, os.R_OK)]:
        check_file(path := at_hand[0], file, "Install that model again")
    else:
        from edge_decide.download import download  # loads TLS, which serving has no use for

        download(_REPOSITORY, _NAMES_ON_HUB[file], file.sha256, path)
    return path


def default_bundle(backend: str) -> Bundle:
    general = File.named_by_hash("general", ".safetensors", sha256_of(GENERAL_WEIGHTS))
    manifest = Manifest(
        head="text",
        base=BASE,
        tokenizer=TOKENIZER,
        encoders={backend: ENCODERS[backend]},
        general=general,
        calibration=DEFAULT_CALIBRATION,
        known_answers=_ENCODER_ANSWERS,
    )
    paths = {file: GENERAL_WEIGHTS if file == general else fetch(file) for file in manifest.files}
    return Bundle.of(manifest, paths)


def cross_bundle(head_file: Path, backend: str) -> Bundle:
    """A head file in the published format, on the stock encoder."""
    cross.read_weights(head_file, BASE)  # a wrong file should fail before any download
    weights = File.named_by_hash("head", ".safetensors", sha256_of(head_file))
    manifest = Manifest(
        head="cross",
        base=BASE,
        tokenizer=TOKENIZER,
        encoders={backend: ENCODERS[backend]},
        weights=weights,
        calibration=Calibration({"choice": 1.0, "score": 1.0, "yesno": 1.0}, knows_readings=True),
        known_answers=_ENCODER_ANSWERS,
    )
    paths = {file: head_file if file == weights else fetch(file) for file in manifest.files}
    return Bundle.of(manifest, paths)


def _beside_models(file: File) -> list[Path]:
    """A device with no network can train on the encoder that its model brought."""
    folders = (os.environ.get("EDGE_DECIDE_MODEL"), INSTALLED_MODEL)
    return [Path(folder, file.name) for folder in folders if folder]
