"""Assembling a bundle from what was learned. `train` and `learn` both end here."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from msgspec import UNSET, UnsetType
from numpy.typing import NDArray

from edge_decide.abstention.thresholds import Calibration
from edge_decide.bundles import loader, stock
from edge_decide.bundles.bundle import Bundle
from edge_decide.bundles.manifest import Manifest, Recipe
from edge_decide.encoders.base import DEFAULT_BACKEND
from edge_decide.encoders.spans import TextEncoder, TokenLimits
from edge_decide.errors import ModelError
from edge_decide.files import File, renamed_by_hash
from edge_decide.heads import head_named
from edge_decide.heads.base import Tensors
from edge_decide.inputs.history import History
from edge_decide.inputs.schema import Schema
from edge_decide.request.menu import Menu
from edge_decide_models.heads.base import Fit
from edge_decide_models.training.calibration import topics_of


def untrained_on(base: str | os.PathLike[str] | None, backend: str | None) -> Bundle:
    """What training starts from: the encoders of the bundle `base`, or else the stock one."""
    if base is None:
        return stock.default_bundle(backend or DEFAULT_BACKEND)
    if not os.path.lexists(base):
        advice = "For published weights, first run `edge-decide model build --base NAME --out DIR`"
        raise ModelError("no_model", f"--base takes a bundle, and there is no {base}. {advice}")
    return stock.untrained_beside(loader.find_bundle(base, backend))


def word_vectors(base: Bundle, *, may_download: bool) -> NDArray[np.uint8] | None:
    file = stock.ENCODERS[DEFAULT_BACKEND]
    path = base.paths.get(file) or (stock.fetch(file) if may_download else None)
    return stock.word_vectors(path) if path else None


def text_encoder(base: Bundle, limits: TokenLimits | None = None) -> TextEncoder:
    text = loader.load(base).given.text
    assert text
    return replace(text, limits=limits or text.limits)


@dataclass(frozen=True)
class Blueprint:
    """All of a bundle that is known before its head is fitted."""

    base: Bundle | None
    """It brings the encoders. None for a model that reads no text."""
    limits: TokenLimits
    head: str
    question: Menu | None
    learned: tuple[str, ...]
    schema: Schema | None
    seed: int
    made: Mapping[str, Any]
    sources: tuple[Path, ...] = ()
    """The files that the model is no more readable than."""
    history: History | None = None
    recipe: Recipe | UnsetType = UNSET

    def bundle(
        self,
        fit: Fit,
        calibration: Calibration,
        negations: Iterable[int],
        precedents: Tensors,
        scratch: Path,
    ) -> Bundle:
        """Its new files stay in `scratch`."""
        head, base = head_named(self.head), self.base and self.base.manifest
        name, known = base.base if base else "", self.base.paths if self.base else {}
        experience = (
            precedents
            | fit.states
            | fit.scenes
            | {
                "topics": topics_of(fit.directions, self.seed),
                "negations": np.array(sorted(negations), np.uint32),
            }
        )
        if fit.looks is not None:
            experience["looks"] = fit.looks
        encoder_fields = ["base", "tokenizer"] * bool(base)
        encoder_fields += ["encoders", "known_answers"] * bool(base and not head.reads_tokens)
        manifest = Manifest(
            **{key: getattr(base, key) for key in encoder_fields},
            head=self.head,
            weights=_stored(fit.weights, scratch / "head", name),
            reader=base.reader
            if base and (head.has_default or "guard.met" in experience)
            else UNSET,
            experience=_stored(experience, scratch / "experience", name),
            limits=self.limits,
            calibration=calibration,
            question=self.question,
            learned=self.learned,
            schema=self.schema,
            memory="gru" if fit.has_memory else UNSET,
            vision=fit.vision or UNSET,
            history=self.history or UNSET,
            recipe=self.recipe,
            made={
                "by": f"edge-decide {metadata.version('edge-decide')}",
                "seed": self.seed,
                **self.made,
            },
        )
        paths = {file: known.get(file, scratch / file.name) for file in manifest.files}
        return replace(Bundle.of(manifest, paths), sources=self.sources)


def _stored(tensors: Tensors, stem: Path, base: str) -> File:
    safetensors.numpy.save_file(tensors, stem, metadata={"base_model": base})
    return renamed_by_hash(stem, ".safetensors")
