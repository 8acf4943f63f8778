"""Fitting the `facts` head, top to bottom."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from edge_decide.heads.facts.head import INNER, Layout, Scales
from edge_decide.inputs.features import FeatureReader
from edge_decide.vectors import Floats, Indexes, Numbers
from edge_decide_models.heads.facts.knots import fit_scales
from edge_decide_models.heads.facts.network import CENTRING_SITUATIONS, FactsModule, beside_frame
from edge_decide_models.heads.facts.table import Embeddings
from edge_decide_models.networks.optimizers import descend, progress, warm_cosine

_EPOCHS = 16
_STEPS = (400, 4000)
_BATCH_ROWS = 128
_BATCH_PAIRS = 200_000
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.01
_BENDING_COST = 4.0
"""Per row."""
_MOST_BENDING_COST = 2e-3
_FACT_DROPOUT = 0.1
"""Facts dropped from a row, on average."""
_MOST_FACT_DROPOUT = 0.02
_ID_DROPOUT = 0.5
_WITHOUT_THE_RIGHT_ONE = 0.12
ROW_NOISE = 0.01  # int8 rounds differently on each CPU, by about half of this

Seen = tuple[Tensor, Tensor]
"""The rows of each example's frame, and 1 for each example that has one."""


@dataclass(frozen=True)
class FactsExample:
    layout: Layout
    words: Indexes
    """Each item's row in the table of wordings."""
    numbers: Numbers
    right: int | None
    """The right option's place. None where no option fits, and for the answer "no"."""
    outcome: int
    """A number that stands for the label."""
    is_moot: bool
    """A yes/no question with a null label, which calls for even odds."""


@dataclass(frozen=True)
class FactsTask:
    wordings: Floats
    reader: FeatureReader
    same_options: bool
    """Every row has the same options, so each can also be shown with only some of them."""
    meets_new_options: bool


