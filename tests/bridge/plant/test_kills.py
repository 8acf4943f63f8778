"""A short run of `make plant-chaos`, and the walk-throughs."""

import subprocess
import sys

import pytest

from long_runs.plant_chaos import LINKS, run
from plant import robot
from support import ROOT


@pytest.mark.parametrize("link", LINKS)
def test_no_wrong_answer_is_accepted_whatever_is_killed(link, tool, short_path):
    tool("mosquitto"), tool("micropython")
    tally = run(link, 2 * len(robot().cases), 0.7, short_path)
    assert tally["r"] >= 2 * len(robot().cases)
    assert not tally["w"]


def test_the_walk_throughs_run(tool):
    tool("mosquitto"), tool("micropython")
    said = subprocess.check_output(
        [sys.executable, ROOT / "examples/plant_demo.py", *LINKS], text=True
    )
    for part in said.split("\n== ")[1:]:
        assert "-> stop" in part
    assert said.count("\n== ") == len(LINKS)
