"""The values of DECIDE and RECORD: from a host's situation to fields, and on to a request."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

from edge_decide import limits
from edge_decide.errors import RequestError, counted, quoted
from edge_decide.request.failures import NO_NUMBER
from edge_decide.request.request import Option, Question, Request, parse_question, parse_situation
from edge_decide.request.values import checked_fields, checked_list, checked_text, plain, wrong_type
from edge_decide_bridge.protocol.menus import LinkMenu, Slot
from edge_decide_bridge.protocol.messages import bad_frame, whole_number

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def to_request(
    menu: LinkMenu, values: Sequence[str], open_flags: str | None, *, may_be_empty: bool = False
) -> Request:
    """`menu` is a completed one. The situation `may_be_empty` where a camera will add a frame."""
    options = _open_options(menu, open_flags)
    rest = iter(values or [""] * (may_be_empty and not menu.slots))
    try:
        situation = _read_slots(menu.slots, rest) if menu.slots else next(rest)
        readings = [_read_record(menu.option_facts, rest) for _ in options if menu.option_facts]
    except StopIteration:
        raise _miscounted(menu, len(values), len(options), "few") from None
    if next(rest, None) is not None:
        raise _miscounted(menu, len(values), len(options), "many")
    question = menu.question
    if readings:
        listed = [_with_facts(*pair) for pair in zip(options, readings, strict=True)]
        options = parse_question({"options": listed}).options or ()
    if options and options is not question.options:
        question = Question(question.type, question.instructions, options)
    parsed = parse_situation(situation, may_be_empty=may_be_empty)
    return Request(parsed, question, min_confidence=menu.min_confidence)


def question_of(menu: LinkMenu, open_flags: str | None) -> Question:
    options, question = _open_options(menu, open_flags), menu.question
    return Question(question.type, question.instructions, options) if options else question


def to_values(
    menu: LinkMenu,
    situation: object,
    option_facts: Mapping[int, Mapping[str, object]],
    open_indexes: Sequence[int],
) -> list[str]:
    if not menu.slots:
        values = [checked_text(situation, "the situation of a menu with no facts")]
    else:
        given = checked_fields(situation, "the situation", [slot.name for slot in menu.slots])
        values = [value for slot in menu.slots for value in _write_slot(slot, given)]
    for index in open_indexes if menu.option_facts or option_facts else ():
        values += _write_record(menu.option_facts, option_facts.get(index, {}), f"option {index}")
    return values


def spelled(value: object) -> str:
    value = plain(value)
    if isinstance(value, str):
        return checked_text(value, "a value")
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return "null"
    if isinstance(value, int | float):
        return (int if isinstance(value, int) else float).__repr__(value)
    raise wrong_type("a value", "a string, number, boolean or None", value)


def none_open() -> RequestError:
    return RequestError("no_options", "no option is open. Then there is nothing to ask")


def _open_options(menu: LinkMenu, flags: str | None) -> tuple[Option, ...]:
    options = menu.question.options or ()
    if flags is None:
        return options
    count = len(options) or len(menu.answers)
    # After a rollback, a host need not know of the options that came and went.
    if len(flags) != count and not (
        len(flags) < count and menu.retired.issuperset(menu.answers[len(flags) :])
    ):
        raise RequestError(
            "bad_request",
            f"open= has {counted(len(flags), 'flag')} and the menu {counted(count, 'option')}. "
            "Check that the host means this menu",
        )
    if "0" not in flags:
        return options[: len(flags)]
    if not options:
        raise RequestError("bad_request", "yes and no cannot be closed. Leave open= out")
    if "1" not in flags:
        raise none_open()
    return tuple(compress(options, map("1".__eq__, flags)))


def _read_slots(slots: Sequence[Slot], rest: Iterator[str]) -> dict[str, object]:
    situation: dict[str, object] = {}
    for slot in slots:
        if text := next(rest):
            situation[slot.name] = (
                _read_list(slot, text, rest) if slot.is_list else read_value(text)
            )
    return situation


def _read_list(slot: Slot, length: str, rest: Iterator[str]) -> list[object] | None:
    if read_value(length) is None:
        return None
    if (count := whole_number(length)) is None:
        raise bad_frame(
            f"the list {quoted(slot.name)} begins with {quoted(length)}. Begin with its length"
        )
    if count > limits.FACTS:
        raise limits.exceeded(quoted(slot.name), count, "items", limits.FACTS, "too_many")
    if slot.members:
        return [_read_record(slot.members, rest) for _ in range(count)]
    return [read_value(next(rest)) for _ in range(count)]


def _read_record(names: Sequence[str], rest: Iterator[str]) -> dict[str, object]:
    return {name: read_value(text) for name in names if (text := next(rest))}


def read_value(text: str) -> object:
    bare = text.strip(" ")
    if number := _NUMBER.fullmatch(bare):
        return float(bare) if number.lastindex else int(bare)
    return None if NO_NUMBER.fullmatch(bare) else text


def _with_facts(option: Option, facts: dict[str, object]) -> dict[str, object]:
    texts = {"id": option.id, "text": option.text, "description": option.description}
    return {**texts, "examples": option.examples, "facts": facts}


def _miscounted(menu: LinkMenu, values: int, open_options: int, how: str) -> RequestError:
    names = [slot.name for slot in menu.slots]
    wanted = f"one for each of {quoted(names)}" if names else "the situation as one text"
    if any(slot.is_list for slot in menu.slots):
        wanted += " (a list as its length, then its items)"
    if menu.option_facts:
        wanted += f", then {quoted(list(menu.option_facts))} for each of {open_options} options"
    return bad_frame(f"too {how} values ({values}) for this menu. Send {wanted}")


def _write_slot(slot: Slot, situation: Mapping[str, object]) -> list[str]:
    if slot.name not in situation:
        return [""]
    if not slot.is_list or situation[slot.name] is None:
        return [spelled(situation[slot.name])]
    items = checked_list(situation[slot.name], quoted(slot.name), limits.FACTS)
    values = [str(len(items))]
    for item in items:
        what = f"an item of {quoted(slot.name)}"
        values += _write_record(slot.members, item, what) if slot.members else [spelled(item)]
    return values


def _write_record(names: Sequence[str], record: object, what: str) -> list[str]:
    given = checked_fields(record, what, names)
    return [spelled(given[name]) if name in given else "" for name in names]
