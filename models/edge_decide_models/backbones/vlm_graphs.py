"""The two graphs of an Idefics3 model, such as SmolVLM: a SigLIP encoder, and a Llama decoder."""

from collections.abc import Callable

import numpy as np
import onnx
from msgspec import Struct

from edge_decide.encoders.session import quantized
from edge_decide.vectors import Floats
from edge_decide_models.encoders.graph import MICROSOFT, Declared, Graph
from edge_decide_models.encoders.onnx_int8 import by_row

_BLOCK = 64


class VisionConfig(Struct, frozen=True):
    hidden_size: int
    num_attention_heads: int
    image_size: int
    patch_size: int
    num_hidden_layers: int = 12
    layer_norm_eps: float = 1e-6


class _Rope(Struct, frozen=True):
    rope_theta: float


class TextConfig(Struct, frozen=True):
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    rms_norm_eps: float
    rope_theta: float = 10_000
    rope_parameters: _Rope | None = None
    """Where later releases of `transformers` keep it."""


class Config(Struct, frozen=True):
    vision_config: VisionConfig
    text_config: TextConfig
    scale_factor: int


class _Half(Graph):
    """Only the products are in `precision`, since the sums between them overflow fp16."""

    def __init__(self, config: Config, tensor: Callable[[str], Floats], precision: str) -> None:
        super().__init__()
        self._config, self._tensor, self._precision = config, tensor, precision

    def _product(self, rows: str, matrix: Floats, *, has_outliers: bool) -> str:
        """In int8, a scale for each block of a row is slower than one for all of it, but exact."""
        if self._precision == "fp16":
            halves = self.cast(rows, np.float16), self.constant(matrix.T.astype(np.float16))
            return self.cast(self.node("MatMul", *halves))
        if self._precision == "fp32":
            return self.node("MatMul", rows, self.floats(matrix.T))
        if not has_outliers:
            steps, scales = quantized(matrix)
            return self.scaled_int8_product(rows, self.constant(steps), self.floats(scales))
        steps, scales = by_row(matrix.reshape(-1, _BLOCK))
        blocks = (steps.view(np.uint8) ^ 128).reshape(len(matrix), -1, _BLOCK)
        shape = {"N": len(matrix), "K": matrix.shape[1], "bits": 8, "block_size": _BLOCK}
        inputs = rows, self.constant(blocks), self.floats(scales.ravel())
        return self.node("MatMulNBits", *inputs, **shape, accuracy_level=4, domain=MICROSOFT)


class Encoder(_Half):
    def model(self) -> onnx.ModelProto:
        config, at = self._config.vision_config, "model.vision_model"
        planes = self.cast(self.node("Transpose", "pixels", perm=[0, 3, 1, 2]))
        planes = self.node("Sub", self.node("Div", planes, self.floats(127.5)), self.floats(1))
        patches = self.node(
            "Conv",
            planes,
            *self._both(f"{at}.embeddings.patch_embedding"),
            strides=[config.patch_size] * 2,
        )
        rows = self.node("Transpose", self.reshaped(patches, 0, 0, -1), perm=[0, 2, 1])
        places = self._tensor(f"{at}.embeddings.position_embedding.weight")
        rows = self.node("Add", rows, self.floats(places))
        for layer in range(config.num_hidden_layers):
            rows = self._layer(rows, f"{at}.encoder.layers.{layer}")
        rows, by = self._norm(rows, f"{at}.post_layernorm"), self._config.scale_factor
        side = config.image_size // config.patch_size // by
        blocks = self.node("Transpose", self.reshaped(rows, side, by, side, -1), perm=[0, 2, 1, 3])
        matrix = self._tensor("model.connector.modality_projection.proj.weight")
        rows = self._product(self.reshaped(blocks, 1, side * side, -1), matrix, has_outliers=True)
        return self.finished(
            {"pixels": (np.uint8, [1, config.image_size, config.image_size, 3])},
            rows=rows,
            summary=self.node("ReduceMean", rows, axes=[1], keepdims=0),
        )

    def _layer(self, rows: str, at: str) -> str:
        normed = self._norm(rows, f"{at}.layer_norm1")
        parts = [self._linear(normed, f"{at}.self_attn.{name}_proj") for name in "qkv"]
        heads = self._config.vision_config.num_attention_heads
        heard = self.node("MultiHeadAttention", *parts, num_heads=heads, domain=MICROSOFT)
        rows = self.node("Add", rows, self._linear(heard, f"{at}.self_attn.out_proj"))
        inner = self._linear(self._norm(rows, f"{at}.layer_norm2"), f"{at}.mlp.fc1")
        inner = self.node("FastGelu", inner, domain=MICROSOFT)
        return self.node("Add", rows, self._linear(inner, f"{at}.mlp.fc2"))

    def _linear(self, rows: str, name: str) -> str:
        product = self._product(
            rows,
            self._tensor(f"{name}.weight"),
            has_outliers=False,
        )
        return self.node("Add", product, self.floats(self._tensor(f"{name}.bias")))

    def _norm(self, rows: str, name: str) -> str:
        epsilon = self._config.vision_config.layer_norm_eps
        return self.node("LayerNormalization", rows, *self._both(name), epsilon=epsilon)

    def _both(self, name: str) -> list[str]:
        return [self.floats(self._tensor(f"{name}.{part}")) for part in ("weight", "bias")]


