"""A row is abnormal if it lies far from every mode of normal running."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_decide.abstention.evidence import Scores
from edge_decide.abstention.modes import Modes, blamed
from edge_decide.cache import MIB, Cache
from edge_decide.heads.base import Head, HeadParts, Scorer, read_tensors
from edge_decide.heads.fixed import Openings, openings_for
from edge_decide.heads.normal.drift import Drift
from edge_decide.heads.normal.leaps import Leaps
from edge_decide.inputs.features import Features
from edge_decide.inputs.rows import ABSENT, full_row
from edge_decide.request.menu import Ordered
from edge_decide.request.request import Question
from edge_decide.vectors import Numbers, State, log_shares

NORMAL, ABNORMAL = "normal", "abnormal"
_SHARPNESS = 6.0
_PLAINLY_NORMAL = 0.6
_OF_A_LEAP = 3.0
_LARGEST_RATIO = 50.0
"""So that one wild row counts as an alarm, and no more, in the mean of its window."""


@dataclass(frozen=True)
class Watch:
    modes: Modes
    drift: Drift
    leaps: Leaps
    thresholds: Numbers
    """For the mean distance of the last 1, 2, ... rows."""

    @property
    def width(self) -> int:
        """A line has the time, the distance, the stream's age and then, for each reading, its
        share of the blame, its level and speed, and its recent mean and leap."""
        return 3 + 5 * len(self.leaps.limits)

    def step(self, row: Numbers, earlier: Numbers, time: float) -> tuple[float, Numbers]:
        """Above 1, the row is abnormal. Also gives the stream's lines, with this row's last."""
        if len(earlier):
            age, past = earlier[-1, 2] + 1, earlier[-1, 3:].reshape(5, -1)
            held, (recent, leaps) = past[1:3], self.leaps.follow(past[3], past[4], row)
        # After one row, it is as likely that the first was wrong.
        if not len(earlier) or (age == 2 and leaps.any()):
            age, earlier, recent, leaps = 1, earlier[:0], row, np.zeros(len(row))
            held = self.drift.start(row, self.modes)
        both = row - self.drift.offsets(held[0])
        ratios = self.modes.distances(both) / self.modes.limits
        nearer, mode = divmod(int(ratios.argmin()), ratios.shape[1])
        shares, limit = self.modes.shares(both[nearer], mode), self.thresholds[0]
        ratio = min(float(ratios[nearer, mode]), _LARGEST_RATIO)
        if leaps.any():
            ratio, shares = max(ratio, _OF_A_LEAP * limit), shares + (leaps != 0) * shares.sum()
        if len(earlier) > 2 and ratio < _PLAINLY_NORMAL * limit and earlier[-3:, 1].min() > limit:
            earlier = earlier[:0]  # a fault has ended, and its rows would keep the alarm on
        alarm = (earlier[:, 1].sum() + ratio) / (len(earlier) + 1) / self.thresholds[len(earlier)]
        held = self.drift.follow(held, row - leaps, self.modes.means[mode], is_alarm=alarm > 1)
        line = np.concatenate([[time, ratio, age], shares, *held, recent, leaps])
        return float(alarm), np.concatenate([earlier, line[None]])


def shares_of(alarm: float, learned: Sequence[str]) -> Numbers:
    odds = _SHARPNESS * math.log(max(alarm, 1e-3))
    return log_shares(np.array([odds * (each == ABNORMAL) for each in learned]))


class NormalScorer(Scorer[tuple[Features, Openings], tuple[Features, Openings]]):
    def __init__(self, parts: HeadParts) -> None:
        assert parts.reader
        weights = read_tensors(parts.weights)
        self._parts, self._reader, self._history = parts, parts.reader, parts.history
        self._watch = Watch(
            Modes.of(weights, "modes"), Drift.of(weights), Leaps.of(weights), weights["thresholds"]
        )
        self._columns, self._usual = weights["columns"], weights["usual"]
        self._names = [parts.reader.key_at(column) for column in self._columns.tolist()]
        self._sparse = [(int(scale), low, high) for scale, low, high in weights["sparse"].tolist()]
        """The readings that only some rows have, each with its normal range."""
        self.blank = np.zeros((0, 0)) if parts.history else None
        self.menu_cache = Cache[Question, Openings](MIB // 4)

    def tokenize(self, features: Features, question: Question) -> tuple[Features, Openings]:
        return features, openings_for(question, self._parts, self.menu_cache)

    def encode(self, job: tuple[Features, Openings]) -> tuple[Features, Openings]:
        return job

    def score(self, job: tuple[Features, Openings], state: State) -> tuple[Ordered, Scores]:
        features, openings = job
        full = full_row(features.items, self._reader)
        row = np.where((row := full.take(self._columns)) == ABSENT, self._usual, row)
        width, history = self._watch.width, self._history
        earlier = history.earlier(state, features.time, width) if history else np.zeros((0, width))
        alarm, lines = self._watch.step(row, earlier, features.time)
        guilty = blamed(lines[:, 3 : 3 + len(row)].sum(axis=0), self._names) if alarm > 1 else ()
        for scale, low, high in self._sparse:
            if full[scale] != ABSENT and not low <= full[scale] <= high:
                alarm, guilty = max(alarm, _OF_A_LEAP), (self._reader.key_at(scale), *guilty[:2])
        shares = shares_of(alarm, self._parts.learned)
        return openings.menu, openings.scores(
            shares, abnormal=guilty, state=lines if history else None
        )

    def known_logits(self) -> tuple[float, ...]:
        return (self._watch.step(self._usual, np.zeros((0, self._watch.width)), 0)[0],)


HEAD = Head(
    NormalScorer, needs_encoder=False, reads_facts=True, has_fixed_options=True, needs_labels=False
)
