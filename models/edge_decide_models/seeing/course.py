"""One run on pictures, round by round: who plays, what learns from it, and what is kept."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
import numpy as np
import torch
from msgspec import structs

from edge_decide import heap
from edge_decide.bundle import Bundle
from edge_decide.errors import DataError
from edge_decide.lifting import folded
from edge_decide.manifest import Vision
from edge_decide.model import Model
from edge_decide.onnx_session import Floats
from edge_decide_models import bundling
from edge_decide_models.data import Row
from edge_decide_models.learning import checkpoints, exporting
from edge_decide_models.learning.checkpoints import Progress, stored
from edge_decide_models.learning.curve import Point, means_of
from edge_decide_models.learning.observing import Observer
from edge_decide_models.learning.recipe import PREVIOUS, PixelRecipe
from edge_decide_models.learning.simulator import Simulator
from edge_decide_models.learning.surveying import explore, fingerprint, schema_of
from edge_decide_models.seeing import finishing
from edge_decide_models.seeing.cloning import PixelCloning
from edge_decide_models.seeing.needs import with_needs
from edge_decide_models.seeing.pupil import Pupil
from edge_decide_models.seeing.q_learning import QLearning
from edge_decide_models.seeing.variations import check_mirrors, without_previous
from edge_decide_models.seeing.watching import Watchers

START_NAME = "policy.pt"
"""Beside the bundle: the weights in full precision, for a later run to start from."""
_SHORTEST_LANE = 128
_REFILL = 0.25
"""A checkpoint holds no frames, so this share of the replay is played anew before learning."""


class PixelCourse:
    def __init__(
        self,
        recipe: PixelRecipe,
        simulators: Sequence[Simulator],
        encoding: Model,
        checkpoint: Path,
        start: Path | None,
        questions: Sequence[Row],
    ) -> None:
        """It goes on from the checkpoint, if there is one."""
        began = time.monotonic()
        self._recipe, self._stages, self._checkpoint = recipe, recipe.stages, checkpoint
        self._fingerprint = fingerprint(simulators[0], encoding)
        self._has_teacher, self._questions = simulators[0].has_teacher, _checked(questions)
        asked = msgspec.json.encode([stored(row, row.label) for row in questions])
        self._settings = checkpoints.settings_of(recipe) | {
            "base": encoding.manifest.base,
            "questions": f"of hash {crc32(asked):08x}" if questions else "none",
            "start": "given" if start else "none",
        }
        saved = checkpoints.resume(checkpoint, self._settings, self._fingerprint)
        earlier = _earlier(start, self._settings) if start else None
        if known := saved or earlier:
            self._survey = checkpoints.rows_of(known[0].survey, checkpoint)
        else:
            self._survey = explore(simulators[0], recipe)
        torch.set_num_threads(1)  # the simulators want the other cores
        heap.keep_free_memory()
        torch.manual_seed(recipe.seed)
        observer = _observer(self._survey, questions, recipe, encoding)
        kinds = len(simulators[0].masks)
        lstm = bool(recipe.q_steps or (known and "memory.recall.weight" in known[1]["pupil"]))
        pupil = partial(Pupil, observer, recipe, kinds, lstm=lstm)
        self._pupil = pupil()
        self.policy = self._pupil.policy
        self._cloning = PixelCloning(self._pupil, recipe, questions)
        imitates = self._has_teacher and bool(start or self._stages[0] != "q")
        self._q = QLearning(self._pupil, pupil(), recipe, questions, imitates=imitates)
        self.curve: list[Point] = []
        if saved:
            checkpoints.restore(self._parts(), saved[1], checkpoint)
            observer.met, self.curve = saved[0].met, saved[0].curve
        elif earlier:
            _take_over(self._pupil, earlier[1]["pupil"])
            observer.met = earlier[0].met
        self._began = began - (self.curve[-1].seconds if self.curve else 0)
        self._rng = np.random.default_rng([recipe.seed, len(self.curve)])
        torch.manual_seed(int(self._rng.integers(2**63)))
        lane = max(recipe.replay_steps // len(simulators), _SHORTEST_LANE)
        self._watchers = Watchers(simulators, self._pupil, lane, self._rng)
        had = lane if earlier else min(lane, len(self.curve) * recipe.steps_each)
        self._lead = round(_REFILL * had) + 2 * self._pupil.warm_up

    def advance(self) -> Point:
        number, recipe = len(self.curve), self._recipe
        stage, of_q = self._stages[number], self._stages.count("q")
        of_cloning = len(self._stages) - of_q
        done = (number - of_cloning) / of_q if stage == "q" else number / of_cloning
        learner = self._q if stage == "q" else self._cloning
        self._q.explore(stage == "q")
        choose = None if stage == "clone" else learner.choose
        episodes = self._watchers.play(recipe.steps_each + self._lead, choose)
        size, self._lead = recipe.steps_each * recipe.environments, 0
        health = learner.learn(self._watchers.replay, recipe.passes * size, done, self._rng)
        steps, seconds = (number + 1) * size, time.monotonic() - self._began
        self.curve.append(Point(stage, steps, seconds, len(episodes), means_of(episodes), health))
        return self.curve[-1]

    def save(self) -> None:
        checkpoints.save(self._checkpoint, self._progress(), self._parts())

    def export(self, default: Bundle, made: Mapping[str, Any], folder: Path) -> str:
        self._q.explore(False)
        pupil, watchers = self._pupil, self._watchers
        fresh = finishing.fresh_runs(pupil, watchers, self._recipe.environments, self._lead)
        temperature = finishing.temperature(pupil, fresh, None if self._has_teacher else self._q)

        def see(scratch: Path) -> tuple[Vision, Floats]:
            parts = pupil, fresh, temperature, watchers.replay, self._rng
            vision, looks = finishing.see(*parts, scratch)
            seen = [replace(row, situation=without_previous(row.situation)) for row in self._survey]
            return with_needs(vision, seen, self._questions, self.policy.observer.schema), looks

        parts = self.policy, self._survey, default, made, folder
        model = exporting.export(*parts, seed=self._recipe.seed, temperature=temperature, see=see)
        checkpoints.save(folder / START_NAME, self._progress(), {"pupil": pupil})
        return model

    def _progress(self) -> Progress:
        survey = [stored(row, row.label) for row in self._survey]
        settings, met = self._settings, self.policy.observer.met
        return Progress(
            checkpoints.VERSION, settings, self._fingerprint, survey, [], met, self.curve
        )

    def _parts(self) -> checkpoints.Parts:
        return {
            "pupil": self._pupil,
            "dueling": self._q.online,
            "cloning optimizer": self._cloning.optimizer.adam,
            "q optimizer": self._q.optimizer,
        }


def _checked(questions: Sequence[Row]) -> Sequence[Row]:
    for row in questions:
        if row.frames or row.label is None or row.menu.type != "choice":
            cause = f"{row.place}: a question to mix in must be a choice, with a label and no frame"
            raise DataError("bad_data", f"{cause}. Leave this one out")
    return questions


def _earlier(start: Path, now: Mapping[str, Any]) -> tuple[Progress, dict[str, Any]]:
    if not (start / START_NAME).is_file():
        advice = "Name the folder that a run with --pixels wrote"
        raise DataError("bad_checkpoint", f"{start} has no {START_NAME} to start from. {advice}")
    progress, tensors = checkpoints.read(start / START_NAME)
    for name in ("width", "height", "history", "as_name", "as_quantity", "base", "questions"):
        if (was := progress.recipe.get(name)) != now[name]:
            cause = f"{start} was trained with {name} {was}"
            raise DataError("bad_checkpoint", f"{cause}. Give the same to start from it")
    return progress, tensors


def _take_over(pupil: Pupil, weights: Mapping[str, Any]) -> None:
    """What either lacks starts anew: an LSTM, or the side task of other masks."""
    own = pupil.state_dict()
    fitting = {
        name: each
        for name, each in weights.items()
        if name in own and own[name].shape == each.shape
    }
    pupil.load_state_dict(own | fitting)


def _observer(
    survey: Sequence[Row], questions: Sequence[Row], recipe: PixelRecipe, encoding: Model
) -> Observer:
    rows = [*survey, *questions]
    learned = bundling.learned_ids(rows, "facts")
    if any(folded(fact.name) == PREVIOUS for row in rows for fact in row.situation.facts):
        recipe = structs.replace(recipe, as_name=(*recipe.as_name, PREVIOUS))
    if recipe.flip:
        check_mirrors(bundling.learned_ids(survey, "facts"))
    schema = schema_of(rows, recipe, lifted=True)
    if previous := schema.situation.get(PREVIOUS):
        schema.situation[PREVIOUS] = structs.replace(previous, required=False)
    return Observer(rows, schema, learned, encoding)
