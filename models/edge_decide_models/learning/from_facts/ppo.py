"""Proximal policy optimisation, top to bottom."""

from collections import deque
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from edge_decide_models.heads.facts.table import Embeddings
from edge_decide_models.learning.from_facts.critic import Critic, FlatCritic, HeadCritic
from edge_decide_models.learning.from_facts.rollout import Trace
from edge_decide_models.learning.policy.batches import Batch
from edge_decide_models.learning.policy.flat import FlatPolicy
from edge_decide_models.learning.policy.networks import Policy
from edge_decide_models.learning.policy.observer import View
from edge_decide_models.learning.recipe import Recipe
from edge_decide_models.networks import team
from edge_decide_models.networks.optimizers import Muon, descend

_BATCH_STEPS = 256
_FEWEST_BATCHES = 8
_CLIP = 0.2
_CRITIC_RATE = 1e-3
_KEPT_ROUNDS = 12
_MOST_NORM = 0.5
_MOST_DIVERGENCE = 0.05
_OPENING_ENTROPY = 0.25
"""As a share of that of even odds."""


class _Effort(NamedTuple):
    epochs: int
    critic_epochs: int
    earlier_rounds: int
    """How many the critic learns from again, beside the latest."""
    gae_lambda: float
    """The better the critic, the less of the rewards' noise an advantage need hold."""


_FOR_A_HEAD = _Effort(epochs=2, critic_epochs=2, earlier_rounds=0, gae_lambda=0.9)
_FOR_A_FLAT_NETWORK = _Effort(epochs=3, critic_epochs=1, earlier_rounds=3, gae_lambda=0.7)


