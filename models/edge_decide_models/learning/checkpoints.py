"""A run's state in one file of tensors and JSON, from which it can go on."""

import pickle
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import torch
from msgspec import Struct

from edge_decide.errors import DataError
from edge_decide.files import replacing
from edge_decide.journal import fields_of
from edge_decide.menu import complete
from edge_decide.request import parse_request
from edge_decide_models.data import Row
from edge_decide_models.learning.curve import Point
from edge_decide_models.learning.observing import Met
from edge_decide_models.learning.recipe import Recipe

VERSION = 1

Stored = tuple[dict[str, Any], str | None]
"""A request's fields, and its label."""


class Progress(Struct, frozen=True):
    version: int
    recipe: Recipe
    fingerprint: str
    """Of the encoder, and of how the simulator plays."""
    survey: list[Stored]
    lessons: list[list[tuple[Stored, bool]]]
    """The lanes that cloning learns from, with whether each step begins an episode."""
    met: Met
    curve: list[Point]


def stored(row: Row, label: str | None) -> Stored:
    return fields_of(row.request), label


def rows_of(entries: Sequence[Stored], path: Path) -> list[Row]:
    menu_of = cache(lambda question: complete(question, None))
    requests = ((parse_request(fields), label) for fields, label in entries)
    return [
        Row(str(path), each.situation, menu_of(each.question), label) for each, label in requests
    ]


def save(path: Path, progress: Progress, tensors: Mapping[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        torch.save({"progress": msgspec.json.encode(progress).decode(), **tensors}, file)


def load(path: Path, recipe: Recipe, fingerprint: str) -> tuple[Progress, dict[str, Any]]:
    afresh = "or delete it to start afresh"
    try:
        tensors = torch.load(path, weights_only=True)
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
        raise DataError("bad_checkpoint", f"{cause}. Name another folder, {afresh}") from None
    if progress.version != VERSION:
        cause = f"{path} has checkpoint format {progress.version}, and this release reads {VERSION}"
        raise DataError("bad_checkpoint", f"{cause}. Finish it with its own release, {afresh}")
    was, now = msgspec.structs.asdict(progress.recipe), msgspec.structs.asdict(recipe)
    if changed := [f"{name} {was[name]}" for name in was if was[name] != now[name]]:
        cause = f"{path} is from a run with {', '.join(changed)}"
        raise DataError("bad_checkpoint", f"{cause}. Give the same to resume it, {afresh}")
    if progress.fingerprint != fingerprint:
        cause = f"{path} is from a run with another simulator, reward or encoder"
        raise DataError("bad_checkpoint", f"{cause}. Go back to that to resume it, {afresh}")
    return progress, tensors
