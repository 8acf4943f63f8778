"""Answers stored with a bundle, to prove at load that this CPU and back end compute the same.

The encoder and the head answer apart. int8 rounds differently on each CPU, and a head can magnify
that into any probability, so no tolerance on whole decisions is both safe and able to fail.
"""

import math

import numpy as np

from edge_decide.encoder import WIDTH
from edge_decide.errors import ModelError
from edge_decide.heads import Head
from edge_decide.heads.text import TextHead
from edge_decide.model import Model


def check(model: Model, precision: str) -> None:
    known = model.manifest.known_answers
    for similarity in known.similarities:
        found = _cosine(model, similarity.texts)
        if not abs(found - similarity.cosine) <= known.cosine_tolerance:
            remedy = "If int8 saturates on this CPU, use `--backend onnx-fp32`"
            raise _failure("encoder", found, similarity.cosine, remedy)
    tolerance = known.logit_tolerance
    for found, expected in zip(logits(model.head), known.logits.get(precision, ()), strict=False):
        if not math.isclose(found, expected, rel_tol=tolerance, abs_tol=tolerance):
            raise _failure("head", found, expected, "Export or train the bundle again")


def logits(head: Head) -> tuple[float, ...]:
    """A head's answers on made-up rows. The rows are part of the bundle format."""
    rows = (np.sin(np.arange(8 * WIDTH) ** 1.5) / 2).reshape(8, WIDTH).astype(np.float32)
    options = np.array([head.option_vector([rows[first:]]) for first in range(3)])
    return tuple(head.logits(head.situation_vectors([rows[3:]]), options).tolist())


def _cosine(model: Model, texts: tuple[str, str]) -> float:
    first, second = (
        TextHead().situation_vectors([model.encoder.encode(model.tokenizer.span([text]), 0)])
        for text in texts
    )
    return float(first.dot(second))


def _failure(part: str, found: float, expected: float, remedy: str) -> ModelError:
    return ModelError(
        "bundle_mismatch",
        f"the {part} fails a known answer: it gives {found:.3f}, not {expected:.3f}. {remedy}",
    )
