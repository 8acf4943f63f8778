"""A bundle on disk: a manifest, and the files that it names by their hashes."""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from edge_decide import journal
from edge_decide.access import restriction
from edge_decide.bundles import indexes
from edge_decide.bundles.manifest import (
    Manifest,
    checksum,
    model_id,
    to_fields,
    with_incidentals,
)
from edge_decide.bundles.upgrade import FORMAT, described, upgraded
from edge_decide.errors import ModelError
from edge_decide.files import File, replacing, sha256_of

MANIFEST_NAME = "manifest.json"
INSTALLED_MODEL = Path("/var/lib/edge-decide/model")
INSTALLED_MARK = ".installed"
"""In a folder that `model install` keeps, and that a running service follows."""
_COPY_AGAIN = "Copy the whole bundle again from where it was made"


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    stored: Mapping[str, Any]
    """The manifest's fields as they were written, so that a copy keeps its format and its id."""
    paths: Mapping[File, Path]
    holds: object = None
    """Whatever keeps temporary paths in being."""
    sources: tuple[Path, ...] = ()
    """The user's files that it was made from. A copy is no more readable than they are."""
    is_stock: bool = False
    """It is the default model, as it comes with the release."""

    @property
    def id(self) -> str:
        return model_id(self.stored)

    @property
    def manifest_text(self) -> bytes:
        fields = with_incidentals(self.stored, self.manifest)
        return json.dumps({**fields, "sha256": checksum(fields)}, indent=1).encode()

    @classmethod
    def of(cls, manifest: Manifest, paths: Mapping[File, Path]) -> "Bundle":
        manifest = msgspec.structs.replace(manifest, **described(to_fields(manifest)))
        return cls(manifest, to_fields(manifest), paths)


def read_bundle(
    folder: Path, manifest_name: str = MANIFEST_NAME, elsewhere: Mapping[File, Path] | None = None
) -> Bundle:
    """Read a bundle and check every file's hash. `elsewhere` has those not in its folder."""
    bundle = read_manifest(folder, manifest_name)
    bundle = replace(bundle, paths={**bundle.paths, **(elsewhere or {})})
    for file, path in bundle.paths.items():
        check_file(path, file, _COPY_AGAIN)
    return bundle


def check_file(path: Path, file: File, remedy: str) -> None:
    try:
        found = sha256_of(path)
    except OSError as error:
        raise _unreadable(path, error, remedy) from None
    if found != file.sha256:
        raise ModelError(
            "bad_bundle", f"{path} is damaged or from another model: its hash is wrong. {remedy}"
        )


def check_destination(folder: Path) -> Manifest | None:
    """Make sure that a bundle can be written there. Returns the manifest of the one it replaces."""
    if os.path.lexists(folder / INSTALLED_MARK):
        raise ModelError(
            "cannot_write",
            f"{folder} holds an installed model. Write to another folder, and give that to "
            "`edge-decide model install`",
        )
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
        is_journal = folder.is_dir() and journal.segments(folder)
        replaced = read_manifest(folder).manifest if (folder / MANIFEST_NAME).exists() else None
    except OSError as error:
        raise _unwritable(folder, error) from None
    except ModelError:
        raise ModelError(
            "cannot_write",
            f"{folder / MANIFEST_NAME} is not a manifest that this release can replace. "
            "Remove it, or choose another folder",
        ) from None
    if is_journal:
        raise ModelError(
            "cannot_write", f"{folder} is a journal. Give the model a folder of its own"
        )
    return replaced


def write_bundle(bundle: Bundle, folder: Path) -> None:
    """Files are named by their hash and the manifest goes last, so one rename switches models."""
    replaced = check_destination(folder)
    manifest = indexes.succeeding(replaced.order if replaced else (), bundle.manifest)
    try:
        readers = restriction(bundle.sources, folder / MANIFEST_NAME)
        folder.mkdir(parents=True, exist_ok=True)
        for file in manifest.files:
            path = folder / file.name
            with bundle.paths[file].open("rb") as source, replacing(path, readers) as target:
                shutil.copyfileobj(source, target)
        with replacing(folder / MANIFEST_NAME, readers) as target:
            target.write(replace(bundle, manifest=manifest).manifest_text)
        kept = {file.name for file in manifest.files}
        for file in replaced.files if replaced else ():
            if file.name not in kept:
                (folder / file.name).unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(folder, error) from None


def _unreadable(path: Path, error: OSError, remedy: str) -> ModelError:
    if isinstance(error, PermissionError):
        remedy = (
            "A model is only as readable as its training data. Use sudo, join the file's group, "
            "or give it to a service with `edge-decide model install`"
        )
    return ModelError("bad_bundle", f"cannot read {path}: {error.strerror}. {remedy}")


def _unwritable(folder: Path, error: OSError) -> ModelError:
    return ModelError(
        "cannot_write",
        f"cannot write a bundle to {folder}: {error.strerror}. Choose another folder",
    )


def read_manifest(folder: Path, name: str = MANIFEST_NAME) -> Bundle:
    """The bundle, with its files not yet checked."""
    path = folder / name
    try:
        fields = json.loads(path.read_bytes())
        if not isinstance(fields, dict) or "format" not in fields:
            raise ValueError("it has no format version")
        is_whole = fields.pop("sha256", None) == checksum(fields)
        if not is_whole and fields["format"] in range(FORMAT + 1):
            raise ValueError("its checksum is wrong")
        manifest = msgspec.convert(upgraded(fields, folder), Manifest)
    except OSError as error:
        remedy = "Give a folder that `edge-decide train` or `edge-decide model export` wrote"
        raise _unreadable(path, error, remedy) from None
    except (
        ValueError,
        TypeError,
        AttributeError,
        RecursionError,
        msgspec.ValidationError,
    ) as error:
        raise ModelError("bad_bundle", f"{path} is damaged: {error}. {_COPY_AGAIN}") from None
    paths = {file: folder / file.name for file in manifest.files}
    sources = (path, paths[manifest.weights]) if manifest.weights else ()
    return Bundle(manifest, fields, paths, sources=sources)
