"""The frozen encoder: tokens in, one row per token out."""

from pathlib import Path
from typing import Protocol

import numpy as np

from edge_decide.onnx_session import Floats, Session
from edge_decide.tokenizer import Tokens

WIDTH = 384
POSITIONS = 512
DEFAULT_BACKEND = "onnx-int8"
FLOAT_BACKEND = "onnx-fp32"
BACKENDS = {DEFAULT_BACKEND: "int8", FLOAT_BACKEND: "fp32"}
"""Each with its precision."""

_ZEROS_AND_ONES = [np.full((1, POSITIONS), value, np.int64) for value in (0, 1)]


class Encoder(Protocol):
    def encode(self, tokens: Tokens, token_type: int) -> Floats: ...


class OnnxEncoder:
    def __init__(self, graph: Path, threads: int) -> None:
        self._session = Session(graph, threads, keep_memory=True)

    def encode(self, tokens: Tokens, token_type: int) -> Floats:
        # Alone and unpadded: dynamic int8 takes its scale from the whole batch, so batch mates
        # would move each other's rows.
        rows: Floats = self._session.run(
            input_ids=np.array([tokens], np.int64),
            attention_mask=_ZEROS_AND_ONES[1][:, : len(tokens)],
            token_type_ids=_ZEROS_AND_ONES[token_type][:, : len(tokens)],
        )[0]
        return rows
