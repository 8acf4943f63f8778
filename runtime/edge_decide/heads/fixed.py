"""For a head whose answers are fixed: a request's menu, as places among those answers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from edge_decide.abstention.evidence import Scores, Sign
from edge_decide.cache import Cache
from edge_decide.heads.base import HeadParts
from edge_decide.request.menu import YES_NO, YES_NO_PREFIX, Menu, Ordered, complete, in_fixed_order
from edge_decide.request.request import Question
from edge_decide.vectors import Numbers

_LEAST_OPEN_SHARE = 0.75


class Openings(Struct, frozen=True):
    menu: Ordered
    places: list[int | None]
    """Of each answer in the menu's fixed order. None for one that training never met."""
    open: Numbers
    """1 for each label that is on offer."""
    untrained: tuple[str, ...]

    @classmethod
    def of(cls, menu: Menu, learned: Sequence[str]) -> "Openings":
        ordered, labels = in_fixed_order(menu), labels_of(learned)
        ids = YES_NO if menu.type == "yesno" else ordered.sorted.learned_ids
        untrained = ordered.sorted.untrained(learned)
        known = {label: at for at, label in enumerate(labels)}
        places = [None if each in untrained else known.get(each) for each in ids]
        is_open = np.isin(np.arange(len(labels)), [at for at in places if at is not None])
        return cls(ordered, places, is_open.astype(np.float64), untrained)

    def scores(self, shares: Numbers, sign: Sign | None = None, **more: Any) -> Scores:
        """`shares` has the log-probability of each label, and then of any label "none"."""
        listed: list[float] = shares.tolist()
        least = min(listed) - 20
        logits = [least if at is None else listed[at] for at in self.places]
        if not (known := [math.exp(listed[at]) for at in self.places if at is not None]):
            sign = sign or "guess"
        elif math.fsum(known) < _LEAST_OPEN_SHARE:
            sign = sign or "poor_fit"
        if self.menu.sorted.type == "yesno":
            logits = [logits[0] - logits[1]]
        bad = self.menu.asked.bad_facts
        return Scores(logits, sign, untrained=self.untrained, bad_facts=bad, **more)


def openings_for(
    question: Question, parts: HeadParts, cache: Cache[Question, Openings]
) -> Openings:
    if (found := cache.get(question)) is None:
        found = Openings.of(complete(question, parts.question), parts.learned)
        cache.put(question, found, 200 * len(found.places) + found.open.nbytes)
    return found


def labels_of(learned: Sequence[str]) -> Sequence[str]:
    """The answers that the head tells apart."""
    return YES_NO if len(learned) == 1 and learned[0].startswith(YES_NO_PREFIX) else learned
