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
from edge_decide.model import Model, load_model
from edge_decide_models.data.records import Note
from edge_decide_models.data.rows import Row
from edge_decide_models.heads import trainer_for
from edge_decide_models.heads.base import Trainer
from edge_decide_models.learning.curve import Point, in_words, merged
from edge_decide_models.learning.environment import Environment
from edge_decide_models.learning.recipe import TRAINING_SEEDS, PixelRecipe, Recipe, Rounds, Stage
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
    teacher: str | os.PathLike[str] | None = None,
    questions: Sequence[Row] = (),
    made: Mapping[str, Any] | None = None,
    note: Note = lambda line: None,
    report_every_s: float = _REPORT_EVERY_S,
) -> Learned:
    """Write a bundle to `out`. A run that was stopped goes on from its checkpoint there.

    `make` gives a new environment at each call. Each report saves a checkpoint and goes to `note`.
    `teacher` is a bundle, which takes the place of the environment's `advice`.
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
    from edge_decide_models.networks import team

    encoders, given = base or untrained_on(None, None), recipe

    def work() -> tuple["Run", Recipe | PixelRecipe, str]:
        say = (lambda line: None) if team.rank() else note
        with ExitStack() as stack:
            simulators = _simulators(make, given, load_model(teacher) if teacher else None, stack)
            suited = _suited(given, simulators[0], say)
            run = _run(suited, simulators, encoders, folder / CHECKPOINT_NAME, start, questions)
            if run.curve:
                say(f"going on from step {run.curve[-1].steps:,} of the checkpoint in {folder}")
            _play_out(run, suited.stages, say, report_every_s)
            last = run.curve[-1]
            about = {"steps": last.steps, "seconds": round(last.seconds), **(made or {})}
            return run, suited, "" if team.rank() else run.export(encoders, about, folder)

    run, recipe, model = team.together(recipe.workers, work)
    with replacing(folder / CURVE_NAME) as file:
        file.write(msgspec.json.encode({"recipe": recipe, "curve": run.curve}))
    (folder / CHECKPOINT_NAME).unlink()
    warnings = list(observer.warnings(run.policy.observer))
    for warning in warnings:
        note(f"warning: {warning}")
    return Learned(model, run.curve, warnings)


def _play_out(run: "Run", stages: Sequence[Stage], note: Note, report_every_s: float) -> None:
    from edge_decide_models.networks import team

    reported, due = len(run.curve), time.monotonic() + report_every_s
    rounds, is_hidden = range(reported, len(stages)), bool(team.rank()) or None
    for number in tqdm(rounds, "learning", unit="round", disable=is_hidden, leave=False):
        run.advance()
        is_due = team.gathered(time.monotonic() >= due)[0]
        if is_due or stages[number + 1 : number + 2] != [stages[number]]:
            run.save()
            with tqdm.external_write_mode():
                note(in_words(merged(run.curve[reported:])))
            reported, due = number + 1, time.monotonic() + report_every_s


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


def _simulators(
    make: Callable[[], Environment], recipe: Rounds, teacher: Model | None, stack: ExitStack
) -> list[Simulator]:
    simulators: dict[int, Simulator] = {}
    for _ in range(recipe.environments):
        if id(environment := make()) in simulators:
            cause = "the same environment came twice, and several are played side by side"
            raise DataError("bad_environment", f"{cause}. Make a new one at each call")
        simulator = Simulator(environment, teacher, recipe.delay)
        simulators[id(environment)] = stack.enter_context(closing(simulator))
    return list(simulators.values())
