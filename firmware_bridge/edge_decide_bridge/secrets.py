"""A password or token that is kept in a file of its own."""

from pathlib import Path

from edge_decide.errors import LinkError

_LONGEST = 2048


def read_secret(path: str) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_LONGEST).strip("\r\n")
    except OSError as error:
        advice = "Check that it is there, and that the service's group may read it"
        cause = f"cannot read the secret in {path}: {error.strerror}"
        raise LinkError("bad_setting", f"{cause}. {advice}") from None
