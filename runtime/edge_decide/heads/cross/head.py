"""The `cross` head: the published option head, where each option attends to the situation.

Its mathematics is written once, in `edge_decide_models.heads.cross.network`, and exported to the
graphs beside this file. They hold no weights; those come from the head file.
"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from msgspec import Struct
from numpy.typing import NDArray

from edge_decide.abstention.evidence import Scores
from edge_decide.device import heap
from edge_decide.encoders.base import WIDTH
from edge_decide.encoders.session import OnnxSession, quantized
from edge_decide.encoders.spans import Span, Wording, option_text
from edge_decide.encoders.tokenizer import Tokens
from edge_decide.errors import ModelError, quoted
from edge_decide.heads.base import Head, HeadParts, made_up_rows
from edge_decide.heads.span_scorer import SpanScorer
from edge_decide.request.menu import Menu
from edge_decide.request.request import Option
from edge_decide.vectors import Floats, direction

QUERY_GRAPH = Path(__file__).with_name("cross_query.onnx")
LOGITS_GRAPHS = {
    "fp32": Path(__file__).with_name("cross_logits_fp32.onnx"),
    "int8": Path(__file__).with_name("cross_logits_int8.onnx"),
}
OPTION_TOKEN_TYPE = 1

SHAPES = {
    "head.wq.weight": [WIDTH, WIDTH],
    "head.wq.bias": [WIDTH],
    "head.wkv.weight": [2 * WIDTH, WIDTH],
    "head.wkv.bias": [2 * WIDTH],
    "head.ln.weight": [WIDTH],
    "head.ln.bias": [WIDTH],
    "head.score.weight": [1, WIDTH],
    "head.score.bias": [1],
}

# Attention keeps 12 numbers per pair of an option and a row. This many pairs are 12 MiB.
_PAIRS_AT_ONCE = 256 * 1024
_MANY_ROWS = 512


class _Queries(Struct, frozen=True):
    queries: Floats
    untrained: tuple[str, ...]
    is_yesno: bool

    @property
    def nbytes(self) -> int:
        return self.queries.nbytes


class CrossHead:
    option_token_type = OPTION_TOKEN_TYPE

    def __init__(self, parts: HeadParts) -> None:
        assert parts.weights
        assert parts.text
        self._topics, self._learned = parts.topics, frozenset(parts.learned)
        weights, precision = read_weights(parts.weights, parts.text.base), parts.precision
        query = {name: tensor for name, tensor in weights.items() if name.startswith("head.wq.")}
        rest = {name: tensor for name, tensor in weights.items() if name not in query}
        if precision == "int8":
            rest |= int8_projection(rest.pop("head.wkv.weight"))
        self._query = OnnxSession(QUERY_GRAPH, weights=query)
        self._logits = OnnxSession(LOGITS_GRAPHS[precision], weights=rest)

    def wordings(self, menu: Menu) -> list[Wording]:
        return wordings(menu)

    def read_option(self, wording: Wording, tokens: list[Tokens], rows: list[Floats]) -> Floats:
        query: Floats = self._query.run(cls_rows=rows[0][:1])[0].copy()
        return query

    def read_menu(self, menu: Menu, options: list[Floats]) -> _Queries:
        untrained = menu.untrained(self._learned) if self._learned else ()
        return _Queries(np.array(options), untrained, menu.type == "yesno")

    def read_situation(self, text: str, windows: list[Tokens], rows: Iterable[Floats]) -> Floats:
        # Copies, because the encoder never gives back the memory that its own rows take.
        return _joined([window.copy() for window in rows])

    def score(self, situation: Floats, menu: _Queries) -> Scores:
        logits: list[float] = self.logits(situation, menu.queries).tolist()
        return Scores(
            logits,
            fit=None if menu.is_yesno else max(logits),
            familiarity=self._topics.familiarity(direction([situation])) if self._topics else None,
            untrained=menu.untrained,
        )

    def known_logits(self) -> tuple[float, ...]:
        rows = made_up_rows()
        queries = np.array([self.read_option((), [], [rows[first:]]) for first in range(3)])
        return tuple(self.logits(rows[3:], queries).tolist())

    def logits(self, situation: Floats, options: Floats) -> Floats:
        step = max(1, _PAIRS_AT_ONCE // len(situation))
        parts = []
        for start in range(0, len(options), step):
            parts.append(self._logits.run(rows=situation, queries=options[start : start + step]))
            if len(options) > step or len(situation) > _MANY_ROWS:
                heap.release_free_memory()
        return _joined(parts)


HEAD = Head(lambda parts: SpanScorer(CrossHead(parts), parts))


def int8_projection(wkv: Floats) -> dict[str, NDArray[Any]]:
    """The projection to keys and values is most of the head's work, so it follows the encoder."""
    steps, scale = quantized(wkv)
    return {"head.wkv.int8": steps, "head.wkv.scale": scale}


def _joined(parts: list[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)  # the usual case needs no copy


def wordings(menu: Menu) -> list[Wording]:
    if menu.type == "yesno":
        return [((menu.instructions,),)]
    return [(_span(menu.instructions, option),) for option in menu.options]


def _span(instructions: str, option: Option) -> Span:
    span = (instructions, option_text(option))
    return (*span, option.description) if option.description else span


def read_weights(path: Path, base: str) -> dict[str, Floats]:
    """Read a head file in the published format, made for the encoder named `base`."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            _check_base(path, file.metadata() or {}, base)
            present = file.keys()
            for name, shape in SHAPES.items():
                if name not in present or file.get_slice(name).get_shape() != shape:
                    raise ModelError(
                        "bundle_mismatch",
                        f"{path} has no tensor {name} of shape {shape}. "
                        f"Give a bundle's folder, or a published head for {base}",
                    )
            weights = {name: file.get_tensor(name).astype(np.float32) for name in SHAPES}
    except (OSError, ValueError, TypeError, safetensors.SafetensorError) as error:
        raise ModelError(
            "bad_bundle",
            f"{path} is not a readable head file ({error}). "
            "Give a bundle's folder, a pack, or a whole .safetensors file",
        ) from None
    if not all(np.isfinite(tensor).all() for tensor in weights.values()):
        raise ModelError("bad_bundle", f"{path} holds NaN or infinite weights. Train it again")
    return weights


def _check_base(path: Path, metadata: Mapping[str, str], base: str) -> None:
    match json.loads(metadata.get("brain.card", "{}")):
        case {"adapter": {"base": str(named)}}:
            pass
        case _:
            named = metadata.get("base_model", base)
    if named.rpartition("/")[2] != base.rpartition("/")[2]:
        raise ModelError(
            "bundle_mismatch",
            f"{path} was trained on {quoted(named)}. Give a head that was trained on {base}",
        )
