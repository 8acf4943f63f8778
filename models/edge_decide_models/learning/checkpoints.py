"""A run's state in one file of tensors and JSON, from which it can go on."""

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch
from msgspec import Struct

from edge_decide.errors import DataError
from edge_decide.files import replacing
from edge_decide.journal import fields_of
from edge_decide.request.request import parse_question, parse_situation
from edge_decide_models.data.rows import Row
from edge_decide_models.learning.curve import Point
from edge_decide_models.learning.policy.observer import Met
from edge_decide_models.learning.recipe import Rounds
from edge_decide_models.learning.simulator import menu_of

VERSION = 2
_AFRESH = "or delete it to start afresh"

Parts = Mapping[str, torch.nn.Module | torch.optim.Optimizer]
Stored = tuple[dict[str, Any], str | None]
"""A request's fields, and its label."""


class Progress(Struct, frozen=True):
    version: int
    recipe: dict[str, Any]
    fingerprint: str
    """Of the encoder, and of how the simulator plays."""
    survey: list[Stored]
    lessons: list[list[tuple[Stored, bool]]]
    """The lanes that cloning learns from, with whether each step begins an episode."""
    met: Met
    curve: list[Point]
    shares: list[list[float]] = []
    """A teaching model's probabilities, for each of the lessons in turn."""


class Saved(NamedTuple):
    progress: Progress
    tensors: dict[str, Any]


def stored(row: Row, label: str | None) -> Stored:
    return fields_of(row.request), label


def rows_of(entries: Sequence[Stored], path: Path) -> list[Row]:
    def row_of(fields: dict[str, Any], label: str | None) -> Row:
        situation = parse_situation(fields.get("situation"), may_be_empty=True)
        return Row(str(path), situation, menu_of(parse_question(fields)), label)

    return [row_of(*entry) for entry in entries]


def settings_of(recipe: Rounds) -> dict[str, Any]:
    settings: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(recipe))
    return settings


def save(path: Path, progress: Progress, parts: Parts) -> None:
    tensors = {name: part.state_dict() for name, part in parts.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        torch.save({"progress": msgspec.json.encode(progress).decode(), **tensors}, file)


def read(path: Path) -> Saved:
    try:
        tensors = torch.load(path, map_location="cpu", weights_only=True)
        progress = msgspec.json.decode(tensors.pop("progress"), type=Progress)
    except (
        RuntimeError,
        EOFError,
        LookupError,
        AttributeError,
        TypeError,
        ValueError,
        pickle.UnpicklingError,
    ):
        cause = f"{path} is damaged, or is no checkpoint"
        raise DataError("bad_checkpoint", f"{cause}. Name another folder, {_AFRESH}") from None
    if progress.version != VERSION:
        cause = f"{path} has checkpoint format {progress.version}, and this release reads {VERSION}"
        raise DataError("bad_checkpoint", f"{cause}. Finish it with its own release, {_AFRESH}")
    return Saved(progress, tensors)


def resume(path: Path, now: Mapping[str, Any], fingerprint: str) -> Saved | None:
    if not path.exists():
        return None
    progress, tensors = read(path)
    was = progress.recipe
    if changed := [f"{name} {was[name]}" for name in was if was[name] != now.get(name)]:
        cause = f"{path} is from a run with {', '.join(changed)}"
        raise DataError("bad_checkpoint", f"{cause}. Give the same to resume it, {_AFRESH}")
    if progress.fingerprint != fingerprint:
        cause = f"{path} is from a run with another simulator, reward or encoder"
        raise DataError("bad_checkpoint", f"{cause}. Go back to that to resume it, {_AFRESH}")
    return Saved(progress, tensors)


def restore(parts: Parts, tensors: Mapping[str, Any], path: Path) -> None:
    try:
        for name, part in parts.items():
            part.load_state_dict(tensors[name])
    except (KeyError, RuntimeError, ValueError):
        cause = f"the weights in {path} do not fit this release"
        raise DataError("bad_checkpoint", f"{cause}. Delete it to start afresh") from None
