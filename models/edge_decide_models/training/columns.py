"""From a log's columns to a bundle, for a head that learns from all of them at once."""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from msgspec import structs
from tqdm import tqdm

from edge_decide.abstention import repeats
from edge_decide.abstention.evidence import Evidence
from edge_decide.abstention.negations import negations_in
from edge_decide.abstention.novelty import Topics
from edge_decide.abstention.thresholds import Calibration
from edge_decide.abstention.verdict import make_decision
from edge_decide.bundles import loader
from edge_decide.encoders.spans import TokenLimits
from edge_decide.errors import DataError, counted
from edge_decide.inputs.features import Features
from edge_decide.inputs.schema import Field
from edge_decide.request.request import Situation
from edge_decide_models.data.records import Note
from edge_decide_models.data.rows import Row, trained_question
from edge_decide_models.data.survey import Survey
from edge_decide_models.evaluation.metrics import Outcome, report
from edge_decide_models.heads.base import LogTrainer, Validation
from edge_decide_models.heads.matrix import Matrix, history_of
from edge_decide_models.training import advice
from edge_decide_models.training.calibration import (
    HeldOutRow,
    calibrate,
    least_familiarity,
    topics_of,
)
from edge_decide_models.training.export import Blueprint, text_encoder, untrained_on
from edge_decide_models.training.job import Settings, Trained


def train_on_columns(
    survey: Survey, kind: type[LogTrainer], folder: Path, settings: Settings, note: Note
) -> Trained:
    assert survey.schema
    log, question, head = survey.log, trained_question(survey.log.menus), survey.abilities
    assert question
    reads_text = any(field.kind == "text" for field in survey.schema.situation.values())
    base = (
        untrained_on(settings.base, settings.backend) if reads_text and head.needs_labels else None
    )
    text = text_encoder(base) if base else None
    history = history_of(survey, settings.history) if settings.history else None
    matrix = Matrix(survey, question, text, history)
    if history and not len(matrix.steady):
        raise DataError(
            "bad_data", "a history needs a reading that every row has. Leave --history out"
        )
    if not (len(matrix.columns) or matrix.wordings):
        raise DataError("too_few_rows", "no column says anything that recurs. Add rows")
    note(f"training a {survey.head} head on {counted(len(np.unique(log.runs)), 'run')}")
    shown = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(desc="fitting", total=1.001, bar_format=shown, disable=None, leave=False) as bar:
        fit, held = kind(matrix, settings.seed).fit(lambda share: bar.update(min(share, 1 - bar.n)))
    trials = _held_out_rows(matrix, held)
    calibration = Calibration(
        {question.type: 1.0}, 0.0, knows_readings=True, target_precision=settings.target_precision
    )
    if head.needs_labels:
        calibration = calibrate(trials, calibration, even_odds=0, most_margin=0.6)
        familiarity = _least_familiarity(matrix, settings.seed)
        calibration = structs.replace(calibration, min_familiarity=familiarity)
    parts = survey.head, question, matrix.learned, survey.schema, settings.seed, {"rows": len(log)}
    blueprint = Blueprint(
        base,
        text.limits if text else TokenLimits(),
        *parts,
        settings.sources,
        history,
        settings.recipe,
    )
    with tempfile.TemporaryDirectory() as scratch:
        precedents = repeats.to_tensors({}, with_menu=False)
        bundle = blueprint.bundle(fit, calibration, _negations(matrix), precedents, Path(scratch))
        loader.export(bundle, folder)
    decisions = (make_decision(each.row.request, each.evidence, calibration, "") for each in trials)
    outcomes = [
        Outcome.of(t.row.label, d, t.evidence) for t, d in zip(trials, decisions, strict=True)
    ]
    validation = report(
        bundle.id, outcomes, settings.target_precision, is_watch=not head.needs_labels
    )
    if head.needs_labels:
        validation.warnings.extend(advice.warnings(survey, trials, validation, calibration, True))
    return Trained.of(bundle, folder, survey, held.method, validation, held.remarks)


def _held_out_rows(matrix: Matrix, held: Validation) -> list[HeldOutRow]:
    """A reading far from those of the other parts is as bad as it will be on the device."""
    log, bad = matrix.log, defaultdict[int, list[str]](list)
    for key, column in (
        matrix.survey.columns.items() if matrix.survey.abilities.needs_labels else ()
    ):
        field = matrix.schema.situation.get(key)
        if field and field.kind == "quantity" and len(column) == len(log):
            numbers = column.numbers[held.rows]
            for fold in np.unique(held.folds):
                others = numbers[held.folds != fold]
                known = Field(
                    "quantity",
                    low=others.min(initial=field.high),
                    high=others.max(initial=field.low),
                )
                for at in np.flatnonzero((numbers < known.low) | (numbers > known.high)).tolist():
                    bad[at] += [key] * (len(others) > 0 and not known.admits(numbers[at]))
    trials = []
    for at, (row, group) in enumerate(zip(held.rows.tolist(), held.groups.tolist(), strict=True)):
        menu = matrix.offers[log.menu_of[row]].menu
        evidence = Evidence(Features(bad=bad[at]), menu, held.scores[at])
        labelled = Row("", Situation(), menu.asked, log.labels[row])
        trials.append(HeldOutRow(labelled, evidence, None, group=group))
    return trials


def _least_familiarity(matrix: Matrix, seed: int) -> float | None:
    """Each text beside the topics of the others, unless the same few wordings recur."""
    directions = matrix.directions
    if not len(directions):
        return None
    uses = np.array([sum(map(len, rows)) for rows in matrix.wordings.values()])
    is_new = (uses == 1) & (np.arange(len(uses)) % 4 == 1)
    topics = Topics(topics_of(directions[~is_new], seed))
    if 4 * is_new.sum() < 0.01 * uses.sum():
        return least_familiarity([topics.familiarity(each) or 0.0 for each in directions[~is_new]])
    return least_familiarity([topics.familiarity(each) or 0.0 for each in directions[is_new]])


def _negations(matrix: Matrix) -> set[int]:
    heard, log = set[int](), matrix.log
    for wording, rows in matrix.wordings.items():
        for row in {
            log.labels[row]: row for own in rows for row in own.tolist() if log.labels[row]
        }.values():
            menu = log.menus[log.menu_of[row]]
            place = menu.answers.index(log.labels[row]) if menu.options else 0
            heard |= negations_in(Features(wording), menu, place)
    return heard
