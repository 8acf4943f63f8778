"""Where the installed service keeps its things, all but its model."""

import grp
from pathlib import Path

from edge_decide.device import places

NAME = "edge-decide"
"""Of its unit, its user and its group."""
CONFIG = Path("/etc/edge-decide/config.toml")
SOCKET, JOURNAL = places.SOCKET, places.JOURNAL


def service_group() -> int | None:
    """None until the service is installed."""
    try:
        return grp.getgrnam(NAME).gr_gid
    except KeyError:
        return None
