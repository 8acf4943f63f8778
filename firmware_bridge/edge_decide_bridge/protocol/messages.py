"""The head of each request and the fields of each reply. No I/O."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from edge_decide import limits
from edge_decide.encoders.spans import TokenLimits
from edge_decide.errors import EdgeDecideError, LinkError, RequestError, quoted
from edge_decide.request.decision import Decision
from edge_decide_bridge.protocol.packets import FRAME_BYTES

VERSION = 1
NEED_HELLO = "need_hello"
EXPIRED = "expired"
NO_OPTION = "none"
DECIDING = ("ASK", "DECIDE", "JSON")
REPORTING = ("TELL", "RECORD")
LONGEST_MS = 9_999_999
STREAM_NAME = "[A-Za-z0-9_.-]{1,32}"

_MOST_BLAMED = 3
_UNTRAINED = "untrained"
_HEX = "[0-9A-Fa-f]{8}"
_FORMS = {
    "ms": ("=0*[1-9][0-9]{0,6}", f"=, then a whole number from 1 to {LONGEST_MS}"),
    "open": ("=[01]+", "=, then a 1 or 0 for each option"),
    **dict.fromkeys(("in", "at", "after"), (f"={_HEX}", "=, then 8 hex digits")),
    "stream": (f"={STREAM_NAME}", "=, then up to 32 letters, digits, _ . or -"),
    **dict.fromkeys(("all", "more", "reset"), ("", " alone")),
}
_MODIFIERS = {
    "HELLO": ("ms",),
    "ASK": ("ms", "all", "stream", "reset"),
    "JSON": ("ms",),
    "MENU": ("ms", "in", "more", "after"),
    "DECIDE": ("ms", "all", "open", "stream", "reset"),
    "TELL": ("ms", "in", "at"),
    "RECORD": ("ms", "in", "at", "open"),
}


@dataclass(frozen=True)
class Header:
    """A request's verb and its modifiers."""

    verb: str
    ms: int | None = None
    conversation: int | None = None
    after: int | None = None
    more: bool = False
    all: bool = False
    open: str | None = None
    at: int | None = None
    """The host's clock. It only sets two equal records apart, once their ids have come round."""
    stream: str | None = None
    reset: bool = False

    def __str__(self) -> str:
        words = (
            self.verb,
            self.ms and f"ms={self.ms}",
            self.conversation is not None and f"in={self.conversation:08X}",
            self.at is not None and f"at={self.at:08X}",
            self.after is not None and f"after={self.after:08X}",
            self.more and "more",
            self.all and "all",
            self.stream and f"stream={self.stream}",
            self.reset and "reset",
            self.open and f"open={self.open}",
        )
        return " ".join(word for word in words if isinstance(word, str))


@dataclass(frozen=True)
class Greeting:
    """The reply to HELLO."""

    version: int
    model: str
    frame_bytes: int
    options: int
    situation_tokens: int
    option_tokens: int
    conversation: int


@dataclass(frozen=True)
class Ticket:
    """Names a decision, so that TELL can label it."""

    conversation: int
    crc: int


@dataclass(frozen=True)
class Answer:
    """The reply to ASK or DECIDE. Options are given by their index, counted from 0."""

    choice: int | None
    """`best`, or None when the model abstains."""
    best: int
    probability: float
    reason: str | None
    untrained: bool = False
    """`best` is an option that the model was not trained on."""
    score: float | None = None
    probabilities: tuple[float | None, ...] = ()
    """If they were asked for. A closed option has None."""
    bad_facts: tuple[str, ...] = ()
    unused_facts: int = 0
    ticket: Ticket | None = field(default=None, compare=False)
    blamed: tuple[str, ...] = ()


def parse_header(body: bytes) -> Header:
    verb, *words = body.partition(b"|")[0].decode("latin-1").split(" ", len(_FORMS))
    if verb not in _MODIFIERS:
        raise bad_frame(f"there is no verb {quoted(verb)}. Send one of {', '.join(_MODIFIERS)}")
    given: dict[str, str] = {}
    for word in words:
        name, _, value = word.partition("=")
        if name not in _MODIFIERS[verb] or name in given:
            raise bad_frame(
                f"{verb} cannot take {quoted(word)}. Its modifiers are "
                f"{', '.join(_MODIFIERS[verb])}, each once and after one space; a field follows |"
            )
        pattern, form = _FORMS[name]
        if not re.fullmatch(name + pattern, word):
            raise bad_frame(f"{quoted(word)} is malformed. Write {name}{form}")
        given[name] = value
    return Header(
        verb,
        int(given["ms"][-7:]) if "ms" in given else None,
        int(given["in"], 16) if "in" in given else None,
        int(given["after"], 16) if "after" in given else None,
        "more" in given,
        "all" in given,
        given.get("open"),
        stream=given.get("stream"),
        reset="reset" in given,
    )


