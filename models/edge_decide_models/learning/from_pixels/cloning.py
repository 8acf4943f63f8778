"""Cloning a teacher from pixels, by Gev's recipe. DAgger differs only in who plays."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from edge_decide_models.data.rows import Row
from edge_decide_models.learning.from_pixels import augmentation
from edge_decide_models.learning.from_pixels.policy import PixelPolicy
from edge_decide_models.learning.from_pixels.replay import Replay, Runs
from edge_decide_models.learning.recipe import PixelRecipe
from edge_decide_models.networks import team
from edge_decide_models.networks.optimizers import Muon, descend

_RUNS, _RUN_STEPS = 24, 4
_LEARNING_RATE = 2.5e-3
_WEIGHT_DECAY = 0.05
_OF_ADVICE = 0.01


class PixelCloning:
    def __init__(self, agent: PixelPolicy, recipe: PixelRecipe, questions: Sequence[Row]) -> None:
        self._agent, self._recipe, self._questions = agent, recipe, questions
        self.optimizer = Muon(agent, _WEIGHT_DECAY)

    @staticmethod
    def choose(logits: Tensor) -> Tensor:
        """Half play `best`, to meet the loops that it gets into, and half stray by their odds."""
        luck = -torch.empty_like(logits).exponential_().log()
        luck[::2] = 0
        return (logits + luck).argmax(dim=1)

    def learn(
        self, replay: Replay, lessons: float, done: float, rng: np.random.Generator
    ) -> dict[str, float]:
        """`done` is the share of the rounds that are over."""
        agent, history = self._agent, self._recipe.history
        rate = min(0.2 + 20 * done, 1, 0.02 + 2 * (1 - done))
        # With steps this far apart, each frame is encoded once and serves in three lessons.
        spacing = 1 if agent.memory.has_lstm else history or 1
        warm_up, agreement = agent.warm_up // spacing, []
        count = min(team.share_of(2 * _RUNS, 4), _RUNS)  # in a smaller one, Muon's step costs most
        for _ in range(math.ceil(lessons / (count * _RUN_STEPS))):
            agent.policy.shake()
            runs = self._varied(replay.draw(count, warm_up + _RUN_STEPS, spacing, rng), rng)
            state, runs = agent.state_after(runs, warm_up), runs.part(warm_up)
            thought, advice = agent(runs, state), runs["advice"].flatten().long()
            loss = nn.functional.cross_entropy(thought.logits, _targets(runs, thought.logits))
            loss = loss + agent.side_loss(thought, runs) + agent.question_loss(self._questions, rng)
            descend(self.optimizer, loss, _LEARNING_RATE * rate)
            agreement.append((thought.logits.argmax(dim=1) == advice).float().mean().item())
        return {"agreement": float(np.mean(agreement))}

    def _varied(self, runs: Runs, rng: np.random.Generator) -> Runs:
        """Each frame is flipped by itself, so that a mirrored run keeps its order in time."""
        steps, asked = runs.steps, runs.asked
        for run in np.flatnonzero(rng.random(len(steps)) < self._recipe.flip):
            steps["pixels"][run] = torch.from_numpy(steps["pixels"][run].copy()).flip(2).numpy()
            steps["masks"][run] = steps["masks"][run][..., ::-1]
            for at, step in enumerate(steps[run]):
                places = augmentation.mirrored_places(asked[run, at].menu)
                step["advice"] = places[step["advice"]]
                if len(places) <= len(step["shares"]):
                    step["shares"][places] = step["shares"][: len(places)].copy()
                asked[run, at] = augmentation.mirrored(asked[run, at])
        # A pupil that is always told what it did last learns to do that again.
        for run, at in np.argwhere(rng.random(steps.shape) < self._recipe.hide):
            situation, menu = asked[run, at]
            asked[run, at] = augmentation.Asked(augmentation.without_previous(situation), menu)
        return runs


def _targets(runs: Runs, logits: Tensor) -> Tensor:
    """A bundle's probabilities say which options are as good. Squared, they favour its `best`."""
    targets = _OF_ADVICE * nn.functional.one_hot(runs["advice"].flatten().long(), logits.shape[1])
    shares = runs["shares"].flatten(0, 1)[:, : logits.shape[1]].float().square()
    targets[:, : shares.shape[1]] += shares
    return targets / targets.sum(dim=1, keepdim=True)
