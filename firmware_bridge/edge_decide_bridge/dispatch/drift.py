"""Whether a link's requests have moved away from training, and how right its choices have been.

A decision only leaves a reference here. The work is done when someone asks.
"""

import math
import re
from collections import Counter, deque
from functools import lru_cache
from statistics import median

from msgspec import Struct

from edge_decide.bundles.manifest import Manifest
from edge_decide.inputs.schema import is_failure_code
from edge_decide.request.decision import Decision
from edge_decide.request.facts import Path
from edge_decide.request.request import Situation
from edge_decide.request.spelling import folded

_RECENT, _WINDOW = 100, 20
_MOST_FACTS, _MOST_CHARACTERS = 256, 300
_MARGIN = 0.5
"""Of a trained range. A slow reading wanders that far beyond a few hours' log."""
_MOST_STRANGE = 0.3
_TOLD = 200
_Z = 2.33
_MOST_LISTED = 5


class Moved(Struct, frozen=True):
    reading: str
    level: float
    low: float
    high: float
    """The range that it had in training."""


class Drift(Struct, frozen=True):
    alarms: list[str]
    """Any of `readings`, `topics` and `precision`."""
    readings: list[Moved]
    """The furthest first."""
    strange: float
    """The share of the recent requests that were `unfamiliar` or had `no_fit`."""
    topics: list[str]
    """The words that stand out in those."""
    told: int
    precision: float | None
    """On the latest choices whose right answer was told."""


class DriftWatch:
    """For one link. It starts anew when the model changes."""

    def __init__(self) -> None:
        self._model = ""
        self._recent: deque[tuple[Situation | None, bool]] = deque(maxlen=_RECENT)
        self._told: deque[bool] = deque(maxlen=_TOLD)

    def decided(self, situation: Situation, decision: Decision) -> None:
        if decision.model != self._model:
            self._model = decision.model
            self._recent.clear()
            self._told.clear()
        is_small = len(situation.facts) <= _MOST_FACTS and len(situation.string) <= _MOST_CHARACTERS
        self._recent.append(
            (situation if is_small else None, decision.reason in ("unfamiliar", "no_fit"))
        )

    def told(self, decision: Decision, answer: str | None) -> None:
        if decision.choice is not None and decision.model == self._model:
            self._told.append(decision.choice == answer)

    def drift(self, manifest: Manifest, model: str) -> Drift:
        is_current = model == self._model
        recent, told = [*self._recent.copy()] * is_current, [*self._told.copy()] * is_current
        moved = _moved([situation for situation, _ in recent if situation], manifest)
        strange = sum(is_strange for _, is_strange in recent) / (len(recent) or 1)
        target, right = manifest.calibration.target_precision, sum(told)
        shortfall = target * len(told) - right
        is_off_topic = manifest.weights and len(recent) >= _RECENT / 2 and strange > _MOST_STRANGE
        alarms = {
            "readings": moved,
            "topics": is_off_topic and not moved,
            "precision": shortfall > 1 + _Z * math.sqrt(len(told) * target * (1 - target)),
        }
        return Drift(
            [name for name, is_on in alarms.items() if is_on],
            moved[:_MOST_LISTED],
            round(strange, 3),
            _telling_words(recent) if is_off_topic else [],
            len(told),
            right / len(told) if told else None,
        )


def _moved(situations: list[Situation], manifest: Manifest) -> list[Moved]:
    """Those whose median over any few recent requests lay well outside their range."""
    fields = manifest.schema.situation if manifest.schema else {}
    usual = manifest.recipe.usual if manifest.recipe else {}
    series: dict[Path, list[float]] = {}
    for situation in situations if fields else ():
        for fact in situation.facts:
            if type(fact.value) is float:
                series.setdefault(fact.path, []).append(fact.value)
    found = []
    for path, values in series.items():
        if (field := fields.get(key := _key_of(path))) is None or field.kind != "quantity":
            continue
        low, high = usual.get(key, (field.low, field.high))
        width = (high - low) or abs(high) / 10 or 1
        if low - _MARGIN * width <= min(values) and max(values) <= high + _MARGIN * width:
            continue
        values = [x for x in values if low <= x <= high or not is_failure_code(x)]
        ends = range(len(values), _WINDOW - 1, -_WINDOW // 4)
        levels = [median(values[end - _WINDOW : end]) for end in ends]
        excess, level = max(((max(low - x, x - high) / width, x) for x in levels), default=(0, 0))
        if excess > _MARGIN:
            found.append((excess, Moved(key, level, low, high)))
    return [moved for _, moved in sorted(found, key=lambda pair: -pair[0])]


@lru_cache(1024)
def _key_of(path: Path) -> str:
    return folded(".".join(map(str, path)))


def _telling_words(recent: list[tuple[Situation | None, bool]]) -> list[str]:
    counts = {True: Counter[str](), False: Counter[str]()}
    for situation, is_strange in recent:
        if situation:
            counts[is_strange].update({*re.findall(r"[^\W\d_]{4,20}", situation.string.lower())})
    telling = (
        word for word, count in counts[True].most_common() if count > 2 + 3 * counts[False][word]
    )
    return list(telling)[:_MOST_LISTED]
