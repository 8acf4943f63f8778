"""The settings of a run, and the rounds that they come to."""

import math
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from edge_decide.encoders.picture import Side
from edge_decide.errors import DataError
from edge_decide.heads import head_named

Stage = Literal["clone", "dagger", "ppo", "distill", "q"]

TRAINING_SEEDS = range(2**31, 2**32)
"""Every lower seed is free for testing."""
RUN_STEPS = 32
"""How far back a gradient reaches through the memory."""
PREVIOUS = "previous"
"""The fact in which a machine with a camera may say what it did last."""

_Steps = Annotated[int, Meta(ge=0, le=10**9)]
_Milliseconds = Annotated[float, Meta(ge=0, le=60_000)]
_Share = Annotated[float, Meta(ge=0, le=1)]


class Rounds(Struct, frozen=True, kw_only=True):
    """What both recipes have."""

    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    survey_steps: Annotated[int, Meta(ge=64, le=10**6)] = 4096
    """Played first, to find the facts, the options and their scales."""
    clone_steps: _Steps = 16_384
    """The teacher plays, and the head copies it."""
    dagger_steps: _Steps = 16_384
    """The head plays, and the teacher corrects it."""
    environments: Annotated[int, Meta(ge=1, le=256)] = 16
    round_steps: Annotated[int, Meta(ge=1, le=10**6)] = 2048
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    """Processes. Each has that many environments, and plays that many steps in a round."""
    delay: tuple[_Milliseconds, _Milliseconds] = (0.0, 0.0)
    """How late an answer comes: the median and the 99th percentile."""
    discount: Annotated[float, Meta(gt=0, le=1)] = 0.99
    as_name: tuple[str, ...] = ()
    as_quantity: tuple[str, ...] = ()

    def check(self) -> None:
        try:
            msgspec.convert(msgspec.to_builtins(self), type(self))
        except (msgspec.ValidationError, TypeError) as error:
            raise DataError("bad_recipe", f"the recipe is wrong: {error}. Change it") from None
        if not self.stages:
            advice = f"Give some with --{[*self._steps()][2]}-steps"
            raise DataError("bad_recipe", f"there are no steps to learn from. {advice}")

    @property
    def steps_each(self) -> int:
        """For one environment in one round."""
        return RUN_STEPS * math.ceil(self.round_steps / self.environments / RUN_STEPS)

    @property
    def steps_in_round(self) -> int:
        return self.steps_each * self.environments * self.workers

    @property
    def stages(self) -> list[Stage]:
        """Of each round."""
        steps, size = self._steps(), self.steps_in_round
        return [stage for stage in steps for _ in range(math.ceil(steps[stage] / size))]

    def _steps(self) -> dict[Stage, int]:
        return {"clone": self.clone_steps, "dagger": self.dagger_steps}


class Recipe(Rounds, frozen=True, kw_only=True):
    """For a machine that gives facts."""

    head: Literal["facts", "cross"] = "facts"
    memory: bool = False
    ppo_steps: _Steps = 131_072
    """The head plays, and learns from the reward."""
    distill_steps: _Steps = 0
    """With any, a flat network takes the head's place until PPO ends. The head then copies it."""
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 3e-4
    entropy_bonus: _Share = 0.01
    """These two are PPO's, at its start. Both fall to zero."""
    habit_steps: Annotated[int, Meta(ge=1, le=10**6)] = 16
    """For how long PPO keeps one draw of its dice."""

    def check(self) -> None:
        super().check()
        if self.memory and not head_named(self.head).can_remember:
            raise DataError("bad_recipe", f"a {self.head} head has no memory. Leave one out")
        if self.distill_steps and (self.memory or not self.ppo_steps):
            cause = "the head is distilled from a network that has no memory, and learns by PPO"
            advice = "Give --no-memory and some --ppo-steps, or --distill-steps 0"
            raise DataError("bad_recipe", f"{cause}. {advice}")

    def _steps(self) -> dict[Stage, int]:
        return super()._steps() | {"ppo": self.ppo_steps, "distill": self.distill_steps}


class PixelRecipe(Rounds, frozen=True, kw_only=True):
    """For a machine that gives frames."""

    dagger_steps: _Steps = 65_536
    q_steps: _Steps = 0
    """The policy plays, and learns from the reward. It gains an LSTM for that."""
    width: Side = 128
    height: Side = 96
    history: Annotated[int, Meta(ge=0, le=16)] = 1
    """It also sees the frames from this many steps ago and from twice as many."""
    flip: _Share = 0.0
    """The share of lessons that are mirrored, with the words left and right swapped."""
    hide: _Share = 0.5
    """The share of lessons without the fact `previous`."""
    passes: Annotated[float, Meta(gt=0, le=1000)] = 3.0
    """How often a step is learned from, on average."""
    replay_steps: Annotated[int, Meta(ge=1, le=10**8)] = 65_536
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 2e-4
    """Q-learning's."""

    def _steps(self) -> dict[Stage, int]:
        return super()._steps() | {"q": self.q_steps}
