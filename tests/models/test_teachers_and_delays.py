"""What `learn` does with a model for a teacher, with late answers, and with several workers."""

import json
import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from msgspec import structs

from edge_decide import DataError, Decider
from edge_decide_models.learning import Recipe, Step, learn
from edge_decide_models.learning.delay import LateAnswers, parse_delay
from edge_decide_models.learning.trial import trial
from simulators import Carriage
from support import ROOT, run

CLONING = Recipe(
    survey_steps=128, environments=4, round_steps=256, clone_steps=768, dagger_steps=0, ppo_steps=0
)


class Taught(Carriage):
    def advice(self):
        return "right" if self.place < 4 else "left"


class Mirrored(Carriage):
    """Its own sensor counts from the other end, in other words."""

    def look(self):
        step = super().look()
        return replace(step, situation={"gap": 8 - self.place}, for_teacher=step)


class Swinging:
    """The right option changes at every step, so an answer that is one step late is wrong."""

    step_ms = 50

    def reset(self, seed):
        self.side, self.steps = random.Random(seed).randrange(2), 0
        return Step({"side": self.side}, ["left", "right"])

    def step(self, option):
        reward = float(option == ("left", "right")[self.side])
        self.side, self.steps = 1 - self.side, self.steps + 1
        return Step({"side": self.side}, ["left", "right"], reward, timed_out=self.steps == 8)


def mean_return(make, folder):
    return trial(make(), Decider.load(folder).model, 20)["policy"]["return"]


def test_a_model_teaches_one_that_sees_other_facts(tmp_path):
    learn(Taught, tmp_path / "teacher", CLONING)
    learn(Mirrored, tmp_path / "pupil", CLONING, teacher=tmp_path / "teacher")
    assert mean_return(Mirrored, tmp_path / "pupil") == 1
    with pytest.raises(DataError, match=r"the teacher needs.*gap.*for_teacher"):
        learn(Swinging, tmp_path / "other", CLONING, teacher=tmp_path / "pupil")


def test_a_pupil_learns_its_teachers_probabilities_through_a_stop(tmp_path):
    rng = random.Random(0)

    class Torn(Swinging):
        def advice(self):
            return "left" if rng.random() < 0.7 else "right"

    learn(Torn, tmp_path / "teacher", CLONING)
    teach = partial(learn, Swinging, tmp_path / "pupil", CLONING, teacher=tmp_path / "teacher")
    with pytest.raises(ZeroDivisionError):  # after its first round
        teach(note=lambda _: 1 / 0, report_every_s=0)
    teach()
    teacher, pupil = (
        Decider.load(tmp_path / name).decide({"side": 0}).probabilities["left"]
        for name in ("teacher", "pupil")
    )
    assert pupil == pytest.approx(teacher, abs=0.05)
    assert 0.6 < pupil < 0.8


def test_with_a_delay_it_learns_to_answer_for_the_next_step(tmp_path):
    recipe = structs.replace(CLONING, clone_steps=0, ppo_steps=2048, habit_steps=1, discount=0.7)
    learn(Swinging, tmp_path, structs.replace(recipe, delay=(50, 50)))
    decide = Decider.load(tmp_path).decide
    assert [decide({"side": side}).choice for side in (0, 1)] == ["right", "left"]
    with pytest.raises(DataError, match="step_ms"):
        learn(Carriage, tmp_path / "timeless", structs.replace(recipe, delay=(50, 50)))


def test_delays_have_the_given_median_and_tail_and_never_overtake():
    class Timed:
        delay = (delays := []).append

    late, options = LateAnswers(Timed(), (30, 60)), tuple(map(str, range(300)))
    for _ in range(20_000):
        late.in_force("0", options)
    assert np.percentile(Timed.delays, [50, 99]) == pytest.approx([30, 60], rel=0.03)
    late = LateAnswers(Swinging(), (100, 400))
    held = [int(late.in_force(option, options)) for option in options]
    assert held == sorted(held)
    assert 2 <= np.median(np.arange(300) - held) <= 4


def test_a_delay_is_numbers_or_a_benchmarks_report(tmp_path):
    results = [{"latency": {"p50_ms": ms, "p99_ms": 2 * ms}} for ms in (4, 19)]
    (report := tmp_path / "link.json").write_text(json.dumps({"results": results}))
    assert [*map(parse_delay, ("30", "30,45", str(report)))] == [(30, 30), (30, 45), (19, 38)]
    for bad in ("", "soon", "45,30", "-1", "nan", str(tmp_path)):
        with pytest.raises(DataError, match="is no delay"):
            parse_delay(bad)


def test_two_workers_learn_one_policy(tmp_path):
    flags = "--workers", 2, "--survey-steps", 128, "--environments", 4, "--round-steps", 256
    stages = "--clone-steps", 0, "--dagger-steps", 0, "--ppo-steps", 6144, "--episodes", 1
    simulator = f"{ROOT}/tests/simulators.py:Carriage"
    assert run("learn", simulator, *flags, *stages, "--out", tmp_path).returncode == 0
    assert mean_return(Carriage, tmp_path) == 1
