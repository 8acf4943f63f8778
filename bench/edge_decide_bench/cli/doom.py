"""`edge-decide doom`"""

import math
import shlex
import signal
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from edge_decide.cli import shared
from edge_decide.cli.shared import note
from edge_decide.errors import EdgeDecideError, require
from edge_decide_bench.doom import players, recipes
from edge_decide_bench.doom.game.scenarios import SCENARIOS, TICS_PER_SECOND, Scenario, from_pixels
from edge_decide_bench.latency.targets.service import serving
from edge_decide_bridge.clients.line import SerialClient
from edge_decide_bridge.protocol.settings import LineSettings
from edge_decide_models.cli.recipe_options import (
    delay_option,
    flag_of,
    recipe_from,
    recipe_options,
    report,
)
from edge_decide_models.learning import PixelRecipe, Recipe, learn
from edge_decide_models.learning.recipe import TRAINING_SEEDS

_EPISODES, _MATCHES = 50, 10


_scenario_argument = click.argument("name", type=click.Choice(list(SCENARIOS)), metavar="SCENARIO")
_SCENARIOS = f"SCENARIO is one of {', '.join(SCENARIOS)}."
_player_options = shared.options(
    _scenario_argument,
    click.option(
        "--model",
        metavar="DIR",
        help="A bundle, or a head that ships: facts (the default), cross, no_memory or pixels.",
    ),
    click.option("--backend", type=shared.BACKEND, help="By default the bundle's own."),
    shared.count_option("--episodes", "How many to play."),
    click.option("--seed", default=0, show_default=True, help="Of the first episode."),
    shared.json_option,
)


@click.group()
def doom() -> None:
    """Train, evaluate and watch heads that play Doom."""


@doom.command(epilog=_SCENARIOS)
@shared.options(_scenario_argument, recipe_options(with_defaults=False))
def train(name: str, **flags: Any) -> None:
    """Clone a teacher, and improve on it.

    The defaults made the heads that ship.
    """
    with _playing(name, pixels=flags["pixels"]) as scenario:
        from edge_decide_bench.doom.game.environment import Game

        default, start = recipes.recipe_for(scenario, flags["head"]), flags["start"]
        recipe = recipe_from(flags, default)
        words = [*_command(scenario, recipe, default, start)]
        if named := flags["teacher"] or recipes.teacher_for(scenario, recipe):
            words += [f"--teacher {shlex.quote(Path(named).name)}"] * bool(flags["teacher"])
        teacher = players.place_of(scenario, named) if named else None
        made = {"scenario": name, "command": " ".join(words)}
        make, out = partial(Game, recipes.for_training(scenario, recipe)), flags["out"]
        report(flags, learn(make, out, recipe, start=start, teacher=teacher, made=made, note=note))


@doom.command("eval", epilog=_SCENARIOS)
@_player_options
@click.option("--pixels", is_flag=True, help="Play from the screen, with the reader that ships.")
@delay_option
def evaluate(name: str, pixels: bool, **flags: Any) -> None:
    """Play a head, its teacher and chance on the same seeds."""
    with _playing(name, pixels=pixels) as scenario:
        from edge_decide_bench.doom import contest

        seeds = _seeds(flags, _MATCHES if scenario.bots else _EPISODES)
        model = players.load(scenario, players.place_of(scenario, flags["model"]), flags["backend"])
        found = contest.contest(
            from_pixels(scenario) if model.manifest.vision else scenario,
            model,
            seeds,
            flags["delay"] or (0, 0),
        )
    shared.print_json(found) if flags["as_json"] else print(*contest.in_words(found), sep="\n")