class FactsNetwork(nn.Module):
    """A head and its table, with the examples that they learn from."""

    def __init__(self, examples: Sequence[FactsExample], task: FactsTask) -> None:
        super().__init__()
        self._examples, self._task = examples, task
        self._scales = _fit_scales(examples, task.reader)
        self._terms = [each.layout.terms(each.numbers, self._scales) for each in examples]
        self.head, self.table = FactsModule(), Embeddings(task.reader.name_count, self._scales)

    def logits(
        self, chosen: Indexes, rng: np.random.Generator, seen: Seen | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """With which options were open, and which of them was right."""
        head, table, batch = self.head, self.table(), [self._examples[index] for index in chosen]
        self._centre(table)
        terms = [self._terms[index] for index in chosen]
        items, links = _items(batch, terms, head, table, self._task, rng)
        members, is_fact, is_open, is_right = _structure(batch, self._task, rng)
        settled = head.settle(links, is_fact)
        if seen:
            rows, count = seen[0], seen[0].shape[1]
            items, members = torch.cat([items, rows], dim=1), functional.pad(members, (0, count))
            settled = beside_frame(settled, count, seen[1])
        return head.logits(items, members, settled, ~is_open), is_open, is_right

    def loss(
        self, chosen: Indexes, done: float, rng: np.random.Generator, seen: Seen | None = None
    ) -> Tensor:
        """`done` is the share of the fit that is over."""
        logits, is_open, is_right = self.logits(chosen, rng, seen)
        # The softmax ranks the options. Each one's own sigmoid says whether it fits at all.
        ranking = -(logits.masked_fill(~is_open, -1e4).log_softmax(dim=1) * is_right).sum()
        is_moot = torch.tensor([[self._examples[index].is_moot] for index in chosen])
        fitting = functional.binary_cross_entropy_with_logits(
            logits, is_right + is_moot / 2, is_open.float(), reduction="sum"
        )
        bending_cost = min(_BENDING_COST / len(self._examples), _MOST_BENDING_COST)
        return (ranking + fitting / 2) / len(chosen) + bending_cost * self.table.penalty(done)

    def weights(self) -> dict[str, NDArray[Any]]:
        self._centre(self.table())
        return weights_of(self.head, self.table, self._scales)

    def _centre(self, table: Tensor) -> None:
        step = math.ceil(len(self._examples) / CENTRING_SITUATIONS)
        some = self._examples[::step]
        items, _ = _items(some, self._terms[::step], self.head, table, self._task, None)
        facts = torch.tensor([[each.layout.starts[0]] for each in some])
        self.head.centre_on(items[torch.arange(items.shape[1]) < facts])


def fit(
    examples: Sequence[FactsExample],
    task: FactsTask,
    seed: int,
    epochs: int | None,
    patience: int = 1,
) -> dict[str, NDArray[Any]]:
    """Without `epochs`, it takes `patience` times the usual number of steps."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # the network is small, and on a busy machine threads only spin
    rng, network = np.random.default_rng(seed), FactsNetwork(examples, task)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)

    pairs = max(len(example.words) * len(example.layout.starts) for example in examples)
    size = min(_BATCH_ROWS, len(examples), max(_BATCH_PAIRS // pairs, 8))
    steps = math.ceil((epochs or _EPOCHS) * len(examples) / size)
    for done in progress(steps if epochs else patience * int(np.clip(steps, *_STEPS))):
        chosen = rng.choice(len(examples), size, replace=False)
        descend(optimizer, network.loss(chosen, done, rng), _LEARNING_RATE * warm_cosine(done))
    return network.weights()


def weights_of(head: FactsModule, table: Embeddings, scales: Scales) -> dict[str, NDArray[Any]]:
    return {
        "table": table().detach().cpu().numpy(),
        **{f"scales.{name}": getattr(scales, name) for name in Scales.__struct_fields__},
        **{f"head.{name}": tensor.cpu().numpy() for name, tensor in head.exported().items()},
    }


def _fit_scales(examples: Sequence[FactsExample], reader: FeatureReader) -> Scales:
    """A situation's number goes with the label, and an option's with whether that is right."""
    outcomes = []
    for example in examples:
        layout = example.layout
        items = layout.owners[len(layout.owners) - len(layout.scales) :]
        options = np.searchsorted(layout.starts, items, side="right") - 1
        outcomes.append(np.where(options < 0, example.outcome, options == example.right))
    return fit_scales(
        np.concatenate([example.layout.scales for example in examples]),
        np.concatenate([example.numbers for example in examples]),
        np.concatenate(outcomes),
        reader.scale_count,
        reader.rank_scales,
        row=reader.name_count,
    )


def _items(
    batch: Sequence[FactsExample],
    terms: Sequence[tuple[Indexes, Floats]],
    head: FactsModule,
    table: Tensor,
    task: FactsTask,
    rng: np.random.Generator | None,
) -> tuple[Tensor, Tensor]:
    """Each item's vector, and each option's cosine to each item. With `rng`, they get noise."""
    used, places = np.unique(padded([example.words for example in batch], 0), return_inverse=True)
    words = torch.from_numpy(places.reshape(len(batch), -1))
    wordings = torch.from_numpy(task.wordings[used])
    wordings = wordings + ROW_NOISE * torch.randn(wordings.shape) if rng else wordings
    starts = torch.from_numpy(padded([example.layout.starts for example in batch], 0))
    links = (wordings @ wordings.T)[words.gather(1, starts)[:, :, None], words[:, None, :]]

    rows, weights = (np.concatenate(part) for part in zip(*terms, strict=True))
    if rng and task.meets_new_options:  # an option must often get by on its words, as a new one
        is_id = (rows > 0) & (rows <= len(task.reader.option_names))
        weights[is_id & (rng.random(len(rows)) < _ID_DROPOUT)] = 0
    owners = [at * words.shape[1] + example.layout.owners for at, example in enumerate(batch)]
    parts = table.index_select(0, torch.from_numpy(rows)) * torch.from_numpy(weights)[:, None]
    items = head.read(wordings).index_select(0, words.flatten())
    items = items.index_add(0, torch.from_numpy(np.concatenate(owners)), parts)
    return items.reshape(*words.shape, INNER), links


def _structure(
    batch: Sequence[FactsExample], task: FactsTask, rng: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Which items make up each option, which are facts, which options are open, which is right."""
    lengths = np.array([len(example.words) for example in batch])[:, None]
    edges = padded([np.append(each.layout.starts, len(each.words)) for each in batch], -1)
    starts, ends, item = edges[:, :-1], edges[:, 1:], np.arange(lengths.max())
    members = (starts[..., None] <= item) & (item < ends[..., None])
    dropout = np.minimum(_FACT_DROPOUT / starts[:, :1], _MOST_FACT_DROPOUT)
    is_fact = (item < starts[:, :1]) & (rng.random((len(batch), len(item))) > dropout)
    is_fact[:, 0] = True
    is_open = ends > 0
    is_right = np.array([np.arange(starts.shape[1]) == example.right for example in batch])
    # Among options with numbers, taking one away can make another right.
    if not task.reader.compares_options:
        subset = is_open & ~(is_right & (rng.random(lengths.shape) < _WITHOUT_THE_RIGHT_ONE))
        if task.same_options:
            subset &= is_right | (rng.random(is_open.shape) < rng.uniform(0, 2, lengths.shape))
        is_open = np.where(subset.any(axis=1, keepdims=True), subset, is_open)
    return (
        torch.from_numpy(members).float(),
        torch.from_numpy(is_fact[:, None, :]).float(),
        torch.from_numpy(is_open),
        torch.from_numpy(is_right & is_open).float(),
    )


def padded(rows: Sequence[Indexes], filler: int) -> Indexes:
    lengths = np.array([len(row) for row in rows])
    padded = np.full((len(rows), lengths.max()), filler)
    padded[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(rows)
    return padded
