"""ViZDoom: setting it up, holding its buttons, and reading its screen."""

import math
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import vizdoom
from msgspec import Struct
from numpy.typing import NDArray

from edge_decide_bench.doom.game.moves import WAIT, Move
from edge_decide_bench.doom.game.process import start
from edge_decide_bench.doom.game.scenarios import Scenario
from edge_decide_bench.doom.game.sight import FARTHEST_WALL, Kind, Sight, Thing

FAILURES = (
    vizdoom.MessageQueueException,
    vizdoom.SharedMemoryException,
    vizdoom.ViZDoomErrorException,
    vizdoom.ViZDoomIsNotRunningException,
    vizdoom.ViZDoomUnexpectedExitException,
)

_MATCH_RULES = (
    "-host 1 -deathmatch +sv_forcerespawn 1 +sv_noautoaim 1 +sv_respawnprotect 1 "
    "+sv_spawnfarthest 1 +sv_nocrouch 1 +viz_respawn_delay 0 +viz_nocheat 0 +name player"
)
_BY_NAME: dict[str, Kind] = {"Poison": "poison", "Rocket": "rocket", "ExplosiveBarrel": "barrel"}
_BY_CATEGORY: dict[str, Kind] = {
    "Monster": "enemy",
    "Player": "enemy",
    "Health": "medikit",
    "Ammo": "ammunition",
}
_RADII = {"Demon": 30, "MarineChainsawVzd": 16, "DoomPlayer": 16}
_USUAL_RADIUS = 20
_PLAYER_RADIUS = 16
_UNITS_PER_DEPTH = 7.3
_LONGEST_RELOAD = 30
_MASK_SHAPE = (8, 40)
_HALF_NEAR = 16
_FEW_PACES, _LONGEST_LINGERING = 100, 175


class Gauges(Struct, frozen=True):
    """ViZDoom's game variables, by their names."""

    health: float
    armor: float
    selected_weapon_ammo: float
    attack_ready: float
    dead: float
    damagecount: float
    deathcount: float
    killcount: float
    fragcount: float
    position_x: float
    position_y: float
    position_z: float
    angle: float
    velocity_x: float
    velocity_y: float


_VARIABLES = [getattr(vizdoom.GameVariable, name.upper()) for name in Gauges.__struct_fields__]


