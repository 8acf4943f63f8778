"""The frozen encoder: tokens in, one row per token out."""

from pathlib import Path
from typing import Protocol

import numpy as np

from edge_decide.onnx_session import Floats, Session
from edge_decide.tokenizer import Tokens

WIDTH = 384
DEFAULT_BACKEND = "onnx-int8"
FLOAT_BACKEND = "onnx-fp32"
BACKENDS = (DEFAULT_BACKEND, FLOAT_BACKEND)


class Encoder(Protocol):
    def encode(self, tokens: Tokens, token_type: int) -> Floats: ...


class OnnxEncoder:
    def __init__(self, graph: Path, threads: int) -> None:
        self._session = Session(graph, threads)

    def encode(self, tokens: Tokens, token_type: int) -> Floats:
        # Alone and unpadded: dynamic int8 takes its scale from the whole batch, so batch mates
        # would move each other's rows.
        ids = np.array([tokens], np.int64)
        rows: Floats = self._session.run(
            input_ids=ids,
            attention_mask=np.ones(ids.shape, np.int64),
            token_type_ids=np.full(ids.shape, token_type, np.int64),
        )[0]
        return rows
