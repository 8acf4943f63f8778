"""What a model's training pictures were like, so that it can abstain on any other."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_decide.abstention.modes import Modes
from edge_decide.abstention.scenes import VIEWS, measures_of
from edge_decide.encoders.session import OnnxSession
from edge_decide.heads.base import Tensors
from edge_decide.inputs.blank_pictures import is_grey
from edge_decide.request.frames import Pixels
from edge_decide.vectors import Indexes, Numbers
from edge_decide_models.data.pictures import in_grey
from edge_decide_models.data.splits import evenly
from edge_decide_models.heads.photo.views import views_of

_FOLDS, _MOST_PICTURES = 5, 400
_SHRINKAGE, _LEAST_VARIANCE = 0.003, 1e-4
_ROOM = 1.4
"""Beyond nearly all the held-out pictures, in squared distance."""


def known_scenes(groups: Iterable[Iterable[Pixels]], reader: Path | None) -> Tensors:
    """A group is held out together. Its first picture is real, and the others may be variants."""
    session = OnnxSession(reader) if reader else None
    found = [
        (
            at % _FOLDS,
            number == 0,
            is_grey(each),
            *measures_of(each, session.run(pixels=each[None])[0] if session else None),
        )
        for at, group in enumerate(groups)
        for number, each in enumerate(group)
    ]
    folds, firsts, greys, *views = map(np.array, zip(*found, strict=True))
    tensors = Tensors()
    for name, rows in zip(VIEWS, views, strict=False):
        # One Gaussian over both grey and coloured pictures would take in all that lies between.
        kinds = (greys == kind for kind in np.unique(greys))
        modes = (vars(_limited(rows[own], folds[own], firsts[own])).values() for own in kinds)
        tensors |= Modes(*map(np.concatenate, zip(*modes, strict=True))).tensors(name)
    return tensors


def _limited(rows: Numbers, folds: Indexes, firsts: NDArray[np.bool_]) -> Modes:
    held = np.zeros(len(rows))
    for own in (folds == fold for fold in np.unique(folds)):
        held[own] = 0 if own.all() else _gaussian(rows[~own], 1).distances(rows[own])[:, 0]
    real = _ROOM * np.quantile(held[firsts] if firsts.any() else held, 0.998)
    return _gaussian(rows, max(real, np.quantile(held, 0.97), rows.shape[1]))


def with_variants(pictures: Sequence[Pixels], seed: int) -> Iterator[list[Pixels]]:
    """Some of them, each beside itself as another day or camera would show it."""
    rng = np.random.default_rng(seed)
    for at in evenly(np.arange(len(pictures)), _MOST_PICTURES).tolist():
        views = [*views_of(pictures[at], 4, rng)]
        yield [*views, *map(in_grey, views[:2])]


def _gaussian(rows: Numbers, limit: float) -> Modes:
    sizes, axes = np.linalg.eigh(np.cov(rows.T, bias=True))
    whitening = axes / np.sqrt(sizes.clip(0) + _SHRINKAGE * sizes.mean() + _LEAST_VARIANCE)
    means, one = rows.mean(axis=0, dtype=np.float64)[None], np.zeros(1, np.intp)
    return Modes(means, whitening[None].astype(np.float32), np.zeros(1), one, np.array([limit]))
