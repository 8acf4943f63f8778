"""A pumping station to learn: `edge-decide learn examples/pumping_station.py:Station --out pumps`.

Water runs into a well, and two pumps empty it. Power is dear in the morning and the evening. The
teacher is the usual pair of float switches, which know nothing of the price.
"""

import math
import random

from edge_decide_models.learning import Step

PUMPS = {"stop both pumps": 0, "run one pump": 1, "run both pumps": 2}
STEPS_PER_HOUR = 2
PUMPED = 7.0  # percent of the well, by one pump in one step
START_COST, SPILL_COST = 0.2, 2.0


class Station:
    def reset(self, seed: int) -> Step:
        self._rng = random.Random(seed)
        self._level, self._running = self._rng.uniform(20, 70), 0
        self._hour, self._steps = float(self._rng.randrange(24)), 0
        self._cost = self._spilled = 0.0
        return self._look(0.0)

    def step(self, option: str) -> Step:
        starts, self._running = max(PUMPS[option] - self._running, 0), PUMPS[option]
        cost = self._running * self._price() + starts * START_COST
        self._level = max(self._level + self._inflow - self._running * PUMPED, 0)
        spilled, self._level = max(self._level - 100, 0), min(self._level, 100)
        self._cost, self._spilled = self._cost + cost, self._spilled + spilled
        self._hour, self._steps = (self._hour + 1 / STEPS_PER_HOUR) % 24, self._steps + 1
        return self._look(-cost - spilled * SPILL_COST)

    def advice(self) -> str:
        is_wanted = self._level > 65 or (self._running and self._level > 25)
        return [*PUMPS][2 if self._level > 85 else int(is_wanted)]

    def _price(self) -> float:
        return 3.0 if 7 <= self._hour < 11 or 17 <= self._hour < 21 else 1.0

    def _look(self, reward: float) -> Step:
        daily = math.sin((self._hour - 7) * math.pi / 12)
        self._inflow = max(self._rng.gauss(4 + 1.5 * daily, 1), 0)
        situation = {
            "level percent": round(self._level, 1),
            "inflow": round(self._inflow, 1),
            "hour": self._hour,
            "price": "high" if self._price() > 1 else "low",
            "pumps running": self._running,
        }
        # A pump must not run dry, so a low well closes options.
        options = [option for option, pumps in PUMPS.items() if pumps * PUMPED <= self._level]
        scores = {"cost": self._cost, "spilled": self._spilled}
        is_over = self._steps == 48 * STEPS_PER_HOUR
        return Step(situation, options, reward, timed_out=is_over, scores=scores)
