"""Writing an ONNX graph node by node."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper

MICROSOFT = "com.microsoft"
_OPSET = 17

Declared = tuple[DTypeLike, Sequence[int | str | None]]
"""An input's type and shape. A size that is given by name can vary."""


class Graph:
    """Each method adds to it, and gives the name of the result."""

    def __init__(self, dtype: DTypeLike = np.float32) -> None:
        self._dtype = dtype
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def finished(self, inputs: Mapping[str, Declared], **outputs: str) -> onnx.ModelProto:
        """The outputs are floats."""
        for name, output in outputs.items():
            self._nodes.append(helper.make_node("Cast", [output], [name], to=TensorProto.FLOAT))
        graph = helper.make_graph(
            self._nodes,
            "encoder",
            [
                helper.make_tensor_value_info(name, _code_of(dtype), shape)
                for name, (dtype, shape) in inputs.items()
            ],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"node{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def split(self, whole: str, count: int, axis: int) -> list[str]:
        parts = [f"node{len(self._nodes)}.{index}" for index in range(count)]
        self._nodes.append(helper.make_node("Split", [whole], parts, axis=axis))
        return parts

    def cast(self, value: str, dtype: DTypeLike | None = None) -> str:
        """By default, to the graph's own floats."""
        return self.node("Cast", value, to=_code_of(dtype or self._dtype))

    def reshaped(self, value: str, *shape: int) -> str:
        return self.node("Reshape", value, self.integers(*shape))

    def scaled_int8_product(self, rows: str, steps: str, scales: str) -> str:
        """Each row has a scale of its own, so that none depends on those beside it."""
        largest = self.node("ReduceMax", self.node("Abs", rows), axes=[-1])
        scaled = self.node("Div", rows, self.node("Max", largest, self.floats(1e-9)))
        product = self.node("DynamicQuantizeMatMul", scaled, steps, scales, domain=MICROSOFT)
        return self.node("Mul", product, largest)

    def constant(self, value: ArrayLike, name: str = "") -> str:
        name = name or f"constant{len(self._constants)}"
        self._constants.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def floats(self, value: ArrayLike) -> str:
        return self.constant(np.asarray(value, self._dtype))

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))


def _code_of(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
