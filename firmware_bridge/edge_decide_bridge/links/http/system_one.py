"""The System One API of hosted decision models, in terms of our requests and decisions. No I/O."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from edge_decide import limits
from edge_decide.errors import RequestError, quoted, suggestion
from edge_decide.model import Model
from edge_decide.request.decision import Decision
from edge_decide.request.facts import facts_text, parse_facts
from edge_decide.request.menu import Menu, complete
from edge_decide.request.request import (
    Question,
    Request,
    Situation,
    parse_question,
    parse_situation,
)
from edge_decide.request.values import checked_fields, checked_list, checked_text, wrong_type
from edge_decide_bridge.links.http.replies import InvalidError

ALIAS = "jev-latest"
QUESTIONS = 64

_TYPES = ("choice", "score", "noul")
_OUR_NAME = re.compile(r"[0-9a-f]{12}")
_NO_DATE = "1970-01-01"  # the API wants one, and a bundle is the same whenever it was made
_RELEASE = metadata.version("edge-decide")


@dataclass(frozen=True)
class NamedRequest:
    name: str
    request: Request
    levels: Sequence[object] = ()
    """Of a score, as they were sent."""


def parse(body: object, model: Model) -> list[NamedRequest]:
    """Unknown fields at the top are passed over, as that API demands."""
    if not isinstance(body, dict):
        raise wrong_type("the body", "an object", body)
    with _at("model"):
        _check_name(body.get("model", ALIAS), model)
    with _at("assets"):
        if body.get("assets"):
            raise RequestError("bad_request", "this service reads no pictures. Leave them out")
    with _at("state"):
        if "state" not in body:
            raise RequestError("missing", 'there is no "state". Say what is happening in it')
        situation = parse_situation(body["state"])
    with _at("questions"):
        questions = body.get("questions")
        if not (isinstance(questions, dict) and questions):
            raise wrong_type('"questions"', "an object with one or more questions", questions)
        if len(questions) > QUESTIONS:
            raise limits.exceeded("the body", len(questions), "questions", QUESTIONS, "too_many")
    return [_asked(name, question, situation, model) for name, question in questions.items()]


def reply(
    asked: Sequence[NamedRequest], decisions: Sequence[Decision], model: Model
) -> dict[str, Any]:
    answers = {each.name: _answer(each, d) for each, d in zip(asked, decisions, strict=True)}
    tokens = model.count_tokens(asked[0].request.situation.text)
    usage = {"input_tokens": tokens, "output_tokens": 0}
    return {"model": model.id, "answers": answers, "usage": usage}


def models(model: Model) -> dict[str, Any]:
    description = f"edge-decide {_RELEASE}, {model.manifest.head} head, model {model.id}"
    listed = ({"name": name, "description": description} for name in (ALIAS, model.id))
    return {"models": [{**each, "release_date": _NO_DATE} for each in listed]}


def _check_name(name: object, model: Model) -> None:
    """Any hosted model's name means ours. One of our own ids means that very model."""
    if _OUR_NAME.fullmatch(checked_text(name, '"model"')) and name != model.id:
        advice = f"Ask for {model.id}, or for {ALIAS}"
        raise RequestError("no_model", f"model {name} is not the one that is serving. {advice}")


def _asked(name: str, value: object, situation: Situation, model: Model) -> NamedRequest:
    with _at("questions", name):
        checked_text(name, "a question's name")
        if isinstance(value, dict):
            value = {key: each for key, each in value.items() if not key.startswith("x_")}
        fields = checked_fields(value, "a question", ("type", "instructions", "criteria"))
        kind, criteria = fields.get("type"), fields.get("criteria")
        if kind not in _TYPES:
            advice = suggestion(str(kind), _TYPES)
            raise RequestError("bad_request", f"{quoted(kind)} is no question's type; {advice}")
        instructions = _flattened(fields.get("instructions"), '"instructions"')
        if kind == "noul":
            question = _yes_or_no(instructions, criteria, model)
        else:
            options = _choices(criteria) if kind == "choice" else _levels(criteria)
            asked = {"type": kind, "instructions": instructions or None, "options": options}
            question = parse_question(asked)
        complete(question, model.manifest.question)
    return NamedRequest(
        name, Request(situation, question), (criteria or ()) if kind == "score" else ()
    )


def _choices(criteria: object) -> list[dict[str, str]]:
    if not (isinstance(criteria, dict) and criteria):
        raise wrong_type('a choice\'s "criteria"', "an object with one or more options", criteria)
    return [
        {"id": name, "description": _flattened(description, f"the option {quoted(name)}")}
        for name, description in criteria.items()
    ]


def _levels(criteria: object) -> list[dict[str, str]]:
    levels = checked_list(criteria, 'a score\'s "criteria"', limits.OPTIONS)
    texts = [_flattened(level, f"level {number}") for number, level in enumerate(levels)]
    uses = Counter(texts)
    return [
        {"id": text if uses[text] == 1 else f"{text} ({number})", "text": text}
        for number, text in enumerate(texts)
    ]


def _yes_or_no(instructions: str, criteria: object, model: Model) -> Question:
    sides = checked_fields({} if criteria is None else criteria, '"criteria"', ("true", "false"))
    yes, no = (_flattened(sides.get(side), f'"{side}"') for side in ("true", "false"))
    if Menu("yesno", instructions, ()).learned_ids[0] in model.manifest.learned:
        yes = no = ""  # its training has settled what counts as which
    if not instructions:
        instructions, yes = yes, ""
    parts = (instructions, yes and f"Yes means: {yes}", no and f"No means: {no}")
    text = " ".join(filter(None, parts))
    return parse_question({"type": "yesno", "instructions": text or None})


def _flattened(value: object, what: str) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if not isinstance(value, dict | list):
        raise wrong_type(what, "a string, an object or an array", value)
    return facts_text(parse_facts(value, what))


def _answer(asked: NamedRequest, decision: Decision) -> dict[str, Any]:
    """The API has no abstention, so one is sent with no confidence at all."""
    shares, kind = list(decision.probabilities.values()), asked.request.question.type
    answer: dict[str, Any]
    if kind == "yesno":
        answer = {"type": "noul", "noul": 0.5 if decision.reason else decision.probabilities["yes"]}
    else:
        answer = {"type": kind, "confidence": 0.0 if decision.reason else _confidence(shares)}
    if kind == "choice":
        answer |= {"choice": decision.best, "probabilities": decision.probabilities}
    elif kind == "score":
        answer |= {
            "score": sum(level * share for level, share in enumerate(shares)),
            "legend": _numbered(asked.levels),
            "probabilities": _numbered(shares),
        }
    extras = ("reason", "bad_facts", "unused_facts", "untrained", "blamed", "ticket")
    return answer | {f"x_{name}": value for name in extras if (value := getattr(decision, name))}


def _confidence(shares: Sequence[float]) -> float:
    """How far the top probability is on the way from a guess to certainty."""
    guess = 1 / len(shares)
    return 1.0 if guess == 1 else min(max((max(shares) - guess) / (1 - guess), 0.0), 1.0)


def _numbered(values: Sequence[object]) -> Mapping[str, object]:
    return {str(number): value for number, value in enumerate(values)}


@contextmanager
def _at(*place: str) -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        invalid = InvalidError(error.code, error.message)
        invalid.place = place
        raise invalid from None
