"""What happened in an episode, as scores and as rewards."""

import operator
from collections.abc import Mapping

from msgspec import Struct, structs

GUNNER = {
    "kills": 10.0,
    "deaths": -10.0,
    "suicides": -2.0,  # on top of the death
    "medikits": 0.4,
    "reloads": 0.5,
    "injuries": -0.5,
    "shots": -0.2,
    "distance": 9e-5,
}
"""Gunner's reward for each event."""


class Events(Struct):
    kills: float = 0
    deaths: float = 0
    suicides: float = 0
    medikits: float = 0
    """Or armour."""
    reloads: float = 0
    """Weapons or ammunition picked up."""
    stock: float = 0
    """The rise in the square root of the ammunition, since the last few rounds are worth most."""
    damage: float = 0
    """Dealt, as a share of full health."""
    injuries: float = 0
    shots: float = 0
    distance: float = 0
    progress: float = 0
    """The share of the corridor's length."""
    exits: float = 0
    tics: float = 0
    points: float = 0
    """ViZDoom's own reward."""

    def __add__(self, other: "Events") -> "Events":
        return Events(*map(operator.add, structs.astuple(self), structs.astuple(other)))

    def reward(self, shaping: Mapping[str, float]) -> float:
        return sum(getattr(self, event) * worth for event, worth in shaping.items())
