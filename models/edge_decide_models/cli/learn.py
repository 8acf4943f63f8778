"""`edge-decide learn`"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from edge_decide.cli import shared
from edge_decide.errors import printable
from edge_decide.model import load_model
from edge_decide_models import learning
from edge_decide_models.cli.data_options import base_options
from edge_decide_models.cli.recipe_options import recipe_from, recipe_options, report
from edge_decide_models.data.reading import read_rows
from edge_decide_models.data.records import Source
from edge_decide_models.learning.makers import from_file, from_gym
from edge_decide_models.learning.recipe import PixelRecipe, Recipe
from edge_decide_models.learning.trial import trial
from edge_decide_models.training.export import untrained_on


@click.command()
@click.argument("simulator", required=False, metavar="[FILE.py:NAME]")
@click.option("--gym", metavar="ID", help="A Gymnasium environment, such as CartPole-v1.")
@shared.options(recipe_options(with_defaults=True), base_options)
@click.option(
    "--questions", type=Path, help="With --pixels: labelled rows with no frame, to mix in."
)
@shared.count_option("--episodes", "On which the bundle is tried at the end.", 20)
def learn(
    simulator: str | None, gym: str | None, questions: Path | None, episodes: int, **flags: Any
) -> None:
    """Learn to control a machine from its simulator, which is a class or function in a file."""
    if (simulator is None) == (gym is None):
        raise click.UsageError("give either a simulator or --gym")
    kind = PixelRecipe if flags["pixels"] else Recipe
    recipe = recipe_from(flags, kind(as_name=flags["as_name"], as_quantity=flags["as_quantity"]))
    make = from_file(simulator or "") if gym is None else from_gym(gym)
    base, out = untrained_on(flags["base"], flags["backend"]), flags["out"]
    rows = read_rows(Source(questions), shared.note) if questions else ()
    if questions:
        base = replace(base, sources=Source(questions).files)
    learned = learning.learn(
        make,
        out,
        recipe,
        base=base,
        start=flags["start"],
        teacher=flags["teacher"],
        questions=rows,
        note=shared.note,
    )
    means = trial(make(), load_model(out), episodes, recipe.delay)
    report(flags, learned, trial=means)
    if not flags["as_json"]:
        print(f"means over {episodes} episodes that it was not trained on:")
        for player, scores in means.items():
            figures = (f"{printable(name)} {mean:.4g}" for name, mean in scores.items())
            print(f"  {player:<9}{', '.join(figures)}")
