"""The teacher, a policy and a random player on the same seeds, and how sure the difference is."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from edge_decide.model import Model
from edge_decide_bench.doom import players
from edge_decide_bench.doom.game.environment import Game
from edge_decide_bench.doom.game.scenarios import Scenario
from edge_decide_bench.doom.players import Player
from edge_decide_models.learning.delay import Delay, LateAnswers

Scores = dict[str, NDArray[np.float64]]
"""Each has a value for each episode. The first is the scenario's score."""
Verdict = Literal["better", "level", "unclear", "worse"]

_RESAMPLES = 10_000
_TOLERATED_LOSS = 0.1
_FEWEST_EPISODES = 5
_VERDICTS: dict[Verdict, str] = {
    "better": "better than the teacher",
    "level": "level with the teacher: a loss of 10% is ruled out",
    "unclear": "too close to call. Play more episodes",
    "worse": "worse than the teacher",
}


def contest(
    scenario: Scenario, model: Model, seeds: range, delay: Delay = (0, 0)
) -> dict[str, Any]:
    with closing(Game(scenario)) as game:
        late = LateAnswers(game, delay) if delay[0] else None
        teacher = _scores(game, late, lambda *_: game.advice(), seeds, "teacher")
        policy = _scores(game, late, players.policy(model), seeds, "policy")
        chance = _scores(game, late, players.at_random(seeds.start), seeds, "random")
    score = next(iter(teacher))
    return {
        "scenario": scenario.name,
        "model": model.id,
        "pixels": scenario.pixels,
        "delay_ms": delay,
        "episodes": len(seeds),
        "seed": seeds.start,
        "score": score,
        "teacher": _summary(teacher),
        "policy": _summary(policy),
        "random": _summary(chance),
        "share": _share(policy[score] - chance[score], teacher[score] - chance[score]),
        "difference": _estimate(policy[score] - teacher[score]),
        "verdict": verdict(teacher[score], policy[score]),
    }


def verdict(teacher: NDArray[np.float64], policy: NDArray[np.float64]) -> Verdict:
    if len(teacher) < _FEWEST_EPISODES:
        return "unclear"
    low, high = interval(policy - teacher)
    if low > 0:
        return "better"
    if low > -_TOLERATED_LOSS * abs(teacher.mean()):
        return "level"
    return "worse" if high < 0 else "unclear"


def interval(values: NDArray[np.float64]) -> tuple[float, float]:
    """Of the mean, at 95%. A bootstrap, widened because with few episodes that is too narrow."""
    rng, count = np.random.default_rng(0), len(values)
    means = [values[rng.integers(count, size=count)].mean() for _ in range(_RESAMPLES)]
    # About Student's t over the normal's, with Bessel's correction.
    widening = (count / (count - 1)) ** 0.5 * (1 + 1.5 / (count - 1)) if count > 1 else 1
    low, high = values.mean() + widening * (np.quantile(means, [0.025, 0.975]) - values.mean())
    return float(low), float(high)


def in_words(found: dict[str, Any]) -> Iterator[str]:
    names, last = ("random", "teacher", "policy"), found["seed"] + found["episodes"] - 1
    played = found["scenario"] + " from pixels" * found["pixels"]
    played += f" with answers {found['delay_ms'][0]:g} ms late" * bool(found["delay_ms"][0])
    yield f"{played}, model {found['model']}, seeds {found['seed']} to {last}"
    table = {"": list(names)} | {
        measure: [_shown(found[name]["measures"][measure]) for name in names]
        for measure in found["teacher"]["measures"]
    }
    if "kill_death_ratio" in found["teacher"]:
        table["kills/death"] = [f"{found[name]['kill_death_ratio']:.2f}" for name in names]
    for title, cells in table.items():
        yield f"{title:<12}{''.join(f'{cell:<28}' for cell in cells)}".rstrip()
    if found["share"]:
        yield f"share of the way from random to the teacher: {_shown(found['share'])}"
    yield f"policy less teacher, in {found['score']}: {_shown(found['difference'])}"
    yield f"the policy is {_VERDICTS[found['verdict']]}"


def _scores(
    game: Game, late: LateAnswers | None, player: Player, seeds: Sequence[int], name: str
) -> Scores:
    episodes = []
    for seed in tqdm(seeds, name, unit="episode", disable=None, leave=False):
        step, is_first = game.reset(seed), True
        if late:
            late.reset(seed)
        while not step.is_last:
            option = player(step, is_first)
            step, is_first = game.step(late.in_force(option, ()) if late else option), False
        episodes.append(step.scores)
    return {key: np.array([each[key] for each in episodes], np.float64) for key in episodes[0]}


def _summary(scores: Scores) -> dict[str, Any]:
    measures = {name: _estimate(values) for name, values in scores.items()}
    score = next(iter(scores))
    summary = {**measures[score], "measures": measures, "scores": scores[score].tolist()}
    if "frags" in scores:
        summary["kill_death_ratio"] = float(scores["kills"].sum() / max(scores["deaths"].sum(), 1))
    return summary


def _share(gained: NDArray[np.float64], whole: NDArray[np.float64]) -> dict[str, Any] | None:
    """A ratio of means, with the delta method's interval. None if the teacher is no better."""
    if whole.mean() <= 0:
        return None
    ratio = gained.mean() / whole.mean()
    return _estimate(ratio + (gained - ratio * whole) / whole.mean())


def _estimate(values: NDArray[np.float64]) -> dict[str, Any]:
    """One episode says nothing of the spread."""
    return {"mean": float(values.mean()), "interval": interval(values) if len(values) > 1 else None}


def _shown(estimate: dict[str, Any]) -> str:
    digits = 2 if abs(estimate["mean"]) < 10 else 1
    ends = " to ".join(f"{end:.{digits}f}" for end in estimate["interval"] or ())
    return f"{estimate['mean']:.{digits}f}" + f" ({ends})" * bool(ends)
