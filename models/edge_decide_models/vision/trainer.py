"""Fitting a frame reader and a `facts` head to labelled pictures, top to bottom."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_decide.device import heap
from edge_decide.encoders.picture import Vision
from edge_decide.errors import DataError
from edge_decide.heads.base import Tensors
from edge_decide.request.frames import Pixels
from edge_decide.vectors import Indexes
from edge_decide_models.data.pictures import looks_of
from edge_decide_models.heads.base import Fit
from edge_decide_models.heads.facts.fit import FactsExample, FactsNetwork, FactsTask
from edge_decide_models.heads.facts.trainer import FactsTrainer
from edge_decide_models.networks.device import best_device
from edge_decide_models.networks.optimizers import Muon, descend, progress, warm_cosine
from edge_decide_models.vision.export import write_vision
from edge_decide_models.vision.network import ReaderNetwork
from edge_decide_models.vision.scenes import known_scenes, with_variants

_EPOCHS = 20
_STEPS = (250, 6000)
_BATCH_ROWS = 32
_LEARNING_RATE = 2e-3
_WEIGHT_DECAY = 0.05
_DROPOUT = 0.5
_JUDGED = 256
_ZOOM, _SHIFT = 0.08, 0.04
_GAIN, _OFFSET, _NOISE = 0.15, 12, 4
_GREY, _BLURRED = 0.15, 0.25
_LUMA = torch.tensor([0.299, 0.587, 0.114])


class PictureTrainer(FactsTrainer):
    def fit(self, rows: Sequence[int], scratch: Path) -> Fit:
        data, examples = self._data, [self._examples[index] for index in rows]
        pictures = [next(iter(data.features[index].pictures), None) for index in rows]
        if all(each is None for each in pictures):
            advice = "Add more, or leave their column out with --ignore"
            raise DataError("too_few_rows", f"too few rows have a picture. {advice}")
        weights, vision = _fit(examples, pictures, self._task, data.seed, data.epochs, scratch)
        looks = looks_of(data.rows[index] for index in rows)
        seen = with_variants([each for each in pictures if each is not None], data.seed)
        scenes = known_scenes(seen, scratch / vision.reader.name)
        return Fit(weights, self._directions(rows), vision=vision, looks=looks, scenes=scenes)


def _fit(
    examples: Sequence[FactsExample],
    pictures: Sequence[Pixels | None],
    task: FactsTask,
    seed: int,
    epochs: int | None,
    folder: Path,
) -> tuple[Tensors, Vision]:
    """The reader is written to `folder`. An example may have no picture."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # on a busy machine threads only spin
    heap.keep_free_memory()
    rng, network = np.random.default_rng(seed), FactsNetwork(examples, task)
    is_seen = torch.tensor([each is not None for each in pictures]).float()
    black = np.zeros_like(next(each for each in pictures if each is not None))
    reader = ReaderNetwork((black.shape[1], black.shape[0]), _DROPOUT).to(best_device())
    optimizer = Muon(nn.ModuleList([network, reader]), _WEIGHT_DECAY)

    def pixels_of(chosen: Indexes) -> Tensor:
        some = (pictures[index] for index in chosen)
        return torch.from_numpy(np.array([black if each is None else each for each in some]))

    size = min(_BATCH_ROWS, len(examples))
    steps = math.ceil((epochs or _EPOCHS) * len(examples) / size)
    for done in progress(steps if epochs else int(np.clip(steps, *_STEPS))):
        chosen = rng.choice(len(examples), size, replace=False)
        cells = reader.quick_cells(_varied(pixels_of(chosen)))
        seen = reader.rows(cells, reader.summary(cells)).cpu(), is_seen[chosen]
        loss = network.loss(chosen, done, rng, seen)
        descend(optimizer, loss, _LEARNING_RATE * warm_cosine(done))

    judged = rng.permutation(np.flatnonzero(is_seen))[:_JUDGED]

    def judge(rows: Tensor, _: Tensor) -> Tensor:
        torch.manual_seed(seed)  # the same noise and the same open options each time
        logits = network.logits(judged, np.random.default_rng(seed), (rows, is_seen[judged]))[0]
        return functional.pad(logits, (0, 1)).softmax(dim=1)  # with "no", or none of them

    return network.weights(), write_vision(reader, None, pixels_of(judged), judge, folder)


def _varied(pixels: Tensor) -> Tensor:
    """As another day or camera would show them. Nothing is mirrored, since sides may decide."""
    count = len(pixels)

    def around(middle: float, reach: float, *shape: int) -> Tensor:
        return middle + reach * (2 * torch.rand(count, *shape) - 1)

    moves = torch.cat([torch.eye(2) * around(1, _ZOOM, 1, 1), around(0, 2 * _SHIFT, 2, 1)], dim=2)
    shown = pixels.permute(0, 3, 1, 2).float()
    grid = functional.affine_grid(moves, list(shown.shape), align_corners=False)
    shown = functional.grid_sample(shown, grid, padding_mode="border", align_corners=False)
    # The batch is in random order, so its first and last pictures are a random few.
    blurred = shown[: round(_BLURRED * count)]
    blurred[:] = functional.interpolate(
        functional.avg_pool2d(blurred, 2), scale_factor=2, mode="bilinear"
    )
    shown = shown.permute(0, 2, 3, 1).contiguous()
    grey = shown[count - round(_GREY * count) :]
    grey[:] = (grey @ _LUMA)[..., None]
    noise = around(0, _NOISE, 1, 1, 1) * torch.randn(*shown.shape[1:3], 1)
    return (shown * around(1, _GAIN, 1, 1, 1) + (around(0, _OFFSET, 1, 1, 1) + noise)).clamp_(
        0, 255
    )
