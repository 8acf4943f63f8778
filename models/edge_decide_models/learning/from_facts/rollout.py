"""Several simulators played side by side, and the trace that they leave."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from edge_decide.heads.facts.head import INNER
from edge_decide_models.learning.policy.batches import Batch
from edge_decide_models.learning.policy.networks import Policy
from edge_decide_models.learning.policy.observer import View
from edge_decide_models.learning.recipe import RUN_STEPS, Stage
from edge_decide_models.learning.simulator import Episode, Simulator


@dataclass
class Transition:
    view: View
    is_first: bool
    """Of its episode."""
    state: Tensor
    """The memory before it."""
    advice: int = 0
    shares: Sequence[float] = ()
    """The teacher's probability for each option, if it gives any."""
    action: int = 0
    log_probability: float = 0.0
    reward: float = 0.0
    is_last: bool = False
    then: View | None = None
    """What came of it. None where the episode ended."""


@dataclass
class Trace:
    lanes: list[list[Transition]] = field(default_factory=list)
    """Each is some steps of one simulator, in order. All are of one length."""

    @property
    def steps(self) -> list[Transition]:
        return [step for lane in self.lanes for step in lane]

    def __len__(self) -> int:
        return len(self.lanes) * len(self.lanes[0])

    def runs(self, policy: Policy, rng: np.random.Generator) -> Tensor:
        """[runs, steps]: every place once, shuffled. Only a memory needs neighbours together."""
        runs = np.arange(len(self)).reshape(-1, RUN_STEPS if policy.has_memory else 1)
        return torch.from_numpy(runs[rng.permutation(len(runs))])

    def replay(self, policy: Policy, runs: Tensor) -> tuple[list[Transition], Tensor]:
        """Those steps, and the policy's log-probabilities as it stands now."""
        length = len(self.lanes[0])
        steps = [self.lanes[at // length][at % length] for at in runs.flatten().tolist()]
        batch = Batch([step.view for step in steps], policy.observer)
        before = torch.stack([step.state for step in steps[:: runs.shape[1]]])
        is_first = torch.tensor([step.is_first for step in steps]).reshape(runs.shape)
        log_probabilities, after = policy(batch, before, is_first)
        if policy.has_memory:  # the next run starts from a state that the present weights made
            for at, state in zip((runs[:, -1] + 1).tolist(), after.detach(), strict=True):
                if at % length:
                    self.lanes[at // length][at % length].state = state
        return steps, log_probabilities


class Collector:
    def __init__(
        self,
        simulators: Sequence[Simulator],
        policy: Policy,
        habit_steps: int,
        rng: np.random.Generator,
    ) -> None:
        self._simulators, self._policy, self._rng = simulators, policy, rng
        self._views = list(map(self._begin, simulators))
        self._states = torch.zeros(len(simulators), INNER)
        self._habit_steps = habit_steps
        self._dice: list[dict[str, float]] = [{} for _ in simulators]

    @torch.no_grad()
    def play(self, steps_each: int, stage: Stage) -> tuple[Trace, list[Episode]]:
        """With the episodes that came to an end."""
        trace, episodes = Trace([[] for _ in self._simulators]), []
        for _ in range(steps_each):
            steps = [
                Transition(view, simulator.steps == 0, state)
                for view, simulator, state in zip(
                    self._views, self._simulators, self._states, strict=True
                )
            ]
            if stage != "clone":
                self._sample(steps, self._habit_steps if stage == "ppo" else 1)
            for at, (simulator, step) in enumerate(zip(self._simulators, steps, strict=True)):
                answers = step.view.menu.answers
                if stage in ("clone", "dagger"):
                    step.advice, shares = answers.index(simulator.advice()), simulator.opinion()
                    step.shares = [shares.get(each, 0) for each in answers] if shares else ()
                outcome = simulator.step(answers[step.advice if stage == "clone" else step.action])
                step.reward, step.is_last = outcome.reward, outcome.episode is not None
                step.then = self._policy.view(outcome.row) if outcome.row else None
                episodes += [outcome.episode] if outcome.episode else []
                self._views[at] = (
                    step.then if step.then and not step.is_last else self._begin(simulator)
                )
                trace.lanes[at].append(step)
        return trace, episodes

    def _sample(self, steps: Sequence[Transition], habit_steps: int) -> None:
        batch = Batch(self._views, self._policy.observer)
        is_first = torch.tensor([[step.is_first] for step in steps])
        log_probabilities, self._states = self._policy(batch, self._states, is_first)
        actions = self._draw(log_probabilities.exp(), habit_steps)
        chosen = log_probabilities.gather(1, actions)
        for step, [action], [chance] in zip(steps, actions.tolist(), chosen.tolist(), strict=True):
            step.action, step.log_probability = action, chance

    def _draw(self, probabilities: Tensor, habit_steps: int) -> Tensor:
        """An option by its probability, with each one's luck held for some steps.

        The machine will play `best`, which can go round a loop for ever. Fresh luck at each step
        would slip out of such a loop, and never learn to avoid it.
        """
        luck = torch.empty(probabilities.shape).exponential_().tolist()
        for simulator, view, dice, own in zip(
            self._simulators, self._views, self._dice, luck, strict=True
        ):
            if simulator.steps % habit_steps == 0:
                dice.clear()
            own[: len(view.menu.answers)] = map(dice.setdefault, view.menu.answers, own)
        return (probabilities / torch.tensor(luck)).argmax(dim=1, keepdim=True)

    def _begin(self, simulator: Simulator) -> View:
        simulator.begin(self._rng)
        return self._policy.view(simulator.row)
