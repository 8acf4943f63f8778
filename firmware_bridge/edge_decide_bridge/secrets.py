"""A password or token that is kept in a file of its own."""

from pathlib import Path

from edge_decide.errors import LinkError

_LONGEST = 2048


def read_secret(path: str) -> str:
    """Blanks around it are an editor's, and no part of it."""
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_LONGEST + 1)
    except OSError as error:
        advice = "Check that it is there, and that the service's group may read it"
        cause = f"cannot read the secret in {path}: {error.strerror}"
        raise LinkError("bad_setting", f"{cause}. {advice}") from None
    if len(text) > _LONGEST or len(text.strip().splitlines()) != 1:
        advice = f"Put the secret alone into it, as one line of up to {_LONGEST} characters"
        raise LinkError("bad_setting", f"{path} is empty or holds too much. {advice}")
    return text.strip()
