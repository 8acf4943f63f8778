"""Fitting the `cross` head on frozen encoder rows, top to bottom."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from edge_decide.encoders import spans
from edge_decide.encoders.spans import TextEncoder
from edge_decide.heads.cross.head import OPTION_TOKEN_TYPE
from edge_decide.inputs.features import Features
from edge_decide.vectors import Floats
from edge_decide_models.heads.cross.network import CrossModule
from edge_decide_models.networks.optimizers import descend, progress, warm_cosine

NO = -1
"""Stands for the answer "no" among option numbers. Its logit is zero, which makes a sigmoid."""

_NONE = -2
_EPOCHS = 12
_FEWEST_STEPS = 300
_BATCH_ROWS = 64
_BATCH_TOKENS = 8192
_BATCH_OPTIONS = 128
_LEARNING_RATE = 1e-3
_WEIGHT_DECAY = 0.5
_LABEL_SMOOTHING = 0.05
_DROPOUT = 0.2
_TOKEN_DROPOUT = 0.1
LOGIT_GAIN = 8.0
_FIT_WEIGHT = 0.2
_WHITENING = 0.15
# int8 rounding moves each number in a row by about 0.04, differently on each CPU, and options that
# share their instructions differ by little more. Twice that noise keeps the head from learning it.
OPTION_NOISE = 0.08


@dataclass(frozen=True)
class CrossExample:
    rows: Floats
    offered: NDArray[np.int64]
    """The open options, by their number in the table of option rows."""
    right: int | None


@dataclass(frozen=True)
class Scaling:
    """Centres and scales the encoder's rows. It is folded into the weights afterwards."""

    mean: Tensor
    matrix: Tensor

    @classmethod
    def of(cls, rows: Tensor, whitening: float) -> "Scaling":
        mean = rows.mean(dim=0)
        centred = rows - mean
        variances, axes = torch.linalg.eigh(centred.T @ centred / len(rows))
        matrix = axes * (variances + 0.1 * variances.mean() + 1e-6) ** -whitening @ axes.T
        spread = float((centred @ matrix).std())
        return cls(mean, matrix / max(spread, OPTION_NOISE))

    def __call__(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) @ self.matrix

    def fold_into(self, layer: nn.Linear) -> None:
        layer.weight.copy_(layer.weight @ self.matrix.T)
        layer.bias.sub_(layer.weight @ self.mean)


def scalings(situation_rows: Floats, option_rows: Floats) -> tuple[Scaling, Scaling]:
    situations, options = torch.from_numpy(situation_rows), torch.from_numpy(option_rows)
    return Scaling.of(situations, _WHITENING), Scaling.of(options, 0.0)


def situation_rows(features: Features, text: TextEncoder) -> Floats:
    return np.concatenate([*text.rows(text.situation_windows(features.text))])


def option_row(wording: spans.Wording, index: int, text: TextEncoder) -> Floats:
    [tokens] = text.option_spans(wording, f"option {index}")
    row: Floats = text.encode(tokens, OPTION_TOKEN_TYPE)[0].copy()
    return row


def _default_epochs(rows: int) -> int:
    return max(_EPOCHS, math.ceil(_FEWEST_STEPS / math.ceil(rows / _BATCH_ROWS)))


