"""PPO's value head. It reads the facts by itself, so that its errors never reach the policy."""

import torch
from torch import Tensor, nn

from edge_decide.encoders.base import WIDTH
from edge_decide.heads.facts.head import INNER
from edge_decide_models.heads.facts.network import ROW_GAIN
from edge_decide_models.heads.facts.table import Embeddings
from edge_decide_models.learning.policy.batches import Batch
from edge_decide_models.learning.policy.flat import FlatPolicy, perceptron
from edge_decide_models.learning.policy.observer import Observer


class Critic(nn.Module):
    """From a batch to the value of each step."""

    reward_squares: Tensor
    """The sum of the squared returns so far, and their count, which set the scale of rewards."""

    def _place(self, observer: Observer) -> None:
        self.to(observer.device)
        self.register_buffer("reward_squares", torch.zeros(2, dtype=torch.float64))


class HeadCritic(Critic):
    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self.table = Embeddings(observer.reader.name_count, observer.scales)
        self.words = nn.Linear(WIDTH, INNER)
        self.item = nn.Sequential(nn.Linear(INNER, INNER), nn.ReLU())
        self.value = nn.Sequential(
            nn.Linear(2 * INNER, 2 * INNER), nn.ReLU(), nn.Linear(2 * INNER, 1)
        )
        self._place(observer)

    def forward(self, batch: Batch) -> Tensor:
        table = self.table()
        facts, options = (
            (side.is_item / side.is_item.sum(dim=1, keepdim=True).sqrt())[:, None, :]
            @ self.item(side.vectors(self.words(side.wordings * ROW_GAIN), table))
            for side in (batch.facts, batch.options)
        )
        values: Tensor = self.value(torch.cat([facts, options[batch.offer]], dim=-1))
        return values.flatten().cpu()


class FlatCritic(Critic):
    def __init__(self, policy: FlatPolicy) -> None:
        super().__init__()
        self._read = policy.read
        self.value = perceptron(policy.facts.width + policy.options.width, 1)
        self._place(policy.observer)

    def forward(self, batch: Batch) -> Tensor:
        facts, options = self._read(batch)
        values: Tensor = self.value(torch.cat([facts, options.mean(dim=1)[batch.offer]], dim=1))
        return values.flatten().cpu()
