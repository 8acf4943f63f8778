"""The settings of a run, and the rounds that they come to."""

import math
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from edge_decide.errors import DataError

Stage = Literal["clone", "dagger", "ppo"]

TRAINING_SEEDS = range(2**31, 2**32)
"""Every lower seed is free for testing."""
RUN_STEPS = 32
"""How far back a gradient reaches through the memory."""

_Steps = Annotated[int, Meta(ge=0, le=10**9)]


class Recipe(Struct, frozen=True, kw_only=True):
    head: Literal["facts", "cross"] = "facts"
    memory: bool = False
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    survey_steps: Annotated[int, Meta(ge=64, le=10**6)] = 4096
    """Played first, to find the facts, the options and their scales."""
    clone_steps: _Steps = 16_384
    """The teacher plays, and the head copies it."""
    dagger_steps: _Steps = 16_384
    """The head plays, and the teacher corrects it."""
    ppo_steps: _Steps = 131_072
    """The head plays, and learns from the reward."""
    environments: Annotated[int, Meta(ge=1, le=256)] = 16
    round_steps: Annotated[int, Meta(ge=1, le=10**6)] = 2048
    discount: Annotated[float, Meta(gt=0, le=1)] = 0.99
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 3e-4
    entropy_bonus: Annotated[float, Meta(ge=0, le=1)] = 0.01
    """These two are PPO's, at its start. Both fall to zero."""
    habit_steps: Annotated[int, Meta(ge=1, le=10**6)] = 16
    """For how long PPO keeps one draw of its dice."""
    as_name: tuple[str, ...] = ()
    as_quantity: tuple[str, ...] = ()

    def check(self) -> None:
        try:
            msgspec.convert(msgspec.to_builtins(self), Recipe)
        except (msgspec.ValidationError, TypeError) as error:
            raise DataError("bad_recipe", f"the recipe is wrong: {error}. Change it") from None
        if self.memory and self.head != "facts":
            raise DataError("bad_recipe", "only a facts head can have memory. Leave one out")
        if not self.stages:
            raise DataError("bad_recipe", "there are no steps to learn from. Give some for PPO")

    @property
    def steps_each(self) -> int:
        """For one environment in one round."""
        return RUN_STEPS * math.ceil(self.round_steps / self.environments / RUN_STEPS)

    @property
    def stages(self) -> list[Stage]:
        """Of each round."""
        steps: dict[Stage, int] = {
            "clone": self.clone_steps,
            "dagger": self.dagger_steps,
            "ppo": self.ppo_steps,
        }
        size = self.steps_each * self.environments
        return [stage for stage in steps for _ in range(math.ceil(steps[stage] / size))]
