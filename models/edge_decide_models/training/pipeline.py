"""From surveyed rows to a bundle: encode, try on held-out rows, calibrate, fit on all, write."""

import random
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import UNSET, structs
from tqdm import tqdm

from edge_decide.abstention import repeats
from edge_decide.abstention.negations import negations_in
from edge_decide.abstention.novelty import is_table
from edge_decide.abstention.repeats import Precedent
from edge_decide.abstention.thresholds import Calibration
from edge_decide.abstention.verdict import make_decision
from edge_decide.bundles import loader
from edge_decide.bundles.bundle import Bundle
from edge_decide.encoders.base import BACKENDS
from edge_decide.encoders.picture import FRAMES
from edge_decide.encoders.spans import TextEncoder
from edge_decide.errors import DataError
from edge_decide.heads.base import Tensors
from edge_decide.inputs import blank_pictures
from edge_decide.inputs.features import FeatureReader, Features
from edge_decide.inputs.rows import full_row
from edge_decide.model import Model
from edge_decide.request.menu import Menu
from edge_decide.request.request import Option
from edge_decide_models.data import splits
from edge_decide_models.data.pictures import as_frame, in_grey, pixels_of
from edge_decide_models.data.records import Note, blaming
from edge_decide_models.data.rows import Row, trained_question
from edge_decide_models.data.survey import Survey
from edge_decide_models.evaluation.metrics import Outcome, report
from edge_decide_models.heads import trainer_for
from edge_decide_models.heads.base import AlbumTrainer, AnyTrainer, LogTrainer, Trainer, TrainingSet
from edge_decide_models.heads.modes import (
    distances_of,
    fit_modes,
    known_states,
    strangeness_of,
    stretch_for,
)
from edge_decide_models.parallel import on_every_core
from edge_decide_models.training import advice
from edge_decide_models.training.albums import train_on_album
from edge_decide_models.training.calibration import HeldOutRow, calibrate
from edge_decide_models.training.columns import train_on_columns
from edge_decide_models.training.export import Blueprint, text_encoder, untrained_on, word_vectors
from edge_decide_models.training.gate import with_gates
from edge_decide_models.training.guarding import fit_guard
from edge_decide_models.training.job import (
    Settings,
    Trained,
    check_trainable,
    features_of,
    situations_of,
)
from edge_decide_models.training.precedents import Recurrences
from edge_decide_models.training.remembering import remembering
from edge_decide_models.vision.extras import require_training
from edge_decide_models.vision.required_inputs import completed

_WRONG_OPTIONS = 7
_MOST_LOST_IN_GREY = 0.1


def train_on(survey: Survey, folder: Path, settings: Settings, note: Note) -> Trained:
    check_trainable(survey)
    kind = _trainer_for(survey)
    if issubclass(kind, LogTrainer):
        return train_on_columns(survey, kind, folder, settings, note)
    if settings.history:
        cause = f"these rows take a {survey.head} head, which has no history"
        raise DataError("bad_data", f"{cause}. Leave --history out, or give --head table")
    if issubclass(kind, AlbumTrainer):
        return train_on_album(survey, kind, folder, settings, note)
    return _train_on_rows(survey, kind, folder, settings, note)


