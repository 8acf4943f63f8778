"""Which facts or words moved an answer: what becomes of it when each in turn is left out."""

import io
import math
from collections.abc import Iterator

import numpy as np
from msgspec import structs

from edge_decide.abstention.evidence import Evidence
from edge_decide.encoders.picture import Vision
from edge_decide.errors import RequestError
from edge_decide.inputs import pictures
from edge_decide.inputs.pictures import WHOLE_PICTURE
from edge_decide.model import Model
from edge_decide.request.decision import Decision, Explanation, Influence
from edge_decide.request.facts import Fact
from edge_decide.request.frames import Frame
from edge_decide.request.request import Request, Situation
from edge_decide.streams import Streams

_MOST_PARTS = 48
"""Each part costs a decision, so a long text or table is taken in groups."""
_DRAWN_SIDE = 800
_TINTS = (0.8, 1, 3), (0, 90, 160)
"""From a cell's distance to how opaque its red is."""


def explained(model: Model, streams: Streams, request: Request) -> Decision:
    """The decision, with the parts of its situation from most for `best` to most against it."""
    decision = streams.decide(model, request)
    state = streams.before_last(request.stream)
    request = model.as_read(request)
    evidence = model.evidence(request, state)
    if steps := evidence.scores.comparisons:
        return structs.replace(decision, explanation=Explanation(False, (), steps))
    if (cells := evidence.scores.map) is not None:
        lines = tuple(map(tuple, cells.astype(float).round(2).tolist()))
        return structs.replace(decision, explanation=Explanation(False, (), map=lines))
    whole = _log_odds(model, evidence, decision.best)
    influences = []
    for part, rest in _variants(request):
        try:
            lacking = model.evidence(rest, state)
        except RequestError:  # nothing readable is left
            continue
        effect = whole - _log_odds(model, lacking, decision.best)
        influences.append(Influence(part, round(effect, 3)))
    influences.sort(key=lambda influence: -influence.effect)
    explanation = Explanation(evidence.precedent is not None, tuple(influences))
    return structs.replace(decision, explanation=explanation)


def drawn_over(frame: Frame, explanation: Explanation, vision: Vision) -> bytes:
    """The picture as a PNG file, with its map over it in red."""
    from PIL import Image

    picture = pictures.upright(frame, _DRAWN_SIDE)
    left, top, right, bottom = map(
        round, pictures.box_of(vision.region or WHOLE_PICTURE, picture.size)
    )
    strength = np.interp(np.array(explanation.map), *_TINTS).astype(np.uint8)
    size = max(right - left, 1), max(bottom - top, 1)
    picture.paste(
        "red", (left, top), Image.fromarray(strength).resize(size, Image.Resampling.BILINEAR)
    )
    picture.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def _log_odds(model: Model, evidence: Evidence, answer: str) -> float:
    """By the head alone. Odds still move where a probability is stuck at 1."""
    menu = evidence.menu.asked
    temperature = model.manifest.calibration.temperatures.get(menu.type, math.inf)
    logits = [logit / temperature for logit in evidence.menu.logits(evidence.scores.logits)]
    own = logits.pop(menu.answers.index(answer))
    top = max(logits, default=0.0)
    return own - top - math.log(math.fsum(math.exp(logit - top) for logit in logits) or 1)


def _variants(request: Request) -> Iterator[tuple[str, Request]]:
    for part, situation in _without_each(request.situation):
        yield part, structs.replace(request, situation=situation)
    if request.frames:
        plain = Frame(bytes([128]), (1, 1))
        yield "the picture", structs.replace(request, frames=(plain,) * len(request.frames))
    options = request.question.options or ()
    names = sorted({fact.name for option in options for fact in option.facts})
    for group in _groups(len(names)):
        gone = set(names[group])
        rest = tuple(
            structs.replace(
                o, facts=tuple(Fact(f.path, None) if f.name in gone else f for f in o.facts)
            )
            for o in options
        )
        question = structs.replace(request.question, options=rest)
        yield (
            f"{', '.join(names[group])} (of the options)",
            structs.replace(request, question=question),
        )


def _without_each(situation: Situation) -> Iterator[tuple[str, Situation]]:
    if not situation.facts:
        for words, rest in _without_words(situation.string):
            yield words, Situation(rest)
        return
    facts = situation.facts
    for group in _groups(len(facts)):
        before, after = facts[: group.start], facts[group.stop :]
        # A failed reading takes its place, since that never enters the arithmetic.
        failed = tuple(Fact(fact.path, None) for fact in facts[group])
        if any(fact.value is not None for fact in facts[group]):
            names = "; ".join(fact.text for fact in facts[group])
            yield names, Situation(facts=before + failed + after)
    texts = [(at, f) for at, f in enumerate(facts) if isinstance(f.value, str)]
    if texts:  # the longest text is the one worth taking apart
        at, fact = max(texts, key=lambda pair: len(str(pair[1].value)))
        for words, rest in _without_words(str(fact.value)):
            shorter = (*facts[:at], Fact(fact.path, rest), *facts[at + 1 :])
            yield f"{words} (in {fact.name})", Situation(facts=shorter)


def _without_words(text: str) -> Iterator[tuple[str, str]]:
    words = text.split()
    for group in _groups(len(words)) if len(words) > 1 else ():
        yield " ".join(words[group]), " ".join(words[: group.start] + words[group.stop :])


def _groups(count: int) -> list[slice]:
    size = math.ceil(count / _MOST_PARTS) or 1
    return [slice(start, start + size) for start in range(0, count, size)]
