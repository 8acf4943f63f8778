"""Views side by side, as tensors."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from edge_decide.heads.facts.head import INNER
from edge_decide_models.heads.facts.fit import padded
from edge_decide_models.learning.policy.observer import Items, Observer, View


class Packed:
    """Several lists of items, padded to one length."""

    def __init__(self, lists: Sequence[Items], observer: Observer) -> None:
        put = partial(torch.as_tensor, device=observer.device)
        words = padded([items.words for items in lists], -1)
        self.used, places = np.unique(words.clip(0), return_inverse=True)
        self.wordings = put(observer.wordings(self.used))
        self.words = put(places.reshape(words.shape))
        """Each item's row in `wordings`."""
        self.is_item = put(words >= 0).float()
        owners = np.concatenate([items.owners for items in lists])
        firsts = np.arange(0, words.size, words.shape[1])
        self._owners = put(owners + firsts.repeat([len(each.owners) for each in lists]))
        self._rows = put(np.concatenate([items.rows for items in lists]))
        self._weights = put(np.concatenate([items.weights for items in lists]))

    def vectors(self, of_wordings: Tensor, table: Tensor) -> Tensor:
        """[lists, items, INNER]: each item's wording, plus the code of its names and numbers."""
        codes = table.index_select(0, self._rows) * self._weights[:, None]
        items = of_wordings.index_select(0, self.words.flatten()).index_add(0, self._owners, codes)
        return items.reshape(*self.words.shape, INNER)


class Batch:
    """A machine repeats its options, so each offer of them is held once."""

    def __init__(self, views: Sequence[View], observer: Observer) -> None:
        self.views, self._observer = views, observer
        put = partial(torch.as_tensor, device=observer.device)
        numbers: dict[Items, int] = {}
        self.offer = put([numbers.setdefault(v.options, len(numbers)) for v in views])
        """Of each view."""
        self.offering = [*{view.options: view for view in views}.values()]
        """A view for each offer."""
        edges = padded([np.append(each.starts, len(each.words)) for each in numbers], -1)
        starts, ends, item = edges[:, :-1], edges[:, 1:], np.arange(edges.max())
        self.starts = put(np.where(ends < 0, 0, starts))
        self.members = put((starts[..., None] <= item) & (item < ends[..., None])).float()
        self.closed = put(ends < 0)[self.offer]
        """[views, options]: true for the padding."""
        self.closed_if_any = self.closed if (ends < 0).any() else None

    @cached_property
    def facts(self) -> Packed:
        return Packed([view.facts for view in self.views], self._observer)

    @cached_property
    def options(self) -> Packed:
        return Packed([view.options for view in self.offering], self._observer)
