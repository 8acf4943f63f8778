"""Choosing, on held-out rows, which Gaussians vote and how much their votes count."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from edge_decide.heads.table.blend import Blend, since_last_change, vote
from edge_decide.inputs.history import History
from edge_decide.vectors import Numbers
from edge_decide_models.data.splits import evenly
from edge_decide_models.heads.table.examples import Examples

_JUDGED_ROWS = 8000
_SHARPNESSES = (0.1, 0.2, 0.4)
_CARRIES = (0.1, 0.2, 0.35, 0.6, 1.0)
_OF_TREES, _OF_VOTES = (0.25, 0.5, 0.75, 1.0), (0.0, 0.25, 0.5, 1.0, 1.5)


@dataclass(frozen=True)
class Opinions:
    """Of fits that had not seen these rows."""

    held: Examples
    of_trees: Numbers
    of_voters: dict[str, Numbers]
    """[shapes, rows, labels], with zeros where a row cannot vote."""

    @classmethod
    def joined(cls, parts: Sequence["Opinions"]) -> "Opinions":
        """In the order of the log, where a row's past may have been in another part."""
        held = Examples.joined([part.held for part in parts])
        order = np.argsort(held.rows)
        voters = [name for name in parts[0].of_voters if all(name in p.of_voters for p in parts)]
        return cls(
            held[order],
            np.concatenate([part.of_trees for part in parts])[order],
            {v: np.concatenate([p.of_voters[v] for p in parts], axis=1)[:, order] for v in voters},
        )


@dataclass(frozen=True)
class Blended:
    blend: Blend
    voters: dict[str, tuple[int, float]]
    """Each one's place among the shapes, and its sharpness."""
    shares: Numbers
    """Of the held-out rows."""


def best_blend(opinions: Opinions) -> Blended:
    held, history = opinions.held, opinions.held.history
    some = evenly(np.flatnonzero(held.labels >= 0), _JUDGED_ROWS)
    labels, of_trees = held.labels[some], opinions.of_trees[some]

    def surprise(blend: Blend, recent: Numbers | float, window: Numbers | float = 0) -> float:
        shares = blend.shares(of_trees, recent, window)
        return float(-shares[np.arange(len(labels)), labels].clip(-12).mean())

    def at_best(votes: Numbers) -> float:
        return min(surprise(Blend(*each), votes) for each in ((0.25, 1), (0.5, 1), (0.75, 0.5)))

    voters, votes = {}, dict.fromkeys(("rows", "windows"), np.zeros_like(opinions.of_trees))
    for name, logits in opinions.of_voters.items():
        choices = product(range(len(logits)), _SHARPNESSES)
        _, at, sharpness = min((at_best(vote(logits[at, some], s)), at, s) for at, s in choices)
        voters[name] = at, sharpness
        votes[name] = vote(logits[at], sharpness)
    own = np.where(
        held.can_vote("pairs")[:, None], votes.get("pairs", votes["rows"]), votes["rows"]
    )
    carry, recent = 1.0, own
    if history:
        joint = _joint_votes(own, held, history)
        carry = min(_CARRIES, key=lambda each: at_best(vote(joint[some], each)))
        recent = vote(joint, carry)
    weights = product(_OF_TREES, _OF_VOTES, _OF_VOTES[: None if "windows" in voters else 1])
    judged = recent[some], votes["windows"][some]
    losses = {blend: surprise(blend, *judged) for blend in (Blend(*w, carry) for w in weights)}
    blend = min(losses, key=losses.__getitem__)
    # The Gaussians get a say only where they clearly help.
    if losses[blend] > 0.97 * min(surprise(Blend(w), 0) for w in (*_OF_TREES, 1.5)) - 0.003:
        blend = Blend()
    is_heard = {"rows": blend.recent, "pairs": blend.recent, "windows": blend.window}
    voters = {name: choice for name, choice in voters.items() if is_heard[name]}
    return Blended(blend, voters, blend.shares(opinions.of_trees, recent, votes["windows"]))


def _joint_votes(votes: Numbers, held: Examples, history: History) -> Numbers:
    """A row of the past that was not held out has no vote."""
    found = np.empty_like(votes)
    for chunk in held.chunks(votes.shape[1]):
        past, lags = held[chunk].past()[:, 1:], np.arange(history.rows - 1)[::-1]
        at = np.searchsorted(held.rows, past).clip(0, len(votes) - 1)
        counts = (held.rows[at] == past) & (lags < held.ages[chunk, None])
        found[chunk] = since_last_change(votes[at] * counts[..., None])
    return found
