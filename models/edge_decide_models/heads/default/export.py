"""The tuned reader as one ONNX file, with its matrices in eight bits."""

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from edge_decide_models.heads.default.network import Network
from edge_decide_models.networks.onnx_export import to_onnx

_BLOCK = 128
_SMALLEST_MATRIX = 100_000


def exported(network: Network) -> onnx.ModelProto:
    sizes = {0: torch.export.Dim("pairs"), 1: torch.export.Dim("length")}
    model = to_onnx(
        network, {"tokens": torch.ones(3, 7, dtype=torch.long)}, dynamic_shapes=(sizes,)
    )
    graph = model.graph
    tensors = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    nodes, halved = [], []
    for node in graph.node:
        name = node.input[-1] if node.op_type == "MatMul" else ""
        is_matrix = name in tensors and tensors[name].size >= _SMALLEST_MATRIX
        nodes.append(_in_blocks(node, tensors) if is_matrix else node)
        halved += [nodes[-1].input[-1]] * (name in tensors)
    for name in halved:  # the scales, and the tables of distances
        tensors[f"{name}.half"] = tensors.pop(name).astype(np.float16)
        nodes.insert(
            0, helper.make_node("Cast", [f"{name}.half"], [name], to=onnx.TensorProto.FLOAT)
        )
    stored = [numpy_helper.from_array(tensor, name) for name, tensor in tensors.items()]
    graph = helper.make_graph(nodes, "reader", graph.input, graph.output, stored)
    imports = [*model.opset_import, helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=imports, ir_version=model.ir_version)


def _in_blocks(node: onnx.NodeProto, tensors: dict[str, np.ndarray]) -> onnx.NodeProto:
    """Its input is then scaled by blocks too. DeBERTa's outliers would swamp a single scale."""
    name = node.input[1]
    depth, width = tensors[name].shape
    blocks = tensors[name].T.reshape(width, -1, _BLOCK)
    scales = np.abs(blocks).max(axis=2, keepdims=True) / 127
    tensors[name] = ((blocks / scales).round() + 128).astype(np.uint8)
    tensors[f"{name}.scales"] = scales[..., 0]
    return helper.make_node(
        "MatMulNBits",
        [*node.input, f"{name}.scales"],
        node.output,
        domain="com.microsoft",
        K=depth,
        N=width,
        bits=8,
        block_size=_BLOCK,
        accuracy_level=4,
    )
