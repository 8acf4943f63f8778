"""Write the runtime's graphs from the torch modules: `make graphs`."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from edge_decide.encoders.base import WIDTH
from edge_decide.heads.cross.head import LOGITS_GRAPHS, QUERY_GRAPH, int8_projection
from edge_decide.heads.facts.head import (
    ATTENTION_HEADS,
    INNER,
    LAYOUT_GRAPH,
    LOGITS_GRAPH,
    MEMORY_GRAPH,
)
from edge_decide.heads.surface import inspector
from edge_decide.heads.text.head import GRAPH, LANDMARKS
from edge_decide_models.backbones.networks import write_backbone_graphs
from edge_decide_models.encoders.graph import MICROSOFT, Graph
from edge_decide_models.encoders.stock_graph import write_stock_graph
from edge_decide_models.heads.cross.network import CrossModule
from edge_decide_models.heads.facts.network import FactsModule
from edge_decide_models.networks.onnx_export import OPSET, to_onnx


class _CrossQuery(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.head = CrossModule()

    def forward(self, cls_rows: Tensor) -> Tensor:
        return self.head.query(cls_rows)


class _CrossLogits(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.head = CrossModule()

    def forward(self, rows: Tensor, queries: Tensor) -> Tensor:
        return self.head.logits(rows, queries)


class _FactsLayout(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.head = FactsModule()

    def forward(self, rows: Tensor, option_rows: Tensor, members: Tensor) -> tuple[Tensor, ...]:
        is_fact = 1 - members.sum(dim=0, keepdim=True)
        return self.head.read(rows), *self.head.settle(option_rows @ rows.T, is_fact)


class _FactsLogits(nn.Module):
    def __init__(self, *, memory: bool) -> None:
        super().__init__()
        self.head = FactsModule(memory=memory)

    def forward(
        self,
        words: Tensor,
        owns: Tensor,
        vectors: Tensor,
        members: Tensor,
        pooling: Tensor,
        linked: Tensor,
        bias: Tensor,
        state: Tensor | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        items, settled = words + owns @ vectors, (pooling, linked, bias)
        if state is None:
            return self.head.logits(items, members, settled, None)
        return self.head.logits_with_memory(items, members, settled, state)


def _graph(module: nn.Module, **shapes: tuple[str | int, ...]) -> onnx.GraphProto:
    """A size that is given by name can vary."""
    names = sorted({size for shape in shapes.values() for size in shape if isinstance(size, str)})
    sizes: dict[str | int, int] = {name: 5 + 2 * index for index, name in enumerate(names)}
    for parameter in module.parameters():
        nn.init.normal_(parameter)  # the exporter would fold away ones and zeros
    inputs = {
        name: torch.zeros([sizes.get(size) or int(size) for size in shape])
        for name, shape in shapes.items()
    }
    varying = {
        name: {axis: size for axis, size in enumerate(shape) if size in sizes}
        for name, shape in shapes.items()
    }
    return to_onnx(module, inputs, dynamic_shapes=varying).graph


def _with_int8_projection(graph: onnx.GraphProto) -> onnx.GraphProto:
    [projection] = [node for node in graph.node if "head.wkv.weight" in node.input]
    [weight] = [tensor for tensor in graph.initializer if tensor.name == "head.wkv.weight"]
    quantized = int8_projection(onnx.numpy_helper.to_array(weight))
    graph.initializer.remove(weight)
    graph.initializer.extend(onnx.numpy_helper.from_array(t, name) for name, t in quantized.items())
    inputs = ["rows", *quantized, "", "head.wkv.bias"]  # the blank is the zero point
    projection.CopyFrom(
        onnx.helper.make_node("DynamicQuantizeMatMul", inputs, projection.output, domain=MICROSOFT)
    )
    return graph


def _landmarks_graph() -> onnx.GraphProto:
    weights: dict[str, NDArray[Any]] = {
        "head.steps": np.zeros((WIDTH, LANDMARKS), np.int8),
        "head.scale": np.zeros(LANDMARKS, np.float32),
    }
    product = onnx.helper.make_node(
        "DynamicQuantizeMatMul", ["direction", *weights], ["cosines"], domain=MICROSOFT
    )
    direction, cosines = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, size])
        for name, size in (("direction", WIDTH), ("cosines", LANDMARKS))
    )
    tensors = [onnx.numpy_helper.from_array(tensor, name) for name, tensor in weights.items()]
    return onnx.helper.make_graph([product], "landmarks", [direction], [cosines], tensors)


def _write_product_graph() -> None:
    graph, inputs = Graph(), dict.fromkeys(("rows", "matrix"), (np.float32, [None, None]))
    model = graph.finished(inputs, product=graph.node("Gemm", *inputs, transB=1))
    inspector.GRAPH.write_bytes(model.SerializeToString())


def _write_without_weights(graph: onnx.GraphProto, target: Path) -> None:
    for tensor in graph.initializer:
        if tensor.name.startswith("head."):
            onnx.external_data_helper.set_external_data(tensor, "head.safetensors")
            tensor.ClearField("raw_data")
    graph.ClearField("value_info")
    opsets = [onnx.helper.make_opsetid("", OPSET), onnx.helper.make_opsetid(MICROSOFT, 1)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)
    target.write_bytes(model.SerializeToString())


def main() -> None:
    _write_without_weights(_graph(_CrossQuery(), cls_rows=("options", WIDTH)), QUERY_GRAPH)
    logits = _graph(_CrossLogits(), rows=("tokens", WIDTH), queries=("options", WIDTH))
    _write_without_weights(_with_int8_projection(deepcopy(logits)), LOGITS_GRAPHS["int8"])
    _write_without_weights(logits, LOGITS_GRAPHS["fp32"])
    members = ("options", "items")
    rows = {"rows": ("items", WIDTH), "option_rows": ("options", WIDTH)}
    _write_without_weights(_graph(_FactsLayout(), **rows, members=members), LAYOUT_GRAPH)
    inputs: dict[str, tuple[str | int, ...]] = {
        "words": ("items", INNER),
        "owns": ("items", "numbers"),
        "vectors": ("numbers", INNER),
        "members": members,
        "pooling": (1, "items"),
        "linked": ("options", INNER),
        "bias": (ATTENTION_HEADS, *members),
    }
    _write_without_weights(_graph(_FactsLogits(memory=False), **inputs), LOGITS_GRAPH)
    with_memory = _graph(_FactsLogits(memory=True), **inputs, state=(1, INNER))
    _write_without_weights(with_memory, MEMORY_GRAPH)
    _write_without_weights(_landmarks_graph(), GRAPH)
    _write_product_graph()
    write_stock_graph()
    write_backbone_graphs()


if __name__ == "__main__":
    main()
