"""The backbones that `train` can use, pinned by hash."""

from dataclasses import dataclass
from pathlib import Path

from safetensors.numpy import load_file

from edge_decide.bundles import stock
from edge_decide.encoders.picture import Vision
from edge_decide.encoders.session import save_folded
from edge_decide.files import File, renamed_by_hash
from edge_decide.inputs.pictures import Size


@dataclass(frozen=True)
class Backbone:
    repository: str
    revision: str
    sha256: str
    graph: Path
    precision: str
    most_views: int
    """Of each training picture. A slow backbone gets fewer."""

    def fetch(self) -> Path:
        file = File.named_by_hash("backbone", ".safetensors", self.sha256)
        return stock.fetch_from(self.repository, self.revision, "model.safetensors", file)

    def write(self, size: Size, folder: Path) -> Vision:
        """As a reader for pictures of one size."""
        graph, path = self.graph.read_bytes(), folder / "backbone"
        used = {name: x for name, x in load_file(self.fetch()).items() if name.encode() in graph}
        save_folded(self.graph, used, dict(zip(("width", "height"), size, strict=True)), path)
        file = renamed_by_hash(path, ".onnx")
        return Vision(*size, file, self.precision, backbone=self.repository)


BACKBONES = {
    "small": Backbone(
        "timm/mobilenetv3_small_100.lamb_in1k",
        "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
        "46d2c063b18125884c48937afa4c49e18128869e52e8db96df48bf0a4d7ff697",
        Path(__file__).with_name("mobilenet.onnx"),
        "fp32",
        8,
    ),
    "large": Backbone(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        Path(__file__).with_name("dinov2.onnx"),
        "int8",
        4,
    ),
}
