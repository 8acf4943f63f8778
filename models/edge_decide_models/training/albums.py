"""From rows with pictures to a bundle, for a head on a pretrained backbone."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from msgspec import UNSET, structs

from edge_decide.abstention import repeats
from edge_decide.abstention.evidence import Evidence
from edge_decide.abstention.thresholds import Calibration
from edge_decide.abstention.verdict import make_decision
from edge_decide.bundles import loader
from edge_decide.encoders.picture import PictureEncoder
from edge_decide.encoders.spans import TokenLimits
from edge_decide.errors import DataError
from edge_decide.heads.fixed import Openings
from edge_decide.inputs.features import FeatureReader
from edge_decide_models.backbones.stock import BACKBONES
from edge_decide_models.data import splits
from edge_decide_models.data.pictures import looks_of, pixels_of
from edge_decide_models.data.records import Note
from edge_decide_models.data.rows import trained_question
from edge_decide_models.data.survey import Survey
from edge_decide_models.evaluation.metrics import Outcome, report
from edge_decide_models.heads.base import Album, AlbumTrainer, Fit
from edge_decide_models.training import advice
from edge_decide_models.training.calibration import HeldOutRow, calibrate
from edge_decide_models.training.export import Blueprint
from edge_decide_models.training.job import Settings, Trained, features_of, situations_of
from edge_decide_models.vision.required_inputs import completed
from edge_decide_models.vision.scenes import known_scenes, with_variants


def train_on_album(
    survey: Survey, kind: type[AlbumTrainer], folder: Path, settings: Settings, note: Note
) -> Trained:
    rows, head, question = survey.rows, survey.abilities, trained_question(survey.log.menus)
    assert question
    assert survey.schema
    learned, backbone = tuple(sorted(question.learned_ids)), BACKBONES[settings.backbone]
    reader = FeatureReader(survey.schema, learned, as_text=False)
    features, offer = features_of(rows, reader), cache(lambda menu: Openings.of(menu, learned))
    split = splits.split(survey, situations_of(rows, features), settings.seed)
    height, width, _ = next(pixels_of(frame) for row in rows for frame in row.frames).shape
    if not head.needs_labels and min(width, height) < 64:
        raise DataError("bad_setting", "--normal takes a --picture-size of 64x64 or more")
    note(f"training a {survey.head} head on {backbone.repository}, validated by {split.method}")
    with tempfile.TemporaryDirectory() as name:
        scratch, looks = Path(name), looks_of(rows)
        vision = backbone.write((width, height), scratch)
        pictures = PictureEncoder(vision, {vision.reader: scratch / vision.reader.name}, looks)
        offers, folds = [offer(row.menu) for row in rows], list(map(np.array, split.folds))
        parts = learned, reader, pictures, backbone.most_views, settings.seed
        trainer = kind(Album(rows, features, offers, folds, *parts))
        weights, scores = trainer.fit()
        trials = [
            HeldOutRow(row, Evidence(read, each.menu, own), None)
            for row, read, each, own in zip(rows, features, offers, scores, strict=True)
        ]
        calibration = Calibration(
            {question.type: 1.0}, 0, knows_readings=True, target_precision=settings.target_precision
        )
        if head.needs_labels:
            calibration = calibrate(trials, calibration, even_odds=0, most_margin=0.6)
        vision = structs.replace(vision, region=settings.region or UNSET)
        fit = Fit(weights, vision=completed(vision, survey, trainer.reads_grey), looks=looks)
        if head.needs_labels:
            seen = with_variants([x for each in features for x in each.pictures], settings.seed)
            fit = replace(fit, scenes=known_scenes(seen, None))
        about = survey.head, question, learned, survey.schema, settings.seed, {"rows": len(rows)}
        blueprint = Blueprint(None, TokenLimits(), *about, settings.sources, recipe=settings.recipe)
        precedents = repeats.to_tensors({}, with_menu=False)
        bundle = blueprint.bundle(fit, calibration, (), precedents, scratch)
        loader.export(bundle, folder)
    decisions = (make_decision(each.row.request, each.evidence, calibration, "") for each in trials)
    outcomes = [
        Outcome.of(t.row.label, d, t.evidence) for t, d in zip(trials, decisions, strict=True)
    ]
    found = report(bundle.id, outcomes, settings.target_precision, is_watch=not head.needs_labels)
    if head.needs_labels:
        found.warnings.extend(
            advice.warnings(survey, trials, found, calibration, trainer.reads_grey)
        )
    return Trained.of(bundle, folder, survey, split.method, found, trainer.remarks)