class Ppo:
    critic: Critic
    optimizer: torch.optim.Optimizer
    critic_optimizer: torch.optim.Optimizer

    def __init__(self, policy: Policy, recipe: Recipe) -> None:
        self.policy, self._recipe = policy, recipe
        if isinstance(policy, FlatPolicy):
            self.critic, self._effort = FlatCritic(policy), _FOR_A_FLAT_NETWORK
            self.optimizer, self.critic_optimizer = Muon(policy, 0), Muon(self.critic, 0)
        else:
            self.critic, self._effort = HeadCritic(policy.observer), _FOR_A_HEAD
            self.optimizer = torch.optim.Adam(policy.parameters(), eps=1e-5, fused=True)
            self.critic_optimizer = torch.optim.Adam(self.critic.parameters(), fused=True)
        self._past = deque[Trace](maxlen=_KEPT_ROUNDS if self._effort.earlier_rounds else 1)
        if recipe.stages[0] == "ppo":  # rewards alone are too faint a signal to bend a flat line
            for part in (*policy.modules(), *self.critic.modules()):
                if isinstance(part, Embeddings):
                    part.tilt()

    @torch.no_grad()
    def loosen(self, lessons: Trace, rng: np.random.Generator) -> None:
        """A clone is too sure to explore. This leaves its best option as it is."""
        runs = lessons.runs(self.policy, rng)
        steps, log_probabilities = lessons.replay(self.policy, runs[: 1024 // runs.shape[1]])
        wanted = _OPENING_ENTROPY * np.mean([np.log(len(s.view.menu.answers)) for s in steps])
        temperature = 1.0
        while _entropy((log_probabilities / temperature).log_softmax(dim=1)) < wanted:
            temperature *= 1.1
        self.policy.soften(team.gathered(temperature)[0])

    def learn(self, trace: Trace, done: float, rng: np.random.Generator) -> dict[str, float]:
        """`done` is the share of PPO's rounds that are over."""
        policy, recipe = self.policy, self._recipe
        advantages = self.appraise(trace, rng)
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        rate = recipe.learning_rate * min(0.1 + 30 * done, 1 - done)
        runs = torch.cat([trace.runs(policy, rng) for _ in range(self._effort.epochs)])
        entropies, divergences = [], []
        for some in torch.split(runs, max(_batch_steps(trace) // runs.shape[1], 1)):
            steps, log_probabilities = trace.replay(policy, some)
            chosen = log_probabilities.gather(1, torch.tensor([[step.action] for step in steps]))
            change = chosen.flatten() - torch.tensor([step.log_probability for step in steps])
            ratio, advantage = change.exp(), advantages[some.flatten()]
            gain = torch.min(ratio * advantage, ratio.clamp(1 - _CLIP, 1 + _CLIP) * advantage)
            entropy = _entropy(log_probabilities)
            entropies.append(entropy.item())
            divergences.append(team.mean((ratio - 1 - change).mean()).item())
            if divergences[-1] > _MOST_DIVERGENCE:
                break
            loss = -gain.mean() - recipe.entropy_bonus * (1 - done) * entropy
            descend(self.optimizer, loss, rate, _MOST_NORM)
        policy.shake()  # only between rounds, or it would pass for a change of policy
        reward = np.mean([step.reward for step in trace.steps])
        health = {
            "reward": reward,
            "entropy": np.mean(entropies),
            "divergence": np.mean(divergences),
        }
        return {name: float(value) for name, value in health.items()}

    def appraise(self, trace: Trace, rng: np.random.Generator) -> Tensor:
        """Each step's generalised advantage. The critic then learns from it."""
        rewards, goes_on = _outcomes(trace)
        returns = _discounted(rewards, self._recipe.discount * goes_on, len(trace.lanes))
        self.critic.reward_squares += team.mean(
            torch.tensor([returns.square().sum(), len(returns)])
        )
        self._past.append(trace)
        earlier = rng.integers(len(self._past), size=self._effort.earlier_rounds)
        traces = [trace, *[self._past[at] for at in earlier]]
        advantages, values = map(torch.cat, zip(*map(self._estimates, traces), strict=True))

        views, targets = [step.view for each in traces for step in each.steps], values + advantages
        order = [rng.permutation(len(views)) for _ in range(self._effort.critic_epochs)]
        for some in torch.split(torch.from_numpy(np.concatenate(order)), _batch_steps(trace)):
            guesses = self.critic(Batch([views[at] for at in some.tolist()], self.policy.observer))
            loss = nn.functional.mse_loss(guesses, targets[some])
            descend(self.critic_optimizer, loss, _CRITIC_RATE, _MOST_NORM)
        return advantages[: len(trace)]

    def _estimates(self, trace: Trace) -> tuple[Tensor, Tensor]:
        """Each step's advantage and value, by the critic as it stands now."""
        steps, discount, (rewards, goes_on) = trace.steps, self._recipe.discount, _outcomes(trace)
        squares, count = self.critic.reward_squares
        rewards = (rewards / ((squares / count).sqrt() + 1e-12)).float()
        values = self._values([step.view for step in steps])
        later = values.roll(-1)
        ends = [
            at for at, s in enumerate(steps) if s.is_last or (at + 1) % len(trace.lanes[0]) == 0
        ]
        later[ends] = self._values([steps[at].then or steps[at].view for at in ends])
        later *= torch.tensor([step.then is not None for step in steps])
        surprises = rewards + discount * later - values
        fading = discount * self._effort.gae_lambda * goes_on
        return _discounted(surprises, fading, len(trace.lanes)), values

    @torch.no_grad()
    def _values(self, views: list[View]) -> Tensor:
        parts = (views[at : at + _BATCH_STEPS] for at in range(0, len(views), _BATCH_STEPS))
        return torch.cat([self.critic(Batch(part, self.policy.observer)) for part in parts])


def _outcomes(trace: Trace) -> tuple[Tensor, Tensor]:
    """Each step's reward, and whether its episode goes on."""
    rewards = torch.tensor([step.reward for step in trace.steps], dtype=torch.float64)
    return rewards, torch.tensor([not step.is_last for step in trace.steps])


def _batch_steps(trace: Trace) -> int:
    return min(_BATCH_STEPS, len(trace) // _FEWEST_BATCHES)


def _discounted(values: Tensor, factors: Tensor, lanes: int) -> Tensor:
    """Each value, plus its factor times the sum for the next step of its lane."""
    sums, factors = values.reshape(lanes, -1).clone(), factors.reshape(lanes, -1)
    for at in reversed(range(sums.shape[1] - 1)):
        sums[:, at] += factors[:, at] * sums[:, at + 1]
    return sums.flatten()


def _entropy(log_probabilities: Tensor) -> Tensor:
    return -(log_probabilities.exp() * log_probabilities).sum(dim=1).mean()
