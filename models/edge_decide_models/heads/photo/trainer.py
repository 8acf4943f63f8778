"""Training a `photo` head. Held-out pictures choose what its probe reads."""

from dataclasses import dataclass

import numpy as np

from edge_decide.abstention.evidence import Scores
from edge_decide.encoders.picture import FRAMES
from edge_decide.errors import DataError, require
from edge_decide.heads.base import Tensors
from edge_decide.heads.fixed import labels_of
from edge_decide.heads.photo.probe import Probe, for_trees, shares_of, vector_of
from edge_decide.heads.regression import as_logits
from edge_decide.inputs.rows import full_row
from edge_decide.vectors import Floats, Indexes, Numbers
from edge_decide_models.data.pictures import in_grey
from edge_decide_models.heads.base import Album, AlbumTrainer
from edge_decide_models.heads.photo.fit import fit_probe
from edge_decide_models.heads.photo.views import views_of
from edge_decide_models.heads.temperature import fit_temperature

_ENOUGH_VIEWS = 1600
_GAIN_BY_LAYOUT = 0.85
_MOST_LOST_IN_GREY = 0.02
_OF_THE_BEST = 0.5
_FAMILIAR_ONES_REFUSED = 0.04
_SURELY_FAMILIAR = 0.75
"""As a share of the median. Where pictures are all alike, the next day's are still answered."""


@dataclass(frozen=True)
class _Trial:
    """Of the views with these numbers, and so many features of each."""

    views: list[int]
    width: int
    scores: Floats
    familiarity: Floats
    in_grey: Floats
    """These three are of each picture, while it was held out."""


class PhotoTrainer(AlbumTrainer):
    def __init__(self, album: Album) -> None:
        super().__init__(album)
        names = labels_of(album.learned)
        self._labels = np.array(
            [len(names) if row.label is None else names.index(row.label) for row in album.rows]
        )
        self._none = len(names)
        self._count = self._none + (self._none in self._labels)
        self._seen = np.flatnonzero([bool(each.pictures) for each in album.features])
        if any(np.isin(self._seen, held).all() for held in album.folds):
            advice = "Add more, or leave their column out with --ignore"
            raise DataError("too_few_rows", f"too few rows have a picture. {advice}")
        self._has_facts = any(each.items for each in album.features)
        self._has_facts |= len({each.open.tobytes() for each in album.offers}) > 1
        if self._has_facts:
            require("lightgbm", "train", "weighing facts beside a picture")
        # Where facts decide too, a familiar picture need not have one best label.
        self._of_best = 0.0 if self._has_facts else _OF_THE_BEST
        self._view_count = int(np.clip(_ENOUGH_VIEWS // len(self._seen), 1, album.most_views))
        self._vectors = np.array([each for each in self._each(self._look) if each])

    def fit(self) -> tuple[Tensors, list[Scores]]:
        album, seen, trial = self._album, self._seen, self._best_trial()
        probe, labels = self._probe(np.arange(len(seen)), trial.views, trial.width), self._labels
        logits = as_logits(trial.scores, is_yesno=False).tolist()
        temperature = fit_temperature([*zip(logits, labels[seen].tolist(), strict=True)])
        scores = np.zeros((len(labels), self._count), np.float32)
        scores[seen] = trial.scores
        shares, trees = shares_of(scores, temperature), Tensors()
        if self._has_facts:
            trees, shares = self._with_facts(probe, shares)
        familiar = trial.familiarity[labels[seen] != self._none]
        least = min(
            np.quantile(familiar, _FAMILIAR_ONES_REFUSED), _SURELY_FAMILIAR * np.median(familiar)
        )
        strange = {*seen[trial.familiarity < least].tolist()}
        return probe.tensors() | trees | {
            "limits": np.array([temperature, self._of_best, least])
        }, [
            offer.scores(shares[at], strange_facts=(FRAMES,) * (at in strange))
            for at, offer in enumerate(album.offers)
        ]

    def _look(self, at: int) -> list[Floats]:
        """The last view is in grey."""
        album, rng = self._album, np.random.default_rng([self._album.seed, at])
        return [
            vector_of(album.pictures.encode(view), album.pictures.vision)
            for pixels in album.features[at].pictures
            for view in (*views_of(pixels, self._view_count, rng), in_grey(pixels))
        ]

    def _best_trial(self) -> _Trial:
        count, labels = self._view_count, self._labels[self._seen]
        pixels = self._album.features[self._seen[0]].pictures[0]
        summary = self._album.pictures.encode(pixels).summary.size
        plain = self._trial([*range(count)], summary)
        placed = self._trial([*range((count + 1) // 2)], self._vectors.shape[2])
        errors = [np.square(x.scores - np.eye(self._count)[labels]).mean() for x in (plain, placed)]
        best = placed if errors[1] < _GAIN_BY_LAYOUT * errors[0] else plain
        if self.reads_grey:
            return best
        both = self._trial([*best.views, count], best.width)
        lost = np.mean(best.scores.argmax(1) == labels) - np.mean(both.in_grey.argmax(1) == labels)
        self.reads_grey = bool(lost <= _MOST_LOST_IN_GREY)
        return both if self.reads_grey else best

    def _trial(self, views: list[int], width: int) -> _Trial:
        scores, grey = np.zeros((2, len(self._seen), self._count), np.float32)
        familiarity = np.zeros(len(self._seen), np.float32)
        for held in (np.isin(self._seen, fold) for fold in self._album.folds):
            probe = self._probe(np.flatnonzero(~held), views, width)
            own, without_colour = (probe.coordinates(self._vectors[held, at]) for at in (0, -1))
            scores[held], grey[held] = probe.scores(own), probe.scores(without_colour)
            familiarity[held] = probe.familiarity(own, self._of_best)
        return _Trial(views, width, scores, familiarity, grey)

    def _probe(self, some: Indexes, views: list[int], width: int) -> Probe:
        vectors = self._vectors[some[:, None], views, :width]
        return fit_probe(vectors, self._labels[self._seen[some]], self._count)

    def _with_facts(self, probe: Probe, shares: Numbers) -> tuple[Tensors, Numbers]:
        from edge_decide_models.heads.photo.trees import corrected

        album, rows = self._album, []
        seen = dict(zip(self._seen.tolist(), probe.coordinates(self._vectors[:, 0]), strict=True))
        for at, (features, offer) in enumerate(zip(album.features, album.offers, strict=True)):
            facts = np.concatenate([full_row(features.items, album.reader), offer.open])
            rows.append(for_trees(shares[at], seen.get(at), facts))
        found = corrected(np.array(rows, np.float32), shares, self._labels, album.folds, album.seed)
        if not found[0]:
            self.remarks.append("the facts add nothing to the picture, so it only checks them")
        return found
