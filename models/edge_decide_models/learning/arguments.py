"""The flags of a recipe, and what a run prints. `learn` and `doom train` share them."""

import argparse
from pathlib import Path
from typing import Any

from msgspec import structs

from edge_decide.commands import shared
from edge_decide_models.learning.curve import drawn
from edge_decide_models.learning.learn import CURVE_NAME, Learned
from edge_decide_models.learning.recipe import Recipe

_NUMBERS = {
    "clone_steps": "steps in which the teacher plays and the head copies it",
    "dagger_steps": "steps in which the head plays and the teacher corrects it",
    "ppo_steps": "steps in which the head plays and learns from the reward",
    "survey_steps": "steps played first, to find the facts and options",
    "environments": "how many are played side by side",
    "round_steps": "steps between two updates",
    "discount": "what a reward loses with each step that it lies ahead",
    "learning_rate": "PPO's, at its start",
    "entropy_bonus": "how much PPO explores, at its start",
    "habit_steps": "for how long PPO keeps one draw of its dice",
    "seed": "of the weights and of the episodes",
}


def add_recipe_arguments(
    parser: argparse.ArgumentParser, shown: Recipe | None
) -> argparse._ArgumentGroup:
    """`shown` has the defaults for the help to name."""
    group = parser.add_argument_group("learning")
    group.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the bundle to write. After a stop, the same command goes on from its checkpoint",
    )
    group.add_argument("--head", choices=("facts", "cross"), help="default: facts")
    group.add_argument(
        "--memory", action=argparse.BooleanOptionalAction, help="a state kept for each stream"
    )
    for name, summary in _NUMBERS.items():
        kind = type(getattr(Recipe(), name))
        default = f" (default: {getattr(shown, name)})" if shown else ""
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(
            flag, type=kind, metavar="N" if kind is int else "X", help=summary + default
        )
    shared.add_json_argument(parser)
    return group


def recipe_from(arguments: argparse.Namespace, default: Recipe) -> Recipe:
    given = {name: getattr(arguments, name) for name in ("head", "memory", *_NUMBERS)}
    recipe = structs.replace(default, **{k: v for k, v in given.items() if v is not None})
    recipe.check()
    return recipe


def report(arguments: argparse.Namespace, learned: Learned, **more: Any) -> None:
    if arguments.json:
        shared.print_json({"bundle": str(arguments.out), **vars(learned), **more})
        return
    print(f"the mean return as it learned (all of it is in {arguments.out / CURVE_NAME}):")
    print("\n".join(drawn(learned.curve)) or "no episode came to its end")
    print(f"wrote {arguments.out}: model {learned.model}")
