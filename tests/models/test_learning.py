"""Learning from a simulator, judged through the bundle that it writes."""

import json
import math
from dataclasses import replace
from itertools import permutations

import gymnasium
import numpy as np
import pytest
import safetensors.numpy
import torch
from gymnasium import spaces
from msgspec import structs

from edge_decide import DataError, Decider
from edge_decide.bundles import stock
from edge_decide.heads.facts.head import INNER, SHAPES
from edge_decide.request.request import parse_question, parse_situation
from edge_decide_models.data.rows import Row
from edge_decide_models.learning import Recipe, Step, learn
from edge_decide_models.learning.from_facts.run import FactsRun
from edge_decide_models.learning.gym import GymEnvironment
from edge_decide_models.learning.policy.batches import Batch
from edge_decide_models.learning.policy.flat import FlatPolicy
from edge_decide_models.learning.policy.observer import Observer
from edge_decide_models.learning.simulator import Simulator, menu_of
from edge_decide_models.learning.survey import schema_of
from edge_decide_models.learning.trial import trial
from edge_decide_models.training.export import text_encoder
from simulators import GATES, Carriage, Sorter, belt
from support import ROOT, run, run_json

SMALL = Recipe(
    survey_steps=128, environments=4, round_steps=256, clone_steps=0, dagger_steps=0, ppo_steps=0
)
CLONING = structs.replace(SMALL, clone_steps=512, dagger_steps=512)
REMEMBERING = structs.replace(SMALL, memory=True, clone_steps=2048, dagger_steps=1024)


def returns(make, folder, episodes=40):
    means = trial(make(), Decider.load(folder).model, episodes)
    return {player: scores["return"] for player, scores in means.items()}


def test_ppo_alone_learns_a_task_whose_reward_comes_late(tmp_path):
    learned = learn(Carriage, tmp_path, structs.replace(SMALL, ppo_steps=4096))
    curve = [point.means["return"] for point in learned.curve]
    assert curve[0] < 0.55
    assert curve[-1] > 0.8
    assert returns(Carriage, tmp_path) == {"policy": 1}
    [weights] = map(safetensors.numpy.load_file, tmp_path.glob("head-*"))
    assert {name for name in weights if not name.startswith(("table", "scales"))} == {*SHAPES}
    assert len(json.loads((tmp_path / "curve.json").read_text())["curve"]) == 16
    assert not (tmp_path / "checkpoint.pt").exists()
    decide = Decider.load(tmp_path).decide
    assert decide("the carriage is at 25 mm").choice == "right"
    assert decide("the carriage is at 900 mm").reason == "bad_reading"
    assert decide("the canteen closes at 25 past").choice is None


def test_only_a_memory_learns_what_one_reading_cannot_show(tmp_path):
    learn(Sorter, tmp_path / "with", REMEMBERING)
    learn(Sorter, tmp_path / "without", structs.replace(REMEMBERING, memory=False))
    assert returns(Sorter, tmp_path / "with") == {"teacher": 1, "policy": 1}
    assert returns(Sorter, tmp_path / "without")["policy"] < 0.7
    formats = [Decider.load(tmp_path / name).model.manifest.format for name in ("with", "without")]
    assert formats == [4, 3]


class Docks:
    """Options that come and go and carry readings, and a sensor that fails."""

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        return self.step(None)

    def step(self, option):
        self.queues = {
            f"dock {name}": self.rng.uniform(0, 9)
            for name in self.rng.permutation([*"ABCD"])[: self.rng.integers(2, 5)]
        }
        load = math.nan if self.rng.random() < 0.2 else self.rng.uniform(0, 500)
        options = [{"id": name, "facts": {"queue": n}} for name, n in self.queues.items()]
        return Step(
            {"load kg": load, "door": "open"},
            options,
            timed_out=bool(option) and self.rng.random() < 0.1,
        )

    def advice(self):
        return min(self.queues, key=self.queues.get)


class PaidDocks(Docks):
    advice = None

    def step(self, option):
        reward = float(bool(option) and option == Docks.advice(self))
        return replace(super().step(option), reward=reward)


