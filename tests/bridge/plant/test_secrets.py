"""Files that hold a password."""

import pytest

from edge_decide.errors import LinkError
from edge_decide_bridge.secrets import read_secret


@pytest.mark.parametrize("saved", ["a b", "a b\n", "\ufeffa b\r\n", "a b \n  \n"])
def test_it_is_read_however_an_editor_saved_it(saved, tmp_path):
    (path := tmp_path / "password").write_bytes(saved.encode())
    assert read_secret(str(path)) == "a b"


@pytest.mark.parametrize("saved", ["", "\n", "user\nsecret\n", "x" * 3000])
def test_a_file_that_holds_no_one_secret_is_refused(saved, tmp_path):
    (path := tmp_path / "password").write_text(saved)
    with pytest.raises(LinkError, match="one line"):
        read_secret(str(path))
