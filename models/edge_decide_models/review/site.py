"""What is under review: a journal, the model that writes it, and maybe the running service."""

import json
import os
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_decide.bundles import loader
from edge_decide.bundles.bundle import INSTALLED_MODEL, MANIFEST_NAME, Bundle, read_manifest
from edge_decide.bundles.manifest import Manifest
from edge_decide.device import places
from edge_decide.errors import DataError, quoted

_PATIENCE_S = 5


@dataclass(frozen=True)
class Site:
    journal: Path
    folder: Path
    """Where its model is installed, or would be."""
    socket: Path
    link: str | None

    @classmethod
    def found(
        cls, journal: Path | None, folder: Path | None, socket: Path | None, link: str | None
    ) -> "Site":
        """The running service says what was left out."""
        status = _status_at(socket := socket or places.SOCKET) or {}
        journal = journal or Path((status.get("journal") or {}).get("path", places.JOURNAL))
        if not os.path.lexists(journal) or not journal.is_dir():
            advice = "Name a journal's folder, or start the service with --journal"
            raise DataError("bad_data", f"there is no journal at {journal}. {advice}")
        if not os.access(journal, os.R_OK | os.X_OK):
            raise DataError("bad_data", f"cannot read the journal {journal}. Use sudo")
        links = [each for each in status.get("links", ()) if link in (None, each["name"])]
        busy = [each for each in links if each["traffic"]["decisions"]] or links
        served = {
            x["path"] for x in status.get("models", ()) if any(x["id"] == y["model"] for y in busy)
        }
        if len(served) > 1 and not folder:
            names = quoted([each["name"] for each in busy])
            raise DataError("bad_setting", f"{names} have different models. Pick one with --link")
        folder = folder or Path(next(iter(served), None) or INSTALLED_MODEL)
        return cls(journal.absolute(), folder.absolute(), socket.absolute(), link)

    @property
    def arguments(self) -> list[str]:
        """For a command that is to find the same."""
        named = {
            "--journal": self.journal,
            "--folder": self.folder,
            "--socket": self.socket,
            "--link": self.link,
        }
        return [f"{flag}={value}" for flag, value in named.items() if value]

    @property
    def has_model(self) -> bool:
        return os.path.lexists(self.folder / MANIFEST_NAME)

    def model_id(self) -> str | None:
        return read_manifest(self.folder).id if self.has_model else None

    def manifest(self) -> Manifest | None:
        return read_manifest(self.folder).manifest if self.has_model else None

    def bundle(self) -> Bundle:
        return loader.find_bundle(self.folder if self.has_model else None, None)

    def status(self) -> dict[str, Any] | None:
        return _status_at(self.socket)


def _status_at(path: Path) -> dict[str, Any] | None:
    try:
        with socket.socket(socket.AF_UNIX) as service:
            service.settimeout(_PATIENCE_S)
            service.connect(str(path))
            service.sendall(b'{"service": "status"}\n')
            with service.makefile("rb") as replies:
                status: dict[str, Any] = json.loads(replies.readline())
    except (OSError, ValueError):
        return None
    return status if "links" in status else None
