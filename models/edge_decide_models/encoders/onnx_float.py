"""An ONNX file in fp32 or fp16, of standard operators alone, so that TensorRT can take it too."""

import numpy as np
import onnx
from numpy.typing import DTypeLike

from edge_decide.encoders.base import WIDTH
from edge_decide_models.encoders.bert import Network, projections
from edge_decide_models.encoders.graph import Graph
from edge_decide_models.encoders.published import Published

WORDS = "embeddings.word_embeddings.weight"

_INPUTS = ("input_ids", "attention_mask", "token_type_ids")  # with no padding, the mask is unused


class FloatGraph(Graph, Network[str]):
    """For one unpadded sequence."""

    def __init__(self, published: Published, dtype: DTypeLike = np.float32) -> None:
        Graph.__init__(self, dtype)
        Network.__init__(self, published)

    def model(self, *, every_layer: bool = False) -> onnx.ModelProto:
        """Its output is [1, tokens, WIDTH], or with `every_layer` has an entry for each state."""
        states = self.layers()[0 if every_layer else -1 :]
        stacked = [self.node("Unsqueeze", rows, self.integers(0)) for rows in states]
        output = self.node("Concat", *stacked, axis=0) if every_layer else stacked[0]
        return self.finished(dict.fromkeys(_INPUTS, (np.int64, [1, "tokens"])), rows=output)

    def embeddings(self) -> tuple[str, str]:
        tokens, types = (
            self.node("Squeeze", name, self.integers(0)) for name in ("input_ids", "token_type_ids")
        )
        length = self.node("Shape", tokens)
        positions = self.node("Slice", self.positions(), self.integers(0), length)
        table = self.floats(self.tensors["embeddings.token_type_embeddings.weight"])
        return self.words(tokens), self.node("Add", positions, self.node("Gather", table, types))

    def words(self, tokens: str) -> str:
        return self.node("Gather", self.floats(self.tensors[WORDS]), tokens)

    def positions(self) -> str:
        return self.floats(self.tensors["embeddings.position_embeddings.weight"])

    def attention(self, rows: str, layer: int) -> str:
        by_head = self.node("Transpose", self.projected(rows, layer), perm=[1, 0, 2])
        queries, keys, values = self.split(by_head, 3, axis=0)
        queries = self.node("Mul", queries, self.floats(self.head_width**-0.5))
        scores = self.node("MatMul", queries, self.node("Transpose", keys, perm=[0, 2, 1]))
        return self.joined(self.node("MatMul", self.node("Softmax", scores), values))

    def projected(self, rows: str, layer: int) -> str:
        """[tokens, 3 * heads, head width]: the queries, keys and values, from one product."""
        shape = self.integers(-1, 3 * self.heads, self.head_width)
        return self.node("Reshape", self.linear(rows, *projections(layer)), shape)

    def joined(self, by_head: str) -> str:
        by_token = self.node("Transpose", by_head, perm=[1, 0, 2])
        return self.node("Reshape", by_token, self.integers(-1, WIDTH))

    def linear(self, rows: str, *names: str) -> str:
        weight, bias = (
            self.floats(np.concatenate([self.tensors[f"{name}.{part}"] for name in names]))
            for part in ("weight", "bias")
        )
        return self.node("Gemm", rows, weight, bias, transB=1)

    def norm(self, first: str, second: str, name: str) -> str:
        gain, bias = (self.floats(self.tensors[f"{name}.{part}"]) for part in ("weight", "bias"))
        epsilon = self.published.config.layer_norm_eps
        total = self.node("Add", first, second)
        return self.node("LayerNormalization", total, gain, bias, epsilon=epsilon)

    def gelu(self, rows: str) -> str:
        """In the form that ONNX Runtime and TensorRT know as one operator."""
        erf = self.node("Erf", self.node("Div", rows, self.floats(2**0.5)))
        doubled = self.node("Mul", rows, self.node("Add", erf, self.floats(1)))
        return self.node("Mul", doubled, self.floats(0.5))
