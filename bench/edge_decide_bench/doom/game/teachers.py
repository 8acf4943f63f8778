"""Scripted players. Each knows only what its scenario's facts say, so a head can learn it.

Their thresholds were searched for on training seeds.
"""

import math

from edge_decide_bench.doom.game import patrol
from edge_decide_bench.doom.game.moves import BACK, FORWARD, RIGHT, Move
from edge_decide_bench.doom.game.sight import Sight, Thing

_TURNS = (5.3, 10.5, 21.0)
"""The degrees of a held turn in its first step, its second, and each after that."""
_ROCKET_SPEED = 20
_LAUNCH_TICS = 9
"""A rocket leaves this long after the trigger, wherever the player faces by then."""


def basic(seen: Sight) -> Move:
    """Step in line with the monster, and fire."""
    target = next(iter(seen.all("enemy")), None)
    if target is None:
        return Move(strafe=_side(-seen.slide) or RIGHT)
    across = _across(target, 0) - 5 * seen.slide
    return Move(fire=True) if abs(across) < 28 else Move(strafe=_side(across))


def deadly_corridor(seen: Sight) -> Move:
    """Advance, and shoot each pair of guards from as far off as they can be seen."""
    enemies = [enemy for enemy in seen.all("enemy")[:2] if enemy.range < 560]
    if not enemies:
        heading = seen.place[2]
        return Move(FORWARD * (abs(heading) < 29), -_side(heading, 5))
    of_a_pair = [enemy for enemy in enemies if enemy.range < enemies[0].range + 135]
    target = min(of_a_pair, key=lambda enemy: abs(enemy.bearing))
    fire = seen.can_fire and (target.is_ahead or abs(target.bearing) <= 2)
    return Move(FORWARD * (target.range > 210), _turn_to(target), 0, fire)


def defend_the_center(seen: Sight) -> Move:
    """Keep turning, and spend a bullet only on a monster too near to miss."""
    target = next((enemy for enemy in seen.all("enemy") if enemy.range < 600), None)
    if target is None:
        return Move(turn=RIGHT)
    if not target.is_ahead:
        return Move(turn=_side(target.bearing) or RIGHT)
    return Move(fire=seen.can_fire and target.range < 450)


def health_gathering_supreme(seen: Sight) -> Move:
    """Walk to the handiest medikit, around any poison, or else towards open floor."""
    leftmost, left, front, right, rightmost = seen.walls
    poisons = seen.all("poison")[:3]

    def cost(kit: Thing) -> float:
        is_barred = any(
            abs(_across(p, kit.bearing)) < 40 and p.range < kit.range + 40 for p in poisons
        )
        return kit.range + 2.7 * abs(kit.bearing) + 400 * is_barred

    kit = min(seen.all("medikit")[:4], key=cost, default=None)
    if seen.speed < 2 and front < 30 and not (kit and abs(kit.bearing) > 20):
        return Move(turn=_away(seen))
    heading = kit.bearing - seen.slide if kit else 0
    for poison in poisons:
        is_first = poison.range < min(240, kit.range + 70 if kit else math.inf)
        if is_first and abs(_across(poison, heading)) < 58:
            berth = math.degrees(math.asin(min(58 / poison.range, 1)))
            around = poison.bearing + (_side(heading - poison.bearing) or RIGHT) * berth
            return Move(FORWARD * (abs(around) < 25), _side(around, 3))
    if 0 < seen.speed < 6 and front > 60 and seen.turned * heading <= 0:
        return Move(FORWARD)  # past whatever it has just turned from, and can no longer see
    if kit is None:
        if front < 95:
            return Move(FORWARD * (front > 63), _away(seen))
        if min(leftmost, rightmost) < 60:
            return Move(FORWARD, _side(rightmost - leftmost))
        return Move(FORWARD, _side(right + rightmost - left - leftmost, 70))
    if front < min(88, kit.range - 40) and abs(heading) < 25:
        return Move(FORWARD, _side(right - left) or _away(seen))
    is_on_course = abs(_across(kit, 0)) < 11 or abs(heading) < 5
    return Move(
        FORWARD * (abs(heading) < 42 or kit.range > 250), 0 if is_on_course else _side(heading)
    )


