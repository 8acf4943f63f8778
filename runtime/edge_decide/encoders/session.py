"""The one place where ONNX Runtime is imported and set up."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_decide.encoders.offline_cores import hide_offline_cores
from edge_decide.errors import ModelError
from edge_decide.vectors import Floats

Providers = dict[str, dict[str, str]]
"""ONNX Runtime's execution providers in order of preference, each with its options."""

# Read at import by ONNX Runtime, which otherwise sends telemetry from Linux.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def quantized(matrix: Floats) -> tuple[NDArray[np.int8], Floats]:
    """A matrix for `DynamicQuantizeMatMul`: its steps, transposed, and each row's scale."""
    # Seven bits, because eight can saturate on x86 without VNNI.
    scale = np.maximum(np.abs(matrix).max(axis=1) / 63, 1e-20, dtype=np.float32)
    return (matrix.T / scale).round().astype(np.int8, order="C"), scale


def runtime() -> Any:
    hide_offline_cores()
    if sys.maxsize < 2**32:
        advice = "Serve a model that was trained with --no-encoder, or install a 64-bit system"
        raise ModelError("no_backend", f"the encoder does not run on a 32-bit system. {advice}")
    import onnxruntime  # late, so that a host client never loads it

    onnxruntime.disable_telemetry_events()  # in case the host program imported it first
    return onnxruntime


def save_folded(
    graph: Path, weights: Mapping[str, NDArray[Any]], sizes: Mapping[str, int], target: Path
) -> None:
    """With its weights and sizes in it, and all that follows from them worked out. For any CPU."""
    onnxruntime = runtime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target)
    values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, weights.values()))
    options.add_external_initializers(list(weights), values)
    for name, size in sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class OnnxSession:
    """Threads may share one, and it releases the GIL while it runs."""

    def __init__(
        self,
        graph: Path | bytes,
        threads: int = 1,
        weights: Mapping[str, NDArray[Any]] | None = None,
        keep_memory: bool = False,
        providers: Providers | None = None,
        folder: Path | None = None,
    ) -> None:
        """`weights` are the tensors that the graph lacks. Any others are in a file in `folder`.

        `keep_memory` holds on to what the largest input needed: for inputs of bounded size.
        Each of the `providers` must load, or it does not start.
        """
        onnxruntime = runtime()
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
        if folder:
            key = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(key, str(folder))
            for name, value in self._weights.items():
                options.add_initializer(name, value)
        elif self._weights:
            options.add_external_initializers(list(self._weights), list(self._weights.values()))
        wanted = providers or {"CPUExecutionProvider": {}}
        self._session = onnxruntime.InferenceSession(
            graph, options, list(wanted), list(wanted.values()), enable_fallback=0
        )
        if missing := wanted.keys() - set(self._session.get_providers()):
            raise RuntimeError(f"{missing.pop()} did not load")
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, **inputs: NDArray[Any]) -> Floats:
        """For a graph with one output."""
        output: Floats = self._session.run(self._outputs, inputs)[0]
        return output

    def run_all(self, **inputs: NDArray[Any]) -> list[Floats]:
        outputs: list[Floats] = self._session.run(self._outputs, inputs)
        return outputs
