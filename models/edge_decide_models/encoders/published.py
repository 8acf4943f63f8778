"""A BERT encoder as it is published: a config, weights and a tokenizer."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import safetensors

from edge_decide.bundles import stock
from edge_decide.encoders.base import POSITIONS, WIDTH
from edge_decide.errors import ModelError, quoted
from edge_decide.files import sha256_of
from edge_decide.vectors import Floats

_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_ON_HUB = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_SUITABLE = f"Choose a BERT of width {WIDTH}, such as sentence-transformers/all-MiniLM-L12-v2"


class BertConfig(msgspec.Struct, frozen=True):
    model_type: str = ""
    hidden_size: int = 0
    num_hidden_layers: int = 0
    num_attention_heads: int = 0
    intermediate_size: int = 0
    vocab_size: int = 0
    hidden_act: str = "gelu"
    position_embedding_type: str = "absolute"
    max_position_embeddings: int = POSITIONS
    type_vocab_size: int = 2
    layer_norm_eps: float = 1e-12


@dataclass(frozen=True)
class Published:
    base: str
    """Its name in a manifest. Any but the stock encoder's ends in the hash of its weights."""
    config: BertConfig
    tokenizer: Path
    tensors: dict[str, Floats]

    def places(self) -> Floats:
        """What is added to a token's own vector: by its type, and then by its position."""
        types, positions = (
            self.tensors[f"embeddings.{name}_embeddings.weight"]
            for name in ("token_type", "position")
        )
        return np.add(types[:, None], positions)


def read_published(source: str) -> Published:
    """`source` is a folder, or a name on the Hugging Face hub."""
    paths = paths_of(source)
    config = _read_config(source, next(paths))  # before the large download
    tokenizer, weights = paths
    sha256 = sha256_of(weights)
    if source == stock.BASE and sha256 != stock.PUBLISHED_WEIGHTS:
        raise ModelError("no_model", f"{weights} has the wrong hash. Delete it, and try again")
    base = stock.BASE if sha256 == stock.PUBLISHED_WEIGHTS else name_of(source, sha256)
    return Published(base, config, tokenizer, _read_tensors(weights, config))


def name_of(source: str, sha256: str) -> str:
    return f"{Path(source).resolve().name if Path(source).is_dir() else source}@{sha256[:12]}"


def is_vision_language(source: str) -> bool:
    with suppress(ValueError, msgspec.DecodeError):  # `read_published` says what is wrong with it
        text = next(paths_of(source)).read_text("utf-8-sig")
        return msgspec.json.decode(text, type=BertConfig).model_type == "idefics3"
    return False


def paths_of(source: str) -> Iterator[Path]:
    """Of its config, its tokenizer and its weights. Each is downloaded when it is asked for."""
    if Path(source).is_dir():
        if missing := [name for name in _FILES if not Path(source, name).is_file()]:
            advice = f"Give a folder with {', '.join(_FILES)}. Name a bundle without --base"
            raise ModelError("no_model", f"{source} has no {missing[0]}. {advice}")
        return (Path(source, name) for name in _FILES)
    if not _ON_HUB.fullmatch(source):
        raise ModelError(
            "no_model",
            f"{quoted(source)} is neither a folder nor a name on the Hugging Face hub. "
            f"Give --base a folder of published weights, or a name such as {stock.BASE}",
        )
    return (_downloaded(source, name) for name in _FILES)


def _downloaded(repository: str, name: str) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read at import
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(repository, name))
    except Exception as error:  # its errors share no narrower base
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            "no_model",
            f"cannot download {name} of {repository}. Check the name and the network, or give "
            f"--base a folder with {', '.join(_FILES)}. The hub's client says: {cause}",
        ) from None


def _read_config(source: str, path: Path) -> BertConfig:
    try:
        config = msgspec.json.decode(path.read_text("utf-8-sig"), type=BertConfig)
    except (ValueError, msgspec.DecodeError) as error:
        raise ModelError("no_model", f"{path} is damaged ({error}). Fetch it again") from None
    needed = {
        "model_type": "bert",
        "hidden_size": WIDTH,
        "hidden_act": "gelu",
        "position_embedding_type": "absolute",
        "max_position_embeddings": POSITIONS,
        "type_vocab_size": 2,
    }
    for key, value in needed.items():
        if (found := getattr(config, key)) != value:
            cause = f"{source} has {key} {quoted(found)}, and not {quoted(value)}"
            raise ModelError("unsuitable_encoder", f"{cause}. {_SUITABLE}")
    heads, layers = config.num_attention_heads, config.num_hidden_layers
    if heads < 1 or WIDTH % heads or not 0 < layers <= 48:
        cause = f"{source} has {layers} layers of {heads} attention heads"
        raise ModelError("unsuitable_encoder", f"{cause}. {_SUITABLE}")
    return config


def _read_tensors(path: Path, config: BertConfig) -> dict[str, Floats]:
    tensors = {}
    try:
        with safetensors.safe_open(path, "numpy") as file:
            stored = {name.removeprefix("bert."): name for name in file.keys()}  # noqa: SIM118
            for name, shape in _shapes(config).items():
                if name not in stored or file.get_slice(stored[name]).get_shape() != shape:
                    raise ValueError(f"it has no tensor {name} of shape {shape}")
                tensors[name] = file.get_tensor(stored[name]).astype(np.float32, copy=False)
                if not np.isfinite(tensors[name]).all():
                    raise ValueError(f"{name} holds NaN or infinite weights")
    except (ValueError, TypeError, safetensors.SafetensorError) as error:
        advice = "Give the whole file that belongs to its config.json, in fp32 or fp16"
        raise ModelError("no_model", f"cannot use {path}: {error}. {advice}") from None
    return tensors


def _shapes(config: BertConfig) -> dict[str, list[int]]:
    inner = config.intermediate_size
    layer = {f"attention.self.{name}": [WIDTH, WIDTH] for name in ("query", "key", "value")}
    layer |= {"attention.output.dense": [WIDTH, WIDTH], "attention.output.LayerNorm": [WIDTH]}
    layer |= {"intermediate.dense": [inner, WIDTH], "output.dense": [WIDTH, inner]}
    layer |= {"output.LayerNorm": [WIDTH]}
    parts = {"embeddings.LayerNorm": [WIDTH]}
    for index in range(config.num_hidden_layers):
        parts |= {f"encoder.layer.{index}.{name}": shape for name, shape in layer.items()}
    tables = {"word": config.vocab_size, "position": POSITIONS, "token_type": 2}
    return {
        **{f"embeddings.{name}_embeddings.weight": [rows, WIDTH] for name, rows in tables.items()},
        **{f"{name}.weight": shape for name, shape in parts.items()},
        **{f"{name}.bias": shape[:1] for name, shape in parts.items()},
    }
