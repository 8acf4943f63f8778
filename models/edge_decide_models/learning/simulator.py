"""A user's environment, with all that it says checked."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from numbers import Real
from typing import Any, cast

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from edge_decide.errors import DataError, RequestError, quoted, suggestion
from edge_decide.model import Model
from edge_decide.request.frames import parse_frames
from edge_decide.request.menu import complete
from edge_decide.request.request import parse_question, parse_situation
from edge_decide.request.spelling import folded
from edge_decide.vectors import State
from edge_decide_models.data.records import blaming
from edge_decide_models.data.rows import Row
from edge_decide_models.learning.delay import Delay, LateAnswers
from edge_decide_models.learning.environment import Environment, Step
from edge_decide_models.learning.recipe import TRAINING_SEEDS

Episode = dict[str, float]
"""Its `return`, which is the sum of its rewards, and the environment's own scores."""

_LONGEST_EPISODE = 1_000_000
menu_of = lru_cache(1024)(lambda question: complete(question, None))


class StepResult(Struct, frozen=True):
    reward: float
    row: Row | None
    """What came of the step. None if the episode ended there."""
    episode: Episode | None
    """If the episode is over."""


class Simulator:
    row: Row
    """What is to be decided now."""
    masks: Mapping[str, NDArray[Any]]

    def __init__(
        self, environment: Environment, teacher: Model | None = None, delay: Delay = (0, 0)
    ) -> None:
        """A `teacher` takes the place of the environment's own."""
        for method in ("reset", "step"):
            if not callable(getattr(environment, method, None)):
                raise _bad(f"{quoted(environment)} has no method {method}. Write one")
        if hasattr(environment, "observation_space") and hasattr(environment, "unwrapped"):
            raise _bad("that is a Gymnasium environment. Wrap it in GymEnvironment")
        self._environment = environment
        self._advise: Callable[[], str] | None = getattr(environment, "advice", None)
        self._teacher, self._memory = teacher, cast(State, None)
        self._late = LateAnswers(environment, delay) if delay[0] else None

    @property
    def has_teacher(self) -> bool:
        return bool(self._teacher or self._advise)

    def reset(self, seed: int) -> None:
        self._seed, self.steps, self._return = seed, 0, 0.0
        if self._late:
            self._late.reset(seed)
        step = self._checked(self._environment.reset(seed))
        if step.is_last:
            raise _bad(f"{self._place} is already the last. Begin an episode with a choice")
        self.row = self._row(step)

    def begin(self, rng: np.random.Generator) -> None:
        """An episode to learn from."""
        self.reset(int(rng.integers(TRAINING_SEEDS.start, TRAINING_SEEDS.stop)))

    def step(self, option: str) -> StepResult:
        self.steps += 1
        if self._late:
            option = self._late.in_force(option, self.row.menu.answers)
        step = self._checked(self._environment.step(option))
        self._return += float(step.reward)
        if not step.ended:
            self.row = self._row(step)
        episode = None
        if step.is_last:
            episode = {"return": self._return} | {k: float(v) for k, v in step.scores.items()}
        return StepResult(float(step.reward), None if step.ended else self.row, episode)

    def advice(self) -> str:
        if self._teacher:
            option = self._decision.best
        else:
            assert self._advise
            option = self._advise()
        answers = self.row.menu.answers
        if option not in answers:
            cause = f"at {self._place} the teacher chose {quoted(option)}, which is not open"
            raise _bad(f"{cause}; {suggestion(str(option), answers)}")
        return option

    def opinion(self) -> Mapping[str, float]:
        """The teacher's probability for each option. It may leave out those at zero."""
        return self._decision.probabilities if self._teacher else {}

    def close(self) -> None:
        if close := getattr(self._environment, "close", None):
            close()

    @property
    def _place(self) -> str:
        return f"step {self.steps} of the episode with seed {self._seed}"

    def _checked(self, step: object) -> Step:
        if not isinstance(step, Step):
            raise _bad(f"{self._place} is {quoted(step)}, not a Step. Return one")
        if not isinstance(step.scores, Mapping) or {"return", "abstained"} & step.scores.keys():
            remedy = "Give numbers by name, none called return or abstained"
            raise _bad(f"the scores of {self._place} are {quoted(step.scores)}. {remedy}")
        for name, value in (("reward", step.reward), *step.scores.items()):
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise _bad(f"the {name} of {self._place} is {quoted(value)}. Give a finite number")
        if not isinstance(step.masks, Mapping):
            raise _bad(f"the masks of {self._place} are {quoted(step.masks)}. Give arrays by name")
        if self.steps > _LONGEST_EPISODE:
            raise _bad(f"{self._place} is past the limit. End it sooner, with timed_out=True")
        return step

    def _row(self, step: Step) -> Row:
        row, self.masks = self._parsed(step), step.masks
        if teacher := self._teacher:
            seen = self._parsed(step.for_teacher) if step.for_teacher else row
            frames = seen.frames if teacher.manifest.vision else ()
            request = structs.replace(seen.request, frames=frames, stream="", reset=not self.steps)
            with blaming(f"{self._place}, as the teacher sees it"):
                self._decision, self._memory = teacher.step(request, self._memory)
            given = {folded(fact.name) for fact in seen.situation.facts}
            absent = {*map(folded, self._decision.bad_facts)} - given
            if absent and not (self.steps or seen.situation.string):
                cause = f"the teacher needs {quoted(sorted(absent))}, which {self._place} lacks"
                raise _bad(f"{cause}. Give each Step what it needs, as for_teacher=")
        return row

    def _parsed(self, step: Step) -> Row:
        try:
            menu = menu_of(parse_question({"options": step.options}))
            frames = parse_frames(step.frame)
            situation = parse_situation(step.situation, may_be_empty=bool(frames))
            return Row(self._place, situation, menu, None, frames)
        except RequestError as error:
            cause = "it has no options" if error.code == "no_options" else error.message
            remark = "Each step needs a situation and options, unless it has ended=True"
            raise _bad(f"{self._place}: {cause}. {remark}") from None


def play(simulator: Simulator, seed: int, choose: Callable[[], str]) -> Episode:
    simulator.reset(seed)
    while (episode := simulator.step(choose()).episode) is None:
        pass
    return episode


def _bad(message: str) -> DataError:
    return DataError("bad_environment", message)