def test_a_head_is_distilled_from_a_flat_network_through_a_stop(tmp_path):
    recipe = structs.replace(
        SMALL, ppo_steps=2048, distill_steps=768, learning_rate=3e-3, discount=0.5, habit_steps=1
    )
    with pytest.raises(StopError):  # within distillation
        learn(PaidDocks, tmp_path, recipe, note=stopping_after(1 + 9), report_every_s=0)
    learned = learn(PaidDocks, tmp_path, recipe, note=(lines := []).append)
    assert "going on from step 2,304" in lines[1]
    assert [point.stage for point in learned.curve] == ["ppo"] * 8 + ["distill"] * 3
    decide, docks, hits = Decider.load(tmp_path).decide, Docks(), 0
    for step in map(docks.reset, range(100)):
        hits += decide(step.situation, step.options).best == docks.advice()
    assert hits > 80  # chance gives 36


def flat_rows(situations):
    """Each as the flat network reads it, after a survey of them all."""
    menu = menu_of(parse_question({"options": GATES}))
    rows = [Row("made up", parse_situation(each), menu, GATES[0]) for each in situations * 20]
    text = text_encoder(stock.default_bundle("onnx-int8"))
    observer = Observer(rows, schema_of(rows, SMALL, lifted=True), GATES, text)
    policy = FlatPolicy(observer, rows)
    return policy.read(Batch([*map(policy.view, rows[: len(situations)])], observer))[0]


@pytest.mark.parametrize(
    "situations",
    [
        [{"left": a, "right": b} for a, b in permutations(["a cart is in the way", "it is clear"])],
        [f"pump 5 bar, {a}; tank 7 cm, {b}" for a, b in permutations(["open", "shut"])],
        [f"cart 5 {a}; cart 70 {b}" for a, b in permutations(["left", "right"])],
        [f"cart {n} left; cart {90 - n} left" for n in range(30, 61)],
        [{"x": math.nan}],
    ],
)
def test_a_flat_network_tells_situations_apart(situations):
    assert len(flat_rows(situations).unique(dim=0)) == len(situations)


def test_a_flat_network_shares_the_numbers_of_facts_that_begin_alike():
    left, right, *_ = flat_rows([f"cart {n} {s}" for n in range(30) for s in ("left", "right")])
    assert (left != right).sum() == 2 < left.count_nonzero()


@pytest.mark.parametrize(("head", "memory"), [("facts", False), ("facts", True), ("cross", False)])
def test_the_bundle_gives_the_probabilities_that_training_saw(head, memory, tmp_path):
    recipe = structs.replace(
        SMALL,
        head=head,
        memory=memory,
        survey_steps=64,
        environments=1,
        round_steps=32,
        clone_steps=32,
        ppo_steps=32,
    )
    default = stock.default_bundle("onnx-fp32")
    course = FactsRun(recipe, [Simulator(Docks())], text_encoder(default), tmp_path / "checkpoint")
    for _ in recipe.stages:
        course.advance()
    course.export(default, {}, tmp_path)
    policy, rows = course.policy, course.survey[:32]
    policy._noise.zero_()
    views = list(map(policy.view, rows))
    assert {view.is_sound for view in views} == {True, False}
    is_first = (torch.arange(32) == 0).reshape((1, 32) if memory else (32, 1))
    trained, _ = policy(Batch(views, policy.observer), torch.ones(len(is_first), INNER), is_first)
    model, state = Decider.load(tmp_path).model, None
    for row, view, expected in zip(rows, views, trained.exp().tolist(), strict=True):
        decision, state = model.step(structs.replace(row.request, reset=row is rows[0]), state)
        found = [decision.probabilities[answer] for answer in view.menu.answers]
        assert found == pytest.approx(expected[: len(found)], abs=2e-3 if head == "cross" else 2e-5)