class Decoder(_Half):
    """It gives the log-probability of each token in `said`: [its place in `speakers`, itself]."""

    def model(self) -> onnx.ModelProto:
        config, at = self._config.text_config, "model.text_model"
        table = self.constant(self._tensor(f"{at}.embed_tokens.weight").astype(np.float16))
        before, after = (self.cast(self.node("Gather", table, x)) for x in ("before", "after"))
        rows = self.node("Concat", before, "rows", after, axis=0)
        self._bias = self.node("Where", "sees", self.floats(0), self.floats(-1e9))
        depths = self.node("ReduceSum", self.cast("sees"), self.integers(1))
        width = config.hidden_size // config.num_attention_heads
        theta = (config.rope_parameters or config).rope_theta
        speeds = np.tile(theta ** (-np.arange(0, width, 2) / width), 2)
        angles = self.node("Mul", self.node("Sub", depths, self.floats(1)), self.floats(speeds))
        self._turns = self.node("Cos", angles), self.node("Sin", angles)
        for layer in range(config.num_hidden_layers):
            rows = self._layer(rows, f"{at}.layers.{layer}")
        rows = self._norm(self.node("Gather", rows, "speakers"), f"{at}.norm")
        shares = self.node("LogSoftmax", self._linear(rows, "lm_head"))
        inputs: dict[str, Declared] = {
            "before": (np.int64, ["before"]),
            "rows": (np.float32, ["rows", config.hidden_size]),
            "after": (np.int64, ["after"]),
            "sees": (np.bool_, ["tokens", "tokens"]),
            "speakers": (np.int64, ["speakers"]),
            "said": (np.int64, ["said", 2]),
        }
        return self.finished(inputs, likelihoods=self.node("GatherND", shares, "said"))

    def _layer(self, rows: str, at: str) -> str:
        heard = self._attention(self._norm(rows, f"{at}.input_layernorm"), f"{at}.self_attn")
        rows = self.node("Add", rows, self._linear(heard, f"{at}.self_attn.o_proj"))
        normed = self._norm(rows, f"{at}.post_attention_layernorm")
        gate, up = (self._linear(normed, f"{at}.mlp.{name}_proj") for name in ("gate", "up"))
        inner = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
        return self.node("Add", rows, self._linear(inner, f"{at}.mlp.down_proj"))

    def _attention(self, rows: str, at: str) -> str:
        """Heads that share their keys lie together, as [groups, heads, tokens, width]."""
        config = self._config.text_config
        width = config.hidden_size // config.num_attention_heads
        queries, keys, values = (
            self.node(
                "Transpose",
                self.reshaped(
                    self._linear(rows, f"{at}.{name}_proj"),
                    0,
                    config.num_key_value_heads,
                    -1,
                    width,
                ),
                perm=[1, 2, 0, 3],
            )
            for name in "qkv"
        )
        keys = self.node("Transpose", self._turned(keys), perm=[0, 1, 3, 2])
        scores = self.node("MatMul", self._turned(queries), keys)
        scores = self.node("Add", self.node("Mul", scores, self.floats(width**-0.5)), self._bias)
        heard = self.node("MatMul", self.node("Softmax", scores), values)
        return self.reshaped(self.node("Transpose", heard, perm=[2, 0, 1, 3]), 0, -1)

    def _turned(self, heads: str) -> str:
        """Rotary position embedding."""
        first, second = self.split(heads, 2, axis=-1)
        across = self.node("Concat", self.node("Neg", second), first, axis=-1)
        cosines, sines = self._turns
        return self.node("Add", self.node("Mul", heads, cosines), self.node("Mul", across, sines))

    def _linear(self, rows: str, name: str) -> str:
        return self._product(rows, self._tensor(f"{name}.weight"), has_outliers=True)

    def _norm(self, rows: str, name: str) -> str:
        gain = self.floats(self._tensor(f"{name}.weight"))
        epsilon = self._config.text_config.rms_norm_eps
        return self.node("SimplifiedLayerNormalization", rows, gain, epsilon=epsilon)
