"""Classifiers that a user would try instead, trained on the rows that the model was."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from edge_decide.bundles import stock
from edge_decide.errors import DataError
from edge_decide.request.request import Situation, parse_situation
from edge_decide_bench.latency.timing import Prepare, Response
from edge_decide_bench.latency.workloads.built_in import Query
from edge_decide_models.data.records import Note
from edge_decide_models.data.rows import Row

PACKAGES = ("lightgbm", "model2vec", "setfit")
_SETFIT_STEPS = 100
"""Its default of every pair would take days on a CPU."""


def trained_peers(
    rows: Sequence[Row], scratch: Path, note: Note, *, of_readings: bool
) -> dict[str, Prepare]:
    labelled = [row for row in rows if row.label]
    situations, labels = [row.situation for row in labelled], [str(row.label) for row in labelled]
    with redirect_stdout(sys.stderr):  # they print as they train
        if of_readings:
            return {"LightGBM": _lightgbm(situations, labels)}
        note("training model2vec and SetFit, for some minutes")
        texts = [each.text for each in situations]
        return {
            "model2vec": _prepared(_model2vec(texts, labels), lambda each: [each.text]),
            "SetFit": _prepared(_setfit(texts, labels, scratch), lambda each: [each.text]),
        }


def _lightgbm(situations: Sequence[Situation], labels: Sequence[str]) -> Prepare:
    """It is handed a ready array, and reads only the numbers."""
    import lightgbm

    def numbers(situation: Situation) -> dict[str, float]:
        return {f.name: f.value for f in situation.facts if isinstance(f.value, float)}

    def row_of(situation: Situation) -> Any:
        found = numbers(situation)
        return np.array([[found.get(name, np.nan) for name in names]])

    names = sorted({name for each in situations for name in numbers(each)})
    if not names:
        raise DataError("bad_data", "LightGBM needs columns of numbers. Leave --peers-train out")
    classes, targets = np.unique(labels, return_inverse=True)
    how = {"objective": "multiclass", "num_class": len(classes), "verbose": -1}
    data = lightgbm.Dataset(np.concatenate(list(map(row_of, situations))), targets)
    booster = lightgbm.train(how, data)
    return _prepared(lambda row: [classes[np.argmax(booster.predict(row, num_threads=1))]], row_of)


def _model2vec(texts: list[str], labels: list[str]) -> Callable[[Any], Any]:
    """Its static vectors are distilled from the stock encoder, so that all start alike."""
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    classifier = StaticModelForClassification.from_static_model(model=distill(stock.BASE))
    predict: Callable[[Any], Any] = classifier.fit(texts, labels).to_pipeline().predict
    return predict


def _setfit(texts: list[str], labels: list[str], scratch: Path) -> Callable[[Any], Any]:
    import datasets
    import setfit

    model = setfit.SetFitModel.from_pretrained(stock.BASE, device="cpu")
    how = setfit.TrainingArguments(
        str(scratch),
        num_iterations=1,
        max_steps=_SETFIT_STEPS,
        save_strategy="no",
        report_to="none",
    )
    rows = datasets.Dataset.from_dict({"text": texts, "label": labels})
    setfit.Trainer(model, how, train_dataset=rows).train()
    return lambda batch: model.predict(batch, show_progress_bar=False)


def _prepared(predict: Callable[[Any], Any], form: Callable[[Situation], Any]) -> Prepare:
    def prepare(call: Query) -> Callable[[], Response]:
        batch = form(parse_situation(call.fields["situation"]))
        return lambda: Response(str(predict(batch)[0]))

    return prepare