def test_a_draw_is_held_for_some_steps_and_still_follows_the_probabilities(tmp_path):
    encoding = text_encoder(stock.default_bundle("onnx-int8"))
    collector = FactsRun(
        CLONING, [Simulator(Sorter())], encoding, tmp_path / "checkpoint"
    )._collector
    draws = []
    for collector._simulators[0].steps in range(4000):
        draws.append(collector._draw(torch.tensor([[0.25, 0.75]]), 4).item())
    habits = np.reshape(draws, (-1, 4))
    assert (habits == habits[:, :1]).all()
    assert habits.mean() == pytest.approx(0.75, abs=0.04)


class StopError(Exception):
    pass


def stopping_after(reports):
    lines = []

    def note(line):
        lines.append(line)
        if len(lines) == reports:
            raise StopError

    return note


def test_a_seed_decides_the_model(tmp_path):
    recipe = structs.replace(SMALL, clone_steps=256, ppo_steps=256)
    models = [
        learn(Sorter, tmp_path, structs.replace(recipe, seed=seed)).model for seed in (1, 1, 2)
    ]
    assert models[0] == models[1] != models[2]


def test_a_stopped_run_goes_on_from_its_checkpoint(tmp_path):
    recipe = structs.replace(REMEMBERING, ppo_steps=512)
    for reports in (10, 1 + 3):  # within DAgger, and then within PPO
        with pytest.raises(StopError):
            learn(Sorter, tmp_path, recipe, note=stopping_after(reports), report_every_s=0)
    with pytest.raises(DataError, match="a run with ppo_steps 512"):
        learn(Sorter, tmp_path, structs.replace(recipe, ppo_steps=1024))
    with pytest.raises(DataError, match="another simulator"):
        learn(type("Reversed", (Sorter,), {"advice": lambda _: GATES[0]}), tmp_path, recipe)
    lines = []
    learned = learn(Sorter, tmp_path, recipe, note=lines.append, report_every_s=0)
    assert "going on from step 3,328" in lines[0]
    assert len(lines) == 2
    assert [point.stage for point in learned.curve] == recipe.stages
    assert returns(Sorter, tmp_path)["policy"] == 1


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 cut short", b"not a checkpoint"])
def test_a_damaged_checkpoint_is_named_and_kept(content, tmp_path):
    (tmp_path / "checkpoint.pt").write_bytes(content)
    with pytest.raises(DataError, match=r"checkpoint\.pt is damaged"):
        learn(Sorter, tmp_path, CLONING)
    assert (tmp_path / "checkpoint.pt").read_bytes() == content


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"step": lambda *_: (belt(0), 1.0, False)}, "step 1 of the episode .* not a Step"),
        ({"step": lambda *_: Step(belt(0), GATES, math.nan)}, "the reward of step 1 .* is nan"),
        ({"step": lambda *_: Step(belt(0), [])}, "step 1 .*: it has no options"),
        ({"step": lambda *_: Step({}, GATES)}, "the situation is missing"),
        ({"advice": lambda _: "divert lft"}, "did you mean 'divert left'"),
        ({"reset": lambda *_: Step(belt(0), GATES, ended=True)}, "already the last"),
        ({"step": lambda *_: Step(belt(0), GATES, scores=None)}, "the scores of step 1"),
        ({"step": lambda *_: Step(belt(0), GATES, scores={"return": 1})}, "none called return"),
        ({"observation_space": None, "unwrapped": None}, "Wrap it in GymEnvironment"),
        ({"reset": None}, "has no method reset"),
    ],
)
def test_a_faulty_environment_is_explained(changed, message, tmp_path):
    with pytest.raises(DataError, match=message):
        learn(type("Faulty", (Sorter,), changed), tmp_path, CLONING)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (Recipe(head="cross", memory=True), "a cross head has no memory"),
        (Recipe(distill_steps=1, memory=True), "a network that has no memory"),
        (Recipe(distill_steps=1, ppo_steps=0), "some --ppo-steps"),
        (Recipe(discount=1.5), "discount"),
        (Recipe(learning_rate=math.nan), "learning_rate"),
        (Recipe(environments=0), "environments"),
        (SMALL, "no steps"),
    ],
)
def test_a_wrong_recipe_is_explained(recipe, message, tmp_path):
    with pytest.raises(DataError, match=message):
        learn(Sorter, tmp_path, recipe)


