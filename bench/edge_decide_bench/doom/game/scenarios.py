"""The scenarios: what is played, what is said of it, and what counts."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from edge_decide_bench.doom.game import moves, sight, teachers
from edge_decide_bench.doom.game.moves import Move
from edge_decide_bench.doom.game.scoring import GUNNER, Events
from edge_decide_bench.doom.game.sight import Kind, Sight

TICS_PER_SECOND = 35
CORRIDOR_LENGTH = 1312


@dataclass(frozen=True)
class Scenario:
    name: str
    stock: str
    """ViZDoom's name for it."""
    tics: int
    """From one decision to the next."""
    limit: int
    """An episode's tics."""
    moves: tuple[Move, ...]
    facts: Callable[[Sight], Iterator[str]]
    teacher: Callable[[Sight], Move]
    shaping: Mapping[str, float]
    scores: Callable[[Events, Sequence[int]], dict[str, float]]
    """From the episode's events and the bots' frags. The first is the score."""
    bots: int = 0
    runs: bool = False
    attrition: int = 0
    """Health that the floor takes whatever the player does, and that is no injury."""
    bullets: float = math.inf
    """The episode ends with the last one."""
    sought: tuple[Kind, ...] = ("enemy",)
    """What a player who learns from pixels is shown to look for."""
    pixels: bool = False
    """The player sees the screen and the status bar, in place of the facts."""


def _basic_facts(seen: Sight) -> Iterator[str]:
    yield from sight.things(seen, "enemy", 1)
    yield from sight.motion(seen)
    yield from sight.weapon(seen)


def _corridor_facts(seen: Sight) -> Iterator[str]:
    yield from sight.things(seen, "enemy", 2)
    yield from sight.place(seen)
    yield from sight.motion(seen)
    yield from sight.weapon(seen)


def _center_facts(seen: Sight) -> Iterator[str]:
    yield from sight.things(seen, "enemy", 3, moving=True)
    yield from sight.body(seen)
    yield from sight.motion(seen)
    yield from sight.weapon(seen)


def _health_facts(seen: Sight) -> Iterator[str]:
    yield from sight.things(seen, "medikit", 4)
    yield from sight.things(seen, "poison", 3)
    yield from sight.walls(seen)
    yield from sight.body(seen)
    yield from sight.motion(seen)


def _deathmatch_facts(seen: Sight) -> Iterator[str]:
    yield from sight.things(seen, "enemy", 3, moving=True)
    yield from sight.things(seen, "rocket", 1, moving=True)
    for kind in ("ammunition", "medikit", "barrel"):
        yield from sight.things(seen, kind, 1)
    yield from sight.place(seen)
    yield from sight.lingering(seen)
    yield from sight.walls(seen)
    yield from sight.body(seen)
    yield from sight.motion(seen)
    yield from sight.weapon(seen)


def _corridor_scores(events: Events, _: Sequence[int]) -> dict[str, float]:
    progress = 1.0 if events.exits else max(events.progress, 0.0)
    return {"progress": progress, "exits": events.exits, "deaths": events.deaths}


def _deathmatch_scores(events: Events, rivals: Sequence[int]) -> dict[str, float]:
    frags = events.kills - events.suicides
    counts = {"kills": events.kills, "deaths": events.deaths, "suicides": events.suicides}
    return {"frags": frags, **counts, "best_bot": max(rivals), "first": frags > max(rivals)}


_DEATHMATCH_REWARDS = {
    "kills": 6.0,
    "damage": 4.0,  # no fact says who is wounded, so a hit must pay at once
    "suicides": -10.0,
    "deaths": -2.0,  # it costs no frag, and the player is back at once
    "stock": 3.5,  # without it, a player fires until it has nothing left
    "shots": -0.2,
    "tics": -0.07,  # about the mean of the rest, which the critic then need not learn
}

SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        Scenario(
            "basic",
            "basic",
            8,
            300,
            moves.STRAFING_AND_FIRING,
            _basic_facts,
            teachers.basic,
            {"points": 1.0},
            lambda events, _: {"reward": events.points, "kills": events.kills},
        ),
        Scenario(
            "deadly_corridor",
            "deadly_corridor",
            3,
            2100,
            moves.ALL_BUTTONS,
            _corridor_facts,
            teachers.deadly_corridor,
            GUNNER | {"kills": 2.0, "progress": 20.0, "exits": 10.0, "medikits": 0, "reloads": 0},
            _corridor_scores,
        ),
        Scenario(
            "defend_the_center",
            "defend_the_center",
            2,
            2100,
            moves.TURNING_AND_FIRING,
            _center_facts,
            teachers.defend_the_center,
            GUNNER | {"shots": -7.0},  # each miss is a kill less
            lambda events, _: {"kills": events.kills, "deaths": events.deaths},
            bullets=26,
        ),
        Scenario(
            "health_gathering_supreme",
            "health_gathering_supreme",
            4,
            4200,
            moves.TURNING_AND_WALKING,
            _health_facts,
            teachers.health_gathering_supreme,
            GUNNER | {"deaths": -2.0},
            lambda events, _: {"survival": events.tics, "deaths": events.deaths},
            attrition=8,
            sought=("medikit", "poison"),
        ),
        Scenario(
            "deathmatch",
            "cig",
            3,
            900 * TICS_PER_SECOND,
            moves.ALL_BUTTONS,
            _deathmatch_facts,
            teachers.deathmatch,
            _DEATHMATCH_REWARDS,
            _deathmatch_scores,
            bots=8,
            runs=True,
            sought=("enemy", "ammunition", "medikit"),
        ),
    )
}


def from_pixels(scenario: Scenario) -> Scenario:
    return replace(scenario, pixels=True)
