"""Changing the installed model, with the running service's consent."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from edge_decide.bundles import installer, stock
from edge_decide.bundles.bundle import INSTALLED_MODEL, Bundle, read_bundle, read_manifest
from edge_decide.encoders.base import DEFAULT_BACKEND
from edge_decide.errors import EdgeDecideError, ModelError
from edge_decide_bridge import places
from edge_decide_bridge.clients.socket import SocketClient, is_running
from edge_decide_bridge.monitoring.status import Status
from edge_decide_bridge.service.config import read_config
from edge_decide_bridge.service.model_registry import check_next_start
from edge_decide_bridge.system import step_back

Change = Callable[[Path, installer.Veto], Bundle]
"""An install or a rollback, in that folder."""


def switch(
    change: Change,
    done: str,
    folder: Path,
    service: SocketClient,
    *,
    force: bool,
    must_serve: bool,
    judge: installer.Veto | None = None,
) -> tuple[Bundle, list[str] | None]:
    """With the links that now serve it, or None where no service runs. `done` is for messages."""

    def veto(manifest: Path) -> None:
        if is_running(service):
            links = service.order("check", folder=folder, manifest=manifest, force=force)
            if must_serve and not links:
                cause = f"the service at {service.name} takes no model from {folder}"
                advice = "Give --folder the one that its status shows, or leave --socket out"
                raise ModelError("no_model", f"{cause}. {advice}")
        elif os.access(places.CONFIG, os.R_OK):
            check_next_start(read_config(places.CONFIG), folder, manifest)
        if judge:
            judge(manifest)

    try:
        bundle = change(folder, veto)
    except KeyboardInterrupt:
        with suppress(ModelError):
            print(f"stopped. {folder} has model {read_manifest(folder).id}", file=sys.stderr)
        raise
    words = f"{done} model {bundle.id} in {folder}"
    try:
        return bundle, service.order("switch", folder=folder) if is_running(service) else None
    except KeyboardInterrupt:
        print(words, file=sys.stderr)
        raise
    except EdgeDecideError as error:
        advice = "See `edge-decide status`, and restart the service or roll back"
        cause = f"{words}, but the service has not confirmed a switch: {error}. {advice}"
        raise ModelError(error.code, cause) from None


def judging(
    folder: Path, journal: Path | None, service: SocketClient, note: Callable[[str], None]
) -> installer.Veto:
    """Against the model in that folder, on `journal` or else the service's."""

    def judge(manifest: Path) -> None:
        status = service.status() if is_running(service) else None
        ours = (
            {each.id for each in status.models if each.path in (None, str(folder))}
            if status
            else set()
        )
        try:
            old = read_bundle(folder)
        except ModelError:  # none is there, or a damaged one, which any model beats
            if folder.exists() or not ours:
                return
            old = stock.default_bundle(DEFAULT_BACKEND)
        new = read_manifest(manifest.parent, manifest.name)
        if old.id != new.id:
            step_back.check_options(old, new)
            others = (
                [link.name for link in status.links if link.model not in ours] if status else []
            )
            if place := journal or _journal_of(status, folder):
                step_back.check_answers(old, new, place, others, note)

    return judge


def _journal_of(status: Status | None, folder: Path) -> Path | None:
    if status:
        return Path(status.journal.path) if status.journal else None
    if folder == INSTALLED_MODEL and os.access(places.CONFIG, os.R_OK):
        settings = read_config(places.CONFIG).journal
        return settings.folder if settings else None
    return None


def reading_group() -> int | None:
    """The service's. Where there is none, the model is for a program of whoever called sudo."""
    caller = int(os.environ.get("SUDO_GID", 0)) or None
    return (places.service_group() or caller) if os.geteuid() == 0 else None
