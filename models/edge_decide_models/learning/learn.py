"""From a simulator to a bundle."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs
from tqdm import tqdm

from edge_decide import loading
from edge_decide.bundle import Bundle, check_destination
from edge_decide.errors import DataError, require
from edge_decide.files import replacing
from edge_decide_models import bundling
from edge_decide_models.learning.curve import Point, in_words, merged
from edge_decide_models.learning.environment import Environment
from edge_decide_models.learning.recipe import Recipe
from edge_decide_models.learning.simulator import Simulator
from edge_decide_models.records import Note
from edge_decide_models.training import untrained_on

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
    recipe: Recipe | None = None,
    *,
    base: Bundle | None = None,
    made: Mapping[str, Any] | None = None,
    note: Note = lambda line: None,
    report_every_s: float = _REPORT_EVERY_S,
) -> Learned:
    """Write a bundle to `out`. A run that was stopped goes on from its checkpoint there.

    `make` gives a new environment at each call. Each report saves a checkpoint and goes to `note`.
    """
    folder, recipe = Path(out), recipe or Recipe()
    recipe.check()
    check_destination(folder)
    require("torch", "train", "learning from a simulator")
    from edge_decide_models.learning import exporting  # torch takes seconds to import
    from edge_decide_models.learning.course import Course

    default = bundling.limited_for(recipe.head, base or untrained_on(None, None))
    with ExitStack() as stack:
        simulators = _simulators(make, recipe.environments, stack)
        if not simulators[0].has_teacher:
            note("the environment has no advice(), so it is learned by PPO alone")
            recipe = structs.replace(recipe, clone_steps=0, dagger_steps=0)
            recipe.check()
        course = Course(simulators, recipe, loading.start(default), folder / CHECKPOINT_NAME)
        reported, due = len(course.curve), time.monotonic() + report_every_s
        if reported:
            note(f"going on from step {course.curve[-1].steps:,} of the checkpoint in {folder}")
        stages = recipe.stages
        for number in tqdm(
            range(reported, len(stages)), "learning", unit="round", disable=None, leave=False
        ):
            course.advance()
            if time.monotonic() >= due or stages[number + 1 : number + 2] != [stages[number]]:
                course.save()
                with tqdm.external_write_mode():
                    note(in_words(merged(course.curve[reported:])))
                reported, due = number + 1, time.monotonic() + report_every_s
    last = course.curve[-1]
    made = {"steps": last.steps, "seconds": round(last.seconds), **(made or {})}
    model = exporting.export(course.policy, course.survey, recipe, default, made, folder)
    with replacing(folder / CURVE_NAME) as file:
        file.write(msgspec.json.encode({"recipe": recipe, "curve": course.curve}))
    (folder / CHECKPOINT_NAME).unlink()
    warnings = list(exporting.warnings(course.policy.observer))
    for warning in warnings:
        note(f"warning: {warning}")
    return Learned(model, course.curve, warnings)


def _simulators(make: Callable[[], Environment], count: int, stack: ExitStack) -> list[Simulator]:
    simulators: dict[int, Simulator] = {}
    for _ in range(count):
        if id(environment := make()) in simulators:
            cause = "the same environment came twice, and several are played side by side"
            raise DataError("bad_environment", f"{cause}. Make a new one at each call")
        simulators[id(environment)] = stack.enter_context(closing(Simulator(environment)))
    return list(simulators.values())
