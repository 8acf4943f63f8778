"""What a bundle is, for someone who is about to trust it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_decide.bundles import indexes, installer
from edge_decide.bundles.bundle import Bundle, read_manifest
from edge_decide.encoders.picture import Vision
from edge_decide.errors import ModelError
from edge_decide.inputs.schema import WHOLE, Field, is_own_text, shown
from edge_decide.request.menu import Menu


@dataclass(frozen=True)
class Inspection:
    model: str
    format: int
    head: str
    inputs: tuple[str, ...]
    requires: tuple[str, ...]
    memory: bool
    history: int | None
    base: str
    backends: list[str]
    bytes: int
    question: Menu | None
    indexes: tuple[str, ...]
    """The option of each index."""
    facts: dict[str, Field]
    option_facts: dict[str, Field]
    min_confidence: float
    target_precision: float
    made: dict[str, Any]
    frames: Vision | None
    reader_bytes: int
    earlier: list[str]
    """The models that a rollback would go to, in turn."""


def inspect(bundle: Bundle, place: Path) -> Inspection:
    manifest, schema, vision = (
        bundle.manifest,
        bundle.manifest.schema,
        bundle.manifest.vision or None,
    )
    earlier = []
    for path in installer.earlier(place) if place.is_dir() else ():
        with suppress(ModelError):
            earlier.append(read_manifest(place, path.name).id)
    return Inspection(
        bundle.id,
        manifest.format,
        manifest.head,
        manifest.inputs,
        manifest.requires,
        manifest.has_memory,
        manifest.history.rows if manifest.history else None,
        manifest.base,
        list(manifest.encoders),
        sum(bundle.paths[file].stat().st_size for file in manifest.files),
        manifest.question,
        manifest.order,
        _read(schema.situation) if schema else {},
        _read({k: f for k, f in schema.options.items() if not is_own_text(k, f)}) if schema else {},
        manifest.calibration.min_confidence,
        manifest.calibration.target_precision,
        manifest.made,
        vision,
        sum(bundle.paths[file].stat().st_size for file in vision.files) if vision else 0,
        earlier,
    )


def in_words(found: Inspection) -> Iterator[str]:
    question = found.question
    rows = {
        "model": [f"{found.model}, whose hashes and known answers are right"],
        "head": [
            found.head + f", on {found.base} ({', '.join(found.backends)})" * bool(found.base)
        ],
        "reads": [", ".join(found.inputs)],
        "memory": ["yes, so each request must name its stream" * found.memory],
        "history": [f"the last {found.history} rows" * bool(found.history)],
        "frames": list(_frames(found.frames, found.reader_bytes)) if found.frames else [],
        "size": [f"{found.bytes / 1e6:.1f} MB, in bundle format {found.format}"],
        "made": [
            ", ".join(f"{key} {value}" for key, value in found.made.items() if value is not None)
        ],
        "abstains": [_threshold(found.min_confidence)],
        "question": [f"{question.type} {question.instructions}".strip() if question else ""],
        "options": indexes.in_words(question, found.indexes),
        "facts": [_fact(name, field) for name, field in found.facts.items()],
        "option facts": [_fact(name, field) for name, field in found.option_facts.items()],
        "earlier": [", ".join(found.earlier)],
    }
    for title, lines in rows.items():
        for number, line in enumerate(filter(None, lines)):
            yield f"{'' if number else title:<14}{line}"


def _read(fields: Mapping[str, Field]) -> dict[str, Field]:
    return {
        shown(key, "its text"): field
        for key, field in fields.items()
        if field.kind not in ("ignored", "burst") and key != WHOLE
    }


def _frames(vision: Vision, size: int) -> Iterator[str]:
    colour = "in colour or grey" if vision.reads_grey else "in colour"
    yield f"read at {vision.width} by {vision.height}, {colour}{', required' * vision.required}"
    yield f"a reader of {size / 1e6:.1f} MB in {vision.precision}{', with an LSTM' * vision.lstm}"
    if vision.history:
        yield f"also those of {vision.history} and {2 * vision.history} steps ago"


def _threshold(least: float) -> str:
    if least == 0:
        return "never for a low probability"
    return "on every new situation" if least > 1 else f"below a probability of {least:.2f}"


def _fact(name: str, field: Field) -> str:
    values = {
        "quantity": f"from {field.low:g} to {field.high:g}",
        "name": f"one of {len(field.names)} names",
    }
    return f"{name}: {values.get(field.kind, 'text')}{', required' * field.required}"
