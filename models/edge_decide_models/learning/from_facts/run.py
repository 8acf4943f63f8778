"""A run on facts: cloning, DAgger, PPO, and then distillation."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from msgspec import structs

from edge_decide.encoders.spans import TextEncoder
from edge_decide.heads import head_named
from edge_decide.heads.facts.head import INNER
from edge_decide.inputs.schema import WHOLE
from edge_decide_models.data.rows import Row
from edge_decide_models.heads.base import Trainer
from edge_decide_models.learning import checkpoints
from edge_decide_models.learning.checkpoints import Progress, Saved, stored
from edge_decide_models.learning.from_facts.cloning import Cloning, advise
from edge_decide_models.learning.from_facts.ppo import Ppo
from edge_decide_models.learning.from_facts.rollout import Collector, Trace, Transition
from edge_decide_models.learning.policy.flat import FlatPolicy
from edge_decide_models.learning.policy.networks import CrossPolicy, FactsPolicy, HeadPolicy
from edge_decide_models.learning.policy.observer import Observer
from edge_decide_models.learning.recipe import Recipe, Stage
from edge_decide_models.learning.run import Run
from edge_decide_models.learning.simulator import Episode, Simulator
from edge_decide_models.learning.survey import schema_of


class FactsRun(Run):
    def __init__(
        self, recipe: Recipe, simulators: Sequence[Simulator], text: TextEncoder, checkpoint: Path
    ) -> None:
        self._recipe = recipe
        super().__init__(recipe, simulators, text, checkpoint, checkpoints.settings_of(recipe))
        self._collect = partial(
            Collector, simulators, habit_steps=recipe.habit_steps, rng=self._rng
        )
        self._collector = self._collect(self._ppo.policy)

    def _build(self, text: TextEncoder, known: Saved | None, *, is_resumed: bool) -> None:
        self.policy = _policy(self.survey, self._recipe, text)
        is_flat = bool(self._recipe.distill_steps)
        learner = FlatPolicy(self.policy.observer, self.survey) if is_flat else self.policy
        self._cloning, self._ppo = Cloning(learner, muon=is_flat), Ppo(learner, self._recipe)
        self._distilling = Cloning(self.policy, muon=True)
        blank = torch.zeros(INNER)
        for lane in known.progress.lessons if known else ():
            rows = checkpoints.rows_of([entry for entry, _ in lane], self._checkpoint)
            self._cloning.lessons.lanes.append(
                [
                    Transition(view, is_first, blank, view.menu.answers.index(view.row.label or ""))
                    for view, (_, is_first) in zip(map(learner.view, rows), lane, strict=True)
                ]
            )
        kept = known.progress.shares if known else ()
        for step, shares in zip(self._cloning.lessons.steps, kept, strict=False):
            step.shares = shares

    def _round(self, stage: Stage, done: float) -> tuple[list[Episode], dict[str, float]]:
        cloning, ppo, rng = self._cloning, self._ppo, self._rng
        if stage == "ppo" and cloning.lessons.lanes:
            ppo.loosen(cloning.lessons, rng)
            cloning.lessons = Trace()
        if stage == "distill" and not self._distilling.lessons.lanes:
            self._collector = self._collect(self.policy)
        trace, episodes = self._collector.play(self._recipe.steps_each, stage)
        if stage == "distill":
            advise(trace, ppo.policy)
            return episodes, self._distilling.learn(trace, done, rng)
        if stage == "ppo":
            return episodes, ppo.learn(trace, done, rng)
        health = cloning.learn(trace, done, rng)
        if "ppo" in self._stages:  # an untrained critic would undo the clone in PPO's first rounds
            ppo.appraise(trace, rng)
        return episodes, health

    def _progress(self) -> Progress:
        """Without distillation's lessons, which are many, and can be played anew."""
        shares = [[*step.shares] for step in self._cloning.lessons.steps]
        lessons = [
            [(stored(s.view.row, s.view.menu.answers[s.advice]), s.is_first) for s in lane]
            for lane in self._cloning.lessons.lanes
        ]
        return structs.replace(super()._progress(), lessons=lessons, shares=shares)

    def _parts(self) -> checkpoints.Parts:
        distilled = {"head": self.policy, "distilling optimizer": self._distilling.optimizer}
        return (distilled if self._recipe.distill_steps else {}) | {
            "policy": self._ppo.policy,
            "critic": self._ppo.critic,
            "cloning optimizer": self._cloning.optimizer,
            "policy optimizer": self._ppo.optimizer,
            "critic optimizer": self._ppo.critic_optimizer,
        }


def _policy(rows: Sequence[Row], recipe: Recipe, text: TextEncoder) -> HeadPolicy:
    schema = schema_of(rows, recipe, lifted=True)
    observer = Observer(rows, schema, Trainer.learned_ids(rows), text)
    if head_named(recipe.head).reads_facts:
        return FactsPolicy(observer, memory=recipe.memory)
    whole = schema_of(rows, recipe, lifted=False)
    return CrossPolicy(observer, None if [*whole.situation] == [WHOLE] else whole, rows)