def test_one_environment_cannot_stand_in_for_several(tmp_path):
    only = Sorter()
    with pytest.raises(DataError, match="came twice"):
        learn(lambda: only, tmp_path, CLONING)


class Drifting:
    """After the survey, a steady reading starts to move, another runs away, and a third appears."""

    steps = 0

    def reset(self, seed):
        return self.step(None)

    def step(self, option):
        self.steps += 1
        self.water = 20 if self.steps < 400 else self.steps * 37 % 80 + 10
        late = {"humidity": 40, "wear": 1e6} if self.steps > 600 else {}
        situation = {"water c": self.water, "wear": self.steps % 7} | late
        return Step(situation, GATES, timed_out=bool(option) and self.steps % 9 == 0)

    def advice(self):
        return GATES[self.water > 50]


def test_what_comes_only_after_the_survey_is_read_or_named(tmp_path):
    learned = learn(Drifting, tmp_path, structs.replace(CLONING, environments=1))
    decide = Decider.load(tmp_path).decide
    cold, hot = (decide({"water c": each, "wear": 1e6}) for each in (12, 88))
    assert (cold.reason, hot.reason) == (None, None)
    assert cold.probabilities != hot.probabilities
    unread, off_the_scale = learned.warnings
    assert "not read: ['humidity']" in unread
    assert "look alike: ['wear']" in off_the_scale


def test_cross_reads_a_number_past_the_survey_as_the_runtime_will(tmp_path):
    recipe = structs.replace(CLONING, head="cross", survey_steps=64)
    encoding = text_encoder(stock.default_bundle("onnx-int8"))
    course = FactsRun(recipe, [Simulator(Drifting())], encoding, tmp_path / "checkpoint")
    assert "water c: 88" in course.policy._read(parse_situation({"water c": 88, "wear": 1})).text


def test_gymnasium_masks_spaces_and_teachers():
    taxi = gymnasium.make(next(name for name in gymnasium.registry if name.startswith("Taxi")))
    names = ["south", "north", "east", "west", "pick up", "drop off"]
    adapted = GymEnvironment(taxi, names, ["place"], teacher=lambda observation: 1)
    observation, info = taxi.reset(seed=3)
    step = adapted.reset(3)
    assert step.situation == {"place": f"state{observation}"}
    assert step.options == [
        name for name, flag in zip(names, info["action_mask"], strict=True) if flag
    ]
    assert len(step.options) < 6
    assert (adapted.advice(), adapted.step(step.options[0]).reward) == ("north", -1)
    taxi.observation_space = spaces.Dict(at=spaces.Box(0, 9, (2,)), on=spaces.MultiBinary(1))
    situation = GymEnvironment(taxi).situation({"at": np.array([1, 2.5]), "on": np.array([1])})
    assert situation == {"at 0": 1, "at 1": 2.5, "on": 1}
    with pytest.raises(DataError, match="Make them Discrete"):
        GymEnvironment(gymnasium.make("Pendulum-v1"))
    with pytest.raises(DataError, match="it has 4 facts"):
        GymEnvironment(gymnasium.make("CartPole-v1"), facts=["angle"])


def test_the_command_learns_the_example_and_a_gymnasium_id(tmp_path):
    quickly = [
        "--survey-steps=256",
        "--environments=2",
        "--round-steps=256",
        "--ppo-steps=256",
        "--episodes=2",
        "--out",
        tmp_path,
    ]
    station = f"{ROOT}/examples/pumping_station.py"
    found = run_json(
        "learn", f"{station}:Station", "--clone-steps=256", "--dagger-steps=256", *quickly
    )
    assert [point["stage"] for point in found["curve"]] == ["clone", "dagger", "ppo"]
    assert found["trial"]["teacher"]["cost"] > 0
    assert found["model"] == Decider.load(tmp_path).model.id
    shown = run("learn", "--gym", "CartPole-v1", *quickly)
    assert "PPO alone" in shown.stderr
    assert "policy   return" in shown.stdout
    assert "did you mean 'Station'" in run("learn", f"{station}:station", *quickly).stderr
    assert "boiler.py:Boiler" in run("learn", station, *quickly).stderr