def fit(
    examples: Sequence[CrossExample], option_rows: Floats, seed: int, epochs: int | None
) -> dict[str, Floats]:
    """The head's weights, under their published names."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    sample = np.concatenate([examples[i].rows[:64] for i in rng.permutation(len(examples))[:2000]])
    scale_situation, scale_options = scalings(sample, option_rows)
    options = torch.from_numpy(option_rows)

    head = CrossModule()
    epochs = epochs or _default_epochs(len(examples))
    batches = [batch for _ in range(epochs) for batch in _batches(examples, rng)]
    optimizer = torch.optim.AdamW(head.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    for done, batch in zip(progress(len(batches)), batches, strict=True):
        rows, hidden = padded([torch.from_numpy(example.rows) for example in batch])
        rows = scale_situation(rows) * (torch.rand(rows.shape) > _DROPOUT) / (1 - _DROPOUT)
        hidden[:, 1:] |= torch.rand(hidden[:, 1:].shape) < _TOKEN_DROPOUT
        numbers, is_open, targets = _random_subsets(batch, rng)
        noisy = options[numbers] + OPTION_NOISE * torch.randn(len(numbers), options.shape[1])
        queries = head.query(scale_options(noisy))
        logits = LOGIT_GAIN * head.logits(rows, queries, hidden) * (numbers != NO)
        surprise = -logits.masked_fill(~is_open, -1e4).log_softmax(dim=1)
        # The softmax ranks the options. Each one's own sigmoid says whether it fits at all.
        rights = torch.tensor([[_NONE if e.right is None else e.right] for e in batch])
        is_right = (numbers == rights).float()
        has_options = torch.tensor([[NO not in example.offered] for example in batch])
        fitting = nn.functional.binary_cross_entropy_with_logits(
            logits, is_right, (is_open & has_options).float(), reduction="none"
        )
        loss = (targets * surprise + _FIT_WEIGHT * fitting).sum(dim=1).mean()
        descend(optimizer, loss, _LEARNING_RATE * warm_cosine(done, ramp=10))
    return weights_of(head, scale_situation, scale_options)


def weights_of(
    head: CrossModule, scale_situation: Scaling, scale_options: Scaling
) -> dict[str, Floats]:
    head = deepcopy(head)
    with torch.no_grad():
        scale_situation.fold_into(head.wkv)
        scale_options.fold_into(head.wq)
        for parameter in head.score.parameters():
            parameter.mul_(LOGIT_GAIN)
    return {f"head.{name}": tensor.numpy() for name, tensor in head.state_dict().items()}


def _batches(
    examples: Sequence[CrossExample], rng: np.random.Generator
) -> list[list[CrossExample]]:
    """One epoch. A batch holds situations of about one length, so that little of it is padding."""
    lengths = np.array([len(example.rows) for example in examples])
    batches: list[list[CrossExample]] = [[]]
    for index in np.argsort(lengths * rng.lognormal(0, 0.15, len(lengths))):
        if len(batches[-1]) >= min(_BATCH_ROWS, max(1, _BATCH_TOKENS // lengths[index])):
            batches.append([])
        batches[-1].append(examples[index])
    return [batches[index] for index in rng.permutation(len(batches))]


def padded(situations: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """With which rows are padding."""
    rows = nn.utils.rnn.pad_sequence(list(situations), batch_first=True)
    lengths = torch.tensor([len(each) for each in situations])
    return rows, torch.arange(rows.shape[1]) >= lengths[:, None]


def _random_subsets(
    batch: Sequence[CrossExample], rng: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """The batch's option numbers; for each example, which of them are open; and its targets.

    Half the examples see only a random part of their options, as they will on a machine.
    """
    rights = np.array([example.right for example in batch if example.right is not None], np.int64)
    on_offer = np.unique(np.concatenate([example.offered for example in batch]))
    anchors = [example.offered[-1] for example in batch]  # keeps "no", and leaves no row empty
    numbers = np.union1d(rng.permutation(on_offer)[:_BATCH_OPTIONS], [*rights, *anchors])
    is_right = np.array([numbers == example.right for example in batch])
    offered = np.array([np.isin(numbers, example.offered) for example in batch])
    keep = np.minimum(rng.uniform(0.25, 1.75, (len(batch), 1)), 1)
    subset = offered & (rng.random(offered.shape) < keep) | is_right
    is_open = np.where(subset.sum(axis=1, keepdims=True) >= 2, subset, offered)
    even = is_open / is_open.sum(axis=1, keepdims=True)
    smoothed = (1 - _LABEL_SMOOTHING) * is_right + _LABEL_SMOOTHING * even
    targets = np.where(is_right.any(axis=1, keepdims=True), smoothed, even)
    return torch.from_numpy(numbers), torch.from_numpy(is_open), torch.from_numpy(targets).float()
