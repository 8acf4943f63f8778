"""Recurrent Q-learning from pixels, by Gunner's recipe, top to bottom.

The head's logits are the advantages of a dueling network, so that a clone can be its start, and
the value stream and the noise stay behind at export.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_decide.heads.facts.head import INNER
from edge_decide_models.data.rows import Row
from edge_decide_models.learning.from_pixels.policy import PixelPolicy, Thought
from edge_decide_models.learning.from_pixels.replay import Replay, Runs
from edge_decide_models.learning.recipe import PixelRecipe
from edge_decide_models.networks import team

_RUNS, _RUN_STEPS = 32, 5
_WEIGHT_DECAY = 0.01
_DROPOUT = 0.2
_CLIP = 5.0
_DEVIATION = 0.5
_ADVANTAGE = 0.1
"""For each logit, where the largest reward is 1."""
_TRACE = 0.8
"""How much of a target is the reward that really followed, and not the next step's estimate."""
_TARGET_EVERY = 25
_SIDE_TASKS = 0.1
_VALUE_FIRST = 0.1
"""The share of the rounds in which a clone is left as it is, while its values are learned."""
_IMITATION = 0.02
"""A clone keeps a little of its teacher, or the first rough values would undo it."""


class _Noise(nn.Module):
    """Makes a layer a noisy one: factorised Gaussian, with a draw for each step."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        deviation = _DEVIATION / math.sqrt(layer.in_features)
        self.weight = nn.Parameter(torch.full_like(layer.weight, deviation))
        self.bias = nn.Parameter(torch.full_like(layer.bias, deviation))
        self.eval()
        layer.register_forward_hook(lambda _, inputs, output: self(inputs[0], output))

    def forward(self, given: Tensor, output: Tensor) -> Tensor:
        if not self.training:
            return output
        shape = len(given), *[1] * (given.ndim - 2)  # all of a step's options share it
        before, after = (
            torch.randn(*shape, each.shape[-1], device=each.device) for each in (given, output)
        )
        before, after = (each.sign() * each.abs().sqrt() for each in (before, after))
        return output + functional.linear(given * before, self.weight, self.bias) * after


class Dueling(nn.Module):
    def __init__(self, agent: PixelPolicy) -> None:
        super().__init__()
        self.agent, head = agent, agent.policy.head
        hidden, last = nn.Linear(INNER, 2 * INNER), nn.Linear(2 * INNER, 1)
        self.value = nn.Sequential(nn.LayerNorm(INNER), hidden, nn.ReLU(), last)
        self.noises = nn.ModuleList(map(_Noise, (hidden, head.after_options.down, head.score)))
        self.register_buffer("largest_reward", torch.tensor(0.0))

    def forward(self, runs: Runs, warm_up: int) -> tuple[Tensor, Thought]:
        """[runs, steps, options], for the steps after the warm-up."""
        thought: Thought = self.agent(runs.part(warm_up), self.agent.state_after(runs, warm_up))
        logits, is_open = thought.logits, thought.is_open
        mean = (logits * is_open).sum(dim=1, keepdim=True) / is_open.sum(dim=1, keepdim=True)
        values = self.value(thought.gist) + _ADVANTAGE * (logits - mean)
        return values.reshape(len(runs.steps), -1, logits.shape[1]), thought


class QLearning:
    def __init__(
        self,
        agent: PixelPolicy,
        twin: PixelPolicy,
        recipe: PixelRecipe,
        questions: Sequence[Row],
        *,
        imitates: bool,
    ) -> None:
        """`twin` becomes the target network."""
        self.online, self._target = Dueling(agent), Dueling(twin).eval()
        self._recipe, self._questions, self._imitates = recipe, questions, imitates
        self.optimizer = torch.optim.AdamW(
            self.online.parameters(), weight_decay=_WEIGHT_DECAY, fused=True
        )
        self._updates = 0

    def choose(self, logits: Tensor) -> Tensor:
        """The noise does all the exploring."""
        return logits.argmax(dim=1)

    def explore(self, is_on: bool) -> None:
        self.online.noises.train(is_on)

    def learn(
        self, replay: Replay, lessons: float, done: float, rng: np.random.Generator
    ) -> dict[str, float]:
        """`done` is the share of the rounds that are over."""
        online, agent, errors = self.online, self.online.agent, []
        rate = self._recipe.learning_rate * min(1, 0.05 + 3 * (1 - done))
        self.optimizer.param_groups[0]["lr"] = rate
        warm_up, agent.reader.dropout.p = agent.warm_up, _DROPOUT
        for _ in range(math.ceil(lessons / (_RUNS * _RUN_STEPS))):
            if self._updates % _TARGET_EVERY == 0:
                self._target.load_state_dict(online.state_dict())
            self._updates += 1
            agent.policy.shake()
            whole = replay.draw(_RUNS, warm_up + _RUN_STEPS + 1, 1, rng)
            (values, thought), runs = online(whole, warm_up), whole.part(warm_up)
            taken = values.gather(2, runs["action"].long()[..., None])[:, :-1, 0]
            loss = functional.smooth_l1_loss(taken, self._targets(whole, values, warm_up))
            errors.append(loss.item())
            loss = loss + self._lesser_losses(thought, runs, rng)
            self.optimizer.zero_grad()
            is_settling = self._imitates and done < _VALUE_FIRST
            torch.autograd.backward(
                loss, inputs=[*online.value.parameters()] if is_settling else None
            )
            team.share_gradients([*online.parameters()])
            nn.utils.clip_grad_value_(online.parameters(), _CLIP)
            self.optimizer.step()
        agent.reader.dropout.p = 0
        return {"error": float(np.mean(errors))}

    def _lesser_losses(self, thought: Thought, runs: Runs, rng: np.random.Generator) -> Tensor:
        agent = self.online.agent
        loss = _SIDE_TASKS * (
            agent.side_loss(thought, runs) + agent.question_loss(self._questions, rng)
        )
        if self._imitates:
            loss = loss + _IMITATION * functional.cross_entropy(
                thought.logits, runs["advice"].flatten().long()
            )
        return loss

    @torch.no_grad()
    def _targets(self, whole: Runs, values: Tensor, warm_up: int) -> Tensor:
        """Double Q(λ): the online network picks each next option, and the target one values it."""
        runs, largest = whole.part(warm_up), self.online.get_buffer("largest_reward")
        largest.clamp_(min=max(team.gathered(runs["reward"].abs().max().item())))
        rewards, ended, timed_out = (
            runs["reward"] / largest.clamp(min=1e-9),
            runs["ended"],
            runs["timed_out"],
        )
        best = self._target(whole, warm_up)[0].gather(2, values.argmax(dim=2, keepdim=True))[..., 0]
        targets = [best[:, -1]]
        for at in reversed(range(_RUN_STEPS)):
            after = torch.lerp(best[:, at + 1], targets[-1], _TRACE)
            # The frame after a time-out is not kept, so the one before it stands in.
            after = torch.where(timed_out[:, at], best[:, at], after)
            targets.append(rewards[:, at] + self._recipe.discount * after * ~ended[:, at])
        return torch.stack(targets[:0:-1], dim=1)
