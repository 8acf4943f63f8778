"""The one place where ONNX Runtime is imported and set up."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# Read at import by ONNX Runtime, which otherwise sends telemetry from Linux.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def quantized(matrix: Floats) -> tuple[NDArray[np.int8], Floats]:
    """A matrix for `DynamicQuantizeMatMul`: its steps, transposed, and each row's scale."""
    # Seven bits, because eight can saturate on x86 without VNNI.
    scale = np.maximum(np.abs(matrix).max(axis=1) / 63, 1e-20, dtype=np.float32)
    return (matrix.T / scale).round().astype(np.int8, order="C"), scale


class Session:
    """A graph with one output. Threads may share it, and it releases the GIL while it runs."""

    def __init__(
        self,
        graph: Path,
        threads: int = 1,
        weights: Mapping[str, NDArray[Any]] | None = None,
        keep_memory: bool = False,
    ) -> None:
        """`keep_memory` holds on to what the largest input needed: for inputs of bounded size."""
        import onnxruntime  # late, so that a host client never loads it

        onnxruntime.disable_telemetry_events()  # in case the host program imported it first
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_cpu_mem_arena = keep_memory
        options.enable_mem_pattern = False  # it would keep a plan for every length of input
        # The session borrows these buffers, so they live as long as it does.
        self._weights = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(tensor)
            for name, tensor in (weights or {}).items()
        }
        if self._weights:
            options.add_external_initializers(list(self._weights), list(self._weights.values()))
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._outputs = [self._session.get_outputs()[0].name]

    def run(self, **inputs: NDArray[Any]) -> Floats:
        output: Floats = self._session.run(self._outputs, inputs)[0]
        return output
