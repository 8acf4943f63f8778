"""The tuned reader as one ONNX file, with its matrices in bytes."""

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from edge_decide.encoders.session import quantized
from edge_decide_models.heads.default.network import Network
from edge_decide_models.networks.onnx_export import to_onnx

_SMALLEST_MATRIX = 100_000


def exported(network: Network) -> onnx.ModelProto:
    sizes = {0: torch.export.Dim("pairs"), 1: torch.export.Dim("length")}
    tokens = torch.ones(3, 7, dtype=torch.long)
    return _shrunk(to_onnx(network, {"tokens": tokens}, dynamic_shapes=(sizes,)))


def _shrunk(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = model.graph
    tensors = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    tensors["last_axis"] = np.array([-1])
    nodes = []
    for node in graph.node:
        name = node.input[-1] if node.op_type == "MatMul" else ""
        if name not in tensors:
            nodes.append(node)
        elif tensors[name].size >= _SMALLEST_MATRIX:
            tensors[name], tensors[f"{name}.scales"] = quantized(tensors[name].T)
            nodes += _token_by_token(node)
        else:  # the tables of distances
            tensors[f"{name}.half"] = tensors.pop(name).astype(np.float16)
            nodes += [
                helper.make_node("Cast", [f"{name}.half"], [name], to=onnx.TensorProto.FLOAT),
                node,
            ]
    stored = [numpy_helper.from_array(tensor, name) for name, tensor in tensors.items()]
    graph = helper.make_graph(nodes, "reader", graph.input, graph.output, stored)
    imports = [helper.make_opsetid("com.microsoft", 1), *model.opset_import]
    return helper.make_model(graph, opset_imports=imports, ir_version=model.ir_version)


def _token_by_token(product: onnx.NodeProto) -> list[onnx.NodeProto]:
    """Each token gets its own scale, since DeBERTa's outliers would swamp a shared one."""
    rows, name = product.input
    sizes, largest, scaled, result = (
        f"{name}.{part}" for part in ("sizes", "largest", "scaled", "result")
    )
    inputs = [scaled, name, f"{name}.scales"]
    return [
        helper.make_node("Abs", [rows], [sizes]),
        helper.make_node("ReduceMax", [sizes, "last_axis"], [largest]),
        helper.make_node("Div", [rows, largest], [scaled]),
        helper.make_node("DynamicQuantizeMatMul", inputs, [result], domain="com.microsoft"),
        helper.make_node("Mul", [result, largest], product.output),
    ]