class Engine:
    """A game that moves only when it is told to. With `shown`, it draws all that a person sees."""

    def __init__(self, scenario: Scenario, *, shown: bool = False, window: bool = False) -> None:
        self._scenario = scenario
        self._stack = ExitStack()
        self._folder = self._stack.enter_context(tempfile.TemporaryDirectory())
        self._game = _configured(scenario, shown)
        self._game.set_window_visible(window)
        self._stack.callback(self._game.close)
        self._trigger_tic = -_LONGEST_RELOAD

    def begin(self, seed: int) -> None:
        game = self._game
        if self._scenario.bots:
            game.close()  # bots carry their plans over into a new episode
        game.set_seed(seed)
        if not game.is_running():
            start(game, self._folder)
            game.set_seed(seed)
        game.new_episode()
        for _ in range(self._scenario.bots):
            game.send_game_command("addbot")
        self._spot, self._spot_tic = (math.inf, math.inf), 0
        self._trigger_tic = -_LONGEST_RELOAD

    def hold(self, move: Move, tics: int) -> float:
        """Gives ViZDoom's own reward."""
        if move.fire and self._game.get_game_variable(vizdoom.GameVariable.ATTACK_READY):
            self._trigger_tic = self.tic
        return self._game.make_action([*move.buttons.values(), self._scenario.runs], tics)

    def respawn(self) -> None:
        self._game.respawn_player()

    @property
    def tic(self) -> int:
        return self._game.get_episode_time()

    @property
    def is_over(self) -> bool:
        return self._game.is_episode_finished()

    @property
    def is_out_of_time(self) -> bool:
        return self._game.is_episode_timeout_reached()

    def gauges(self) -> Gauges:
        return Gauges(*map(self._game.get_game_variable, _VARIABLES))

    def rivals_frags(self) -> list[int]:
        server = self._game.get_server_state()
        return list(server.players_frags[1 : server.player_count])

    def picture(self) -> NDArray[np.uint8]:
        return np.asarray(self._state().screen_buffer)

    def masks(self) -> dict[str, NDArray[np.float32]]:
        """Coarse maps of the screen: where each sought kind of thing is, and how near all is."""
        state, (lines, columns) = self._state(), _MASK_SHAPE
        height, width = state.depth_buffer.shape
        tall, wide = height // lines, width // columns
        masks = {str(kind): np.zeros(_MASK_SHAPE, np.float32) for kind in self._scenario.sought}
        for label in state.labels:
            if (kind := _kind(label) or "") in masks and label.object_category != "Self":
                down = slice(label.y // tall, (label.y + label.height - 1) // tall + 1)
                masks[kind][down, label.x // wide : (label.x + label.width - 1) // wide + 1] = 1
        depth = state.depth_buffer[tall - 1 :: tall, wide // 2 :: wide]
        return {**masks, "nearness": _HALF_NEAR / (_HALF_NEAR + depth.astype(np.float32))}

    def sight(self, now: Gauges, before: Gauges) -> Sight:
        """`before` is from the last decision."""
        state = self._state()
        east, north = math.cos(math.radians(now.angle)), math.sin(math.radians(now.angle))
        if math.dist(here := (now.position_x, now.position_y), self._spot) > _FEW_PACES:
            self._spot, self._spot_tic = here, self.tic
        things = filter(None, (_thing(label, now) for label in state.labels))
        return Sight(
            health=int(now.health),
            hurt=int(max(before.health - now.health, 0)),
            ammo=int(max(now.selected_weapon_ammo, 0)),
            can_fire=bool(now.attack_ready and now.selected_weapon_ammo > 0),
            since_trigger=min(self.tic - self._trigger_tic, _LONGEST_RELOAD),
            speed=round(now.velocity_x * east + now.velocity_y * north),
            slide=round(now.velocity_x * north - now.velocity_y * east),
            turned=_degrees(before.angle - now.angle),
            lingered=min(self.tic - self._spot_tic, _LONGEST_LINGERING),
            place=(round(now.position_x), round(-now.position_y), _degrees(-now.angle)),
            walls=_walls(state.depth_buffer),
            things=tuple(sorted(things, key=lambda thing: (thing.range, thing.bearing))),
        )

    def close(self) -> None:
        self._stack.close()

    def _state(self) -> Any:
        return self._game.get_state()


def _configured(scenario: Scenario, shown: bool) -> vizdoom.DoomGame:
    game, sizes = vizdoom.DoomGame(), vizdoom.ScreenResolution
    game.load_config(str(Path(vizdoom.scenarios_path, f"{scenario.stock}.cfg")))
    game.set_mode(vizdoom.Mode.PLAYER)
    game.set_episode_timeout(scenario.limit)
    game.set_available_buttons([getattr(vizdoom.Button, name) for name in (*WAIT.buttons, "SPEED")])
    game.set_available_game_variables([])
    game.set_labels_buffer_enabled(True)
    game.set_depth_buffer_enabled(True)
    game.set_screen_resolution(sizes.RES_320X240 if shown else sizes.RES_160X120)
    formats, is_watched = vizdoom.ScreenFormat, shown or scenario.pixels
    game.set_screen_format(formats.RGB24 if is_watched else formats.DOOM_256_COLORS8)
    game.set_render_hud(False)  # the status bar would move the horizon
    game.set_render_weapon(is_watched)
    game.set_render_decals(False)
    game.set_render_particles(False)
    game.set_render_effects_sprites(is_watched)
    if scenario.bots:
        game.set_doom_map("map01")
        game.add_game_args(_MATCH_RULES)
    return game


def _kind(label: Any) -> Kind | None:
    return _BY_NAME.get(label.object_name) or _BY_CATEGORY.get(label.object_category)


def _thing(label: Any, player: Gauges) -> Thing | None:
    """The labels are of the sprites that were drawn, so nothing behind a wall has one."""
    name, kind = label.object_name, _kind(label)
    if kind is None:
        return None
    east = label.object_position_x - player.position_x
    north = label.object_position_y - player.position_y
    if (distance := math.hypot(east, north)) < 1:  # the player's own weapon
        return None
    bearing = player.angle - math.degrees(math.atan2(north, east))
    return Thing(
        kind,
        _degrees(bearing),
        round(distance),
        abs(distance * math.sin(math.radians(bearing))) < _RADII.get(name, _USUAL_RADIUS),
        round((label.object_velocity_x * north - label.object_velocity_y * east) / distance),
        round(label.object_position_z - player.position_z),
    )


def _walls(depth: NDArray[np.uint8]) -> tuple[int, ...]:
    """From the row of the screen that is level with the eyes."""
    height, width = depth.shape
    tangents, secants, sectors = _columns(width)
    ahead = (depth[height // 2 - 1] + 1.0) * _UNITS_PER_DEPTH
    leftmost, left, right, rightmost = np.minimum.reduceat(ahead * secants, sectors).tolist()
    front = ahead[ahead * tangents < _PLAYER_RADIUS].min(initial=FARTHEST_WALL)
    return tuple(
        [round(min(each, FARTHEST_WALL)) for each in (leftmost, left, front, right, rightmost)]
    )


@cache
def _columns(width: int) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.intp]]:
    """The view is 90 degrees wide."""
    tangents = (np.arange(width) + 0.5) / (width / 2) - 1
    return abs(tangents), np.hypot(tangents, 1), np.arange(4) * width // 4


def _degrees(angle: float) -> int:
    return round((angle + 180) % 360 - 180)
