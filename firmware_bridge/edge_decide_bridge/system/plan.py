"""What `service install` will write, worked out before anything is changed."""

import importlib.util
import os
import site
import stat
import sys
from dataclasses import dataclass
from pathlib import Path

from edge_decide import journal
from edge_decide.bundles.bundle import INSTALLED_MODEL
from edge_decide.encoders.base import GPU_BACKENDS
from edge_decide.errors import LinkError
from edge_decide_bridge import places
from edge_decide_bridge.service.config import Config
from edge_decide_bridge.system import unit

UNIT = Path(f"/etc/systemd/system/{places.NAME}.service")
ENABLED = UNIT.parent / "multi-user.target.wants" / UNIT.name
ACCOUNT = Path(f"/etc/sysusers.d/{places.NAME}.conf")
FOLDERS = Path(f"/etc/tmpfiles.d/{places.NAME}.conf")

_SYSTEM = ("bin", "boot", "dev", "etc", "lib", "proc", "sbin", "sys", "usr")
_COMMON = ("/run/lock", "/run/user", "/var/cache", "/var/lock", "/var/log", "/var/run", "/var/tmp")
_PACKAGES = ("edge_decide", "edge_decide_bridge", "edge_decide_models", "edge_decide_bench")


@dataclass(frozen=True)
class Root:
    """This device, or an image of one."""

    path: Path

    @property
    def is_live(self) -> bool:
        return self.path == Path("/")

    def __truediv__(self, inside: Path) -> Path:
        place = self.path / inside.relative_to("/")
        # An image's own absolute links would lead out to this machine's files.
        if not Path(os.path.realpath(place.parent)).is_relative_to(self.path):
            advice = "Make that link relative, or run this inside the image"
            raise _bad(f"{place.parent} is a link that leads out of {self.path}. {advice}")
        return place

    def seen_from_inside(self, path: Path) -> Path:
        return "/" / path.relative_to(self.path) if path.is_relative_to(self.path) else path


def planned_files(root: Root, config: Config, python: Path | None) -> dict[Path, str]:
    """All but the config, by their paths on the device."""
    read = _read_by(config)
    read += [python.parent.parent] if python else _installation(root)
    written = [places.JOURNAL, *_own_folders(root, config)]
    python = python or root.seen_from_inside(Path(sys.executable))
    for port in config.ports:
        if not Path(port).is_absolute() or unit.is_hidden(Path(port)):
            raise _bad(f"the service could not see the port {port}. Name it under /dev")
    uses_gpu = config.backend in GPU_BACKENDS
    uses_camera = any(link.cameras for link in config.links.values())
    return {
        UNIT: unit.unit_text(python, read, written, uses_gpu=uses_gpu, uses_camera=uses_camera),
        ACCOUNT: unit.ACCOUNT,
        FOLDERS: unit.folders_text(list(dict.fromkeys(written))),
    }


def missing_from(root: Root, config: Config, python: Path | None) -> list[Path]:
    """What the service will need, and the image does not have yet."""
    needed = [python or root.seen_from_inside(Path(sys.executable)), *_read_by(config)]
    return [path for path in needed if not os.path.lexists(root.path / path.relative_to("/"))]


def _read_by(config: Config) -> list[Path]:
    files = (path for link in config.links.values() for path in link.files)
    return [Path(path) for path in (*config.models.values(), *files) if path]


def _installation(root: Root) -> list[Path]:
    specs = filter(None, map(importlib.util.find_spec, _PACKAGES))
    sources = [Path(spec.origin).parent.parent for spec in specs if spec.origin]
    if Path(site.getusersitepackages()) in sources:
        raise _bad("the service's user cannot see a `pip install --user`. Install into a venv")
    folders = (Path(sys.prefix), Path(sys.base_prefix), *sources)
    return [root.seen_from_inside(folder) for folder in folders]


def _own_folders(root: Root, config: Config) -> list[Path]:
    """They are handed to the service's user, so none may hold anyone else's files."""
    wanted = {config.journal.folder: "the journal"} if config.journal else {}
    socket = Path(config.socket or places.SOCKET)
    if socket.parent != places.SOCKET.parent:
        wanted[socket.parent] = "the socket"
    for folder, what in wanted.items():
        is_vague = not folder.is_absolute() or ".." in folder.parts
        if is_vague or _is_shared(root, folder, config):
            raise _bad(f"{what} cannot be in {folder}. Give the whole path of a folder of its own")
        if (root / folder).is_dir() and os.access(root / folder, os.R_OK):
            ours = {socket.name, *(each.path.name for each in journal.segments(root / folder))}
            if {path.name for path in (root / folder).iterdir()} - {*ours, "lost+found"}:
                raise _bad(f"{folder} holds other files. Give {what} a folder of its own")
    return list(wanted)


def _is_shared(root: Root, folder: Path, config: Config) -> bool:
    """With the system or with everyone, or above something that the service must not change."""
    guarded = [places.CONFIG, INSTALLED_MODEL, *map(Path, filter(None, config.models.values()))]
    if len(folder.parts) < 3 or folder.parts[1] in _SYSTEM or str(folder) in _COMMON:
        return True
    if any(path.is_relative_to(folder) or folder.is_relative_to(path) for path in guarded):
        return True
    return (root / folder).exists() and bool((root / folder).stat().st_mode & stat.S_ISVTX)


def _bad(message: str) -> LinkError:
    return LinkError("bad_setting", message)
