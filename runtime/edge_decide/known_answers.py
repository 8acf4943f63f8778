"""Answers stored with a bundle, to prove at load that this CPU and back end compute the same.

The encoder and the head answer apart. int8 rounds differently on each CPU, and a head can magnify
that into any probability, so no tolerance on whole decisions is both safe and able to fail.
"""

import math

import numpy as np
from msgspec import structs

from edge_decide.encoder import WIDTH
from edge_decide.errors import ModelError
from edge_decide.heads.text import TextHead
from edge_decide.manifest import KnownAnswers
from edge_decide.model import Model


def record(model: Model) -> KnownAnswers:
    """The encoder's answers came with it; the head's are added here."""
    return structs.replace(model.manifest.known_answers, logits=tuple(_logits(model)))


def check(model: Model) -> None:
    known = model.manifest.known_answers
    for similarity in known.similarities:
        found = _cosine(model, similarity.texts)
        if not abs(found - similarity.cosine) <= known.cosine_tolerance:
            remedy = "If int8 saturates on this CPU, use `--backend onnx-fp32`"
            raise _failure("encoder", found, similarity.cosine, remedy)
    tolerance = known.logit_tolerance
    for found, expected in zip(_logits(model), known.logits, strict=False):
        if not math.isclose(found, expected, rel_tol=tolerance, abs_tol=tolerance):
            raise _failure("head", found, expected, "Export or train the bundle again")


def _cosine(model: Model, texts: tuple[str, str]) -> float:
    first, second = (
        TextHead().situation_vectors([model.encoder.encode(model.tokenizer.span([text]), 0)])
        for text in texts
    )
    return float(first.dot(second))


def _logits(model: Model) -> list[float]:
    """On made-up rows. They are part of the bundle format, and must not change."""
    rows = (np.sin(np.arange(8 * WIDTH) ** 1.5) / 2).reshape(8, WIDTH).astype(np.float32)
    options = np.array([model.head.option_vector([rows[first:]]) for first in range(3)])
    logits: list[float] = model.head.logits(
        model.head.situation_vectors([rows[3:]]), options
    ).tolist()
    return logits


def _failure(part: str, found: float, expected: float, remedy: str) -> ModelError:
    return ModelError(
        "bundle_mismatch",
        f"the {part} fails a known answer: it gives {found:.3f}, not {expected:.3f}. {remedy}",
    )
