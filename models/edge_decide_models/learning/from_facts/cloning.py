"""Behaviour cloning, DAgger and distillation. They differ in who plays, and in who advises."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from edge_decide_models.learning.from_facts.rollout import Trace, Transition
from edge_decide_models.learning.policy.batches import Batch
from edge_decide_models.learning.policy.networks import Policy
from edge_decide_models.networks import team
from edge_decide_models.networks.optimizers import Muon, descend, warm_cosine

_PASSES = 4
"""How often a step is learned from, on average."""
_BATCH_STEPS = 128
_WEIGHT_DECAY = 0.01


class Cloning:
    def __init__(self, policy: Policy, *, muon: bool) -> None:
        self.policy = policy
        self.optimizer = (
            Muon(policy, _WEIGHT_DECAY)
            if muon
            else torch.optim.AdamW(policy.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
        )
        self.lessons = Trace()

    def learn(self, trace: Trace, done: float, rng: np.random.Generator) -> dict[str, float]:
        """From this round and all before it. `done` is the share of the rounds that are over."""
        policy = self.policy
        self.lessons.lanes += trace.lanes
        rate = policy.cloning_rate * warm_cosine(done, start=0.3)
        runs = torch.cat([self.lessons.runs(policy, rng) for _ in range(_PASSES)])
        runs = runs[: _PASSES * len(trace) // runs.shape[1]]
        agreement = []
        for some in torch.split(runs, team.share_of(_BATCH_STEPS, 2) // runs.shape[1]):
            policy.shake()
            steps, log_probabilities = self.lessons.replay(policy, some)
            targets = _targets(steps, log_probabilities.shape[1])
            descend(self.optimizer, -(targets * log_probabilities).sum(dim=1).mean(), rate)
            agrees = log_probabilities.argmax(dim=1) == targets.argmax(dim=1)
            agreement.append(agrees.float().mean().item())
        return {"agreement": float(np.mean(agreement))}


@torch.no_grad()
def advise(trace: Trace, teacher: Policy) -> None:
    """Give each step the probabilities of a policy that has no memory."""
    for lane in trace.lanes:
        batch = Batch([teacher.view(step.view.row) for step in lane], teacher.observer)
        log_probabilities, _ = teacher(batch, torch.zeros(0), torch.zeros(0))
        for step, shares in zip(lane, log_probabilities.exp().tolist(), strict=True):
            step.shares = shares[: len(step.view.menu.answers)]


def _targets(steps: Sequence[Transition], options: int) -> Tensor:
    targets = np.zeros((len(steps), options), np.float32)
    for own, step in zip(targets, steps, strict=True):
        if step.shares:
            own[: len(step.shares)] = step.shares
        else:
            own[step.advice] = 1
    return torch.from_numpy(targets)
