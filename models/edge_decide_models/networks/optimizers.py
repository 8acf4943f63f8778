"""The optimizer step and the schedule that every network is fitted with."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from edge_decide_models.networks import team
from edge_decide_models.networks.device import quick_precision

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 4
_MOMENTUM = 0.9
_SMALLEST_SIDE = 16


def descend(
    optimizer: torch.optim.Optimizer, loss: Tensor, rate: float, most_norm: float = 1.0
) -> None:
    """One step, with the gradient's norm clipped."""
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    groups = optimizer.param_groups
    team.share_gradients(parameters := [each for group in groups for each in group["params"]])
    nn.utils.clip_grad_norm_(parameters, most_norm)
    for group in groups:
        group["lr"] = rate
    optimizer.step()


def warm_cosine(done: float, start: float = 0.04, ramp: float = 7) -> float:
    """The share of the learning rate, when the share `done` of a fit is over."""
    return min(start + ramp * done, (1 + math.cos(math.pi * done)) / 2)


def progress(steps: int) -> Iterator[float]:
    """The share of the steps that is over, with a progress bar."""
    for step in tqdm(range(steps), desc="fitting", unit="step", disable=None, leave=False):
        yield step / steps


class Muon(torch.optim.Optimizer):
    """Muon for the layers' matrices, and Adam for all else.

    It evens out the directions of each matrix's step, so that faint features are learned early.

    torch's own takes no convolutions, and is newer than the oldest torch that is supported.
    """

    def __init__(self, module: nn.Module, weight_decay: float) -> None:
        super().__init__(module.parameters(), {})
        layers = (each for each in module.modules() if isinstance(each, nn.Linear | nn.Conv2d))
        self._by_shape: defaultdict[object, list[Tensor]] = defaultdict(list)
        for weight in (layer.weight for layer in layers):
            if min(weight.flatten(1).shape) >= _SMALLEST_SIDE:
                self._by_shape[weight.shape, weight.device].append(weight)
        matrices = {id(weight) for group in self._by_shape.values() for weight in group}
        others = [each for each in module.parameters() if id(each) not in matrices]
        self.adam = torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0, fused=True)
        self._weight_decay = weight_decay
        self._momenta: dict[object, Tensor] = {}

    def state_dict(self) -> dict[str, Any]:
        """Without the momenta, which a few steps bring back."""
        return self.adam.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.adam.load_state_dict(state_dict)

    def step(self, closure: object = None) -> Any:
        rate = self.adam.param_groups[0]["lr"] = self.param_groups[0]["lr"]
        self.adam.step()
        with torch.no_grad():
            for key, weights in self._by_shape.items():
                slopes = _slopes(weights)
                momentum = self._momenta.setdefault(key, torch.zeros_like(slopes))
                steps = _orthogonal(slopes.lerp_(momentum.lerp_(slopes, 1 - _MOMENTUM), _MOMENTUM))
                size = 0.2 * max(slopes.shape[1:]) ** 0.5  # as large as a step of Adam's
                for weight, step in zip(weights, steps, strict=True):
                    weight.mul_(1 - rate * self._weight_decay)
                    weight.sub_(step.reshape(weight.shape), alpha=rate * size)


def _slopes(weights: Iterable[Tensor]) -> Tensor:
    slopes = (torch.zeros_like(each) if each.grad is None else each.grad for each in weights)
    return torch.stack([each.flatten(1) for each in slopes])


def _orthogonal(matrices: Tensor) -> Tensor:
    """Each with its singular values brought near to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonal(matrices.mT).mT
    first, second, third = _NEWTON_SCHULZ
    steps: Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    steps = steps.to(quick_precision(matrices.device))
    for _ in range(_ITERATIONS):
        gram = steps @ steps.mT
        mix = torch.baddbmm(gram, gram, gram, beta=second, alpha=third)
        steps = torch.baddbmm(steps, mix, steps, beta=first)
    return steps.float()
