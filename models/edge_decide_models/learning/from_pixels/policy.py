"""A policy that sees: the frame reader and its memory, in front of a `facts` head."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_decide.encoders.picture import CELL, GIST_ROWS, SUMMARY
from edge_decide.heads.facts.head import INNER
from edge_decide_models.data.rows import Row
from edge_decide_models.heads.facts.network import beside_frame
from edge_decide_models.learning.from_pixels.augmentation import Asked
from edge_decide_models.learning.from_pixels.replay import Runs
from edge_decide_models.learning.policy.batches import Batch
from edge_decide_models.learning.policy.networks import CLOSED, FactsPolicy
from edge_decide_models.learning.policy.observer import Observer, View
from edge_decide_models.learning.recipe import PixelRecipe
from edge_decide_models.networks.device import best_device
from edge_decide_models.vision.network import CHANNELS, MemoryNetwork, ReaderNetwork

_MASK_DETAIL = (2, 4)
"""Into how many lines and columns the side task parts a cell."""
_MASK_WEIGHT = 8.0
_PRESENCE_WEIGHT = 0.5
_QUESTIONS_IN_A_BATCH = 16


class Thought(NamedTuple):
    """Of each step, run after run."""

    logits: Tensor
    is_open: Tensor
    gist: Tensor
    cells: Tensor
    summary: Tensor
    state: Tensor
    """After each run."""


class PixelPolicy(nn.Module):
    """It is on a GPU if there is one. What it gives is on the CPU."""

    def __init__(self, observer: Observer, recipe: PixelRecipe, kinds: int, *, lstm: bool) -> None:
        super().__init__()
        self.policy = FactsPolicy(observer, memory=False)
        self.policy.table.tilt()
        self.device = device = best_device()
        self.reader = ReaderNetwork((recipe.width, recipe.height)).to(device)
        self.memory = MemoryNetwork(recipe.history, lstm).to(device)
        self.finder, self.noticer = None, None
        if kinds:
            lines, columns = _MASK_DETAIL
            self.finder = nn.Linear(CHANNELS, kinds * lines * columns).to(device)
            self.noticer = nn.Linear(SUMMARY, kinds).to(device)
            nn.init.constant_(self.finder.bias, -3)
        self.view = lru_cache(2**15)(self._view)

    @property
    def warm_up(self) -> int:
        """The steps that fill the history."""
        return 2 * self.memory.history

    @property
    def mask_shape(self) -> tuple[int, int]:
        (width, height), (lines, columns) = self.reader.size, _MASK_DETAIL
        return height // CELL * lines, width // CELL * columns

    def blank(self, count: int, spacing: int = 1) -> Tensor:
        slots = self.warm_up // spacing + self.memory.has_lstm
        return torch.zeros(count, slots, SUMMARY, device=self.device)

    @torch.no_grad()
    def state_after(self, runs: Runs, count: int) -> Tensor:
        """The state in which these runs reach their step with that number."""
        state = self.blank(len(runs.steps), runs.spacing)
        if count:
            first = runs.part(0, count)
            cells = self.reader.quick_cells(first["pixels"].flatten(0, 1))
            state = self.recall(self.reader.summary(cells), first, state)[1]
        if self.memory.has_lstm:  # as it was in play, since the warm-up had no history to give it
            state[:, -1] = runs["lstm"][:, count]
        return state

    def forward(self, runs: Runs, state: Tensor) -> Thought:
        cells = self.reader.quick_cells(runs["pixels"].flatten(0, 1))
        summary = self.reader.summary(cells)
        logits, is_open, gist, state = self.think(
            self.reader.rows(cells, summary), summary, runs, state
        )
        return Thought(logits, is_open, gist, cells, summary, state)

    def think(
        self, rows: Tensor, summary: Tensor, runs: Runs, state: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """All that comes after the reader."""
        recalled, state = self.recall(summary, runs, state)
        rows = torch.cat([rows[:, :GIST_ROWS] + recalled, rows[:, GIST_ROWS:]], dim=1)
        return *self._weigh(map(self.view, runs.asked.flat), rows), state

    def recall(self, summary: Tensor, runs: Runs, state: Tensor) -> tuple[Tensor, Tensor]:
        if not self.memory.slots:
            return torch.zeros((), device=self.device), state
        goes_on = (runs["number"] >= runs.spacing).to(self.device)
        recalled = []
        for at, each in enumerate(summary.reshape(*goes_on.shape, SUMMARY).unbind(1)):
            rows, state = self.memory(each, state * goes_on[:, at, None, None])
            recalled.append(rows)
        return torch.stack(recalled, dim=1).flatten(0, 1), state

    def side_loss(self, thought: Thought, runs: Runs) -> Tensor:
        """For finding each kind of thing: where it is, and whether it is in the frame at all."""
        if not (self.finder and self.noticer):
            return torch.zeros(())
        masks = runs["masks"].flatten(0, 1).to(self.device) / 255
        (width, height), count = self.reader.size, len(masks)
        found = self.finder(thought.cells).reshape(
            count, height // CELL, width // CELL, -1, *_MASK_DETAIL
        )
        found = found.permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
        loss = functional.binary_cross_entropy_with_logits
        finding, noticing = (
            loss(found, masks),
            loss(self.noticer(thought.summary), masks.amax((2, 3))),
        )
        return (_MASK_WEIGHT * finding + _PRESENCE_WEIGHT * noticing).cpu()

    def question_loss(self, questions: Sequence[Row], rng: np.random.Generator) -> Tensor:
        """For a few rows with no frame, which the head would otherwise forget."""
        if not questions:
            return torch.zeros(())
        rows = [questions[at] for at in rng.integers(len(questions), size=_QUESTIONS_IN_A_BATCH)]
        views = [self.view(Asked(row.situation, row.menu)) for row in rows]
        logits = self._weigh(views, torch.zeros(len(rows), 0, INNER, device=self.device))[0]
        right = [v.menu.answers.index(row.label or "") for v, row in zip(views, rows, strict=True)]
        return functional.cross_entropy(logits, torch.tensor(right)) / 4

    def _weigh(self, views: Iterable[View], rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        head, batch = self.policy.head, Batch(list(views), self.policy.observer)
        facts, options, settled = self.policy.read(batch)
        pooling, linked, bias = beside_frame(settled, rows.shape[1], rows.new_ones(len(rows)))
        items = torch.cat([facts, head.digest(rows)], dim=1)
        gist = head.among_facts(pooling @ items)
        logits = head.weigh(options + gist + linked, items, bias, batch.closed_if_any)
        return logits.masked_fill(batch.closed, CLOSED).cpu(), ~batch.closed.cpu(), gist[:, 0].cpu()

    def _view(self, asked: Asked) -> View:
        return self.policy.view(Row("a step", *asked, None))
