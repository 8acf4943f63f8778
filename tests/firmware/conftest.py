import os
import shutil

import pytest


@pytest.fixture
def tool():
    """The path of a program that `.ci/run` installs. Only outside CI may it be missing."""

    def find(name):
        if not (path := shutil.which(name)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find
