"""A plain network that reads a step as one row of numbers.

A pass through it costs a small part of a head's. So PPO can make more of each step, and play more
of them, and the head then copies what it found.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from edge_decide.inputs.features import CODE_SCALE, Form, Item
from edge_decide.request.menu import Menu
from edge_decide.vectors import Numbers
from edge_decide_models.data.records import blaming
from edge_decide_models.data.rows import Row
from edge_decide_models.learning.policy.batches import Batch
from edge_decide_models.learning.policy.networks import Policy
from edge_decide_models.learning.policy.observer import NO_ITEMS, Observer, View

_HIDDEN = 192
_QUANTILES = np.linspace(0, 1, 11)

_Slot = tuple[Hashable, ...]
"""A phrase alone, or a fact and the scale of one of its numbers."""
_SPARE: _Slot = (None,)
"""Never filled. A situation may have nothing to read, and a layer needs an input."""


class Columns(nn.Module):
    """A slot for each phrase and each number of the survey. A number fills its slot's bins."""

    slots: Tensor
    lows: Tensor
    spans: Tensor

    def __init__(self, survey: Iterable[Sequence[Item]], *, shares_phrases: bool) -> None:
        """Unless it `shares_phrases`, a phrase has a slot for each fact that it is found in."""
        super().__init__()
        self._shares_phrases = shares_phrases
        met = defaultdict[_Slot, list[float]](list, {_SPARE: [1.0]})
        for items in survey:
            for slot, number in self._slotted(items):
                met[slot].append(number)
        # A number in a text comes once for each scale that a head reads it on.
        kept = {(slot[0], *numbers): slot for slot, numbers in reversed(met.items())}.values()
        self._places = {slot: at for at, slot in enumerate(kept)}
        edges = [_edges(met[slot]) if len(slot) > 1 else np.array([0.0, 1.0]) for slot in kept]
        bins = [
            (at, low, span)
            for at, own in enumerate(edges)
            for low, span in zip(own, np.diff(own), strict=False)
        ]
        for name, values in zip(("slots", "lows", "spans"), zip(*bins, strict=True), strict=True):
            self.register_buffer(name, torch.tensor(values), persistent=False)
        self.width = len(bins)

    def read(self, items: Sequence[Item]) -> Numbers:
        """NaN where a slot is empty."""
        row = [math.nan] * (len(self._places) + 1)
        for slot, number in self._slotted(items):
            row[self._places.get(slot, -1)] = number
        return np.array(row[:-1])

    def forward(self, rows: Tensor) -> Tensor:
        numbers = rows.to(self.slots.device).index_select(-1, self.slots)
        filled = numbers.sub_(self.lows).div_(self.spans).float().clamp_(0, 1)
        return filled.sub_(0.5).nan_to_num_()

    def _slotted(self, items: Sequence[Item]) -> Iterator[tuple[_Slot, float]]:
        """Facts that begin alike share their slots, unless they are in one request."""
        seen = Counter[Hashable]()
        for form, numbers in items:
            opening, phrases, scales = _parts(form)
            seen[opening] += 1
            fact = opening, seen[opening]
            for phrase in phrases:
                yield ((form.names[:1] if self._shares_phrases else fact, phrase),), 1.0
            for scale, number in zip(scales, numbers, strict=True):
                is_code = scale[0] == CODE_SCALE
                yield (((fact, number),), 1.0) if is_code else ((fact, scale), number)


class FlatPolicy(Policy):
    """An option's logit is a sum over its parts, so `up, fire` learns from `down, fire` too."""

    cloning_rate = 3e-3

    def __init__(self, observer: Observer, survey: Sequence[Row]) -> None:
        super().__init__(observer)
        facts = (observer.reader.situation(row.situation).items for row in survey)
        self.facts = Columns(facts, shares_phrases=False)
        offers = (observer.offer(menu)[0] for menu in dict.fromkeys(row.menu for row in survey))
        options = (option for offer in offers for option in offer.options)
        self.options = Columns(options, shares_phrases=True)
        self.network = perceptron(self.facts.width, self.options.width)
        self._offered = lru_cache(1024)(self._read_options)
        self.to(observer.device)

    def view(self, row: Row) -> View:
        with blaming(row.place):
            facts = self.facts.read(self.observer.reader.situation(row.situation).items)
            offer, options = self.observer.offer(row.menu)
        return View(
            row, offer.menu.sorted, NO_ITEMS, options, True, (facts, self._offered(row.menu))
        )

    def read(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """[views, columns] of the facts, and [offers, options, columns] of the options."""
        facts = np.array([view.encoded[0] for view in batch.views])
        options = pad_sequence([view.encoded[1] for view in batch.offering], True, math.nan)
        return self.facts(torch.from_numpy(facts)), self.options(options)

    @property
    def last_layer(self) -> nn.Module:
        return self.network[-1]

    def _logits(self, batch: Batch, states: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]:
        facts, options = self.read(batch)
        return 2 * (options[batch.offer] @ self.network(facts)[..., None])[..., 0], states

    def _read_options(self, menu: Menu) -> Tensor:
        options = self.observer.offer(menu)[0].options
        return torch.from_numpy(np.array(list(map(self.options.read, options))))


def perceptron(inputs: int, outputs: int) -> nn.Sequential:
    hidden = (
        layer
        for width in (inputs, _HIDDEN)
        for layer in (nn.Linear(width, _HIDDEN), nn.LayerNorm(_HIDDEN), nn.ReLU())
    )
    return nn.Sequential(*hidden, nn.Linear(_HIDDEN, outputs))


@lru_cache(4096)
def _parts(form: Form) -> tuple[Hashable, list[str], list[tuple[int, int]]]:
    """Its key and its words before any number, its parts between commas, and its scales."""
    wording = form.texts[0]
    scales = [(scale, form.scales[:at].count(scale)) for at, scale in enumerate(form.scales)]
    opening = form.names[:1], wording.partition("#")[0]
    return opening, [each.strip() for each in wording.split(",")], scales


def _edges(numbers: Sequence[float]) -> Numbers:
    """With a bin past each end, since a good policy goes to new places."""
    knots = np.unique(np.quantile(numbers, _QUANTILES, method="nearest"))
    span = np.ptp(knots) or abs(knots[0]) or 1
    return np.array([knots[0] - span, *knots, knots[-1] + span])
