"""A `facts` model for any number of readings and options. Random weights cost the same."""

from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from msgspec import UNSET, structs
from numpy.typing import NDArray

from edge_decide.abstention import repeats
from edge_decide.abstention.thresholds import Calibration
from edge_decide.bundles.bundle import Bundle, read_bundle, write_bundle
from edge_decide.bundles.manifest import KnownAnswers
from edge_decide.files import File, sha256_of
from edge_decide.heads.facts.head import INNER, SHAPES
from edge_decide.inputs.features import FeatureReader
from edge_decide.inputs.schema import WHOLE, Field, Schema
from edge_decide.request.menu import Menu
from edge_decide.request.request import Option
from edge_decide_bench.latency.workloads import built_in

_KNOTS = 64
_HIGHEST = 100.0
_TRAINING_ROWS = 10_000
_PARTS = ("motor", "pump", "fan", "gearbox", "spindle", "tank")
_MEASURES = ("temperature c", "current a", "vibration mm/s", "pressure bar")


def write_stand_in(beside: Bundle, folder: Path, facts: int = 24, options: int = 8) -> Bundle:
    """On the encoders of the bundle beside it."""
    rng, ids = np.random.default_rng(0), tuple(built_in.jobs(options))
    reading = Field("quantity", required=True, high=_HIGHEST)
    lines = (f" on line {line}" if line else "" for line in count())
    names = (f"{p} {measure}{line}" for line in lines for p in _PARTS for measure in _MEASURES)
    schema = Schema(dict.fromkeys(islice(names, facts), reading), {WHOLE: Field("text")})
    hashes = rng.integers(2**63, size=_TRAINING_ROWS).tolist()
    met = repeats.to_tensors(dict.fromkeys(hashes, repeats.Precedent(0, 1, True)), with_menu=False)
    tensors = {
        "weights": _weights(FeatureReader(schema, ids, as_text=False), rng),
        "experience": met | {"negations": np.zeros(0, np.uint32)},
    }
    folder.mkdir()
    files, paths = {}, dict(beside.paths)
    for name, each in tensors.items():
        safetensors.numpy.save_file(each, folder / name)
        files[name] = File.named_by_hash(name, ".safetensors", sha256_of(folder / name))
        paths[files[name]] = folder / name
    manifest = structs.replace(
        beside.manifest,
        **files,
        head="facts",
        reader=UNSET,
        schema=schema,
        learned=ids,
        question=Menu("choice", built_in.INSTRUCTIONS, tuple(Option(each, each) for each in ids)),
        calibration=Calibration({"choice": 1.0}, knows_readings=True),
        known_answers=KnownAnswers(beside.manifest.known_answers.similarities),
    )
    write_bundle(Bundle.of(manifest, paths), folder)
    return read_bundle(folder)


def _weights(reader: FeatureReader, rng: np.random.Generator) -> dict[str, NDArray[Any]]:
    scales = reader.scale_count
    knots = (2 * np.arange(scales)[:, None] + np.linspace(0, 1, _KNOTS)).ravel()
    shapes = {**SHAPES, "table": (reader.name_count + len(knots) + 1, INNER)}
    return {name: rng.standard_normal(shape, np.float32) / 8 for name, shape in shapes.items()} | {
        "scales.low": np.zeros(scales),
        "scales.span": np.full(scales, _HIGHEST),
        "scales.knots": knots,
        "scales.rows": reader.name_count + np.arange(len(knots), dtype=np.float64),
    }