def deathmatch(seen: Sight) -> Move:
    """Run laps through the pit, pick up what is needed, and fight whoever shows."""
    is_launching = not seen.can_fire and seen.since_trigger < _LAUNCH_TICS
    enemies = [e for e in seen.all("enemy")[:3] if e.range < 900 and abs(e.rise) < 45]
    if seen.lingered > 70 and not is_launching:  # caught on something
        return Move(FORWARD) if seen.walls[2] > 100 else Move(BACK, RIGHT, RIGHT)
    if enemies and (seen.ammo or is_launching):
        target = min(enemies, key=lambda enemy: enemy.range + 5 * abs(enemy.bearing))
        return _fight(seen, target, is_launching)
    if is_launching:
        return Move(BACK)
    wanted = [a for a in seen.all("ammunition")[:1] if a.range < (600 if seen.ammo < 6 else 200)]
    wanted += [kit for kit in seen.all("medikit")[:1] if seen.health < 55 and kit.range < 330]
    way = wanted[0].bearing if wanted else patrol.bearing(*seen.place)
    leftmost, left, front, right, rightmost = seen.walls
    turn = _steer(seen, way) if abs(way) > 6 else 0
    if front < 50 and abs(way) < 45:
        return Move(FORWARD, turn, _side(right + rightmost - left - leftmost) or RIGHT)
    walk = FORWARD if abs(way) < 85 else BACK * (abs(way) > 120)
    return Move(walk, turn, _side(way - 2 * seen.slide, 20))


def _fight(seen: Sight, target: Thing, is_launching: bool) -> Move:
    """Close in, lead a target that is slow enough to hit, and keep clear of the blast."""
    _, left, front, right, _ = seen.walls
    slide = seen.slide * (seen.can_fire or seen.since_trigger < 6)  # it moves on until the launch
    lead = 0.85 * math.atan(target.drift / _ROCKET_SPEED) - 5 * slide / target.range
    aim, speed = target.bearing + math.degrees(lead), seen.speed
    is_safe = (
        target.range > 135 + 4 * speed
        and front > max(130 + 6 * max(speed, 0), min(target.range - 100, 300))
        and all(barrel.range > 150 + 6 * speed for barrel in seen.all("barrel")[:1])
    )
    fire = (
        seen.can_fire and is_safe and abs(aim) < 12 and target.range < 400 and abs(target.drift) < 8
    )
    has_fired = fire or (not seen.can_fire and seen.since_trigger <= 15)
    reach = min(target.range, front + 37) - 60 if has_fired else target.range
    walk = BACK if reach < 135 + 8 * speed else FORWARD * (target.range > 170 + 8 * speed)
    if fire or is_launching:
        return Move(walk, _steer(seen, aim), 0, fire)
    is_hidden = front < min(target.range - 40, 200)
    return Move(
        walk,
        _steer(seen, aim),
        _side(right - left) if is_hidden else _side(target.bearing, 5),
    )


def _side(rightwards: float, slack: float = 0) -> int:
    return (rightwards > slack) - (rightwards < -slack)


def _steer(seen: Sight, degrees: float) -> int:
    """A held turn speeds up, in either direction, so let go where the next step would overshoot."""
    step = _TURNS[(seen.turned != 0) + (abs(seen.turned) >= 8)]
    return _side(degrees, 0.45 * step)


def _turn_to(target: Thing) -> int:
    return 0 if target.is_ahead else _side(target.bearing)


def _away(seen: Sight) -> int:
    """From a wall. A turn once begun goes on, or it would dither in a corner."""
    leftmost, left, _, right, rightmost = seen.walls
    return _side(seen.turned, 2) or _side(right + rightmost - left - leftmost) or RIGHT


def _across(thing: Thing, heading: float) -> float:
    """How far to the right of that course it lies."""
    return thing.range * math.sin(math.radians(thing.bearing - heading))