def _train_on_rows(
    survey: Survey, kind: type[Trainer], folder: Path, settings: Settings, note: Note
) -> Trained:
    rows, seed, head = survey.rows, settings.seed, survey.abilities
    base = untrained_on(settings.base, settings.backend)
    text = text_encoder(base, kind.token_limits)
    data = _training_set(survey, kind.learned_ids(rows), text, settings, note)
    if not survey.abilities.reads_facts:
        data = replace(data, word_vectors=word_vectors(base, may_download=settings.base is None))
    with_menu = len({row.menu for row in rows if row.menu.options}) > 1
    situations = situations_of(rows, data.features, with_menu=with_menu)
    split = splits.split(survey, situations, seed)
    recurrences = Recurrences(situations, [repeats.answer_hash(row.label) for row in rows])
    note(f"training a {survey.head} head, validated by {split.method}")
    if head.needs_encoder and not head.reads_facts:
        tried = (data.features[at].text for held in split.folds for at in held)
        data = replace(data, text=remembering(data.text, tried))
    trainer, made = kind(data), {"epochs": settings.epochs, "rows": len(rows)}
    question = trained_question(survey.log.menus)
    parts = survey.head, question, data.learned, survey.schema, seed, made, settings.sources
    blueprint = Blueprint(
        base if head.needs_encoder or head.reads_tokens else None,
        text.limits,
        *parts,
        recipe=settings.recipe,
    )
    calibration = _uncalibrated(survey, base.manifest.calibration, settings, trainer)
    with tempfile.TemporaryDirectory() as scratch:

        def fitted(on: Sequence[int], met: Mapping[int, Precedent], reads_grey: bool) -> Bundle:
            fit = trainer.fit(on, Path(scratch))
            if fit.vision:
                vision = structs.replace(fit.vision, region=settings.region or UNSET)
                fit = replace(fit, vision=completed(vision, survey, reads_grey))
            if survey.abilities.reads_facts:
                fit = replace(fit, states=_states(survey, data, on))
            precedents = repeats.to_tensors(met, with_menu=with_menu)
            if met and base.manifest.reader and head.needs_encoder and not head.reads_facts:
                precedents |= fit_guard(_choices(data), seed)
            negations = _negations(data, on)
            return blueprint.bundle(fit, calibration, negations, precedents, Path(scratch))

        # Only a situation's first row is tried. The later ones are answered by precedent.
        trials: dict[int, HeldOutRow] = {}
        for held in tqdm(split.folds, "validating", unit="fold", disable=None, leave=False):
            others = sorted({*range(len(rows))} - {*held})
            bundle = fitted(others, {}, reads_grey=True)
            model = Model(loader.assemble(bundle, BACKENDS[base.manifest.own_backend], data.text))
            firsts = {situations[at]: at for at in reversed(held) if situations[at] not in trials}
            places = sorted(firsts.values())
            trial_of = partial(_trial, model, survey.reader_of(others), rows, seed)
            trials |= zip(
                [situations[at] for at in places], on_every_core(trial_of, places), strict=True
            )
            del model, trial_of
        calibration = calibrate([*trials.values()], calibration, trainer.even_odds)
        if trainer.has_two_stages:
            calibration, gated = with_gates([*trials.values()], calibration)
            trials = dict(zip(trials, gated, strict=True))
        for_repeats = recurrences.min_confidence(settings.target_precision)
        calibration = structs.replace(calibration, min_repeat_confidence=for_repeats)
        reads_grey = _reads_grey([*trials.values()], data)
        bundle = fitted(range(len(rows)), recurrences.in_the_end(), reads_grey)
        loader.export(bundle, folder)
    outcomes = []
    for row, situation, precedent in zip(rows, situations, recurrences.as_it_went(), strict=True):
        if trial := trials.get(situation):
            features = Features() if precedent else trial.evidence.features
            evidence = structs.replace(trial.evidence, features=features, precedent=precedent)
            decision = make_decision(row.request, evidence, calibration, bundle.id)
            outcomes.append(Outcome.of(row.label, decision, evidence))
    validation = report(bundle.id, outcomes, settings.target_precision)
    validation.warnings.extend(
        advice.warnings(survey, [*trials.values()], validation, calibration, reads_grey)
    )
    return Trained.of(bundle, folder, survey, split.method, validation)


def _reads_grey(trials: Sequence[HeldOutRow], data: TrainingSet) -> bool:
    losses = [trial.loss_in_grey for trial in trials if trial.loss_in_grey is not None]
    pictures = (each for features in data.features for each in features.pictures)
    return blank_pictures.has_grey(pictures) or sum(losses) <= _MOST_LOST_IN_GREY * len(losses)


def _trainer_for(survey: Survey) -> AnyTrainer:
    if survey.abilities.has_backbone or not survey.log.has_pictures:
        return trainer_for(survey.head)
    require_training()
    from edge_decide_models.vision.trainer import PictureTrainer

    return PictureTrainer


