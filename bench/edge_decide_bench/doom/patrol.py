"""The deathmatch teacher's knowledge of the map: a lap of the corridors where bots gather."""

import math
from itertools import pairwise

# A place is a complex number: east, and i times south.
_CORNERS = (
    1295 - 1230j,
    -370 - 1230j,
    -370 - 815j,
    30 - 815j,
    30 - 35j,
    1000 - 35j,
    1000 - 255j,
    1295 - 255j,
)
_LEGS = tuple(pairwise((*_CORNERS, _CORNERS[0])))
_LOOK_AHEAD = 210
_CORNER_CUT = 70
_WAYS_OUT = (
    # Rooms off the lap, by their north-west and south-east corners, and where to head from them.
    (330 - 560j, 905 - 445j, 500 - 620j),
    (330 - 445j, 905 - 330j, 500 - 250j),
    (125 - 905j, 905 - 125j, 60 - 510j),
    (60 - 1030j, 925 - 925j, -20 - 975j),
    (925 - 1030j, 1060 - 330j, 1000 - 200j),
)


def bearing(east: int, south: int, heading: int) -> float:
    """Of the way on, in degrees to the right."""
    here = complex(east, south)
    way = _goal(here) - here
    return (math.degrees(math.atan2(way.imag, way.real)) - heading + 180) % 360 - 180


def _goal(here: complex) -> complex:
    for low, high, way_out in _WAYS_OUT:
        if low.real <= here.real < high.real and low.imag <= here.imag < high.imag:
            return way_out
    return min((_along(here, *leg) for leg in _LEGS), key=lambda found: found[0])[1]


def _along(here: complex, start: complex, end: complex) -> tuple[float, complex]:
    """How badly this leg suits, and the place on it to head for."""
    length = abs(end - start)
    forwards = (end - start) / length
    done = min(max(((here - start) / forwards).real, 0), length)
    off = abs(here - start - forwards * done) + 2 * _CORNER_CUT * (length - done < _CORNER_CUT)
    return off, start + forwards * min(done + _LOOK_AHEAD, length)
