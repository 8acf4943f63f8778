"""A first look at the machine, which fixes the facts, the options and the scales of a head."""

import random
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from zlib import crc32

import msgspec

from edge_decide.encoders.spans import TextEncoder
from edge_decide.inputs.schema import Schema
from edge_decide.request.spelling import folded
from edge_decide_models.data import fields
from edge_decide_models.data.columns import ColumnChoices
from edge_decide_models.data.log import Log
from edge_decide_models.data.rows import Row
from edge_decide_models.data.survey import check_overruled
from edge_decide_models.learning.recipe import TRAINING_SEEDS, Rounds
from edge_decide_models.learning.simulator import Simulator

_STRAYING = 0.2
_FINGERPRINT_STEPS = 64


def explore(simulator: Simulator, recipe: Rounds) -> list[Row]:
    """Whole episodes: the teacher's with some slips, or with no teacher at random."""
    rng, rows = random.Random(recipe.seed), []
    simulator.reset(rng.choice(TRAINING_SEEDS))
    for _ in range(recipe.survey_steps):
        any_option = rng.choice(simulator.row.menu.answers)
        label = simulator.advice() if simulator.has_teacher else any_option
        rows.append(replace(simulator.row, label=label, frames=()))
        if simulator.step(any_option if rng.random() < _STRAYING else label).episode:
            simulator.reset(rng.choice(TRAINING_SEEDS))
    return rows


def fingerprint(simulator: Simulator, text: TextEncoder) -> str:
    """So that a checkpoint goes on only with what it began with, as far as a few steps can tell."""

    def sample() -> bytes:
        rng, heard = random.Random(0), list[object]()
        simulator.reset(rng.choice(TRAINING_SEEDS))
        for _ in range(_FINGERPRINT_STEPS):
            advice = simulator.has_teacher and simulator.advice()
            row, outcome = simulator.row, simulator.step(rng.choice(simulator.row.menu.answers))
            frames = [crc32(frame.data) for frame in row.frames]
            heard.append((row.situation, row.menu, frames, advice, outcome.reward))
            if outcome.episode:
                simulator.reset(rng.choice(TRAINING_SEEDS))
        return msgspec.json.encode(heard)

    played = first if (first := sample()) == sample() else b""  # it may not follow its seed
    return sha256(text.base.encode() + played).hexdigest()


def schema_of(rows: Sequence[Row], recipe: Rounds, *, lifted: bool) -> Schema:
    """A simulator says only what matters, so no fact is left out as it might be of a log."""
    names, quantities = (
        frozenset(map(folded, each)) for each in (recipe.as_name, recipe.as_quantity)
    )
    choices = ColumnChoices(names=names, quantities=quantities)
    log = Log.of(rows)
    found = {key: each for key, each in log.columns.items() if len(each)}
    situation = fields.situation_fields(found, log, choices, lifted=lifted)
    if not lifted:
        return Schema(situation)
    schema = Schema(situation, fields.option_fields(log.menus, choices))
    check_overruled(replace(choices, quantities=quantities - {""}), schema)
    return schema
