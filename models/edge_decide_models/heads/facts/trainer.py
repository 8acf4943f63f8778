"""Trains the `facts` head: each row is laid out once, and fitted many times."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_decide.encoders.words import Words, row_of
from edge_decide.heads.facts import scorer
from edge_decide.heads.facts.head import Layout
from edge_decide.inputs.features import Form
from edge_decide.vectors import Floats
from edge_decide_models.data.records import blaming
from edge_decide_models.heads.base import Fit, Trainer, TrainingSet
from edge_decide_models.heads.facts import fit
from edge_decide_models.heads.facts.checks import checked_fit


class FactsTrainer(Trainer):
    def __init__(self, data: TrainingSet) -> None:
        super().__init__(data)
        assert data.reader
        words = Words(data.text)
        wordings: dict[tuple[str, ...], int] = {}
        rows: list[Floats] = []

        def number(form: Form) -> int:
            if form.texts not in wordings:
                wordings[form.texts] = len(rows)
                rows.append(row_of(form, words.encode(words.tokenize([form]))))
            return wordings[form.texts]

        layouts: dict[object, tuple[Layout, NDArray[np.intp]]] = {}
        outcomes = {label: at for at, label in enumerate(dict.fromkeys(r.label for r in data.rows))}
        self._examples, offer = [], None
        for row, features in data.each():
            with blaming(row.place):
                if offer is None or offer.menu.asked is not row.menu:
                    offer = scorer.read_offer(row.menu, data.reader)
                shape, numbers = scorer.laid_out(features, offer)
                if shape not in layouts:
                    scorer.check_size(shape)
                    layouts[shape] = Layout.of(*shape), np.array(list(map(number, shape[0])))
            answers = offer.menu.sorted.answers[: len(offer.options)]
            right = answers.index(row.label) if row.label in answers else None
            is_moot = row.label is None and row.menu.type == "yesno"
            example = fit.FactsExample(
                *layouts[shape], numbers, right, outcomes[row.label], is_moot
            )
            self._examples.append(example)
        menus = {frozenset(row.menu.learned_ids) for row in data.rows}
        varied = len(menus) > 1 and len(frozenset().union(*menus)) >= 12
        self.knows_new_options = varied or data.reader.compares_options
        self._task = fit.FactsTask(
            np.array(rows), data.reader, len(menus) == 1, self.knows_new_options
        )

    def fit(self, rows: Sequence[int], scratch: Path) -> Fit:
        data, examples = self._data, [self._examples[index] for index in rows]
        weights = checked_fit(examples, self._task, data.seed, data.epochs, data.note)
        return Fit(weights, self._directions(rows))

    def _directions(self, rows: Sequence[int]) -> Floats:
        layouts = {id(e.layout): e for e in map(self._examples.__getitem__, rows)}
        free = {
            int(word)
            for example in layouts.values()
            for form, word in zip(
                example.layout.forms[: example.layout.starts[0]], example.words, strict=False
            )
            if form.is_free_text
        }
        return self._task.wordings[sorted(free)]
