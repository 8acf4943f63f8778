"""Fitting a probe: standardize, find the principal axes, and solve a ridge regression."""

import numpy as np

from edge_decide.heads.photo.probe import Probe, unit_rows
from edge_decide.vectors import Floats, Indexes
from edge_decide_models.data.splits import evenly

_AXES = 256
_FOR_AXES = 1000
_RIDGE = 0.1
"""For each view of a picture."""
_LEAST_DEVIATION = 0.2
"""As a share of the mean one, so that a feature which hardly varied does not become a loud one."""


def fit_probe(views: Floats, labels: Indexes, label_count: int) -> Probe:
    """`views` is [pictures, views, features]."""
    vectors, ridge = views.reshape(-1, views.shape[2]), _RIDGE * views.shape[1]
    mean, deviation = vectors.mean(axis=0), vectors.std(axis=0)
    scale = 1 / (deviation + _LEAST_DEVIATION * deviation.mean() + np.float32(1e-9))
    directions = unit_rows((vectors - mean) * scale)
    sample = directions[evenly(np.arange(len(directions)), _FOR_AXES)]
    sizes, mixes = np.linalg.eigh(sample @ sample.T)
    kept = np.argsort(-sizes)[: np.clip(np.count_nonzero(sizes > 1e-4), 1, _AXES)]
    axes = unit_rows(mixes[:, kept].T @ sample)

    coordinates = directions @ axes.T
    targets = np.eye(label_count, dtype=np.float32)[labels.repeat(views.shape[1])]
    bias, moments = targets.mean(axis=0), coordinates.T @ coordinates
    damped = moments + ridge * np.eye(len(axes), dtype=np.float32)
    weights = np.linalg.solve(damped, coordinates.T @ (targets - bias))
    return Probe(mean, scale, axes, weights, bias, moments.diagonal() / damped.diagonal())
