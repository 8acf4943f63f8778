"""The real game, with the heads that ship."""

import json
import math
import os
import signal
import subprocess
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import vizdoom

from edge_decide import Decider
from edge_decide_bench.doom import contest, players, recipes
from edge_decide_bench.doom.game import engine
from edge_decide_bench.doom.game import process as starting
from edge_decide_bench.doom.game.environment import Game
from edge_decide_bench.doom.game.scenarios import SCENARIOS, from_pixels
from edge_decide_bench.shipped_heads import shipped_heads
from support import COMMAND, await_log, run, run_json

SHIPPED = sorted(path.parent for path in shipped_heads().glob("*/*/manifest.json"))


def played(game, seed, player):
    steps = [game.reset(seed)]
    while not steps[-1].is_last:
        steps.append(game.step(player(steps[-1], len(steps) == 1)))
    return steps


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_seed_alone_decides_an_episode(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def teacher(step, _):
        assert game.advice() in step.options
        return game.advice()

    with closing(Game(replace(SCENARIOS[name], limit=250))) as game:
        first, other, again = (played(game, seed, teacher) for seed in (7, 8, 7))
    assert first == again != other
    assert [*tmp_path.iterdir()] == []


def test_a_start_that_hangs_is_made_again(monkeypatch, tmp_path):
    """The first time, the program that stands in for the game never answers."""
    real, hanging = Path(vizdoom.__file__).with_name("vizdoom"), tmp_path / "vizdoom"
    hanging.write_text(f'#!/bin/sh\nmkdir once 2>&- && exec sleep 600\nexec {real} "$@"\n')
    hanging.chmod(0o755)
    monkeypatch.setattr(starting, "_PATIENCE_S", 3)
    with closing(Game(SCENARIOS["basic"])) as game:
        game.engine._game.set_vizdoom_path(str(hanging))
        assert played(game, 0, lambda *_: game.advice())[-1].scores["kills"] == 1
        assert Path(game.engine._folder, "once").exists()


def test_nothing_behind_a_wall_is_told(monkeypatch):
    """Checked against the map's own lines, which the game's side never reads."""

    def with_the_map(*arguments, configured=engine._configured):
        game = configured(*arguments)
        game.set_sectors_info_enabled(True)
        game.set_objects_info_enabled(True)
        return game

    def crosses(start, end, walls):
        def side(a, b, c):
            return np.sign(((b - a) * np.conj(c - a)).imag)

        a, b = walls.T
        return (
            (side(start, end, a) != side(start, end, b)) & (side(a, b, start) != side(a, b, end))
        ).any()

    monkeypatch.setattr(engine, "_configured", with_the_map)
    told = hidden = 0
    with closing(Game(SCENARIOS["health_gathering_supreme"])) as game:
        game.reset(1)
        lines = [line for each in game.engine._state().sectors for line in each.lines]
        walls = np.array(
            [[complex(w.x1, -w.y1), complex(w.x2, -w.y2)] for w in lines if w.is_blocking]
        )
        for _ in range(80):
            east, south, heading = game.sight.place
            here = complex(east, south)
            for thing in game.sight.things:
                way = np.exp(1j * math.radians(heading + thing.bearing))
                edges = (
                    here + way * (thing.range - 25 + 1j * aside) for aside in range(-36, 37, 4)
                )
                assert not all(crosses(here, edge, walls) for edge in edges)
                told += 1
            things = game.engine._state().objects
            hidden += sum(
                crosses(here, complex(t.position_x, -t.position_y), walls) for t in things
            )
            game.step(game.advice())
    assert hidden > told > 50


def test_firing_is_open_only_while_the_weapon_is_ready():
    with closing(Game(SCENARIOS["defend_the_center"])) as game:
        steps = played(game, 0, lambda step, _: "fire" if "fire" in step.options else "wait")
    assert all(("fire" in s.options) == ("weapon ready" in s.situation) for s in steps)
    assert {len(step.options) for step in steps} == {3, 6}
    assert steps[-1].scores["deaths"] or "ammo 0" in steps[-1].situation


def test_the_rewards_for_ammunition_and_damage_add_up():
    """Through deaths too, or some round of firing and dying would pay for ever."""
    with closing(Game(replace(SCENARIOS["deathmatch"], limit=900, shaping={"stock": 1}))) as game:
        steps = played(game, 0, lambda s, _: "forward, fire" if "fire" in s.options else "forward")
        assert steps[-1].scores["deaths"] == game.engine.gauges().deathcount > 3
        stock = [math.sqrt(int(step.situation.rpartition(" ")[2])) for step in steps[:-1]]
        assert np.cumsum([step.reward for step in steps[:-1]]) == pytest.approx(stock)
        assert len({*stock}) > 5
        game.scenario = replace(game.scenario, shaping={"damage": 1})
        steps = played(game, 0, lambda *_: game.advice())
    assert 0 < steps[-1].scores["kills"] / 2 < sum(step.reward for step in steps)
    assert max(step.reward for step in steps) == 1


def test_a_player_of_pixels_is_told_no_more_than_the_status_bar():
    scenario = replace(from_pixels(SCENARIOS["deathmatch"]), limit=400)
    with closing(Game(scenario)) as game:
        steps = played(game, 0, lambda *_: game.advice())
    assert scenario.tics == 3
    assert {len(step.options) for step in steps} == {36}
    assert {name for step in steps for name in step.situation} == {"health", "ammo", "previous"}
    assert {step.frame.shape for step in steps} == {(120, 160, 3)}


def test_each_scenario_has_its_head():
    assert {f"{path.parent.name}/{path.name}" for path in SHIPPED} == {
        *(f"{name}/facts" for name in SCENARIOS.keys() - {"basic"}),
        *(f"{name}/pixels" for name in SCENARIOS.keys() - {"deadly_corridor"}),
        "deadly_corridor/cross",
        "health_gathering_supreme/no_memory",
    }


@pytest.mark.parametrize("folder", SHIPPED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_shipped_head_plays_and_says_how_it_was_made(folder):
    scenario, model = SCENARIOS[folder.parent.name], Decider.load(folder).model
    scenario = from_pixels(scenario) if model.manifest.vision else scenario
    made, head = model.manifest.made, model.manifest.head
    assert made["command"].startswith(f"edge-decide doom train {scenario.name}")
    assert made["seconds"] <= 3600
    recipe = recipes.recipe_for(scenario, head)
    assert made["steps"] == len(recipe.stages) * recipe.steps_in_round
    assert not [*folder.glob("encoder*")]
    assert sum(path.stat().st_size for path in folder.glob("*.onnx")) < 5e6
    least = {"reward": 50, "progress": 0.5, "kills": 4, "survival": 600, "frags": 2}
    with closing(Game(replace(scenario, limit=900))) as game:
        scores = [played(game, seed, players.policy(model))[-1].scores for seed in range(3)]
    score = next(iter(scores[0]))
    assert np.mean([each[score] for each in scores]) > least[score]


def test_eval_reports_all_three_players_on_the_same_seeds():
    found = run_json("doom", "eval", "deadly_corridor", "--episodes", 6, "--seed", 11)
    teacher, policy = found["teacher"], found["policy"]
    for each in (teacher, policy, found["random"]):
        assert each["interval"][0] <= each["mean"] == np.mean(each["scores"]) <= each["interval"][1]
        assert [*each["measures"]] == ["progress", "exits", "deaths"]
    assert found["difference"]["mean"] == pytest.approx(policy["mean"] - teacher["mean"])
    gained, whole = (each["mean"] - found["random"]["mean"] for each in (policy, teacher))
    assert found["share"]["mean"] == pytest.approx(gained / whole)
    later = run_json("doom", "eval", "deadly_corridor", "--episodes", 1, "--seed", 16)
    assert later["teacher"]["scores"] == teacher["scores"][-1:]
    assert "too close to call" in "".join(contest.in_words(later))


def test_intervals_hold_the_mean_95_times_in_100(monkeypatch):
    monkeypatch.setattr(contest, "_RESAMPLES", 200)
    samples = np.random.default_rng(0).normal(size=(300, 10))
    assert 0.92 <= np.mean([low < 0 < high for low, high in map(contest.interval, samples)]) <= 0.98


@pytest.mark.parametrize(
    ("gain", "spread", "verdict"),
    [(5, 1, "better"), (0, 1, "level"), (-5, 1, "level"), (0, 60, "unclear"), (-20, 1, "worse")],
)
def test_verdicts(gain, spread, verdict):
    teacher = np.linspace(50, 150, 50)
    assert contest.verdict(teacher, teacher + gain + spread * np.resize([1, -1], 50)) == verdict


def test_play_asks_over_a_paced_line_and_records(tmp_path):
    film = tmp_path / "-a film.mp4"
    found = run_json("doom", "play", "health_gathering_supreme", "--seconds", 2, f"--record={film}")
    assert found["decisions"] + found["skipped"] == 18
    assert found["decisions"] > found["abstentions"]
    assert (found["episodes"], found["unfinished"]) == ([], {"survival": 70, "deaths": 0})
    assert imageio_ffmpeg.count_frames_and_secs(film)[0] == 70
    assert [*tmp_path.iterdir()] == [film]


def test_ctrl_c_ends_play_with_its_report():
    words = [*COMMAND, "doom", "play", "defend_the_center", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, start_new_session=True, **pipes) as process:
        process.log = ""
        await_log(process, "Ctrl-C ends it")
        time.sleep(1)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        said, complaints = process.communicate()
    assert (process.returncode, complaints) == (0, "")
    assert json.loads(said)["episodes"] == []


def test_train_writes_a_bundle_that_eval_takes(tmp_path):
    flags = "--survey-steps 64 --clone-steps 64 --dagger-steps 0 --environments 2"
    flags += " --round-steps 64 --ppo-steps 64"
    run_json("doom", "train", "deadly_corridor", *flags.split(), "--out", tmp_path)
    made = json.loads((tmp_path / "manifest.json").read_text())["made"]
    assert made["command"] == f"edge-decide doom train deadly_corridor {flags}"
    assert (
        "not trained on deathmatch" in run("doom", "eval", "deathmatch", "--model", tmp_path).stderr
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["eval", "deadly_corridor", "--seed", 2**31 - 2], "training takes those above"),
        (["eval", "deadly_corridor", "--model", "nowhere"], "there is no model at 'nowhere'"),
        (["eval", "deathmatch", "--pixels", "--model", "facts"], "Leave --pixels out"),
        (["play", "deathmatch", "--model", "pixels"], "too slow for frames"),
        (["train", "basic", "--flip", 0.5, "--out", "x"], "--flip goes with --pixels"),
        (["play", "deadly_corridor", "--record", "film.avi"], ".mp4 or .gif"),
        (["play", "deadly_corridor", "--record", "nowhere/film.gif"], "a folder that exists"),
    ],
)
def test_mistakes_are_explained(words, message):
    result = run("doom", *words)
    assert result.returncode
    assert message in result.stderr
