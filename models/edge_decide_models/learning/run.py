"""One run, round by round: its survey, its curve, its checkpoint and its bundle."""

import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from edge_decide.abstention import repeats
from edge_decide.abstention.novelty import Topics
from edge_decide.abstention.thresholds import Calibration
from edge_decide.bundles import loader
from edge_decide.bundles.bundle import Bundle
from edge_decide.encoders.spans import TextEncoder
from edge_decide_models.data.rows import trained_question
from edge_decide_models.heads.base import Fit
from edge_decide_models.learning import checkpoints
from edge_decide_models.learning.checkpoints import Progress, Saved, stored
from edge_decide_models.learning.curve import Point, means_of
from edge_decide_models.learning.policy.networks import HeadPolicy
from edge_decide_models.learning.recipe import Rounds, Stage
from edge_decide_models.learning.simulator import Episode, Simulator
from edge_decide_models.learning.survey import explore, fingerprint
from edge_decide_models.networks import team
from edge_decide_models.training.calibration import least_familiarity, topics_of
from edge_decide_models.training.export import Blueprint


class Run(ABC):
    """A subclass says who plays in a round, and what learns from that."""

    policy: HeadPolicy

    def __init__(
        self,
        recipe: Rounds,
        simulators: Sequence[Simulator],
        text: TextEncoder,
        checkpoint: Path,
        settings: Mapping[str, Any],
        earlier: Saved | None = None,
    ) -> None:
        """It goes on from the checkpoint if there is one, and else from the `earlier` run."""
        began = time.monotonic()
        self._rounds, self._stages, self._checkpoint = recipe, recipe.stages, checkpoint
        self._settings, self._fingerprint = dict(settings), fingerprint(simulators[0], text)
        saved = checkpoints.resume(checkpoint, settings, self._fingerprint)
        known = saved or earlier
        if known:
            self.survey = checkpoints.rows_of(known.progress.survey, checkpoint)
        else:
            rows = [] if team.rank() else explore(simulators[0], recipe)
            shared = team.gathered([stored(row, row.label) for row in rows] * (team.size() > 1))[0]
            labelled = checkpoints.rows_of(shared, checkpoint)
            self.survey = labelled or rows
        torch.set_num_threads(1)  # the simulators want the other cores
        torch.manual_seed(recipe.seed)
        self._build(text, known, is_resumed=saved is not None)
        if known:
            self.policy.observer.met = known.progress.met
        if saved:
            checkpoints.restore(self._parts(), saved.tensors, checkpoint)
        self.curve: list[Point] = saved.progress.curve if saved else []
        self._began = began - (self.curve[-1].seconds if self.curve else 0)
        self._rng = np.random.default_rng([recipe.seed, len(self.curve), team.rank()])
        torch.manual_seed(int(self._rng.integers(2**63)))

    def advance(self) -> Point:
        number, stages = len(self.curve), self._stages
        phases = ["clone" if stage == "dagger" else stage for stage in stages]
        done = (number - phases.index(phases[number])) / phases.count(phases[number])
        episodes, health = self._round(stages[number], done)
        results = team.gathered((episodes, health))
        episodes = [each for own, _ in results for each in own]
        health = means_of([own for _, own in results])
        steps = (number + 1) * self._rounds.steps_in_round
        seconds, means = time.monotonic() - self._began, means_of(episodes)
        self.curve.append(Point(stages[number], steps, seconds, len(episodes), means, health))
        return self.curve[-1]

    def save(self) -> None:
        """Every worker must call it."""
        for met in team.gathered(self.policy.observer.met)[1:]:
            self.policy.observer.met.add(met)
        if not team.rank():
            checkpoints.save(self._checkpoint, self._progress(), self._parts())

    def export(self, base: Bundle, made: Mapping[str, Any], folder: Path) -> str:
        """Write the policy as an ordinary bundle, and give its id."""
        policy, observer, seed = self.policy, self.policy.observer, self._rounds.seed
        question = trained_question(row.menu for row in self.survey)
        with tempfile.TemporaryDirectory() as scratch:
            fit, temperature = self._fit(Path(scratch))
            schema = policy.schema and observer.widened(policy.schema)  # by the head's steps
            parts = policy.head_name, question, observer.learned, schema, seed, made, base.sources
            blueprint = Blueprint(base, observer.text.limits, *parts)
            topics = Topics(topics_of(fit.directions, seed))
            likeness = [topics.familiarity(each) or 0.0 for each in fit.directions]
            calibration = Calibration(
                {"choice": temperature},
                min_confidence=0.0,  # even odds mean that either option will do
                knows_readings=True,
                min_familiarity=least_familiarity(likeness),
                knows_new_options=policy.knows_new_options,
            )
            precedents, negations = repeats.to_tensors({}, with_menu=False), observer.met.negations
            bundle = blueprint.bundle(fit, calibration, negations, precedents, Path(scratch))
            loader.export(bundle, folder)
        return bundle.id

    @abstractmethod
    def _build(self, text: TextEncoder, known: Saved | None, *, is_resumed: bool) -> None:
        """Make the policy and its learners."""

    @abstractmethod
    def _round(self, stage: Stage, done: float) -> tuple[list[Episode], dict[str, float]]:
        """Play and learn. `done` is the share of the stage that is over, or of clone and dagger."""

    @abstractmethod
    def _parts(self) -> checkpoints.Parts:
        """What a checkpoint holds."""

    def _fit(self, scratch: Path) -> tuple[Fit, float]:
        """With its temperature."""
        return Fit(self.policy.weights(), self.policy.directions(), self.policy.has_memory), 1.0

    def _progress(self) -> Progress:
        survey, met = [stored(row, row.label) for row in self.survey], self.policy.observer.met
        return Progress(
            checkpoints.VERSION, self._settings, self._fingerprint, survey, [], met, self.curve
        )
