"""Behaviour cloning and DAgger. They differ only in who plays while the teacher advises."""

import numpy as np
import torch
from torch import nn

from edge_decide_models.learning.from_facts.rollout import Trace
from edge_decide_models.learning.policy.networks import Policy
from edge_decide_models.networks import team
from edge_decide_models.networks.optimizers import descend, warm_cosine

_PASSES = 4
"""How often a step is learned from, on average."""
_BATCH_STEPS = 128
_WEIGHT_DECAY = 0.01


class Cloning:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.optimizer = torch.optim.AdamW(
            policy.parameters(), weight_decay=_WEIGHT_DECAY, fused=True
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
            advice = torch.tensor([step.advice for step in steps])
            descend(self.optimizer, nn.functional.nll_loss(log_probabilities, advice), rate)
            agreement.append((log_probabilities.argmax(dim=1) == advice).float().mean().item())
        return {"agreement": float(np.mean(agreement))}
