"""The published layout: the situation and every option, encoded in fp32 on every call."""

from collections.abc import Sequence

import numpy as np

from edge_decide import stock
from edge_decide.encoder import FLOAT_BACKEND
from edge_decide.heads.cross import OPTION_TOKEN_TYPE
from edge_decide.onnx_session import Session
from edge_decide.spans import TokenLimits, windows_of
from edge_decide.tokenizer import Tokenizer, Tokens


class Baseline:
    """Generous to it: the options go in one batch, and its head is not timed."""

    def __init__(self, tokenizer: Tokenizer, threads: int) -> None:
        self._tokenizer = tokenizer
        self._session = Session(
            stock.fetch(stock.ENCODERS[FLOAT_BACKEND]), threads, keep_memory=True
        )

    def encode(self, situation: str, options: Sequence[str], instructions: str) -> None:
        self._encode_batch(windows_of(self._tokenizer.span([situation]), TokenLimits()), 0)
        spans = [self._tokenizer.span((instructions, option)) for option in options]
        self._encode_batch(spans, OPTION_TOKEN_TYPE)

    def _encode_batch(self, spans: Sequence[Tokens], token_type: int) -> None:
        longest = max(map(len, spans))
        ids = np.array([span + [0] * (longest - len(span)) for span in spans], np.int64)
        self._session.run(
            input_ids=ids,
            attention_mask=(ids != 0).astype(np.int64),
            token_type_ids=np.full_like(ids, token_type),
        )