def _training_set(
    survey: Survey, learned: tuple[str, ...], text: TextEncoder, settings: Settings, note: Note
) -> TrainingSet:
    reader = None
    if survey.schema:
        reader = FeatureReader(survey.schema, learned, as_text=not survey.abilities.reads_facts)
    read = features_of(survey.rows, reader)
    return TrainingSet(
        survey.rows, read, learned, reader, text, settings.seed, settings.epochs, note
    )


def _uncalibrated(
    survey: Survey, default: Calibration, settings: Settings, trainer: Trainer
) -> Calibration:
    head, types = survey.abilities, {row.menu.type for row in survey.rows}
    types.update(default.temperatures if head.has_default else ())
    return Calibration(
        dict.fromkeys(sorted(types), 1.0),
        knows_readings=head.reads_facts or any(is_table(row.situation) for row in survey.rows),
        target_precision=settings.target_precision,
        new_option_confidence=default.min_confidence,
        knows_new_options=trainer.knows_new_options,
        gates={} if trainer.has_two_stages else UNSET,
    )


def _states(survey: Survey, data: TrainingSet, some: Sequence[int]) -> Tensors:
    """The combinations of the readings that every situation has."""
    assert survey.schema
    assert data.reader
    fields, reader = survey.schema.situation, data.reader
    scales = np.array(
        [at for key, at in reader.own_scales[0].items() if fields[key].required], np.intp
    )
    if len(scales) < 2 or len(some) < 10 * len(scales):
        return {}
    rows = np.array([full_row(data.features[at].items, reader)[scales] for at in some])
    modes, earlier = (
        fit_modes(each, np.zeros(len(each), np.intp), 1, most=8)
        for each in (rows, rows[: len(rows) * 3 // 4])
    )
    later = strangeness_of(earlier, distances_of(earlier, rows[len(rows) * 3 // 4 :]))
    return known_states(modes, scales, [stretch_for([later])])


def _choices(data: TrainingSet) -> list[tuple[str, Option]]:
    return [
        (features.text, row.menu.by_id[row.label])
        for row, features in zip(data.rows, data.features, strict=True)
        if row.label is not None and row.menu.type == "choice" and not is_table(row.situation)
    ]


def _negations(data: TrainingSet, some: Sequence[int]) -> set[int]:
    heard: set[int] = set()
    for index in some:
        row = data.rows[index]
        if row.label is not None:
            place = row.menu.answers.index(row.label) if row.menu.options else 0
            heard |= negations_in(data.features[index], row.menu, place)
    return heard


def _trial(
    model: Model, reader: FeatureReader | None, rows: Sequence[Row], seed: int, at: int
) -> HeldOutRow:
    """The row as the device would meet it, and again with only wrong options: one, or several."""
    row = rows[at]
    learned = frozenset(model.manifest.learned) if model.manifest.abilities.has_default else None
    options = row.menu.options
    if learned and (row.label is None or row.label in learned):
        options = tuple(option for option in options if option.id in learned) or options
    with blaming(row.place):
        evidence = model.evidence(_offering(row, options).request)
        if reader:
            features = reader.situation(row.situation, bool(row.frames))
            features.strange += {FRAMES}.intersection(evidence.features.strange)
            evidence = structs.replace(evidence, features=features)
        rng = random.Random(seed + at)
        wrong = [option for option in options if option.id != row.label]
        wrong = rng.sample(wrong, min(len(wrong), rng.choice([1, _WRONG_OPTIONS])))
        fit = model.evidence(_offering(row, wrong).request).scores.fit if wrong else None
    return HeldOutRow(row, evidence, fit, _loss_in_grey(model, row))


def _loss_in_grey(model: Model, row: Row) -> int | None:
    if not row.frames or row.label is None:
        return None
    grey = replace(row, frames=(as_frame(in_grey(pixels_of(row.frames[0]))),))
    with_colour, without = (model.decide(each.request).best == row.label for each in (row, grey))
    return with_colour - without


def _offering(row: Row, options: Sequence[Option]) -> Row:
    if len(options) == len(row.menu.options):
        return row
    return replace(row, menu=Menu("choice", row.menu.instructions, tuple(options)))
