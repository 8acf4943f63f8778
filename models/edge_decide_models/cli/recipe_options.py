"""The flags of a recipe, and what a run prints. `learn` and `doom train` share them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from edge_decide.cli import shared
from edge_decide_models.learning.curve import drawn
from edge_decide_models.learning.delay import parse_delay
from edge_decide_models.learning.learn import CURVE_NAME, Learned
from edge_decide_models.learning.recipe import PixelRecipe, Recipe

_NUMBERS = {
    "clone_steps": "steps in which the teacher plays and the head copies it",
    "dagger_steps": "steps in which the head plays and the teacher corrects it",
    "survey_steps": "steps played first, to find the facts and options",
    "environments": "how many are played side by side",
    "workers": "processes that learn together, each with its own environments",
    "round_steps": "steps between two updates",
    "discount": "what a reward loses with each step that it lies ahead",
    "learning_rate": "for learning from the reward",
    "seed": "of the weights and of the episodes",
    "ppo_steps": "steps in which the head plays and learns from the reward",
    "distill_steps": "steps in which the head copies a flat network, which learns in its place",
    "entropy_bonus": "how much PPO explores, at its start",
    "habit_steps": "for how long PPO keeps one draw of its dice",
    "q_steps": "steps in which the policy plays and learns from the reward, by Q-learning",
    "width": "of the picture that the reader sees: a multiple of 16",
    "height": "of that picture",
    "history": "also see the frames from N and 2N steps ago; 0 for none",
    "flip": "the share of lessons mirrored, with the words left and right swapped",
    "hide": "the share of lessons without the fact `previous`",
    "passes": "how often a step is learned from",
    "replay_steps": "how many steps are kept to learn from",
}


delay_option = click.option(
    "--delay",
    type=parse_delay,
    metavar="MS",
    help="How late answers come: MEDIAN, MEDIAN,P99, or a file from `bench --json`.",
)


def recipe_options(*, with_defaults: bool) -> shared.Decorator:
    def number(name: str, summary: str) -> shared.Decorator:
        usual = [getattr(each, name) for each in (Recipe(), PixelRecipe()) if hasattr(each, name)]
        scope = (
            ""
            if len(usual) == 2
            else "From facts: "
            if hasattr(Recipe, name)
            else "With --pixels: "
        )
        defaults = ", or with --pixels ".join(map(str, dict.fromkeys(usual)))
        words = scope + summary + f". By default {defaults}" * with_defaults
        return click.option(
            flag_of(name), type=type(usual[0]), help=f"{words[0].upper()}{words[1:]}."
        )

    return shared.options(
        click.option(
            "--out",
            type=Path,
            required=True,
            metavar="DIR",
            help="The bundle to write. After a stop, the same command goes on from its checkpoint.",
        ),
        click.option("--head", type=click.Choice(["facts", "cross"]), help="By default, facts."),
        click.option("--memory/--no-memory", default=None, help="A state kept for each stream."),
        click.option("--pixels", is_flag=True, help="Learn from each step's frame."),
        click.option("--start", type=Path, help="With --pixels: go on from that run's policy."),
        click.option("--teacher", metavar="MODEL", help="A bundle to copy, in place of advice()."),
        delay_option,
        *[number(name, summary) for name, summary in _NUMBERS.items()],
        shared.json_option,
    )


def recipe_from(flags: Mapping[str, Any], default: Recipe | PixelRecipe) -> Recipe | PixelRecipe:
    given = {
        name: flags[name]
        for name in ("head", "memory", "delay", *_NUMBERS)
        if flags[name] is not None
    }
    for name in given.keys() - {*default.__struct_fields__}:
        raise click.UsageError(
            f"{flag_of(name)} goes {'without' if flags['pixels'] else 'with'} --pixels"
        )
    recipe = structs.replace(default, **given)
    recipe.check()
    return recipe


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def report(flags: Mapping[str, Any], learned: Learned, **more: Any) -> None:
    out = flags["out"]
    if flags["as_json"]:
        shared.print_json({"bundle": str(out), **vars(learned), **more})
        return
    print(f"the mean return as it learned (all of it is in {out / CURVE_NAME}):")
    print("\n".join(drawn(learned.curve)) or "no episode came to its end")
    print(f"wrote {out}: model {learned.model}")
