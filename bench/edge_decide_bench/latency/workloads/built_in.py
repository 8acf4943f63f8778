"""What the benchmark asks. Its own workloads are seeded, and no cache has their situations."""

import io
import itertools
import random
import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from edge_decide.bundles.manifest import Manifest
from edge_decide.inputs.numbers import CODE
from edge_decide.inputs.schema import ANY_WORD, WHOLE, Field, is_in_text, place_of

TELEMETRY, NEW_OPTIONS, NEW_WORDING = "telemetry", "new-options", "new-wording"
FRAME, JPEG = "frame", "jpeg"
OF_TEXT = ("command", "report", TELEMETRY, "many-options", NEW_OPTIONS)
BUILT_IN = (*OF_TEXT, NEW_WORDING, FRAME, JPEG)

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


_OPENINGS = ("", "please ", "now ", "can you ", "go and ")
_SIDES = ("on", "at", "for", "by")
_OPTION_COUNTS = {"many-options": 240, NEW_OPTIONS: 8}
_REPORT_TOKENS = 200
_MOST_SERIES = 100
_BURST = 1024
_CAMERA = (320, 240)


@dataclass(frozen=True)
class Query:
    fields: dict[str, Any]
    """Of a request."""
    label: str | None = None
    has_new_options: bool = False
    is_repeat: bool = False
    """An earlier call of its workload asked the same."""


@dataclass(frozen=True)
class Workload:
    name: str
    calls: Callable[[], Iterator[Query]]
    """The first only warms up."""
    is_labelled: bool = False
    size: int | None = None
    """How many calls there are, if they end."""


def suiting(manifest: Manifest) -> list[str]:
    if manifest.vision:
        return [FRAME, JPEG]
    if not (manifest.abilities.reads_facts and manifest.schema):
        return list(OF_TEXT)
    has_text = any(field.kind == "text" for field in manifest.schema.situation.values())
    return [TELEMETRY, *[NEW_WORDING] * has_text]


def built_in(
    name: str,
    manifest: Manifest,
    count_tokens: Callable[[str], int],
    series: int,
    length: int | None = None,
    options: int | None = None,
) -> Workload:
    """`length` is a text's tokens. Without `options`, a model is asked its trained question.

    Series that lie near each other share no text, so that one does not fill the cache for another.
    """
    if name in (FRAME, JPEG):
        return Workload(name, partial(_frames, manifest, series, name == JPEG))
    if name in (TELEMETRY, NEW_WORDING):
        return Workload(name, partial(_telemetry, manifest, series, name == NEW_WORDING))
    length = length or (_REPORT_TOKENS if name == "report" else None)
    options = options or _OPTION_COUNTS.get(name)
    texts = (
        partial(_reports, count_tokens, length, series) if length else partial(_commands, series)
    )
    if name == NEW_OPTIONS:
        return Workload(name, lambda: _with_new_options(texts(), options or 1, series))
    question: dict[str, Any] = {"options": jobs(options or len(OPTIONS))}
    question["instructions"] = INSTRUCTIONS
    if is_trained := bool(manifest.question and not options):
        question = {}
    is_labelled = not (length or options or is_trained)

    def calls() -> Iterator[Query]:
        return (Query({"situation": text, **question}, job) for text, job in texts())

    return Workload(name, calls, is_labelled=is_labelled)


def _commands(series: int) -> Iterator[tuple[str, str]]:
    """Of about 10 tokens, each with the job that it asks for."""
    first = 4 * (series % _MOST_SERIES) + 1
    numbers = range(first, first + 4)
    parts = [*itertools.product(_OPENINGS, OPTIONS, _SIDES, _MACHINES, numbers)]
    random.Random(series).shuffle(parts)
    for opening, job, side, machine, number in itertools.cycle(parts):
        yield f"{opening}{job} {side} {machine} {number}", job


