"""The backbones' graphs, over their published weights as they are: `make graphs`.

Each takes `pixels`. It gives `rows`, with one for each cell of the picture, and a `summary`.
"""

import numpy as np
import onnx
from safetensors.numpy import load_file

from edge_decide.encoders.picture import CELL
from edge_decide_models.backbones.stock import BACKBONES, Backbone
from edge_decide_models.encoders.graph import MICROSOFT, Declared, Graph

_MEAN, _DEVIATION = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
_PIXELS: dict[str, Declared] = {"pixels": (np.uint8, [1, "height", "width", 3])}


class _Borrowing(Graph):
    """It names the published tensors, and holds none of them."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.tensors = load_file(backbone.fetch())

    def weight(self, name: str) -> str:
        self.constant(self.tensors[name], name)
        onnx.external_data_helper.set_external_data(self._constants[-1], "published")
        self._constants[-1].ClearField("raw_data")
        return name

    def picture(self) -> str:
        shape = 3, 1, 1
        planes = self.cast(self.node("Transpose", "pixels", perm=[0, 3, 1, 2]))
        centred = self.node("Sub", planes, self.floats(_MEAN.reshape(shape)))
        return self.node("Mul", centred, self.floats(1 / _DEVIATION.reshape(shape)))

    def as_rows(self, planes: str) -> str:
        return self.node("Transpose", self.reshaped(planes, 0, 0, -1), perm=[0, 2, 1])


class MobileNet(_Borrowing):
    """MobileNetV3-Small. It stays in fp32: see docs/methods.md."""

    _BLOCKS = ("0.0", "1.0", "1.1", "2.0", "2.1", "2.2", "3.0", "3.1", "4.0", "4.1", "4.2")
    _HALVING = ("0.0", "1.0", "2.0", "4.0")
    _SUMMARIZED = ("1.1", "2.2", "3.1", "4.0", "4.2")
    """The early layers keep the colours and textures that the last ones have dropped."""

    def model(self) -> onnx.ModelProto:
        planes = self._hard_swish(self._normed(self.picture(), "conv_stem", "bn1", 2))
        outputs, means = {}, []
        for block in self._BLOCKS:
            planes, mean = self._block(planes, block)
            outputs[block] = planes
            means += [mean] * (block in self._SUMMARIZED)
        planes = self._hard_swish(self._normed(planes, "blocks.5.0.conv", "blocks.5.0.bn1"))
        means.append(self.node("GlobalAveragePool", planes))
        means.append(self._hard_swish(self._biased(means[-1], "conv_head")))
        summary = self.reshaped(self.node("Concat", *means, axis=1), 1, -1)
        # A root keeps a few large features from outweighing the rest.
        roots = self.node("Sqrt", self.node("Abs", summary))
        fine = self.node("SpaceToDepth", outputs["1.1"], blocksize=2)
        cells = self.node("Concat", fine, outputs["2.2"], outputs["3.1"], axis=1)
        summary = self.node("Mul", self.node("Sign", summary), roots)
        return self.finished(_PIXELS, rows=self.as_rows(cells), summary=summary)

    def _block(self, given: str, block: str) -> tuple[str, str]:
        """With the mean of each of its widest planes."""
        at, stride = f"blocks.{block}", 1 + (block in self._HALVING)
        activate = self._hard_swish if block >= "2" else lambda planes: self.node("Relu", planes)
        convolutions = (
            ["conv_dw", "conv_pw"] if block == "0.0" else ["conv_pw", "conv_dw", "conv_pwl"]
        )
        planes = given
        for number, name in enumerate(convolutions[:-1], 1):
            step = stride if name == "conv_dw" else 1
            planes = activate(self._normed(planes, f"{at}.{name}", f"{at}.bn{number}", step))
        mean = self.node("GlobalAveragePool", planes)
        if f"{at}.se.conv_reduce.weight" in self.tensors:
            squeezed = self.node("Relu", self._biased(mean, f"{at}.se.conv_reduce"))
            gates = self._gate(self._biased(squeezed, f"{at}.se.conv_expand"))
            planes = self.node("Mul", planes, gates)
        planes = self._normed(planes, f"{at}.{convolutions[-1]}", f"{at}.bn{len(convolutions)}")
        return planes if block.endswith("0") else self.node("Add", planes, given), mean

    def _normed(self, planes: str, name: str, norm: str, stride: int = 1) -> str:
        count, inputs, side, _ = self.tensors[f"{name}.weight"].shape
        planes = self.node(
            "Conv",
            planes,
            self.weight(f"{name}.weight"),
            group=count if inputs == 1 else 1,
            strides=[stride] * 2,
            pads=[side // 2] * 4,
        )
        parts = ("weight", "bias", "running_mean", "running_var")
        return self.node("BatchNormalization", planes, *[self.weight(f"{norm}.{p}") for p in parts])

    def _biased(self, planes: str, name: str) -> str:
        return self.node("Conv", planes, self.weight(f"{name}.weight"), self.weight(f"{name}.bias"))

    def _gate(self, planes: str) -> str:
        return self.node("HardSigmoid", planes, alpha=1 / 6)

    def _hard_swish(self, planes: str) -> str:
        return self.node("Mul", planes, self._gate(planes))


class Dino(_Borrowing):
    """DINOv2-Small, with its products in int8. ONNX Runtime rounds the weights as it loads."""

    _LAYERS, _HEADS, _WIDTH, _PATCH, _PLACES = 12, 6, 384, 14, 37
    _LAYER_OF_CELLS = 3

    def model(self) -> onnx.ModelProto:
        rows = cells = self._embedded()
        for layer in range(self._LAYERS):
            at = f"encoder.layer.{layer}"
            heard = self._attention(self._norm(rows, f"{at}.norm1"), f"{at}.attention")
            rows = self._added(rows, heard, f"{at}.layer_scale1")
            inner = self._linear(self._norm(rows, f"{at}.norm2"), f"{at}.mlp.fc1")
            update = self._linear(self.node("Gelu", inner, domain=MICROSOFT), f"{at}.mlp.fc2")
            rows = self._added(rows, update, f"{at}.layer_scale2")
            cells = rows if layer == self._LAYER_OF_CELLS else cells
        rows = self._norm(rows, "layernorm")
        first = self.node("Gather", rows, self.constant(np.int64(0)), axis=1)
        mean = self.node("ReduceMean", self._patches(rows), axes=[1], keepdims=0)
        summary = self.node("Concat", first, mean, axis=1)
        return self.finished(_PIXELS, rows=self._patches(cells), summary=summary)

    def _embedded(self) -> str:
        """The picture is shrunk, so that one patch is one cell."""
        cells = self.node("Div", self.node("Shape", "pixels", start=1, end=3), self.integers(CELL))
        sides = self.node("Mul", cells, self.integers(self._PATCH))
        planes = self._resized(self.picture(), 3, sides, "linear")
        kernel, bias = (
            self.weight(f"embeddings.patch_embeddings.projection.{part}")
            for part in ("weight", "bias")
        )
        patches = self.node("Conv", planes, kernel, bias, strides=[self._PATCH] * 2)
        places = self.weight("embeddings.position_embeddings")
        grid = self.node("Transpose", self._patches(places), perm=[0, 2, 1])
        grid = self.reshaped(grid, 1, self._WIDTH, self._PLACES, self._PLACES)
        patches = self.node("Add", patches, self._resized(grid, self._WIDTH, cells, "cubic"))
        own = self.node("Gather", places, self.integers(0), axis=1)
        first = self.node("Add", self.weight("embeddings.cls_token"), own)
        return self.node("Concat", first, self.as_rows(patches), axis=1)

    def _resized(self, planes: str, count: int, sides: str, mode: str) -> str:
        shape = self.node("Concat", self.integers(1, count), sides, axis=0)
        return self.node("Resize", planes, "", "", shape, mode=mode)

    def _patches(self, rows: str) -> str:
        return self.node("Slice", rows, *map(self.integers, (1, 2**31, 1)))

    def _attention(self, rows: str, at: str) -> str:
        parts = (self._linear(rows, f"{at}.attention.{name}") for name in ("query", "key", "value"))
        heard = self.node("MultiHeadAttention", *parts, num_heads=self._HEADS, domain=MICROSOFT)
        return self._linear(heard, f"{at}.output.dense")

    def _added(self, rows: str, update: str, name: str) -> str:
        return self.node("Add", rows, self.node("Mul", update, self.weight(f"{name}.lambda1")))

    def _norm(self, rows: str, name: str) -> str:
        gain, bias = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        return self.node("LayerNormalization", rows, gain, bias, epsilon=1e-6)

    def _linear(self, rows: str, name: str) -> str:
        """As `quantized` would round them."""
        matrix = self.node("Transpose", self.weight(f"{name}.weight"))
        largest = self.node("ReduceMax", self.node("Abs", matrix), axes=[0], keepdims=0)
        scales = self.node("Div", largest, self.floats(63))
        steps = self.cast(self.node("Round", self.node("Div", matrix, scales)), np.int8)
        product = self.scaled_int8_product(rows, steps, scales)
        return self.node("Add", product, self.weight(f"{name}.bias"))


def write_backbone_graphs() -> None:
    small, large = BACKBONES["small"], BACKBONES["large"]
    small.graph.write_bytes(MobileNet(small).model().SerializeToString())
    large.graph.write_bytes(Dino(large).model().SerializeToString())
