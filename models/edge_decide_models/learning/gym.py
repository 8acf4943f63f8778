"""A Gymnasium environment with discrete actions, as one of ours."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from edge_decide import limits
from edge_decide.decider import SituationLike
from edge_decide.errors import DataError, quoted
from edge_decide_models.learning.environment import Step


class GymEnvironment:
    """An `action_mask` in a step's info says which options are open.

    `options` names the actions and `facts` the numbers of an observation, each in order.
    `teacher` takes an observation and gives an action.
    """

    def __init__(
        self,
        environment: "gymnasium.Env[Any, Any]",
        options: Sequence[str] | None = None,
        facts: Sequence[str] | None = None,
        teacher: Callable[[Any], int] | None = None,
    ) -> None:
        actions, space = environment.action_space, environment.observation_space
        if not isinstance(actions, spaces.Discrete):
            raise _bad(
                f"its actions are {actions}, and an option is one of a few. Make them Discrete"
            )
        self._environment, self._first = environment, int(actions.start)
        self._options = list(options or (f"action {self._first + at}" for at in range(actions.n)))
        if len({*self._options}) != actions.n or len(self._options) != actions.n:
            raise _bad(
                f"it has {actions.n} actions. Give each one name, not {quoted(self._options)}"
            )
        self._is_frame = _is_a_picture(space)
        named = {} if self._is_frame else _named(space, space.sample(), "observation")
        self._facts, count = list(facts or named), len(named)
        if len({*self._facts}) != count or len(self._facts) != count:
            raise _bad(f"it has {count} facts. Give each one name, not {quoted(self._facts)}")
        if teacher:
            self.advice = lambda: self._option_of(teacher(self._observation))

    def reset(self, seed: int) -> Step:
        self._observation, info = self._environment.reset(seed=seed)
        return self._step(info)

    def step(self, option: str) -> Step:
        action = self._first + self._options.index(option)
        self._observation, reward, ended, timed_out, info = self._environment.step(action)
        return self._step(info, float(reward), bool(ended), bool(timed_out))

    def situation(self, observation: Any) -> SituationLike:
        """As the machine must later send it."""
        values = _named(self._environment.observation_space, observation, "observation").values()
        return dict(zip(self._facts, values, strict=True))

    def close(self) -> None:
        self._environment.close()  # type: ignore[no-untyped-call, unused-ignore]

    def _step(
        self,
        info: Mapping[str, Any],
        reward: float = 0.0,
        ended: bool = False,
        timed_out: bool = False,
    ) -> Step:
        frame = self._observation if self._is_frame else None
        situation = None if self._is_frame else self.situation(self._observation)
        return Step(situation, self._open(info), reward, ended, timed_out, frame=frame)

    def _open(self, info: Mapping[str, Any]) -> list[str]:
        mask = info.get("action_mask", [True] * len(self._options))
        return [option for option, is_open in zip(self._options, mask, strict=True) if is_open]

    def _option_of(self, action: int) -> str:
        if action - self._first not in range(len(self._options)):
            raise _bad(f"the teacher gave {quoted(action)}. Have it give one of the actions")
        return self._options[int(action) - self._first]


def _is_a_picture(space: "spaces.Space[Any]") -> bool:
    """Bytes in lines and columns, and too many to be facts."""
    shape = space.shape or ()
    is_large = math.prod(shape) > limits.FACTS_HEAD_FACTS
    return space.dtype == np.uint8 and len(shape) in (2, 3) and is_large


def _named(space: "spaces.Space[Any]", value: Any, name: str) -> dict[str, float | str]:
    if isinstance(space, spaces.Dict):
        parts = [
            _named(each, value[key], f"{name} {key}".removeprefix("observation "))
            for key, each in space.items()
        ]
    elif isinstance(space, spaces.Tuple):
        parts = [_named(each, value[at], f"{name} {at}") for at, each in enumerate(space)]
    elif isinstance(space, spaces.Discrete):
        return {name: f"state{int(value)}"}  # a name, since state 7 need be nothing like state 8
    elif isinstance(space, spaces.Text):
        return {name: value}
    elif isinstance(space, spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete) and (
        np.size(value) <= limits.FACTS_HEAD_FACTS
    ):
        numbers = np.ravel(value).astype(float).tolist()
        return (
            {name: numbers[0]}
            if len(numbers) == 1
            else {f"{name} {at}": n for at, n in enumerate(numbers)}
        )
    else:
        most = limits.FACTS_HEAD_FACTS
        raise _bad(f"it observes {quoted(space)}. Wrap it to give texts and up to {most} numbers")
    return {key: each for part in parts for key, each in part.items()}


def _bad(message: str) -> DataError:
    return DataError("bad_environment", f"the Gymnasium environment cannot be used: {message}")
