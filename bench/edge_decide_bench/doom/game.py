"""A scenario as an environment: facts and open options out, an option in."""

import math

from edge_decide_bench.doom.engine import Engine, Gauges
from edge_decide_bench.doom.scenarios import CORRIDOR_LENGTH, Scenario
from edge_decide_bench.doom.scoring import Events
from edge_decide_models.learning.environment import Step


class Game:
    def __init__(self, scenario: Scenario, *, shown: bool = False, window: bool = False) -> None:
        self.scenario = scenario
        self.engine = Engine(scenario, shown=shown, window=window)
        self._moves = {move.id: move for move in scenario.moves}
        self._without_firing = [move.id for move in scenario.moves if not move.fire]

    def reset(self, seed: int) -> Step:
        self.engine.begin(seed)
        self._gauges = self._when_asked = self.engine.gauges()
        self._total, self._since_asked = Events(), Events()
        self._tic = self.engine.tic
        return self.look()

    def step(self, option: str) -> Step:
        self.hold(option, self.scenario.tics)
        return self.look()

    def advice(self) -> str:
        return self.scenario.teacher(self.sight).id

    def close(self) -> None:
        self.engine.close()

    @property
    def is_over(self) -> bool:
        return self.engine.is_over or self._total.shots >= self.scenario.bullets

    def hold(self, option: str, tics: int) -> None:
        engine = self.engine
        engine.hold(self._moves[option], tics)
        now = engine.gauges()
        events = self._events(self._gauges, now)
        if now.dead and self.scenario.bots and not engine.is_over:
            engine.respawn()
            reborn = self._when_asked = engine.gauges()
            events.kills += max(reborn.fragcount - now.fragcount, 0)  # rockets fly on
            now = reborn
        events.tics, self._tic, self._gauges = engine.tic - self._tic, engine.tic, now
        self._since_asked += events
        self._total += events

    def look(self) -> Step:
        """The reward is for all since the last look."""
        scenario = self.scenario
        reward, self._since_asked = self._since_asked.reward(scenario.shaping), Events()
        if not self.engine.is_over:  # else there is no screen, and the last one stands in
            self.sight = self.engine.sight(self._gauges, self._when_asked)
        self._when_asked = self._gauges
        situation = "; ".join(scenario.facts(self.sight))
        options = [*self._moves] if self.sight.can_fire else self._without_firing
        if not self.is_over:
            return Step(situation, options, reward)
        timed_out = self.engine.is_out_of_time
        return Step(situation, options, reward, not timed_out, timed_out, self.scores())

    def scores(self) -> dict[str, float]:
        return self.scenario.scores(self._total, self.engine.rivals_frags())

    def _events(self, before: Gauges, now: Gauges) -> Events:
        engine = self.engine
        frags, ammo = (
            now.fragcount - before.fragcount,
            now.selected_weapon_ammo - before.selected_weapon_ammo,
        )
        return Events(
            kills=max(frags, 0) if self.scenario.bots else now.killcount - before.killcount,
            deaths=now.dead,
            suicides=frags < 0,
            medikits=now.health > before.health or now.armor > before.armor,
            reloads=ammo > 0,
            injuries=now.health < before.health - self.scenario.attrition,
            shots=ammo == -1,
            distance=math.hypot(
                now.position_x - before.position_x, now.position_y - before.position_y
            ),
            progress=(now.position_x - before.position_x) / CORRIDOR_LENGTH,
            exits=engine.is_over and not (now.dead or engine.is_out_of_time),
        )
