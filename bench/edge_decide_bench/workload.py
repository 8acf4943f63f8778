"""What the benchmark asks. Workloads are seeded, and never repeat a situation."""

import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from edge_decide.decider import OptionsLike, SituationLike
from edge_decide.lifting import CODE
from edge_decide.manifest import Manifest
from edge_decide.schema import ANY_WORD, WHOLE, Field, is_in_text, place_of

INSTRUCTIONS = "Pick the next maintenance job."
OPTIONS = (
    "tension the belt",
    "refill the oil",
    "replace the air filter",
    "recharge the battery",
    "clean the camera lens",
    "grease the bearing",
    "tighten the bolts",
    "align the shaft",
    "flush the coolant",
    "reset the breaker",
    "replace the fuse",
    "clear the jam",
    "calibrate the sensor",
    "seal the leak",
    "bleed the air line",
    "drain the tank",
    "sharpen the blade",
    "close the guard",
    "restart the controller",
    "slow the conveyor",
    "stop the pump",
    "open the relief valve",
    "call the electrician",
    "keep running",
)

_MACHINES = ("conveyor", "press", "mixer", "packer", "compressor", "lathe")
_SYMPTOMS = (
    "the drive belt slips and squeals under load",
    "the oil level has dropped below the lower mark",
    "the main bearing runs hot and makes a grinding noise",
    "water is dripping from the joint behind the valve",
    "the breaker trips whenever the motor starts up",
    "boxes pile up at the gate and block the sensor",
)


@dataclass(frozen=True)
class Call:
    situation: SituationLike
    options: OptionsLike
    instructions: str


def shift_reports() -> Iterator[Call]:
    """A text of about 46 tokens, and 24 things to do about it."""
    rng = random.Random(0)
    for ticket in itertools.count(1000):
        report = (
            f"Ticket {ticket}: on {rng.choice(_MACHINES)} {rng.randint(1, 9)} the operator reports "
            f"that {rng.choice(_SYMPTOMS)}. It began about {rng.randint(5, 55)} minutes into the "
            "shift and has slowly become worse since the last inspection of the line."
        )
        yield Call(report, OPTIONS, INSTRUCTIONS)


def telemetry(manifest: Manifest) -> Iterator[Call]:
    """The facts that a `facts` model was trained on, with new numbers, and its own options."""
    assert manifest.schema
    rng, schema, question = random.Random(0), manifest.schema, manifest.question
    ids: Sequence[str] = question.answers if question and question.options else OPTIONS[:8]
    while True:
        situation = _made_up(schema.situation, rng)
        options: OptionsLike = ids
        if len(schema.options) > 1:
            facts = [_made_up(schema.options, rng) for _ in ids]
            options = [
                {"id": each, "text": f"{each} {own.pop(WHOLE)}", "facts": own}
                for each, own in zip(ids, facts, strict=True)
            ]
        instructions = question.instructions if question else INSTRUCTIONS
        yield Call(situation.get(WHOLE) or situation, options, instructions)


def _made_up(fields: Mapping[str, Field], rng: random.Random) -> dict[str, Any]:
    def value(field: Field) -> float | str:
        if field.kind == "quantity":
            return float(f"{rng.uniform(field.low, field.high):.4g}")
        return rng.choice(field.names or _SYMPTOMS)

    def text(key: str) -> str:
        places = {place_of(place): field for place, field in fields.items()}
        numbers = [
            f"{after.removeprefix(CODE)} {value(field)}"
            for (fact, after), field in places.items()
            if fact == key and after is not None and field.required
        ]
        if not numbers and (key, ANY_WORD) in places:
            numbers = [f"at {value(places[key, ANY_WORD])}"]
        return ", ".join(numbers) or _SYMPTOMS[0]

    return {
        key: text(key) if field.kind == "text" else value(field)
        for key, field in fields.items()
        if field.kind != "ignored" and not is_in_text(key)
    }
