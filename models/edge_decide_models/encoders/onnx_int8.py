"""An ONNX file in int8, tuned for ONNX Runtime on a CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from edge_decide.encoders.base import POSITIONS
from edge_decide.encoders.session import quantized
from edge_decide.vectors import Floats
from edge_decide_models.encoders.attention_sink import Sink
from edge_decide_models.encoders.bert import projections
from edge_decide_models.encoders.graph import MICROSOFT
from edge_decide_models.encoders.onnx_float import WORDS, FloatGraph
from edge_decide_models.encoders.published import Published


class Int8Graph(FloatGraph):
    """The lower layers take the `Sink` as a constant. A text's later windows do not have one."""

    def __init__(self, published: Published, sink: Sink) -> None:
        super().__init__(published)
        self._sink = sink
        zero, one = self.integers(0), self.integers(1)
        first = self.node("GatherND", "input_ids", self.constant(np.zeros((1, 2), np.int64)))
        is_sink = self.node("Equal", first, self.integers(sink.token))
        self._skipped = self.node("Cast", is_sink, to=TensorProto.INT64)
        types = self.node("Squeeze", "token_type_ids", zero)
        self._sink_type = self.node("Slice", types, zero, self._skipped, zero, one)
        self._keys_and_values: list[str] = []
        if known := [self._projected_sink(layer) for layer in range(sink.layers)]:
            chosen = self.node("Gather", self.floats(np.concatenate(known, 1)), self._sink_type)
            self._keys_and_values = self.split(chosen, 2 * len(known), axis=1)

    def entering(self, rows: str, layer: int) -> str:
        if layer == 0:
            rows = self.node("Slice", rows, self._skipped, self.integers(POSITIONS))
        if layer == self._sink.layers:
            sink = self.node("Gather", self.floats(self._sink.rows[-1]), self._sink_type)
            rows = self.node("Concat", sink, rows, axis=0)
        return rows

    def words(self, tokens: str) -> str:
        steps, scales = by_row(self.tensors[WORDS])
        rows = self.node("Gather", self.constant(steps), tokens)
        scale = self.node("Gather", self.constant(scales), tokens)
        return self.node("Mul", self.node("Cast", rows, to=TensorProto.FLOAT), scale)

    def attention(self, rows: str, layer: int) -> str:
        queries, *told = self.split(self.projected(rows, layer), 3, axis=1)
        for index, of_sink in enumerate(self._keys_and_values[2 * layer : 2 * layer + 2]):
            told[index] = self.node("Concat", of_sink, told[index], axis=0)
        # These products stride over the heads, which saves transposing them.
        strided: dict[str, Any] = {"domain": MICROSOFT, "transBatchB": 1}
        alpha = self.head_width**-0.5
        scores = self.node(
            "FusedMatMul", queries, told[0], alpha=alpha, transBatchA=1, transB=1, **strided
        )
        shares = self.node("Softmax", scores)
        return self.joined(self.node("FusedMatMul", shares, told[1], **strided))

    def linear(self, rows: str, *names: str) -> str:
        parts = zip(*((*self.matrix(n), self.tensors[f"{n}.bias"]) for n in names), strict=True)
        # ONNX Runtime joins them as it loads.
        steps, scales, bias = (self.node("Concat", *map(self.constant, p), axis=-1) for p in parts)
        no_zero_point = ""
        inputs = (rows, steps, scales, no_zero_point, bias)
        return self.node("DynamicQuantizeMatMul", *inputs, domain=MICROSOFT)

    def matrix(self, name: str) -> tuple[NDArray[np.int8], Floats]:
        return quantized(self.tensors[f"{name}.weight"])

    def gelu(self, rows: str) -> str:
        return self.node("FastGelu", rows, domain=MICROSOFT)  # off by 0.0005, far less than a step

    def _projected_sink(self, layer: int) -> Floats:
        """[token types, 2 * heads, head width]: its keys, then its values."""
        parts = [
            self._sink.rows[layer] @ self.tensors[f"{name}.weight"].T + self.tensors[f"{name}.bias"]
            for name in projections(layer)[1:]
        ]
        return np.concatenate(parts, axis=1).reshape(2, -1, self.head_width)


def by_row(table: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Steps of all eight bits, and a column of each row's scale."""
    scales = np.maximum(np.abs(table).max(axis=1, keepdims=True) / 127, 1e-20, dtype=np.float32)
    return np.rint(table / scales).astype(np.int8), scales
