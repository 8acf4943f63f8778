"""A run on pictures: cloning, DAgger, and then Q-learning."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
from msgspec import structs

from edge_decide.bundles.bundle import Bundle
from edge_decide.device import heap
from edge_decide.encoders.spans import TextEncoder
from edge_decide.errors import DataError
from edge_decide.request.spelling import folded
from edge_decide_models.data.rows import Row
from edge_decide_models.heads.base import Fit, Trainer
from edge_decide_models.learning import checkpoints
from edge_decide_models.learning.checkpoints import Saved, stored
from edge_decide_models.learning.from_pixels.augmentation import check_mirrors, without_previous
from edge_decide_models.learning.from_pixels.cloning import PixelCloning
from edge_decide_models.learning.from_pixels.export import (
    fitted_temperature,
    fresh_runs,
    write_reader,
)
from edge_decide_models.learning.from_pixels.policy import PixelPolicy
from edge_decide_models.learning.from_pixels.q_learning import QLearning
from edge_decide_models.learning.from_pixels.rollout import FrameCollector
from edge_decide_models.learning.policy.observer import Observer
from edge_decide_models.learning.recipe import PREVIOUS, PixelRecipe, Stage
from edge_decide_models.learning.run import Run
from edge_decide_models.learning.simulator import Episode, Simulator
from edge_decide_models.learning.survey import schema_of
from edge_decide_models.vision.required_inputs import with_needs

START_NAME = "policy.pt"
"""Beside the bundle: the weights in full precision, for a later run to start from."""
_SHORTEST_LANE = 128
_REFILL = 0.25
"""A checkpoint holds no frames, so this share of the replay is played anew before learning."""


class PixelRun(Run):
    def __init__(
        self,
        recipe: PixelRecipe,
        simulators: Sequence[Simulator],
        text: TextEncoder,
        checkpoint: Path,
        start: Path | None,
        questions: Sequence[Row],
    ) -> None:
        self._recipe, self._questions, self._first = recipe, _checked(questions), simulators[0]
        self._imitates = self._first.has_teacher and bool(start or recipe.stages[0] != "q")
        asked = msgspec.json.encode([stored(row, row.label) for row in questions])
        settings = checkpoints.settings_of(recipe) | {
            "base": text.base,
            "questions": f"of hash {crc32(asked):08x}" if questions else "none",
            "start": "given" if start else "none",
        }
        earlier = _earlier(start, settings) if start else None
        super().__init__(recipe, simulators, text, checkpoint, settings, earlier)
        lane = max(recipe.replay_steps // len(simulators), _SHORTEST_LANE)
        self._collector = FrameCollector(simulators, self._agent, lane, self._rng)
        had = lane if earlier else min(lane, len(self.curve) * recipe.steps_each)
        self._lead = round(_REFILL * had) + 2 * self._agent.warm_up

    def export(self, base: Bundle, made: Mapping[str, Any], folder: Path) -> str:
        model = super().export(base, made, folder)
        checkpoints.save(folder / START_NAME, self._progress(), {"pupil": self._agent})
        return model

    def _build(self, text: TextEncoder, known: Saved | None, *, is_resumed: bool) -> None:
        heap.keep_free_memory()
        recipe, questions = self._recipe, self._questions
        observer = _observer(self.survey, questions, recipe, text)
        lstm = bool(recipe.q_steps or (known and "memory.recall.weight" in known.tensors["pupil"]))
        agent = partial(PixelPolicy, observer, recipe, len(self._first.masks), lstm=lstm)
        self._agent = agent()
        self.policy = self._agent.policy
        self._cloning = PixelCloning(self._agent, recipe, questions)
        self._q = QLearning(self._agent, agent(), recipe, questions, imitates=self._imitates)
        if known and not is_resumed:
            _take_over(self._agent, known.tensors["pupil"])

    def _round(self, stage: Stage, done: float) -> tuple[list[Episode], dict[str, float]]:
        recipe, learner = self._recipe, self._q if stage == "q" else self._cloning
        self._q.explore(stage == "q")
        choose = None if stage == "clone" else learner.choose
        episodes = self._collector.play(recipe.steps_each + self._lead, choose)
        lessons, self._lead = recipe.passes * recipe.steps_each * recipe.environments, 0
        return episodes, learner.learn(self._collector.replay, lessons, done, self._rng)

    def _fit(self, scratch: Path) -> tuple[Fit, float]:
        self._q.explore(False)
        agent, collector = self._agent, self._collector
        fresh = fresh_runs(agent, collector, self._recipe.environments, self._lead)
        temperature = fitted_temperature(agent, fresh, None if self._first.has_teacher else self._q)
        vision, looks, scenes = write_reader(
            agent, fresh, temperature, collector.replay, self._rng, scratch
        )
        seen = [replace(row, situation=without_previous(row.situation)) for row in self.survey]
        vision = with_needs(vision, seen, self._questions, self.policy.observer.schema)
        fit = replace(super()._fit(scratch)[0], vision=vision, looks=looks, scenes=scenes)
        return fit, temperature

    def _parts(self) -> checkpoints.Parts:
        return {
            "pupil": self._agent,
            "dueling": self._q.online,
            "cloning optimizer": self._cloning.optimizer,
            "q optimizer": self._q.optimizer,
        }


def _checked(questions: Sequence[Row]) -> Sequence[Row]:
    for row in questions:
        if row.frames or row.label is None or row.menu.type != "choice":
            cause = f"{row.place}: a question to mix in must be a choice, with a label and no frame"
            raise DataError("bad_data", f"{cause}. Leave this one out")
    return questions


def _earlier(start: Path, now: Mapping[str, Any]) -> Saved:
    if not (start / START_NAME).is_file():
        advice = "Name the folder that a run with --pixels wrote"
        raise DataError("bad_checkpoint", f"{start} has no {START_NAME} to start from. {advice}")
    progress, tensors = checkpoints.read(start / START_NAME)
    for name in ("width", "height", "history", "as_name", "as_quantity", "base", "questions"):
        if (was := progress.recipe.get(name)) != now[name]:
            cause = f"{start} was trained with {name} {was}"
            raise DataError("bad_checkpoint", f"{cause}. Give the same to start from it")
    return Saved(progress, tensors)


def _take_over(agent: PixelPolicy, weights: Mapping[str, Any]) -> None:
    """What either lacks starts anew: an LSTM, or the side task of other masks."""
    own = agent.state_dict()
    fitting = {
        name: each
        for name, each in weights.items()
        if name in own and own[name].shape == each.shape
    }
    agent.load_state_dict(own | fitting)


def _observer(
    survey: Sequence[Row], questions: Sequence[Row], recipe: PixelRecipe, text: TextEncoder
) -> Observer:
    rows = [*survey, *questions]
    learned = Trainer.learned_ids(rows)
    if any(folded(fact.name) == PREVIOUS for row in rows for fact in row.situation.facts):
        recipe = structs.replace(recipe, as_name=(*recipe.as_name, PREVIOUS))
    if recipe.flip:
        check_mirrors(Trainer.learned_ids(survey))
    schema = schema_of(rows, recipe, lifted=True)
    if previous := schema.situation.get(PREVIOUS):
        schema.situation[PREVIOUS] = structs.replace(previous, required=False)
    return Observer(rows, schema, learned, text)
