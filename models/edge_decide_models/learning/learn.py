"""From a simulator to a bundle."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import msgspec
from msgspec import structs
from tqdm import tqdm

from edge_decide.bundles.bundle import Bundle, check_destination
from edge_decide.errors import DataError, require
from edge_decide.files import replacing
from edge_decide_models.data.records import Note
from edge_decide_models.data.rows import Row
from edge_decide_models.heads import trainer_for
from edge_decide_models.heads.base import Trainer
from edge_decide_models.learning.curve import Point, in_words, merged
from edge_decide_models.learning.environment import Environment
from edge_decide_models.learning.recipe import TRAINING_SEEDS, PixelRecipe, Recipe
from edge_decide_models.learning.simulator import Simulator
from edge_decide_models.training.export import text_encoder, untrained_on
from edge_decide_models.vision.extras import require_training

if TYPE_CHECKING:
    from edge_decide_models.learning.run import Run

CHECKPOINT_NAME = "checkpoint.pt"
CURVE_NAME = "curve.json"
_REPORT_EVERY_S = 30.0


@dataclass(frozen=True)
class Learned:
    model: str
    curve: list[Point]
    warnings: list[str]


def learn(
    make: Callable[[], Environment],
    out: str | os.PathLike[str],
    recipe: Recipe | PixelRecipe | None = None,
    *,
    base: Bundle | None = None,
    start: str | os.PathLike[str] | None = None,
    questions: Sequence[Row] = (),
    made: Mapping[str, Any] | None = None,
    note: Note = lambda line: None,
    report_every_s: float = _REPORT_EVERY_S,
) -> Learned:
    """Write a bundle to `out`. A run that was stopped goes on from its checkpoint there.

    `make` gives a new environment at each call. Each report saves a checkpoint and goes to `note`.
    With a `PixelRecipe`, `start` is the folder of an earlier run whose policy it goes on from, and
    `questions` are labelled rows with no frame that the same head is to answer.
    """
    folder, recipe = Path(out), recipe or Recipe()
    recipe.check()
    check_destination(folder)
    require("torch", "learn", "learning from a simulator")
    if isinstance(recipe, PixelRecipe):
        require_training()
    elif start is not None or questions:
        cause = "only a run on pictures can start from another, or mix in questions"
        raise DataError("bad_recipe", f"{cause}. Give --pixels, or leave them out")
    from edge_decide_models.learning.policy import observer  # torch takes seconds to import

    base = base or untrained_on(None, None)
    with ExitStack() as stack:
        simulators = _simulators(make, recipe.environments, stack)
        recipe = _suited(recipe, simulators[0], note)
        run = _run(recipe, simulators, base, folder / CHECKPOINT_NAME, start, questions)
        reported, due = len(run.curve), time.monotonic() + report_every_s
        if reported:
            note(f"going on from step {run.curve[-1].steps:,} of the checkpoint in {folder}")
        stages = recipe.stages
        for number in tqdm(
            range(reported, len(stages)), "learning", unit="round", disable=None, leave=False
        ):
            run.advance()
            if time.monotonic() >= due or stages[number + 1 : number + 2] != [stages[number]]:
                run.save()
                with tqdm.external_write_mode():
                    note(in_words(merged(run.curve[reported:])))
                reported, due = number + 1, time.monotonic() + report_every_s
        last = run.curve[-1]
        made = {"steps": last.steps, "seconds": round(last.seconds), **(made or {})}
        model = run.export(base, made, folder)
    with replacing(folder / CURVE_NAME) as file:
        file.write(msgspec.json.encode({"recipe": recipe, "curve": run.curve}))
    (folder / CHECKPOINT_NAME).unlink()
    warnings = list(observer.warnings(run.policy.observer))
    for warning in warnings:
        note(f"warning: {warning}")
    return Learned(model, run.curve, warnings)


def _run(
    recipe: Recipe | PixelRecipe,
    simulators: Sequence[Simulator],
    base: Bundle,
    checkpoint: Path,
    start: str | os.PathLike[str] | None,
    questions: Sequence[Row],
) -> "Run":
    if isinstance(recipe, Recipe):
        from edge_decide_models.learning.from_facts.run import FactsRun

        text = text_encoder(base, cast(type[Trainer], trainer_for(recipe.head)).token_limits)
        return FactsRun(recipe, simulators, text, checkpoint)
    from edge_decide_models.learning.from_pixels.run import PixelRun

    text, earlier = text_encoder(base), None if start is None else Path(start)
    return PixelRun(recipe, simulators, text, checkpoint, earlier, questions)


def _suited(recipe: Recipe | PixelRecipe, simulator: Simulator, note: Note) -> Recipe | PixelRecipe:
    simulator.reset(TRAINING_SEEDS.start)
    if simulator.row.frames and isinstance(recipe, Recipe):
        advice = "Give --pixels (in Python, a PixelRecipe), or leave the frame out of its steps"
        raise DataError("bad_recipe", f"the environment gives frames. {advice}")
    if isinstance(recipe, PixelRecipe) and not simulator.row.frames:
        advice = "Give each Step one, as frame=, or leave --pixels out"
        raise DataError("bad_recipe", f"the environment gives no frame. {advice}")
    if simulator.has_teacher:
        return recipe
    recipe = structs.replace(recipe, clone_steps=0, dagger_steps=0)
    method = "PPO" if isinstance(recipe, Recipe) else "Q-learning"
    note(f"the environment has no advice(), so it is learned by {method} alone")
    recipe.check()
    return recipe


def _simulators(make: Callable[[], Environment], count: int, stack: ExitStack) -> list[Simulator]:
    simulators: dict[int, Simulator] = {}
    for _ in range(count):
        if id(environment := make()) in simulators:
            cause = "the same environment came twice, and several are played side by side"
            raise DataError("bad_environment", f"{cause}. Make a new one at each call")
        simulators[id(environment)] = stack.enter_context(closing(Simulator(environment)))
    return list(simulators.values())
