"""Training a `surface` head: a template, what good cells look like, and how far they stray."""

import numpy as np

from edge_decide.abstention.evidence import Scores
from edge_decide.errors import DataError, quoted
from edge_decide.heads.base import Tensors
from edge_decide.heads.normal.head import shares_of
from edge_decide.heads.surface.alignment import Template
from edge_decide.heads.surface.head import laid
from edge_decide.heads.surface.inspector import Inspector, nearest
from edge_decide.request.frames import Pixels
from edge_decide.vectors import Floats, Indexes
from edge_decide_models.data.splits import evenly
from edge_decide_models.heads.base import AlbumTrainer
from edge_decide_models.heads.photo.views import grainy

_FEWEST = 8
_FOR_TEMPLATE, _FOR_CELLS = 24, 200
_SAME_PART = 0.85
"""Pictures that correlate this well with the template, once laid over it, show one thing."""
_BANK = 2048
_SHRINKAGE, _FLOOR = 0.05, 0.3
_DEVIATIONS, _FOR_FEW = 2.3, 8
"""The limit lies this far above the held-out good parts: further, where they are few."""
_ODD = 6.0
"""Robust deviations. A training picture this far out may itself show a fault."""


class SurfaceTrainer(AlbumTrainer):
    def fit(self) -> tuple[Tensors, list[Scores]]:
        album = self._album
        if len(album.rows) < _FEWEST or not all(each.pictures for each in album.features):
            cause = f"it takes {_FEWEST} pictures of good parts, and one in every row"
            raise DataError("too_few_rows", f"{cause}. Give 30 or more if you can")
        pictures, everyone = (
            [each.pictures[0] for each in album.features],
            np.arange(len(album.rows)),
        )
        template, moves = _template([pictures[at] for at in evenly(everyone, _FOR_TEMPLATE)])

        def look(at: int) -> list[Floats]:
            views = pictures[at], grainy(pictures[at], np.random.default_rng([album.seed, at]))
            return [laid(each, template, album.pictures, moves=moves).rows for each in views]

        rows = np.array(self._each(look))
        peaks = self._held_out(rows, everyone)
        is_odd = _deviations(peaks).max(axis=1) > _ODD
        if odd := [album.rows[at].place for at in np.flatnonzero(is_odd).tolist()]:
            self.remarks.append(
                f"left out, since they are unlike the other good parts: {quoted(odd)}. "
                "If they are good, add more like them"
            )
            peaks = self._held_out(rows, everyone[~is_odd])
        logs = np.log(peaks[~is_odd])
        deviations = _DEVIATIONS + _FOR_FEW / len(logs)
        limits = np.exp(
            np.maximum(np.quantile(logs, 0.98, 0), logs.mean(0) + deviations * logs.std(0))
        )
        if not moves:
            self.remarks.append("the pictures have no shape in common, so it judges their texture")
        weights = _inspector(rows, everyone[~is_odd], album.seed).tensors()
        weights |= {"template": template.pixels, "moves": np.array([moves]), "limits": limits}
        return weights, [
            offer.scores(shares_of(float(alarm), album.learned))
            for offer, alarm in zip(album.offers, (peaks / limits).max(axis=1), strict=True)
        ]

    def _held_out(self, rows: Floats, good: Indexes) -> Floats:
        """[pictures, 2]: the highest cell by each measure."""
        album, peaks = self._album, np.zeros((len(rows), 2), np.float32)
        for held in album.folds:
            inspector = _inspector(rows, np.setdiff1d(good, held), album.seed)
            for at in held:
                maps = [inspector.maps(view, album.pictures.vision.grid) for view in rows[at]]
                peaks[at] = np.max(maps, axis=(0, 2, 3))
        return peaks.clip(1e-6)


def _template(pictures: list[Pixels]) -> tuple[Template, bool]:
    """With whether the pictures can be laid over it."""
    template = Template(pictures[len(pictures) // 2])
    for _ in range(2):
        warps = np.array([template.locate(each) for each in pictures])
        warps = warps @ np.linalg.pinv(np.median(warps, axis=0))  # to the part's usual place
        moved = [template.laid_over(each, warp) for each, warp in zip(pictures, warps, strict=True)]
        template = Template(np.median(moved, axis=0).astype(np.uint8))
    first, *others = (
        (grey := each.mean(axis=2).ravel()) - grey.mean() for each in (template.pixels, *moved)
    )
    likeness = [x @ first / (np.linalg.norm(x) * np.linalg.norm(first) + 1e-9) for x in others]
    if np.median(likeness) > _SAME_PART:
        return template, True
    return Template(np.mean(pictures, axis=0).astype(np.uint8)), False


def _inspector(rows: Floats, some: Indexes, seed: int) -> Inspector:
    """`rows` is [pictures, views, cells, features]."""
    rng, rows = np.random.default_rng(seed), rows[evenly(some, _FOR_CELLS)]
    views, rows = rows.shape[1], rows.reshape(-1, *rows.shape[2:])
    usual = rows.mean(axis=0)
    in_place = _whitening(strays := (rows - usual).reshape(-1, rows.shape[2]))
    spreads = np.square(strays @ in_place).sum(axis=1).reshape(rows.shape[:2]).mean(axis=0)

    cells = rows.reshape(strays.shape)
    chosen = np.sort(rng.permutation(len(cells))[:_BANK])
    is_early = chosen < len(cells) // 2
    early, late = cells[chosen[is_early]], cells[chosen[~is_early]]
    anywhere = _whitening(early - late[nearest(early, late)[1]])
    bank, owners = cells[chosen] @ anywhere, chosen // (views * rows.shape[1])
    squares = np.square(bank).sum(axis=1)
    distances = squares[:, None] + squares - 2 * bank @ bank.T
    distances[owners[:, None] == owners] = np.inf
    gaps = np.partition(distances, 2, axis=1)[:, :3].mean(axis=1).clip(0)
    spreads, gaps = (each + _FLOOR * each.mean() + 1e-3 for each in (spreads, gaps))
    return Inspector(usual, in_place.T.copy(), anywhere.T.copy(), spreads, bank, gaps)


def _whitening(strays: Floats) -> Floats:
    sizes, axes = np.linalg.eigh(strays.T @ strays / len(strays))
    whitening: Floats = axes / np.sqrt(sizes.clip(0) + _SHRINKAGE * sizes.mean() + 1e-6)
    return whitening


def _deviations(peaks: Floats) -> Floats:
    strays = (logs := np.log(peaks)) - np.median(logs, axis=0)
    deviations: Floats = strays / np.maximum(1.48 * np.median(abs(strays), axis=0), 0.15)
    return deviations
