"""The options: which buttons to hold until the next decision."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

LEFT, RIGHT = -1, 1
FORWARD, BACK = 1, -1


@dataclass(frozen=True)
class Move:
    walk: int = 0
    turn: int = 0
    strafe: int = 0
    fire: bool = False

    @cached_property
    def id(self) -> str:
        parts = (
            {FORWARD: "forward", BACK: "back"}.get(self.walk),
            {LEFT: "turn left", RIGHT: "turn right"}.get(self.turn),
            {LEFT: "strafe left", RIGHT: "strafe right"}.get(self.strafe),
            "fire" if self.fire else None,
        )
        return ", ".join(filter(None, parts)) or "wait"

    @cached_property
    def buttons(self) -> dict[str, bool]:
        """By ViZDoom's names."""
        return {
            "MOVE_FORWARD": self.walk == FORWARD,
            "MOVE_BACKWARD": self.walk == BACK,
            "TURN_LEFT": self.turn == LEFT,
            "TURN_RIGHT": self.turn == RIGHT,
            "MOVE_LEFT": self.strafe == LEFT,
            "MOVE_RIGHT": self.strafe == RIGHT,
            "ATTACK": self.fire,
        }


WAIT = Move()
_SIDES = (0, LEFT, RIGHT)

TURNING_AND_FIRING = tuple(Move(0, turn, 0, fire) for fire in (False, True) for turn in _SIDES)
TURNING_AND_WALKING = tuple(Move(walk, turn) for walk in (0, FORWARD) for turn in _SIDES)
ALL_BUTTONS = tuple(
    Move(walk, turn, strafe, fire)
    for fire, strafe, walk, turn in product((False, True), _SIDES, (0, FORWARD, BACK), _SIDES)
    if not (fire and strafe)
)
"""Gunner's 35, which never fire while strafing, and waiting."""
STRAFING_AND_FIRING = (Move(strafe=LEFT), Move(strafe=RIGHT), Move(fire=True))
