"""The network of the `facts` head, for training and, exported, for running."""

import math

import torch
from torch import Tensor, nn

from edge_decide.encoders.base import WIDTH
from edge_decide.encoders.picture import GIST_ROWS
from edge_decide.heads.facts.head import ATTENTION_HEADS, INNER

_HIDDEN = -1e4
ROW_GAIN = 8.0  # rows are unit vectors, so each of their numbers is small
_LINK_GAIN = 10.0
CENTRING_SITUATIONS = 8


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm_asking, self.norm_told = nn.LayerNorm(INNER), nn.LayerNorm(INNER)
        self.query, self.key, self.value, self.out = (nn.Linear(INNER, INNER) for _ in range(4))

    def forward(self, asking: Tensor, told: Tensor, bias: Tensor | None) -> Tensor:
        told = self.norm_told(told)
        scores = _by_head(self.query(self.norm_asking(asking))) @ _by_head(self.key(told)).mT
        scores = scores / math.sqrt(INNER // ATTENTION_HEADS)
        shares = (scores if bias is None else scores + bias).softmax(dim=-1)
        heard = (shares @ _by_head(self.value(told))).transpose(-3, -2)
        update: Tensor = self.out(heard.reshape(asking.shape))
        return asking + update


class _Mixer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(INNER)
        self.up, self.down = nn.Linear(INNER, 2 * INNER), nn.Linear(2 * INNER, INNER)

    def forward(self, vectors: Tensor) -> Tensor:
        update: Tensor = self.down(self.up(self.norm(vectors)).relu())
        return vectors + update


class _Memory(nn.Module):
    """A GRU over the gist of each situation in a stream."""

    def __init__(self) -> None:
        super().__init__()
        self.norm, self.cell = nn.LayerNorm(INNER), nn.GRUCell(INNER, INNER)
        self.recall = nn.Linear(INNER, INNER)
        with torch.no_grad():  # its units start out keeping things for 2 to 50 steps
            self.cell.bias_hh[INNER : 2 * INNER] = torch.linspace(0, 4, INNER)

    def take_in(self, gist: Tensor, state: Tensor) -> Tensor:
        taken: Tensor = self.cell(self.norm(gist), state)
        return taken


class FactsModule(nn.Module):
    """An item is a fact of the situation, or an option's text or one of its facts."""

    def __init__(self, *, memory: bool = False) -> None:
        super().__init__()
        self.words = nn.Linear(WIDTH, INNER)
        self.within_item, self.among_facts = _Mixer(), _Mixer()
        self.link_bias = nn.Parameter(
            torch.linspace(0, 1, ATTENTION_HEADS).reshape(ATTENTION_HEADS, 1, 1)
        )
        self.link_vector = nn.Linear(1, INNER)
        self.to_facts, self.after_facts = _Attention(), _Mixer()
        self.to_options, self.after_options = _Attention(), _Mixer()
        self.norm, self.score = nn.LayerNorm(INNER), nn.Linear(INNER, 1)
        if memory:
            self.memory = _Memory()
        self._centre: Tensor | None = None

    def centre_on(self, facts: Tensor) -> None:
        """In training, take the mean of these facts' vectors off every item from now on.

        The facts are summed. Whatever they have in common would grow with their number, until it
        drowned the readings and every situation looked the same.
        """
        self._centre = self.within_item(facts).mean(dim=0)

    def exported(self) -> dict[str, Tensor]:
        """Its weights, with the centre folded into a bias."""
        weights = self.state_dict()
        if self._centre is not None:
            weights["within_item.down.bias"] = (self.within_item.down.bias - self._centre).detach()
        return weights

    def digest(self, items: Tensor) -> Tensor:
        """Each item by itself."""
        vectors: Tensor = self.within_item(items)
        return vectors if self._centre is None else vectors - self._centre

    def read(self, rows: Tensor) -> Tensor:
        """[..., WIDTH] to [..., INNER]. An item is this plus the code of its names and numbers."""
        vectors: Tensor = self.words(rows * ROW_GAIN)
        return vectors

    def settle(self, links: Tensor, is_fact: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """All that `logits` needs and that no number changes, so that the runtime can cache it.

        `is_fact` [..., 1, items] marks the situation's items. `links` [..., options, items] is the
        cosine between an option's words and an item's, which needs no training for a new option.
        """
        pooling = is_fact / is_fact.sum(dim=-1, keepdim=True).sqrt()
        links = links * is_fact * _LINK_GAIN
        bias = links.unsqueeze(-3) * self.link_bias + (1 - is_fact.unsqueeze(-3)) * _HIDDEN
        return pooling, self.link_vector(links.amax(dim=-1, keepdim=True)), bias

    def logits(
        self,
        items: Tensor,
        members: Tensor,
        settled: tuple[Tensor, Tensor, Tensor],
        closed: Tensor | None,
    ) -> Tensor:
        """One per option.

        `items` is [..., items, INNER], and `members` [..., options, items] marks an option's own.
        """
        pooling, linked, bias = settled
        items = self.digest(items)
        options = members @ items + self.among_facts(pooling @ items) + linked
        return self.weigh(options, items, bias, closed)

    def logits_with_memory(
        self, items: Tensor, members: Tensor, settled: tuple[Tensor, Tensor, Tensor], state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For one request. With the next state, which is [1, INNER]."""
        pooling, linked, bias = settled
        items = self.digest(items)
        gist = self.among_facts(pooling @ items)
        state = self.memory.take_in(gist, state)
        options = members @ items + gist + self.memory.recall(state) + linked
        return self.weigh(options, items, bias, None), state

    def weigh(self, options: Tensor, items: Tensor, bias: Tensor, closed: Tensor | None) -> Tensor:
        """The options attend to the facts among `items`, and then to each other."""
        options = self.after_facts(self.to_facts(options, items, bias))
        unseen = None if closed is None else closed[..., None, None, :] * _HIDDEN
        options = self.after_options(self.to_options(options, options, unseen))
        logits: Tensor = self.score(self.norm(options)).squeeze(-1)
        return logits


def beside_frame(
    settled: tuple[Tensor, Tensor, Tensor], count: int, is_seen: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """With room for a frame's rows after the items. `is_seen` is 0 for a request with no frame."""
    pooling, linked, bias = settled
    shares = (
        (torch.arange(count, device=is_seen.device) < GIST_ROWS)
        * GIST_ROWS**-0.5
        * is_seen[:, None, None]
    )
    unseen = ((1 - is_seen) * _HIDDEN)[:, None, None, None].expand(*bias.shape[:-1], count)
    return torch.cat([pooling, shares], dim=-1), linked, torch.cat([bias, unseen], dim=-1)


def _by_head(vectors: Tensor) -> Tensor:
    return vectors.reshape(
        *vectors.shape[:-2], -1, ATTENTION_HEADS, INNER // ATTENTION_HEADS
    ).transpose(-3, -2)
