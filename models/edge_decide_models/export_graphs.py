"""Write the runtime's `cross` graphs from the torch module: `make graphs`."""

from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from edge_decide.encoder import WIDTH
from edge_decide.heads import cross
from edge_decide_models.cross_head import CrossHead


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


def _export(module: nn.Module, inputs: list[str], target: Path) -> None:
    for parameter in module.parameters():
        nn.init.normal_(parameter)  # the exporter would fold away ones and zeros
    program = torch.onnx.export(
        module.eval(),
        tuple(torch.zeros(5 + index, WIDTH) for index in range(len(inputs))),
        dynamic_shapes={name: {0: f"{name}_count"} for name in inputs},
        opset_version=18,
        verbose=False,
    )
    assert program is not None
    graph = program.model_proto.graph
    for tensor in graph.initializer:
        if tensor.name in cross.SHAPES:
            onnx.external_data_helper.set_external_data(tensor, "head.safetensors")
            tensor.ClearField("raw_data")
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")  # stack traces
    graph.ClearField("value_info")
    opsets = [onnx.helper.make_opsetid("", 18)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)
    target.write_bytes(model.SerializeToString())


if __name__ == "__main__":
    _export(_Query(), ["cls_rows"], cross.QUERY_GRAPH)
    _export(_Logits(), ["rows", "queries"], cross.LOGITS_GRAPH)
