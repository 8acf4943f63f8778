"""Several simulators played side by side from their frames."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edge_decide.errors import DataError, quoted
from edge_decide.inputs import pictures
from edge_decide_models.data.records import blaming
from edge_decide_models.learning.from_pixels.augmentation import Asked
from edge_decide_models.learning.from_pixels.policy import PixelPolicy
from edge_decide_models.learning.from_pixels.replay import Replay, Runs, step_type
from edge_decide_models.learning.simulator import Episode, Simulator

Choose = Callable[[Tensor], Tensor]
"""From each simulator's logits to the place of its option."""


class FrameCollector:
    def __init__(
        self,
        simulators: Sequence[Simulator],
        agent: PixelPolicy,
        length: int,
        rng: np.random.Generator,
    ) -> None:
        """`length` is how many steps of each are kept."""
        self._simulators, self._agent, self._rng = simulators, agent, rng
        for simulator in simulators:
            simulator.begin(self._rng)
        self._state = agent.blank(len(simulators))
        self._kinds = sorted(simulators[0].masks)
        options = len(agent.policy.observer.learned)
        self._type = step_type(agent.reader.size, (len(self._kinds), *agent.mask_shape), options)
        self.replay = Replay(len(simulators), length, self._type)

    @torch.no_grad()
    def play(self, steps_each: int, choose: Choose | None) -> list[Episode]:
        """With no `choose`, the teacher plays. Gives the episodes that came to an end."""
        episodes = []
        for _ in range(steps_each):
            now = self._look()
            steps = now.steps[:, 0]
            steps["action"] = steps["advice"]
            if choose:
                thought = self._agent(now, self._state)
                self._state, steps["action"] = thought.state, choose(thought.logits).numpy()
            for simulator, step, [asked] in zip(self._simulators, steps, now.asked, strict=True):
                outcome = simulator.step(self._agent.view(asked).menu.answers[step["action"]])
                step["reward"], step["ended"] = outcome.reward, outcome.row is None
                if outcome.episode:
                    step["timed_out"] = outcome.row is not None
                    episodes.append(outcome.episode)
                    simulator.begin(self._rng)
            self.replay.add(now)
        return episodes

    def _look(self) -> Runs:
        shape = len(self._simulators), 1
        now = Runs(np.zeros(shape, self._type), np.empty(shape, object))
        if self._agent.memory.has_lstm:
            now.steps["lstm"][:, 0] = self._state[:, -1].cpu().numpy()
        for at, simulator in enumerate(self._simulators):
            row, step = simulator.row, now.steps[at, 0]
            if len(row.frames) != 1:
                cause = f"{row.place} has {len(row.frames)} frames"
                raise DataError("bad_environment", f"{cause}. Give each step one, as frame=")
            with blaming(row.place):
                [step["pixels"]] = pictures.decoded(row.frames, self._agent.reader.size)
            now.asked[at, 0] = asked = Asked(row.situation, row.menu)
            step["number"] = simulator.steps
            if self._kinds or simulator.masks:
                step["masks"] = 255 * self._masks(simulator)
            if simulator.has_teacher:
                answers, shares = self._agent.view(asked).menu.answers, simulator.opinion()
                step["advice"] = answers.index(simulator.advice())
                if len(answers) <= len(step["shares"]):
                    step["shares"][: len(answers)] = [shares.get(each, 0) for each in answers]
        return now

    def _masks(self, simulator: Simulator) -> np.typing.NDArray[np.float32]:
        masks, shape = simulator.masks, self._agent.mask_shape
        with suppress(KeyError, TypeError, ValueError):
            found = np.array([masks[kind] for kind in self._kinds], np.float32)
            if (
                found.ndim == 3
                and len(found) == len(masks)
                and 0 <= found.min() <= found.max() <= 1
            ):
                if found.shape[1:] != shape:
                    found = functional.adaptive_max_pool2d(torch.from_numpy(found), shape).numpy()
                return found
        cause = f"the masks of {simulator.row.place}, {quoted(sorted(masks))}, cannot be used"
        advice = "Give every step the same names, each with a [height, width] array of one size"
        raise DataError("bad_environment", f"{cause}. {advice}, from 0 to 1")
