"""A scenario as an environment: facts and open options out, an option in."""

import math
from dataclasses import replace

from edge_decide_bench.doom.game.engine import Engine, Gauges
from edge_decide_bench.doom.game.moves import WAIT
from edge_decide_bench.doom.game.scenarios import CORRIDOR_LENGTH, TICS_PER_SECOND, Scenario
from edge_decide_bench.doom.game.scoring import Events
from edge_decide_models.learning.environment import Step
from edge_decide_models.learning.recipe import PREVIOUS

_FULL_HEALTH = 100


class Game:
    def __init__(self, scenario: Scenario, *, shown: bool = False, window: bool = False) -> None:
        self.scenario = scenario
        self.engine = Engine(scenario, shown=shown, window=window)
        self._moves = {move.id: move for move in scenario.moves}
        # Where there is no waiting, firing is the only way to stand still, so it stays open.
        can_wait = WAIT in scenario.moves
        self._while_busy = [move.id for move in scenario.moves if not (move.fire and can_wait)]

    def reset(self, seed: int) -> Step:
        self.engine.begin(seed)
        self._gauges = self._when_asked = self.engine.gauges()
        self._total, self._since_asked = Events(), Events()
        self._tic, self._previous = self.engine.tic, ""
        self._late_tics = 0
        return self.look()

    def step(self, option: str) -> Step:
        """The last buttons are held until the answer has come."""
        held = self._previous or WAIT.id
        if late := self._late_tics * (held != option and held in self._moves):
            self.hold(held, late)
        if not self.is_over:
            self.hold(option, max(self.scenario.tics - late, 1))
        return self.look()

    def delay(self, ms: float) -> None:
        """An answer that comes within a tic is in time for that tic."""
        self._late_tics = int(ms * TICS_PER_SECOND / 1000)

    def advice(self) -> str:
        return self.scenario.teacher(self.sight).id

    def close(self) -> None:
        self.engine.close()

    @property
    def is_over(self) -> bool:
        return self.engine.is_over or self._total.shots >= self.scenario.bullets

    def hold(self, option: str, tics: int) -> None:
        engine = self.engine
        points = engine.hold(self._moves[option], tics)
        self._previous = option
        now = engine.gauges()
        events = self._events(self._gauges, now)
        if now.dead and self.scenario.bots and not engine.is_over:
            engine.respawn()
            reborn = self._when_asked = engine.gauges()
            events.kills += max(reborn.fragcount - now.fragcount, 0)  # rockets fly on
            events.stock += _stock(reborn) - _stock(now)
            now = reborn
        events.points, events.tics = points, max(engine.tic - self._tic, 0)  # an exit zeroes it
        self._tic, self._gauges = engine.tic, now
        self._since_asked += events
        self._total += events

    def look(self) -> Step:
        """The reward is for all since the last look."""
        engine, scenario = self.engine, self.scenario
        reward, self._since_asked = self._since_asked.reward(scenario.shaping), Events()
        if not engine.is_over:  # else there is no screen, and the last one stands in
            self.sight = engine.sight(self._gauges, self._when_asked)
            self._seen = self._in_pixels() if scenario.pixels else self._in_facts()
        self._when_asked = self._gauges
        if not self.is_over:
            return replace(self._seen, reward=reward)
        timed_out, scores = engine.is_out_of_time, self.scores()
        return replace(
            self._seen, reward=reward, ended=not timed_out, timed_out=timed_out, scores=scores
        )

    def _in_facts(self) -> Step:
        options = [*self._moves] if self.sight.can_fire else self._while_busy
        return Step("; ".join(self.scenario.facts(self.sight)), options)

    def _in_pixels(self) -> Step:
        """Every option is open, since the status bar does not say when the weapon is ready."""
        status: dict[str, int | str] = {"health": self.sight.health, "ammo": self.sight.ammo}
        if self._previous:
            status[PREVIOUS] = self._previous
        frame, masks = self.engine.picture(), self.engine.masks()
        return Step(status, [*self._moves], frame=frame, masks=masks, for_teacher=self._in_facts())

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
            # In a match, a player can die and be back between two looks.
            deaths=now.deathcount - before.deathcount if self.scenario.bots else now.dead,
            suicides=frags < 0,
            medikits=now.health > before.health or now.armor > before.armor,
            reloads=ammo > 0,
            stock=_stock(now) - _stock(before),
            damage=min((now.damagecount - before.damagecount) / _FULL_HEALTH, 1),
            injuries=now.health < before.health - self.scenario.attrition,
            shots=ammo == -1,
            distance=math.hypot(
                now.position_x - before.position_x, now.position_y - before.position_y
            ),
            progress=(now.position_x - before.position_x) / CORRIDOR_LENGTH,
            exits=engine.is_over and not (now.dead or engine.is_out_of_time),
        )


def _stock(gauges: Gauges) -> float:
    return math.sqrt(max(gauges.selected_weapon_ammo, 0))
