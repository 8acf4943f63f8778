"""Write the runtime's `cross` graphs from the torch module: `make graphs`."""

from copy import deepcopy
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from edge_decide.encoder import WIDTH
from edge_decide.heads import cross
from edge_decide_models.cross_head import CrossHead

_OPSET = 18
_MICROSOFT = "com.microsoft"


class _Query(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.head = CrossHead()

    def forward(self, cls_rows: Tensor) -> Tensor:
        return self.head.query(cls_rows)


class _Logits(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.head = CrossHead()

    def forward(self, rows: Tensor, queries: Tensor) -> Tensor:
        return self.head.logits(rows, queries)


def _graph(module: nn.Module, inputs: list[str]) -> onnx.GraphProto:
    for parameter in module.parameters():
        nn.init.normal_(parameter)  # the exporter would fold away ones and zeros
    program = torch.onnx.export(
        module.eval(),
        tuple(torch.zeros(5 + index, WIDTH) for index in range(len(inputs))),
        dynamic_shapes={name: {0: f"{name}_count"} for name in inputs},
        opset_version=_OPSET,
        verbose=False,
    )
    assert program is not None
    graph: onnx.GraphProto = program.model_proto.graph
    return graph


def _with_int8_projection(graph: onnx.GraphProto) -> onnx.GraphProto:
    [projection] = [node for node in graph.node if "head.wkv.weight" in node.input]
    [weight] = [tensor for tensor in graph.initializer if tensor.name == "head.wkv.weight"]
    quantized = cross.quantized(onnx.numpy_helper.to_array(weight))
    graph.initializer.remove(weight)
    graph.initializer.extend(onnx.numpy_helper.from_array(t, name) for name, t in quantized.items())
    inputs = ["rows", *quantized, "", "head.wkv.bias"]  # the blank is the zero point
    projection.CopyFrom(
        onnx.helper.make_node("DynamicQuantizeMatMul", inputs, projection.output, domain=_MICROSOFT)
    )
    return graph


def _write_without_weights(graph: onnx.GraphProto, target: Path) -> None:
    for tensor in graph.initializer:
        if tensor.name.startswith("head."):
            onnx.external_data_helper.set_external_data(tensor, "head.safetensors")
            tensor.ClearField("raw_data")
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")  # stack traces
    graph.ClearField("value_info")
    opsets = [onnx.helper.make_opsetid("", _OPSET), onnx.helper.make_opsetid(_MICROSOFT, 1)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)
    target.write_bytes(model.SerializeToString())


def main() -> None:
    _write_without_weights(_graph(_Query(), ["cls_rows"]), cross.QUERY_GRAPH)
    logits = _graph(_Logits(), ["rows", "queries"])
    _write_without_weights(_with_int8_projection(deepcopy(logits)), cross.LOGITS_GRAPHS["int8"])
    _write_without_weights(logits, cross.LOGITS_GRAPHS["fp32"])


if __name__ == "__main__":
    main()
