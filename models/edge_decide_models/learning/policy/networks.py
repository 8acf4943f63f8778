"""The `facts` and `cross` heads as policies: a batch of steps in, log-probabilities out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from edge_decide.encoders import spans
from edge_decide.encoders.base import WIDTH
from edge_decide.heads.base import Tensors
from edge_decide.heads.cross import head as cross
from edge_decide.heads.facts.head import INNER
from edge_decide.inputs.features import FeatureReader, read_whole
from edge_decide.inputs.schema import Schema
from edge_decide.vectors import Floats, direction
from edge_decide_models.data.records import blaming
from edge_decide_models.data.rows import Row
from edge_decide_models.heads.cross import fit
from edge_decide_models.heads.cross.fit import (
    LOGIT_GAIN,
    OPTION_NOISE,
    option_row,
    scalings,
    situation_rows,
)
from edge_decide_models.heads.cross.network import CrossModule
from edge_decide_models.heads.facts.fit import ROW_NOISE, padded, weights_of
from edge_decide_models.heads.facts.network import FactsModule
from edge_decide_models.heads.facts.table import Embeddings
from edge_decide_models.learning.policy.batches import Batch
from edge_decide_models.learning.policy.observer import Observer, View, unbounded
from edge_decide_models.networks.device import best_device

CLOSED = -1e4
_NOISE_ROWS = 256
_SAMPLE = 512


class Policy(nn.Module, ABC):
    has_memory = False
    cloning_rate: float

    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self.observer = observer

    def view(self, row: Row) -> View:
        return self.observer.view(row)

    def forward(self, batch: Batch, states: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]:
        """The views are runs of steps, one run after another, and `is_first` is [runs, steps].

        `states` are from before each run, and those that come back are from after it.
        """
        logits, states = self._logits(batch, states, is_first)
        return logits.masked_fill(batch.closed, CLOSED).log_softmax(dim=-1).cpu(), states.cpu()

    def shake(self) -> None:
        """Draw anew whatever noise it learns under."""

    @torch.no_grad()
    def soften(self, temperature: float) -> None:
        for parameter in self.last_layer.parameters():
            parameter.div_(temperature)

    @property
    @abstractmethod
    def last_layer(self) -> nn.Module: ...

    @abstractmethod
    def _logits(self, batch: Batch, states: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]: ...


class HeadPolicy(Policy):
    """One that a bundle can hold."""

    head: FactsModule | CrossModule
    schema: Schema | None
    head_name: str
    knows_new_options = False
    _noise_size: float

    def __init__(self, observer: Observer) -> None:
        super().__init__(observer)
        self._noise = torch.zeros(_NOISE_ROWS, WIDTH, device=observer.device)

    def shake(self) -> None:
        """Move the encoder's rows as another CPU would, so that nothing rests on their rounding."""
        self._noise = self._noise_size * torch.randn_like(self._noise)

    @property
    def last_layer(self) -> nn.Module:
        return self.head.score

    @abstractmethod
    def weights(self) -> Tensors:
        """As a bundle holds them."""

    @abstractmethod
    def directions(self) -> Floats:
        """Of the text that it knows."""


