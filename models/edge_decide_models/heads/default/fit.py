"""The few weights around the reader, fitted on cases that it was not tuned on."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from edge_decide.heads.default.head import ANCHORS, SHAPES, DefaultHead
from edge_decide.heads.reader import Stance
from edge_decide.heads.rules.readings import names_in
from edge_decide.vectors import Floats, Numbers, unit
from edge_decide_models.heads.default import contrasts
from edge_decide_models.heads.default.cases import Case, read_cases, read_set, with_options
from edge_decide_models.heads.default.encoding import CachingEncoder, HeadReader
from edge_decide_models.heads.default.tuning import HELD_OUT, is_held_out
from edge_decide_models.parallel import on_every_core

Weights = dict[str, NDArray[Any]]
Group = tuple[float, list[Case]]
"""Cases, and their share of the loss however many they are."""


def fit(written: Path, data: Path, encoder: CachingEncoder, most: int) -> Weights:
    """`most` limits the cases in each group."""
    rng = random.Random(0)
    own = read_cases(written, rng)
    requests = read_set(data / "clinc150", "train")
    comments = read_set(data / "goemotions", "train", most)
    weights: Weights = {name: np.zeros(shape, np.float32) for name, shape in SHAPES.items()}
    labels = [option.text for option in requests[0].menu.options]
    polite = [encoder.direction(f"please {label}") - encoder.direction(label) for label in labels]
    weights["politeness"] = np.mean(polite, axis=0)
    weights["anchors"] = _anchors(encoder, requests[: 5 * most] + comments)
    english = [case.situation for case in (*requests[:most], *comments, *rng.sample(own, 3 * most))]
    foreign = (written / "foreign.list").read_text(encoding="utf-8").splitlines()
    weights["strangeness"] = _strangeness(
        encoder, english + _terse(english, rng), foreign + contrasts.gibberish(rng)
    )

    def held_out(kind: str, public: str) -> tuple[list[Case], list[Case]]:
        ours = [case for case in own if case.fold == HELD_OUT[0] and case.menu.type == kind]
        return ours, list(filter(is_held_out, read_set(data / public, "train")))[:most]

    def without_right(cases: list[Case], count: int) -> list[Case]:
        return [
            with_options(case, count, rng, keep_right=False) for case in cases[::2] if case.right
        ]

    read = HeadReader(DefaultHead(weights), encoder)
    ours, intents = held_out("choice", "clinc150")
    few = [with_options(case, rng.randint(2, 6), rng) for case in intents[::2]]
    groups = [
        (1.0, ours),
        (0.25, without_right(ours, 4)),
        (0.3, few),
        (0.15, without_right(few, 4)),
    ]
    desks = [case for case in ours if len(case.menu.options) > 20]
    groups += [(0.2, intents), (0.6, desks), (0.1, without_right(intents + desks, 150))]
    weights["choice"] = _choice(read, groups)
    ours, tweets = held_out("score", "vader_ordinal")
    strays = list(contrasts.strays(ours, [case.situation for case in requests[:50]], rng))
    weights["score"] = _choice(read, [(1.0, ours), (0.5, tweets), (0.2, strays)])
    weights["yesno"] = _yesno(
        read, [(0.5, cases) for cases in held_out("yesno", "nlupp_banking_yesno")]
    )
    return {name: np.ascontiguousarray(tensor) for name, tensor in weights.items()}


def _anchors(encoder: CachingEncoder, cases: list[Case]) -> NDArray[np.float16]:
    """Spherical k-means."""
    directions = np.array([encoder.direction(case.situation) for case in cases])
    centres = directions[np.random.default_rng(0).choice(len(directions), ANCHORS)]
    for _ in range(20):
        nearest = (directions @ centres.T).argmax(axis=1)
        for index in np.unique(nearest):
            centres[index] = unit(directions[nearest == index].sum(axis=0))
    return centres.astype(np.float16)


def _terse(texts: list[str], rng: random.Random) -> list[str]:
    """A machine often says only a word or two, and that is English too."""
    fragments = []
    for text in texts[::2]:
        said = [word for word in names_in(text) if word.isalpha()]
        start = rng.randrange(len(said) or 1)
        fragments.append(" ".join(said[start : start + rng.choice([1, 1, 2])]))
    return list(dict.fromkeys(filter(None, fragments)))


def _with_offset(encoder: CachingEncoder, texts: Sequence[str]) -> Floats:
    return np.array([[*encoder.direction(text), 1] for text in texts], np.float32)


def _strangeness(encoder: CachingEncoder, english: list[str], strange: list[str]) -> Floats:
    groups = [
        (1.0, [(row, False) for row in _with_offset(encoder, english)]),
        (0.2, [(row, True) for row in _with_offset(encoder, strange)]),
    ]
    return _logistic(groups, decay=2e-5)


def _choice(read: HeadReader[DefaultHead], groups: list[Group]) -> Floats:
    """Against a row of zeros, which stands for "none of these"."""

    def row(case: Case) -> tuple[Numbers, int]:
        features, *_ = read.head.choice_features(*read.both(case))
        place = case.menu.answers.index(case.right) + 1 if case.right else 0
        return np.pad(features, ((1, 0), (0, 0))), place

    return _softmax_regression(
        [(share, list(on_every_core(row, cases))) for share, cases in groups], 2e-4
    )


def _yesno(read: HeadReader[DefaultHead], groups: list[Group]) -> Floats:
    def row(case: Case) -> tuple[list[float], bool]:
        stances = read.head.yesno_stances(*read.both(case))
        return [stances[Stance.FOR] - stances[Stance.AGAINST], 1], case.right == "yes"

    rows = [(share, [row(case) for case in cases if case.right]) for share, cases in groups]
    return _logistic(rows, decay=1e-4)


def _logistic(groups: Sequence[tuple[float, Sequence[tuple[Any, bool]]]], decay: float) -> Floats:
    """A softmax against a row of zeros."""
    paired = [
        (share, [(np.array([np.zeros(len(row)), row], np.float32), int(yes)) for row, yes in rows])
        for share, rows in groups
    ]
    return _softmax_regression(paired, decay)


def _softmax_regression(
    groups: Sequence[tuple[float, Sequence[tuple[NDArray[Any], int]]]], decay: float
) -> Floats:
    """Weights that give the right row of each matrix of features the highest probability."""
    batches = []
    for share, cases in groups:
        matrices = [torch.from_numpy(features).double() for features, _ in cases]
        padded = torch.nn.utils.rnn.pad_sequence(matrices, batch_first=True)
        absent = torch.arange(padded.shape[1]) >= torch.tensor([[len(m)] for m in matrices])
        batches.append((share, padded, absent, torch.tensor([right for _, right in cases])))
    weights = torch.zeros(batches[0][1].shape[-1], dtype=torch.double, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        total = decay * weights.square().sum()
        for share, features, absent, rights in batches:
            logits = (features @ weights).masked_fill(absent, -torch.inf)
            total = total + share * torch.nn.functional.cross_entropy(logits, rights)
        torch.autograd.backward(total)
        return total

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    return weights.detach().float().numpy()