def _reports(
    count_tokens: Callable[[str], int], length: int, series: int
) -> Iterator[tuple[str, str]]:
    rng, ends = random.Random(series), count_tokens("")
    for ticket in itertools.count(100 + series % _MOST_SERIES, _MOST_SERIES):
        words: list[str] = []
        size = ends
        for word in _report_words(rng, ticket):
            size += count_tokens(word) - ends
            if size > length and words:
                break
            words.append(word)
        yield " ".join(words), ""


def _report_words(rng: random.Random, ticket: int) -> Iterator[str]:
    yield f"{ticket}:"
    while True:
        yield from (
            f"On {rng.choice(_MACHINES)} {rng.randint(1, 9)} the operator reports that "
            f"{rng.choice(_SYMPTOMS)}. It began about {rng.randint(5, 55)} minutes into the "
            "shift and has slowly become worse since the last inspection of the line."
        ).split()


def jobs(count: int, first_line: int = 0) -> list[str]:
    lines = (f" on line {line}" if line else "" for line in itertools.count(first_line))
    return list(itertools.islice((job + line for line in lines for job in OPTIONS), count))


def _with_new_options(texts: Iterator[tuple[str, str]], count: int, series: int) -> Iterator[Query]:
    lines = itertools.count(1000 + 10_007 * series % 9_000_000, count // len(OPTIONS) + 1)
    for (text, _), line in zip(texts, lines, strict=False):
        yield Query({"situation": text, "options": jobs(count, line)}, has_new_options=True)


def _telemetry(manifest: Manifest, series: int, has_new_words: bool) -> Iterator[Query]:
    """The facts that a model was trained on, with new numbers, and its own options."""
    assert manifest.schema
    rng, schema, question = random.Random(series), manifest.schema, manifest.question
    ids: Sequence[str] = question.answers if question else OPTIONS[:8]
    while True:
        situation = _made_up(schema.situation, rng)
        for key in situation if has_new_words else ():
            if schema.situation[key].kind == "text":
                tag = "".join(rng.choices(string.ascii_lowercase, k=3))
                situation[key] += f" {rng.choice(_SYMPTOMS)} at {rng.choice(_MACHINES)} {tag}"
        asked: dict[str, Any] = {} if question else {"options": ids, "instructions": INSTRUCTIONS}
        if len(schema.options) > 1 and not (question and question.type == "yesno"):
            facts = [_made_up(schema.options, rng) for _ in ids]
            asked["options"] = [
                {"id": each, "text": f"{each} {own.pop(WHOLE)}", "facts": own}
                for each, own in zip(ids, facts, strict=True)
            ]
        asked |= {"stream": f"bench {series}"} if manifest.history else {}
        yield Query({"situation": situation.get(WHOLE) or situation, **asked})


def _frames(manifest: Manifest, series: int, as_jpeg: bool) -> Iterator[Query]:
    """A camera's, each one new, as the steps of one stream."""
    from PIL import Image

    rng, (width, height) = np.random.default_rng(series), _CAMERA
    calls: Iterator[Query] = itertools.repeat(Query({"options": jobs(4)}))
    if manifest.schema:
        calls = _telemetry(manifest, series, has_new_words=False)
    for number, call in enumerate(calls):
        blobs = Image.fromarray(rng.integers(240, size=(12, 16, 3), dtype=np.uint8)).resize(_CAMERA)
        pixels = np.asarray(blobs) + rng.integers(16, size=(height, width, 1), dtype=np.uint8)
        if as_jpeg:
            Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
        stream = {"stream": f"bench {series}", "reset": number == 0}
        yield Query({**call.fields, **stream, "frames": file.getvalue() if as_jpeg else pixels})


def _made_up(fields: Mapping[str, Field], rng: random.Random) -> dict[str, Any]:
    def value(field: Field) -> float | str | list[float]:
        if field.kind == "burst":
            return [round(rng.gauss(0, 1), 3) for _ in range(_BURST)]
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
        return "; ".join(numbers) or "no change"

    measures = tuple(f"{key}." for key, field in fields.items() if field.kind == "burst")
    return {
        key: text(key) if field.kind == "text" else value(field)
        for key, field in fields.items()
        if field.kind != "ignored" and not is_in_text(key) and not key.startswith(measures)
    }
