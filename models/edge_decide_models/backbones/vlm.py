"""Building a bundle for closed questions about pictures, from a published vision-language model."""

from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import msgspec
import numpy as np
import safetensors.numpy

from edge_decide.abstention import repeats
from edge_decide.abstention.thresholds import NEVER, Calibration
from edge_decide.bundles.bundle import Bundle
from edge_decide.bundles.manifest import Manifest
from edge_decide.encoders.base import CUDA_BACKEND, DEFAULT_BACKEND, FLOAT_BACKEND
from edge_decide.encoders.picture import Language, Vision
from edge_decide.encoders.session import OnnxSession
from edge_decide.encoders.tokenizer import as_plain_text
from edge_decide.errors import ModelError, quoted
from edge_decide.files import File, renamed_by_hash, sha256_of
from edge_decide.vectors import Floats
from edge_decide_models.backbones.vlm_graphs import Config, Decoder, Encoder
from edge_decide_models.encoders.published import name_of, paths_of

CALIBRATED = "HuggingFaceTB/SmolVLM-256M-Instruct"
_ITS_WEIGHTS = "74dea5904032e5ae99a2e0eef5179e6ac0f1dedc3ab0c7c2a5d4d387c843203e"
_ITS_CALIBRATION = Calibration({"choice": 1.22, "score": 1.22, "yesno": 1.03}, 0.85, min_fit=0.5)
"""See docs/methods.md."""
_PRECISIONS = {DEFAULT_BACKEND: "int8", FLOAT_BACKEND: "fp32", CUDA_BACKEND: "fp16"}
_MARKS = ("<|im_start|>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>")


def build(source: str, backend: str, scratch: Path) -> Bundle:
    """Its files stay in `scratch`."""
    if backend not in _PRECISIONS:
        cause = f"a vision-language model does not run on {backend}"
        raise ModelError("no_backend", f"{cause}. Use one of {quoted(list(_PRECISIONS))}")
    settings, words, weights = paths_of(source)
    precision, sha256 = _PRECISIONS[backend], sha256_of(weights)
    try:
        config = msgspec.json.decode(settings.read_text("utf-8-sig"), type=Config)
        marks = [as_plain_text(words.read_bytes()).token_to_id(each) for each in _MARKS]
        tensor = _tensors(weights)
        parts = config, tensor, precision
        encoder = _saved(Encoder(*parts).model().SerializeToString(), scratch / "encoder.onnx")
        decoder = _saved(Decoder(*parts).model().SerializeToString(), scratch / "decoder.onnx")
        side = config.vision_config.image_size
        grey = np.full((1, side, side, 3), 128, np.uint8)
        [rows], _ = OnnxSession(scratch / encoder.name).run_all(pixels=grey)
        own = safetensors.numpy.save({"marks": np.array(marks, np.int64), "grey": rows})
    except Exception as error:  # the libraries' errors share no narrower base
        cause = f"cannot use {source}: {' '.join(str(error).split())}"
        advice = f"Give the whole of a model like {CALIBRATED}"
        raise ModelError("unsuitable_encoder", f"{cause}. {advice}") from None
    met = repeats.to_tensors({}, with_menu=False) | {"looks": np.zeros((0, 4), np.float32)}
    language = Language(decoder, _saved(words.read_bytes(), scratch / "tokenizer.json"))
    calibration, name = _ITS_CALIBRATION, CALIBRATED
    if sha256 != _ITS_WEIGHTS:
        calibration = msgspec.structs.replace(calibration, min_confidence=NEVER, min_fit=None)
        name = name_of(source, sha256)
    manifest = Manifest(
        head="vlm",
        weights=_saved(own, scratch / "head.safetensors"),
        experience=_saved(safetensors.numpy.save(met), scratch / "experience.safetensors"),
        calibration=calibration,
        vision=Vision(
            side, side, encoder, precision, reads_grey=True, backbone=name, language=language
        ),
        made={"by": f"edge-decide {metadata.version('edge-decide')}"},
    )
    return Bundle.of(manifest, {file: scratch / file.name for file in manifest.files})


def _tensors(path: Path) -> Callable[[str], Floats]:
    stored = dict(safetensors.deserialize(path.read_bytes()))  # type: ignore[no-untyped-call]

    def tensor(name: str) -> Floats:
        data, kind, shape = (stored[name][key] for key in ("data", "dtype", "shape"))
        if kind == "BF16":  # the upper half of an fp32, which NumPy has no type for
            data, kind = np.frombuffer(data, np.uint16).astype(np.uint32) << 16, "F32"
        return np.frombuffer(data, f"f{int(kind[1:]) // 8}").astype(np.float32).reshape(shape)

    return tensor


def _saved(data: bytes, path: Path) -> File:
    (stem := path.with_suffix("")).write_bytes(data)
    return renamed_by_hash(stem, path.suffix)
