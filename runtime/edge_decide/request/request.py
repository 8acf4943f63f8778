"""A request, parsed once at the edge into types that cannot be wrong."""

import marshal
import math
from collections.abc import Mapping
from typing import Any, Literal, cast, get_args

from msgspec import Struct

from edge_decide import limits
from edge_decide.cache import MIB, Cache
from edge_decide.errors import RequestError, quoted, suggestion
from edge_decide.request.facts import Fact, facts_text, parse_facts
from edge_decide.request.frames import Frame, parse_frames
from edge_decide.request.values import checked_fields, checked_list, checked_text, plain, wrong_type

QuestionType = Literal["choice", "yesno", "score"]
RequestId = str | int | float | None

QUESTION_FIELDS = ("type", "instructions", "options")
_REQUEST_FIELDS = (
    "id",
    "situation",
    "frames",
    *QUESTION_FIELDS,
    "min_confidence",
    "stream",
    "reset",
)
_OPTION_FIELDS = ("id", "text", "description", "examples", "facts")
_TYPES = get_args(QuestionType)
_ALL = "the list of options"


class Option(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    id: str
    text: str
    description: str = ""
    examples: tuple[str, ...] = ()
    facts: tuple[Fact, ...] = ()
    trained_as: str = ""
    """The id in the trained question, where the request spells it differently."""
    enriched: bool = False
    """The request adds to the trained option's examples."""

    @property
    def learned_id(self) -> str:
        return self.trained_as or self.id


class Question(Struct, frozen=True, cache_hash=True):
    """What is asked. None marks a part that was left out."""

    type: QuestionType | None = None
    instructions: str | None = None
    options: tuple[Option, ...] | None = None


class Situation(Struct, frozen=True):
    """A string, or facts. Beside a frame it may be neither."""

    string: str = ""
    facts: tuple[Fact, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.string or self.facts)

    @property
    def text(self) -> str:
        # Nothing but bad readings must be an abstention, not an empty situation.
        return self.string or facts_text(self.facts) or "no readings"


class Request(Struct, frozen=True):
    situation: Situation
    question: Question
    id: RequestId = None
    min_confidence: float | None = None
    stream: str | None = None
    reset: bool = False
    frames: tuple[Frame, ...] = ()
    time: float | None = None
    """When it came, in seconds. Only a model with a history reads this, to notice a gap."""


_REMEMBERED = Cache[bytes, tuple[Option, ...]](2 * MIB)


def parse_request(value: object, *, may_be_empty: bool = False) -> Request:
    """It `may_be_empty` where a camera will add a frame."""
    fields = checked_fields(value, "the request", _REQUEST_FIELDS)
    stream, reset = fields.get("stream"), plain(fields.get("reset"))
    if reset is not None and not isinstance(reset, bool):
        raise wrong_type('"reset"', "true or false", reset)
    frames = parse_frames(fields.get("frames"))
    return Request(
        parse_situation(fields.get("situation"), may_be_empty=may_be_empty or bool(frames)),
        parse_question(fields),
        parse_id(fields.get("id")),
        parse_min_confidence(fields.get("min_confidence")),
        None if stream is None else checked_text(stream, '"stream"'),
        bool(reset),
        frames,
    )


def parse_id(value: object) -> RequestId:
    value = plain(value)
    if isinstance(value, str):
        return checked_text(value, '"id"')
    if value is None or type(value) is int or (type(value) is float and math.isfinite(value)):
        return value
    raise wrong_type('"id"', "a string or a number", value)


def parse_situation(value: object, *, may_be_empty: bool = False) -> Situation:
    value, what = plain(value), "the situation"
    if isinstance(value, str):
        if checked_text(value, what).strip():
            return Situation(str.__str__(value))
    elif isinstance(value, (dict, list, tuple, Mapping)):
        facts = parse_facts(value, what)
        if any(not isinstance(fact.value, str) or fact.text.strip() for fact in facts):
            return Situation(facts=facts)
    elif value is not None:
        raise wrong_type(what, "a string, an object or an array", value)
    if may_be_empty:
        return Situation()
    raise empty_situation()


def empty_situation() -> RequestError:
    return RequestError(
        "empty_situation",
        'the situation is missing or empty. Say what is happening in "situation", or send "frames"',
    )


def parse_question(fields: Mapping[str, Any]) -> Question:
    kind, instructions, options = map(fields.get, QUESTION_FIELDS)
    if kind is not None and checked_text(kind, '"type"') not in _TYPES:
        raise RequestError(
            "bad_request", f"{quoted(kind)} is not a question type; {suggestion(kind, _TYPES)}"
        )
    return Question(
        cast("QuestionType | None", kind),
        None if instructions is None else checked_text(instructions, '"instructions"'),
        None if options is None else _parse_options(options),
    )


def _parse_options(value: Any) -> tuple[Option, ...]:
    """A machine repeats its options, and checking them again would take a tenth of a decision."""
    try:
        key = marshal.dumps(value)  # the quickest exact key of nested lists, objects and strings
    except ValueError:
        return _parse_new_options(value)
    if (options := _REMEMBERED.get(key)) is None:
        options = _parse_new_options(value)
        # Readings seldom come again, and an array's key is its bytes alone, with no shape.
        if not any(option.facts for option in options) and _is_all_text(value):
            _REMEMBERED.put(key, options, 200 * len(options))
    return options


def _is_all_text(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_all_text, value.values() if type(value) is dict else value))
    return value is None or type(value) is str


