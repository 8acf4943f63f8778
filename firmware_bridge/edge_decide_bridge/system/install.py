"""Installing and removing the systemd service."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from edge_decide.access import EVERYONE, readers_of
from edge_decide.bundles import installer
from edge_decide.bundles.bundle import INSTALLED_MARK, INSTALLED_MODEL
from edge_decide.errors import EdgeDecideError, LinkError, ModelError
from edge_decide.files import make_public_folder, replacing
from edge_decide_bridge import places
from edge_decide_bridge.service.config import Config, blaming, parse_config
from edge_decide_bridge.service.model_registry import check_next_start
from edge_decide_bridge.system import plan, unit
from edge_decide_bridge.system.config_text import config_text
from edge_decide_bridge.system.plan import Root

_BOOTED = Path("/run/systemd/system")


def install(
    root: Root, asked: Config, python: Path | None, model: str | None, *, dry_run: bool
) -> None:
    """`asked` has the links for a new config."""
    config, new_config = _config_from(asked, root)
    files = plan.planned_files(root, config, python)
    _check_ours(root)
    for link in config.links.values():
        link.check(on_device=False)
    if new_config:
        files[places.CONFIG] = new_config
    if dry_run:
        print(*(f"### {root / path}\n{text}" for path, text in files.items()), sep="\n", end="")
        return
    if root.is_live and os.geteuid() != 0:
        raise EdgeDecideError("cannot_write", "this takes root. Use sudo, --root or --dry-run")
    for link in config.links.values() if root.is_live else ():
        link.check(on_device=True)
    _provide_model(root, config, model)
    for path, text in files.items():
        make_public_folder((root / path).parent)
        with replacing(root / path, EVERYONE) as file:
            file.write(text.encode())
        print(f"wrote {root / path}")
    make_public_folder((root / plan.ENABLED).parent)
    (root / plan.ENABLED).unlink(missing_ok=True)
    (root / plan.ENABLED).symlink_to(plan.UNIT)
    _make_user_and_folders(root)
    _open_models_to_service(root, config)
    os.sync()  # the power may be cut as soon as this has ended
    for path in plan.missing_from(root, config, python):
        print(f"the service needs {path}, which is not in {root.path} yet", file=sys.stderr)
    if root.is_live and _BOOTED.is_dir():
        _call("systemctl", "daemon-reload")
        _call("systemctl", "restart", places.NAME)
        print(f"The service is running. See `edge-decide status`, and edit {places.CONFIG}")
    else:
        print("The service starts at the next boot")


def uninstall(root: Root, *, dry_run: bool) -> None:
    _check_ours(root)
    ours = [plan.ENABLED, plan.UNIT, plan.ACCOUNT, plan.FOLDERS]
    config = root / places.CONFIG
    if config.is_file() and _says_the_same(config.read_bytes(), config_text(Config())):
        ours.append(places.CONFIG)
    found = [root / path for path in ours if os.path.lexists(root / path)]
    is_running = root.is_live and _BOOTED.is_dir() and not dry_run
    if is_running and plan.UNIT in found:
        _call("systemctl", "stop", places.NAME)
    for path in found:
        if not dry_run:
            path.unlink()
        print(f"{'would remove' if dry_run else 'removed'} {path}")
    if is_running:
        _call("systemctl", "daemon-reload")
    if not found:
        print("the service is not installed")
    for path in (config, root / INSTALLED_MODEL.parent):
        if path.exists() and path not in found:
            print(f"kept {path}")


def _config_from(asked: Config, root: Root) -> tuple[Config, str | None]:
    """With its text, if it is yet to be written."""
    path = root / places.CONFIG
    text = config_text(asked)
    data = path.read_bytes() if path.exists() else None
    if data is not None and asked != Config() and not _says_the_same(data, text):
        if not _says_the_same(data, config_text(Config())):
            advice = "Edit it, and run this again with no links"
            raise LinkError("bad_config", f"{path} has your settings, and is kept. {advice}")
        data = None
    with blaming(str(path)):
        config = parse_config(text.encode() if data is None else data, places.CONFIG.parent)
    config.socket = config.socket or str(places.SOCKET)
    return config, text if data is None else None


def _says_the_same(data: bytes, text: str) -> bool:
    """Each release words the comments in its own way."""
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        return bool(msgspec.toml.decode(data) == msgspec.toml.decode(text))
    return False


def _check_ours(root: Root) -> None:
    for path in (root / plan.UNIT, root / plan.ACCOUNT, root / plan.FOLDERS):
        if path.exists() and not path.read_bytes().startswith(unit.MARK.encode()):
            raise EdgeDecideError("cannot_write", f"{path} is not from this command. Move it away")


def _provide_model(root: Root, config: Config, model: str | None) -> None:
    """The service itself may not download one."""
    folder = root / INSTALLED_MODEL
    if model is None and (
        folder.exists() or {None, str(folder)}.isdisjoint(config.models.values())
    ):
        return
    try:
        veto = partial(check_next_start, config, Path(os.path.realpath(INSTALLED_MODEL)))
        # The service's own group may not exist yet, so the model is handed to it afterwards.
        bundle = installer.install(model, folder, veto, group=os.getegid())
    except ModelError as error:
        raise ModelError(error.code, f"the service needs a model: {error}") from None
    print(f"installed model {bundle.id} in {folder}")


def _make_user_and_folders(root: Root) -> None:
    """Now, since a root that is read-only cannot gain a user as it boots."""
    try:
        _call("systemd-sysusers", f"--root={root.path}", str(root / plan.ACCOUNT))
        _call("systemd-tmpfiles", f"--root={root.path}", "--create", str(root / plan.FOLDERS))
    except EdgeDecideError as error:
        if root.is_live:
            raise
        advice = "The image makes them at its first boot, which must then have a writable root"
        print(f"the user and its folders were not made: {error}\n{advice}", file=sys.stderr)


def _open_models_to_service(root: Root, config: Config) -> None:
    """A model from private data is private too, and was installed before the group was made."""
    folders = {root / Path(path or INSTALLED_MODEL) for path in config.models.values()}
    for folder in (each for each in folders if (each / INSTALLED_MARK).exists()):
        if (journal := root / places.JOURNAL).exists():  # an image has group numbers of its own
            installer.open_to(journal.stat().st_gid, folder)
        elif not readers_of(folder.iterdir(), folder).everyone:
            advice = "Run this again as root, or inside the image"
            print(f"the service cannot read {folder} yet. {advice}", file=sys.stderr)


def _call(*words: str) -> None:
    if not shutil.which(words[0]):
        raise EdgeDecideError("no_systemd", f"there is no {words[0]} here. Install systemd")
    result = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        said = " ".join(result.stderr.split())
        advice = f" The cause is in `journalctl -u {places.NAME}`" * (words[1] == "restart")
        raise EdgeDecideError("systemd_failed", f"`{' '.join(words)}` failed: {said}{advice}")