@doom.command(epilog=_SCENARIOS)
@_player_options
@shared.count_option("--seconds", "Play this long, in place of one episode.")
@shared.count_option("--every", "Tics between questions. By default, as trained.")
@click.option("--record", type=Path, metavar="FILE", help="A film: .mp4 or .gif.")
@click.option("--window", is_flag=True, help="Show the game on this desktop.")
@click.option("--serial", metavar="PORT", help="Ask the device there, and start no service.")
@shared.count_option("--baud", "Of the serial line.", LineSettings().baud)
def play(name: str, record: Path | None, window: bool, baud: int, **flags: Any) -> None:
    """Play in real time over the serial protocol."""
    seeds, port = _seeds(flags, flags["seconds"] or 1), flags["serial"]
    if port and (flags["model"] or flags["backend"]):
        raise click.UsageError("with --serial, the model is the one that the device serves")
    with _playing(name, pixels=False) as scenario, ExitStack() as stack:
        from edge_decide_bench.doom import live
        from edge_decide_bench.doom.game.environment import Game

        log, every, watcher = live.Log(), flags["every"] or scenario.tics, None
        shown = window or record is not None
        game = stack.enter_context(closing(Game(scenario, shown=shown, window=window)))
        if record:
            from edge_decide_bench.doom.video import recording

            watcher = stack.enter_context(recording(game, record))
        if port is None:
            served = _serve_flags(scenario, flags["model"], flags["backend"])
            port, _ = stack.enter_context(serving(served, "serial", LineSettings(baud=baud)))
        client = stack.enter_context(SerialClient(port, baud))
        note(f"playing {name} in real time, and asking every {every} tics. Ctrl-C ends it")
        tics = (flags["seconds"] or math.inf) * TICS_PER_SECOND
        with suppress(KeyboardInterrupt):
            live.play(game, client, log, iter(seeds), every, tics, watcher)
    found = log.summary(every)
    shared.print_json(found) if flags["as_json"] else print(*live.in_words(found), sep="\n")


@contextmanager
def _playing(name: str, *, pixels: bool) -> Iterator[Scenario]:
    require("vizdoom", "doom", "Doom")
    from edge_decide_bench.doom.game.engine import FAILURES

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # or the games would live on
    try:
        yield from_pixels(SCENARIOS[name]) if pixels else SCENARIOS[name]
    except FAILURES as error:
        cause = " ".join(str(error).split()).rstrip(".")
        advice = "Run it again. --window needs a desktop, and --record does not"
        raise EdgeDecideError("game_failed", f"Doom stopped ({cause}). {advice}") from None


def _serve_flags(scenario: Scenario, model: str | None, backend: str | None) -> list[str]:
    place = players.place_of(scenario, model)
    if players.load(scenario, place, backend).manifest.vision:
        raise click.UsageError("a serial line is too slow for frames. Use `doom eval`")
    return [f"--model={place}", *[f"--backend={backend}"] * bool(backend)]


def _seeds(flags: Mapping[str, Any], default: int) -> range:
    seeds = range(flags["seed"], flags["seed"] + (flags["episodes"] or default))
    if seeds.start < 0 or seeds.stop > TRAINING_SEEDS.start:
        most = TRAINING_SEEDS.start - 1
        raise click.UsageError(f"seeds go from 0 to {most}; training takes those above")
    return seeds


def _command(
    scenario: Scenario,
    recipe: Recipe | PixelRecipe,
    default: Recipe | PixelRecipe,
    start: Path | None,
) -> Iterator[str]:
    yield f"edge-decide doom train {scenario.name}"
    if isinstance(recipe, PixelRecipe):
        yield (
            "--pixels" if start is None else f"--pixels --start {shlex.quote(start.resolve().name)}"
        )
    elif recipe.head != Recipe().head:
        yield f"--head {recipe.head}"
    for name, value in structs.asdict(recipe).items():
        if isinstance(value, bool) and value != getattr(default, name):
            yield flag_of(name if value else f"no_{name}")
        elif value != getattr(default, name):
            shown = ",".join(map(str, value)) if isinstance(value, tuple) else value
            yield f"{flag_of(name)} {shown}"