def _parse_new_options(value: object) -> tuple[Option, ...]:
    options: dict[str, Option] = {}
    facts_size = examples = 0
    for index, entry in enumerate(checked_list(value, '"options"', limits.OPTIONS)):
        option = _parse_option(entry, f"option {index}")
        if option.id in options:
            raise RequestError(
                "duplicate_id",
                f"option {index} has the duplicate id {quoted(option.id)}. Give each its own",
            )
        options[option.id] = option
        examples += len(option.examples)
        # A bad reading is reported under its option's id, so that counts with each fact.
        facts_size += sum(len(option.id) + fact.size for fact in option.facts)
        if examples > limits.EXAMPLES:
            raise limits.exceeded(_ALL, examples, "or more examples", limits.EXAMPLES, "too_many")
        if facts_size > limits.OPTION_FACT_CHARACTERS:
            unit = "or more characters of facts"
            raise limits.exceeded(_ALL, facts_size, unit, limits.OPTION_FACT_CHARACTERS)
    return tuple(options.values())


def _parse_option(value: object, what: str) -> Option:
    if isinstance(value, str):
        text = checked_text(value, what)
        option = Option(text, text)
    elif isinstance(value, Mapping):
        option = _parse_option_object(checked_fields(value, what, _OPTION_FIELDS), what)
    else:
        raise wrong_type(what, "a string or an object", value)
    if not (option.id and option.text.strip()):
        raise RequestError("bad_request", f"{what} is empty. Give it an id and a text")
    return option


def _parse_option_object(fields: Mapping[str, Any], what: str) -> Option:
    texts = {
        name: checked_text(fields[name], f'"{name}" of {what}')
        for name in ("id", "text", "description")
        if fields.get(name) is not None
    }
    examples, facts = fields.get("examples"), fields.get("facts")
    if facts is not None and not isinstance(facts, Mapping):
        raise wrong_type(f'"facts" of {what}', "an object", facts)
    if examples is not None:
        listed = checked_list(examples, f'"examples" of {what}', limits.EXAMPLES)
        examples = tuple(checked_text(example, f"an example of {what}") for example in listed)
    return Option(
        texts.get("id", texts.get("text", "")),
        texts.get("text", texts.get("id", "")),
        texts.get("description", ""),
        examples or (),
        parse_facts(facts, what) if facts else (),
    )


def parse_min_confidence(value: object) -> float | None:
    value = plain(value)
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise wrong_type('"min_confidence"', "a number from 0 to 1", value)
    return float(value)
