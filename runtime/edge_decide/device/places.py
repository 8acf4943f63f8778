"""Where the installed service keeps its journal, and takes orders."""

from pathlib import Path

SOCKET = Path("/run/edge-decide/socket")
JOURNAL = Path("/var/lib/edge-decide/journal")