class FactsPolicy(HeadPolicy):
    head: FactsModule
    head_name = "facts"
    cloning_rate = 2e-3
    _noise_size = ROW_NOISE

    def __init__(self, observer: Observer, *, memory: bool) -> None:
        observer.device = best_device()
        super().__init__(observer)
        self.schema, self.has_memory = observer.schema, memory
        self.knows_new_options = observer.reader.compares_options
        self.head = FactsModule(memory=memory)
        self.table = Embeddings(observer.reader.name_count, observer.scales)
        self._usual = Batch(list(map(observer.view, observer.usual)), observer).facts
        self._usual_items = self._usual.is_item.flatten().nonzero()[:, 0]
        self.to(observer.device)

    def _logits(self, batch: Batch, states: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]:
        head, (facts, options, (pooling, linked, bias)) = self.head, self.read(batch)
        gist = head.among_facts(pooling @ facts)
        if self.has_memory:
            recalled, states = self._recall(batch.views, gist, states, is_first)
            gist = gist + recalled
        return head.weigh(options + gist + linked, facts, bias, batch.closed_if_any), states

    def read(self, batch: Batch) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor, Tensor]]:
        """The vectors of the facts and of the options, and what their words settle."""
        head, table, sides = self.head, self.table(), (batch.facts, batch.options)
        self._centre(table)
        rows = [side.wordings + self._noise[side.used % _NOISE_ROWS] for side in sides]
        facts, options = (
            head.digest(side.vectors(head.read(own), table))
            for side, own in zip(sides, rows, strict=True)
        )
        option_words = batch.options.words.gather(1, batch.starts)[batch.offer]
        links = (rows[1] @ rows[0].T)[option_words[:, :, None], batch.facts.words[:, None, :]]
        options = (batch.members @ options).index_select(0, batch.offer)
        return facts, options, head.settle(links, batch.facts.is_item[:, None, :])

    def _centre(self, table: Tensor) -> None:
        facts = self._usual.vectors(self.head.read(self._usual.wordings), table)
        self.head.centre_on(facts.flatten(0, 1).index_select(0, self._usual_items))

    def _recall(
        self, views: Sequence[View], gist: Tensor, states: Tensor, is_first: Tensor
    ) -> tuple[Tensor, Tensor]:
        is_sound = torch.tensor([view.is_sound for view in views]).reshape(is_first.shape)
        is_sound, states, is_first = (x.to(gist.device) for x in (is_sound, states, is_first))
        taken = []
        for at, each in enumerate(gist.reshape(*is_first.shape, INNER).unbind(1)):
            states = states * ~is_first[:, at, None]
            taken.append(self.head.memory.take_in(each, states))
            states = torch.where(is_sound[:, at, None], taken[-1], states)
        return self.head.memory.recall(torch.stack(taken, 1).reshape(gist.shape)), states

    def weights(self) -> Tensors:
        self._centre(self.table())
        return weights_of(self.head, self.table, self.observer.scales)

    def directions(self) -> Floats:
        words = self.observer.words
        found = [words.read(text).direction for text in sorted(self.observer.met.texts)]
        return np.array(found, np.float32).reshape(-1, WIDTH)


class CrossPolicy(HeadPolicy):
    head: CrossModule
    head_name = "cross"
    cloning_rate = 1e-3
    _noise_size = OPTION_NOISE / 2

    def __init__(self, observer: Observer, schema: Schema | None, rows: Sequence[Row]) -> None:
        super().__init__(observer)
        self.schema = schema
        self._read = (
            FeatureReader(unbounded(schema), (), as_text=True).situation if schema else read_whole
        )
        self._numbers: dict[spans.Wording, int] = {}
        self._option_rows: list[Floats] = []
        self.head = CrossModule()
        sample = rows[:: max(len(rows) // _SAMPLE, 1)]
        encoded = list(map(self._encode, sample))
        self._directions = [direction([each]) for each in encoded]
        self._views = 0
        for row in sample:
            self._offered(row)
        self._of_situations, self._of_options = scalings(
            np.concatenate(encoded), np.array(self._option_rows)
        )

    def view(self, row: Row) -> View:
        view, encoded = super().view(row), self._encode(row)
        self._views += 1
        if self._views % max(len(self._directions) - _SAMPLE, 8) == 0:  # ever more seldom
            self._directions.append(direction([encoded]))
        rows = self._of_situations(torch.from_numpy(encoded)).half()
        view.encoded = rows, self._offered(Row(row.place, row.situation, view.menu, None))
        return view

    def _logits(self, batch: Batch, states: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]:
        rows, offered = zip(*[view.encoded for view in batch.views], strict=True)
        used, places = np.unique(padded(offered, 0), return_inverse=True)
        options = torch.from_numpy(np.array([self._option_rows[number] for number in used]))
        queries = self.head.query(self._of_options(options + self._noise[used % _NOISE_ROWS]))
        situations, hidden = fit.padded(rows)
        logits = LOGIT_GAIN * self.head.logits(situations.float(), queries, hidden)
        return logits.gather(1, torch.from_numpy(places.reshape(len(rows), -1))), states

    def weights(self) -> Tensors:
        return fit.weights_of(self.head, self._of_situations, self._of_options)

    def directions(self) -> Floats:
        return np.array(self._directions)

    def _encode(self, row: Row) -> Floats:
        with blaming(row.place):
            return situation_rows(self._read(row.situation), self.observer.text)

    def _offered(self, row: Row) -> np.typing.NDArray[np.intp]:
        wordings = cross.wordings(row.menu)
        for at, wording in enumerate(wordings):
            if wording not in self._numbers:
                with blaming(row.place):
                    found = option_row(wording, at, self.observer.text)
                self._numbers[wording] = len(self._option_rows)
                self._option_rows.append(found)
        return np.array([self._numbers[wording] for wording in wordings])
