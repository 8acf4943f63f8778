"""What runs an encoder's file. One that is asked for and cannot run is an error."""

import shutil
import tempfile
from pathlib import Path

from edge_decide.bundles import stock
from edge_decide.encoders import gpu
from edge_decide.encoders.base import DEFAULT_BACKEND, GPU_BACKENDS, LITE_BACKEND, Encoder
from edge_decide.encoders.litert import LiteEncoder
from edge_decide.encoders.onnx import OnnxEncoder
from edge_decide.encoders.session import OnnxSession
from edge_decide.files import File


def open_encoder(backend: str, file: File, path: Path, threads: int) -> Encoder:
    if backend == LITE_BACKEND:
        return LiteEncoder(path, threads)
    if backend in GPU_BACKENDS:
        return OnnxEncoder(gpu.session(backend, path, file.sha256))
    if file.sha256 == stock.ENCODERS[DEFAULT_BACKEND].sha256:
        return OnnxEncoder(_tuned_session(path.resolve(), threads))
    return OnnxEncoder(OnnxSession(path, threads, keep_memory=True))


def _tuned_session(weights: Path, threads: int) -> OnnxSession:
    name = stock.ENCODERS[DEFAULT_BACKEND].name
    if weights.name == name:
        # Left mapped as the rest is until it is packed, a rare word would wait for the SD card.
        held = {stock.WORD_TABLE: stock.word_vectors(weights)}
        graph = stock.TUNED_GRAPH.read_bytes()
        return OnnxSession(graph, threads, held, keep_memory=True, folder=weights.parent)
    # The graph knows its weights by that name, and ONNX Runtime follows no link to them.
    with tempfile.TemporaryDirectory() as folder:
        return _tuned_session(shutil.copyfile(weights, Path(folder, name)), threads)
