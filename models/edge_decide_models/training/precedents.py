"""What to answer in a situation that training met, and how sure the log lets that be."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from edge_decide.abstention.repeats import Precedent
from edge_decide_models.training.calibration import lowest_confidence

_MANY = 3
_TRUST, _TRUST_ROWS = 0.95, 2
"""Before any evidence, a repeat keeps its label this often, with the weight of this many rows."""


class Recurrences:
    """`situations` and `answers` have a hash for each row, oldest first."""

    def __init__(self, situations: Sequence[int], answers: Sequence[int]) -> None:
        self._rows = list(zip(situations, answers, strict=True))
        # How often a situation kept its label, after having had only that one once, twice, ...
        tried, kept = Counter[int](), Counter[int]()
        for (_, answer), earlier in zip(self._rows, self._earlier(), strict=True):
            if len(earlier) == 1:
                times = min(earlier.total(), _MANY)
                tried[times] += 1
                kept[times] += answer in earlier
        self._trust = {
            times: (kept[times] + _TRUST * _TRUST_ROWS) / (tried[times] + _TRUST_ROWS)
            for times in range(1, _MANY + 1)
        }

    def as_it_went(self) -> list[Precedent | None]:
        """For each row, what the rows before it said of its situation."""
        return [self._precedent(earlier) if earlier else None for earlier in self._earlier()]

    def in_the_end(self) -> dict[int, Precedent]:
        counts: defaultdict[int, Counter[int]] = defaultdict(Counter)
        for situation, answer in self._rows:
            counts[situation][answer] += 1
        return {situation: self._precedent(answers) for situation, answers in counts.items()}

    def min_confidence(self, target_precision: float) -> float:
        """The lowest at which the answers to repeats, taken together, reach the target."""
        times = Counter(situation for situation, _ in self._rows)
        repeats = [(p.probability, times[s] - 1) for s, p in self.in_the_end().items()]
        least, surplus = target_precision, 0.0
        for probability, count in sorted(repeats, reverse=True):
            surplus += count * (probability - target_precision)
            if surplus >= 0 and probability >= lowest_confidence(target_precision):
                least = min(least, probability - 1e-6)  # it is stored in fewer bits
        return round(least, 7)

    def _earlier(self) -> Iterator[Counter[int]]:
        counts: defaultdict[int, Counter[int]] = defaultdict(Counter)
        for situation, answer in self._rows:
            yield counts[situation]
            counts[situation][answer] += 1

    def _precedent(self, answers: Counter[int]) -> Precedent:
        [(answer, times)] = answers.most_common(1)
        if len(answers) > 1:
            return Precedent(answer, (times + 0.5) / (answers.total() + 1), unanimous=False)
        trust = self._trust[min(times, _MANY)]
        # Where repeats mostly change their label, having seen one says too little to answer.
        return Precedent(answer, trust, unanimous=trust > 0.5)
