"""The last steps of a run on pictures: calibrating the policy, and writing its reader."""

from pathlib import Path

import numpy as np
import torch
from msgspec import structs
from torch import Tensor
from torch.nn import functional

from edge_decide import blanks
from edge_decide.manifest import Vision
from edge_decide.onnx_session import Floats
from edge_decide_models.seeing.graphs import write_vision
from edge_decide_models.seeing.pupil import Pupil
from edge_decide_models.seeing.q_learning import QLearning
from edge_decide_models.seeing.replay import Replay, Runs
from edge_decide_models.seeing.watching import Watchers

_FRESH_STEPS = 1024
_TEMPERATURES = np.geomspace(0.02, 20, 121).tolist()
_MOST_DRAWS, _DRAW = 256, 128


def fresh_runs(pupil: Pupil, watchers: Watchers, lanes: int, lead: int) -> Runs:
    """Steps that nothing was learned from, played as the machine will play."""
    length = pupil.warm_up + -(-_FRESH_STEPS // lanes)
    watchers.play(lead + length, lambda logits: logits.argmax(dim=1))
    return watchers.replay.latest(length)


@torch.no_grad()
def temperature(pupil: Pupil, runs: Runs, noisy: QLearning | None) -> float:
    """The one under which a probability is the chance that its option is the right one.

    That is the teacher's, or with no teacher the best under a draw of the learned noise.
    """
    state, runs = pupil.state_after(runs, pupil.warm_up), runs.part(pupil.warm_up)
    logits, right = pupil(runs, state).logits, runs["advice"].flatten().long()
    if noisy:
        noisy.explore(True)
        right = pupil(runs, state).logits.argmax(dim=1)
        noisy.explore(False)
    best = min(
        _TEMPERATURES, key=lambda each: functional.cross_entropy(logits / each, right).item()
    )
    return round(float(best), 4)


def see(
    pupil: Pupil,
    runs: Runs,
    temperature: float,
    replay: Replay,
    rng: np.random.Generator,
    folder: Path,
) -> tuple[Vision, Floats]:
    def judge(rows: Tensor, summary: Tensor) -> Tensor:
        rows, summary = rows.to(pupil.device), summary.to(pupil.device)
        logits = pupil.think(rows, summary, runs, pupil.state_after(runs, 0))[0]
        return (logits / temperature).softmax(dim=1)

    memory, pixels = pupil.memory if pupil.memory.slots else None, runs["pixels"].flatten(0, 1)
    vision = write_vision(pupil.reader, memory, pixels, judge, folder)
    reads_grey = blanks.has_grey(pixels.numpy())
    draws = min(_MOST_DRAWS, len(replay) // 4)
    met = (each for _ in range(draws) for [each] in replay.draw(_DRAW, 1, 1, rng).steps["pixels"])
    vision = structs.replace(vision, reads_grey=reads_grey)
    return vision, blanks.plain_looks(met)
