"""Growing boosted trees with LightGBM, and laying them out for the runtime."""

import math
from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np

from edge_decide.heads.table.forest import Forest
from edge_decide.vectors import Floats, Numbers
from edge_decide_models.heads.table.examples import Examples
from edge_decide_models.parallel import cores

MOST_ROUNDS, _PATIENCE = 150, 8
_DEPTH = 6
_HISTOGRAM_BUDGET = 150_000


def grow(
    examples: Examples,
    seed: int,
    rounds: int,
    held: Examples | None = None,
    on_round: Callable[[], object] = lambda: None,
) -> lightgbm.Booster:
    """With rows that are `held` out, it stops once those gain no more."""
    rows = examples.for_trees()
    settings = settings_for(rows, examples.matrix.label_count, seed)
    data = lightgbm.Dataset(rows, examples.labels, params=settings)
    stops: list[Callable[..., Any]] = [
        lightgbm.early_stopping(_PATIENCE, verbose=False, min_delta=2e-5)
    ]
    return lightgbm.train(
        settings,
        data,
        rounds,
        valid_sets=[data.create_valid(held.for_trees(), held.labels)] if held else None,
        callbacks=[lambda _: on_round(), *stops * (held is not None)],
    )


def settings_for(rows: Floats, label_count: int, seed: int) -> dict[str, Any]:
    width = rows.shape[1]
    # On a busy machine, LightGBM's threads spin. They pay only for a long log.
    threads = cores() if len(rows) > 120_000 else 1
    return {
        "objective": "multiclass",
        "num_class": label_count,
        "learning_rate": 0.15,
        "max_depth": _DEPTH,
        "num_leaves": 16 if len(rows) < 50_000 else 32,
        "min_data_in_leaf": int(np.clip(len(rows) // 200, 2, 10)),
        "lambda_l2": 3.0 if len(rows) > 1000 else 0.5,
        # Fine bins put a threshold where the machine's own rule has it, but take time.
        "max_bin": int(np.clip(_HISTOGRAM_BUDGET // (width * label_count), 63, 4095)),
        "min_data_in_bin": 1,
        "feature_fraction": 1.0 if width * label_count < 400 else max(0.15, min(0.5, 30 / width)),
        "use_missing": False,
        "feature_pre_filter": False,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": threads,
        "seed": seed % 2**31,
        "verbose": -1,
    }


def logits_of(booster: lightgbm.Booster, rows: Floats) -> Numbers:
    return np.asarray(booster.predict(rows, raw_score=True, num_threads=1)).reshape(len(rows), -1)


def forest_of(booster: lightgbm.Booster, label_count: int) -> Forest:
    waiting = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    roots, nodes = np.arange(len(waiting)).reshape(-1, label_count), []
    for at, node in enumerate(waiting):
        if "leaf_value" in node:
            nodes.append((0, math.inf, at, node["leaf_value"]))
        else:
            nodes.append((node["split_feature"], node["threshold"], len(waiting), 0.0))
            waiting += [node["left_child"], node["right_child"]]
    columns, thresholds, children, values = map(np.array, zip(*nodes, strict=True))
    depth, reached = 0, roots.ravel()
    while len(reached := reached[children[reached] != reached]):
        depth, reached = depth + 1, np.concatenate([children[reached], children[reached] + 1])
    return Forest(roots, columns, thresholds, children, values, np.array([depth]))
