"""The fields of each message in the serial protocol. No I/O."""

from dataclasses import dataclass

from edge_decide import limits
from edge_decide.decision import Decision
from edge_decide.errors import EdgeDecideError, LinkError, RequestError, quoted
from edge_decide.request import Request, parse_request
from edge_decide.spans import TokenLimits
from edge_decide_bridge.frames import FRAME_BYTES

VERSION = 1
_UNTRAINED = "untrained"


@dataclass(frozen=True)
class Greeting:
    """The reply to HELLO."""

    version: int
    model: str
    frame_bytes: int
    options: int
    situation_tokens: int
    option_tokens: int


@dataclass(frozen=True)
class Answer:
    """The reply to ASK. Options are given by their index, counted from 0."""

    choice: int | None
    """`best`, or None when the model abstains."""
    best: int
    probability: float
    reason: str | None
    untrained: bool = False
    """`best` is an option that the model was not trained on."""


def parse_ask(arguments: list[str]) -> Request:
    situation, *options = arguments or [""]
    return parse_request({"situation": situation, "options": options or None})


def greeting_fields(model: str, tokens: TokenLimits) -> list[str]:
    numbers = (FRAME_BYTES, limits.OPTIONS, tokens.situation, tokens.option)
    return ["HELLO", str(VERSION), model, *map(str, numbers)]


def answer_fields(decision: Decision) -> list[str]:
    index = list(decision.probabilities).index(decision.best)
    verdict = ["ABSTAIN", decision.reason] if decision.reason else ["CHOICE"]
    fields = [*verdict, str(index), f"{decision.probabilities[decision.best]:.2f}"]
    return [*fields, _UNTRAINED] if decision.best in decision.untrained else fields


def error_fields(error: EdgeDecideError) -> list[str]:
    return ["ERROR", error.code, error.message]


def parse_greeting(fields: list[str]) -> Greeting:
    match fields:
        case ["HELLO", version, model, frame_bytes, options, situation, option, *_]:
            numbers = map(int, (frame_bytes, options, situation, option))
            return Greeting(int(version), model, *numbers)
    raise _failure(fields)


def parse_answer(fields: list[str]) -> Answer:
    match fields:
        case ["CHOICE", index, probability, *more]:
            return Answer(int(index), int(index), float(probability), None, _UNTRAINED in more)
        case ["ABSTAIN", reason, index, probability, *more]:
            return Answer(None, int(index), float(probability), reason, _UNTRAINED in more)
    raise _failure(fields)


def parse_json(fields: list[str]) -> bytes:
    match fields:
        case ["JSON", document, *_]:
            return document.encode()
    raise _failure(fields)


def _failure(fields: list[str]) -> EdgeDecideError:
    match fields:
        case ["ERROR", code, message, *_]:
            return RequestError(code, message)
    return LinkError("bad_reply", f"the device answered {quoted(fields)}. Check its version")
