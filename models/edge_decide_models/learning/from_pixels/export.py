"""The last steps of a run on pictures: calibrating the policy, and writing its reader."""

from pathlib import Path

import numpy as np
import torch
from msgspec import structs
from torch import Tensor

from edge_decide.encoders.picture import Vision
from edge_decide.heads.base import Tensors
from edge_decide.inputs import blank_pictures
from edge_decide.vectors import Floats
from edge_decide_models.heads.temperature import fit_temperature
from edge_decide_models.learning.from_pixels.policy import PixelPolicy
from edge_decide_models.learning.from_pixels.q_learning import QLearning
from edge_decide_models.learning.from_pixels.replay import Replay, Runs
from edge_decide_models.learning.from_pixels.rollout import FrameCollector
from edge_decide_models.vision.export import write_vision
from edge_decide_models.vision.scenes import known_scenes

_FRESH_STEPS = 1024
_MOST_DRAWS, _DRAW = 256, 128


def fresh_runs(agent: PixelPolicy, collector: FrameCollector, lanes: int, lead: int) -> Runs:
    """Steps that nothing was learned from, played as the machine will play."""
    length = agent.warm_up + -(-_FRESH_STEPS // lanes)
    collector.play(lead + length, lambda logits: logits.argmax(dim=1))
    return collector.replay.latest(length)


@torch.no_grad()
def fitted_temperature(agent: PixelPolicy, runs: Runs, noisy: QLearning | None) -> float:
    """The one under which a probability is the chance that its option is the right one.

    That is the teacher's, or with no teacher the best under a draw of the learned noise.
    """
    state, runs = agent.state_after(runs, agent.warm_up), runs.part(agent.warm_up)
    thought, right = agent(runs, state), runs["advice"].flatten().long()
    if noisy:
        noisy.explore(True)
        right = agent(runs, state).logits.argmax(dim=1)
        noisy.explore(False)
    cases = zip(thought.logits, thought.is_open.bool(), right.tolist(), strict=True)
    return fit_temperature([(logits[is_open].tolist(), at) for logits, is_open, at in cases])


def write_reader(
    agent: PixelPolicy,
    runs: Runs,
    temperature: float,
    replay: Replay,
    rng: np.random.Generator,
    folder: Path,
) -> tuple[Vision, Floats, Tensors]:
    def judge(rows: Tensor, summary: Tensor) -> Tensor:
        rows, summary = rows.to(agent.device), summary.to(agent.device)
        logits = agent.think(rows, summary, runs, agent.state_after(runs, 0))[0]
        return (logits / temperature).softmax(dim=1)

    memory, pixels = agent.memory if agent.memory.slots else None, runs["pixels"].flatten(0, 1)
    vision = write_vision(agent.reader, memory, pixels, judge, folder)
    reads_grey = blank_pictures.has_grey(pixels.numpy())
    draws = min(_MOST_DRAWS, len(replay) // 4)
    met = (each for _ in range(draws) for [each] in replay.draw(_DRAW, 1, 1, rng).steps["pixels"])
    vision = structs.replace(vision, reads_grey=reads_grey)
    groups = (x for _ in range(draws) for x in replay.draw(_DRAW // 4, 1, 1, rng).steps["pixels"])
    scenes = known_scenes(groups, folder / vision.reader.name)
    return vision, blank_pictures.plain_looks(met), scenes
