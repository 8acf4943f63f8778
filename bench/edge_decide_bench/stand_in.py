"""A `facts` model for 24 readings and 8 options. Its weights are random: they cost the same."""

import numpy as np
from msgspec import structs

from edge_decide import repeats
from edge_decide.encoder import WIDTH
from edge_decide.facts_scorer import FactsScorer, Words
from edge_decide.heads.facts import INNER, SHAPES, FactsHead
from edge_decide.menu import Menu
from edge_decide.model import Model
from edge_decide.reading import Reader
from edge_decide.request import Option
from edge_decide.schema import WHOLE, Field, Schema
from edge_decide.topics import Topics
from edge_decide_bench import workload

_KNOTS = 64
_TRAINING_ROWS = 10_000
_PARTS = ("motor", "pump", "fan", "gearbox", "spindle", "tank")
_MEASURES = ("temperature C", "current A", "vibration mm/s", "pressure bar")


def facts_model(beside: Model) -> Model:
    """It shares the tokenizer and encoder of the model beside it."""
    rng = np.random.default_rng(0)
    reading = Field("quantity", required=True, high=100)
    facts = {f"{part} {measure}".lower(): reading for part in _PARTS for measure in _MEASURES}
    ids = workload.OPTIONS[:8]
    manifest = structs.replace(
        beside.manifest,
        schema=(schema := Schema(facts, {WHOLE: Field("text")})),
        question=Menu("choice", workload.INSTRUCTIONS, tuple(Option(each, each) for each in ids)),
        calibration=structs.replace(beside.manifest.calibration, knows_readings=True),
    )
    reader = Reader(schema, ids, as_text=False)
    scales = reader.scale_count
    knots = (2 * np.arange(scales)[:, None] + np.linspace(0, 1, _KNOTS)).ravel()
    shapes = {**SHAPES, "table": (reader.name_count + len(knots) + 1, INNER)}
    head = FactsHead(
        {name: rng.standard_normal(shape, np.float32) / 8 for name, shape in shapes.items()}
        | {
            "scales.low": np.zeros(scales),
            "scales.span": np.full(scales, reading.high),
            "scales.knots": knots,
            "scales.rows": reader.name_count + np.arange(len(knots), dtype=np.float64),
        }
    )
    words = Words(beside.tokenizer, beside.encoder, manifest.limits)
    topics = Topics(np.zeros((0, WIDTH), np.float32))
    scorer = FactsScorer(head, reader, words, topics, manifest.question, knows_new_options=False)
    hashes = rng.integers(2**63, size=_TRAINING_ROWS).tolist()
    met = repeats.to_tensors(dict.fromkeys(hashes, repeats.Precedent(0, 1, True)), with_menu=False)
    parts = (beside.tokenizer, beside.encoder, scorer, reader, repeats.Repeats(met))
    return Model(manifest, "stand-in", *parts, negations=frozenset())