def parse_crc(text: str) -> int:
    if not re.fullmatch(_HEX, text):
        raise bad_frame(f"{quoted(text)} names no decision. Give the 8-digit CRC of its request")
    return int(text, 16)


def whole_number(text: str) -> int | None:
    """PLCs pad a number with spaces or zeros."""
    return int(text) if re.fullmatch(" *[0-9]{1,9} *", text) else None


def bad_frame(message: str) -> RequestError:
    return RequestError("bad_frame", message)


def json_text(document: bytes, encoding: str) -> str:
    """Only JSON's own escapes carry every character over a link that is not UTF-8."""
    if encoding == "utf-8" or document.isascii():
        return document.decode()
    return json.dumps(json.loads(document), separators=(",", ":"))


def greeting_fields(model: str, tokens: TokenLimits, conversation: int) -> list[str]:
    numbers = (FRAME_BYTES, limits.OPTIONS, tokens.situation, tokens.option)
    return ["HELLO", str(VERSION), model, *map(str, numbers), f"{conversation:08X}"]


def answer_fields(decision: Decision, answers: Sequence[str], with_all: bool) -> list[str]:
    """`answers` are the ids of the whole menu, closed options included."""
    shares = decision.probabilities
    fields = ["ABSTAIN", decision.reason] if decision.reason else ["CHOICE"]
    fields += [str(answers.index(decision.best)), f"{shares[decision.best]:.2f}"]
    if decision.best in decision.untrained:
        fields.append(_UNTRAINED)
    if decision.score is not None:
        score = math.fsum(level * shares.get(id_, 0) for level, id_ in enumerate(answers))
        fields.append(f"score={score:.2f}")
    if with_all:
        fields.append("all=" + ",".join(f"{shares[a]:.3f}" if a in shares else "" for a in answers))
    if decision.unused_facts:
        fields.append(f"unused={len(decision.unused_facts)}")
    fields += [f"bad={name}" for name in decision.bad_facts]
    return fields + [f"blame={name}" for name in decision.blamed[:_MOST_BLAMED]]


def briefly(fields: list[str]) -> list[str]:
    """A reply without an error's message, or with only the first of its bad facts."""
    if fields[0] == "ERROR":
        return [*fields[:2], ""]
    bad = [at for at, text in enumerate(fields) if text.startswith(("bad=", "blame="))]
    return fields[: bad[0] + 1] if bad else fields


def error_fields(error: EdgeDecideError) -> list[str]:
    return ["ERROR", error.code, error.message]


def parse_greeting(fields: list[str]) -> Greeting:
    match fields:
        case ["HELLO", "1", model, frame_bytes, options, situation, option, conversation, *_]:
            size, most, situation_tokens, option_tokens = map(
                _count, (frame_bytes, options, situation, option)
            )
            if re.fullmatch(_HEX, conversation):
                tag = int(conversation, 16)
                return Greeting(VERSION, model, size, most, situation_tokens, option_tokens, tag)
    raise failure(fields)


def parse_handle(fields: list[str]) -> int:
    match fields:
        case ["MENU", handle, *_]:
            return _count(handle)
    raise failure(fields)


def parse_answer(fields: list[str], ticket: Ticket | None = None) -> Answer:
    match fields:
        case ["CHOICE", index, probability, *more]:
            reason = None
        case ["ABSTAIN", reason, index, probability, *more]:
            pass
        case _:
            raise failure(fields)
    named = dict(extra.partition("=")[::2] for extra in more)
    listed = named["all"].split(",") if "all" in named else ()
    return Answer(
        _count(index) if reason is None else None,
        _count(index),
        _decimal(probability),
        reason,
        _UNTRAINED in more,
        _decimal(named["score"]) if "score" in named else None,
        tuple(_decimal(share) if share else None for share in listed),
        tuple(extra.removeprefix("bad=") for extra in more if extra.startswith("bad=")),
        _count(named.get("unused", "0")),
        ticket,
        tuple(extra.removeprefix("blame=") for extra in more if extra.startswith("blame=")),
    )


def parse_json(fields: list[str]) -> bytes:
    match fields:
        case ["JSON", document, *_]:
            return document.encode()
    raise failure(fields)


def parse_ok(fields: list[str]) -> Literal[True]:
    if fields[0] != "OK":
        raise failure(fields)
    return True


def failure(reply: list[str] | str) -> EdgeDecideError:
    match reply:
        case ["ERROR", code, message, *_]:
            kind = LinkError if code == "busy" else RequestError
            return kind(code, message or f"the device refused with {code}; see its log")
    return LinkError("bad_reply", f"the device answered {quoted(reply)}. Check its version")


def _count(text: str) -> int:
    if (number := whole_number(text)) is None:
        raise failure(text)
    return number


def _decimal(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,4}\.[0-9]+", text):
        raise failure(text)
    return float(text)
