import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from edge_decide import Decider
from operating import three_models
from support import ROOT, run_json, stored, write_head

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.pop("EDGE_DECIDE_MODEL", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SLOW = ("facts_head", "install", "building", "learning", "bench", "doom", "boards", "text_head")
SLOW += ("page", "endurance", "guard", "training", "kills", "offline")


def pytest_collection_modifyitems(items):
    """The slow files go first, so that no core is left alone with one at the end."""
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in SLOW)


@pytest.fixture(scope="session")
def default():
    return Decider.load()


@pytest.fixture(scope="session")
def head_file(tmp_path_factory):
    return write_head(tmp_path_factory.mktemp("published") / "head.safetensors")


@pytest.fixture(scope="session")
def cross(head_file):
    return Decider.load(head_file)


@pytest.fixture(scope="session", params=["default", "cross"])
def decider(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def cross_bundle(head_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    run_json("model", "export", "--model", head_file, "--out", folder)
    return folder


@pytest.fixture(scope="session")
def lite_bundle(tmp_path_factory):
    """The default model on tflite-int8. `make` builds it for an environment with no converters."""
    if not (folder := os.environ.get("EDGE_DECIDE_TEST_LITE")):
        folder = tmp_path_factory.mktemp("lite")
        run_json("model", "build", "--backend", "tflite-int8", "--out", folder)
    return Path(folder)


@pytest.fixture(scope="session")
def sorter_bundle(tmp_path_factory):
    """A stored model with memory, for `simulators.Sorter`."""
    folder = tmp_path_factory.mktemp("sorter")
    stored(shutil.copytree(ROOT / "tests/runtime/format_4", folder, dirs_exist_ok=True))
    return folder


@pytest.fixture(scope="session")
def sorter(sorter_bundle):
    return Decider.load(sorter_bundle)


@pytest.fixture
def socket_path():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own paths are too long for a socket
        yield Path(folder, "socket")


@pytest.fixture
def short_path(socket_path):
    """A folder that can hold a socket."""
    return socket_path.parent


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return three_models(tmp_path_factory.mktemp("models"))


@pytest.fixture
def tool():
    """The path of a program that `.ci/run` installs. Only outside CI may it be missing."""

    def find(name):
        if not (path := shutil.which(name)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find
