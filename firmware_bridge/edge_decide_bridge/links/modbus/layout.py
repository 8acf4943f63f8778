"""The register map of a Modbus server, and that map in words. No I/O."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated

from msgspec import Meta, Struct

from edge_decide.errors import LinkError, printable, quoted
from edge_decide.inputs.schema import WHOLE, Schema, is_in_text
from edge_decide_bridge.links.modbus.facts import Address, Register
from edge_decide_bridge.links.source import check_fact_names

ANSWER = range(8)
COMMAND, SOURCE, RIGHT_ANSWER, TOLD, OPEN = range(100, 105)
COMMANDS = ("decide", "decide, and begin the memory anew", "RECORD", "TELL")
SOURCES = ("rule", "operator", "model")
STATUSES = ("none", "choice", "abstained", "recorded", "error")
REASONS = (
    *("none", "low_confidence", "no_fit", "unfamiliar", "bad_reading", "no_memory"),
    *("half_written", "number_reused", "no_options", "bad_request", "busy", "no_journal"),
    *("journal_failed", "forbidden", "not_held", "already_told", "no_picture", "other"),
)
"""A PLC knows these by their places, so a new one goes at the end."""


class Layout(Struct, frozen=True, kw_only=True, dict=True):
    facts: tuple[Register, ...] = ()
    open_words: Annotated[int, Meta(ge=1, le=256)] = 1
    """Each has the flags of 16 options."""
    number_register: Address | None = None

    def __post_init__(self) -> None:
        check_fact_names([each.name for each in self.facts])
        uses = Counter([*range(OPEN), *self.needed, self.number])
        if clashes := [address for address, count in uses.items() if count > 1 or address >= 2**16]:
            advice = f"Give each fact registers of its own, from {OPEN + self.open_words} on"
            raise LinkError("bad_setting", f"register {clashes[0]} is used twice. {advice}")

    @cached_property
    def needed(self) -> list[int]:
        """A request must write all of these, and then its number."""
        flags = range(OPEN, OPEN + self.open_words)
        return [*flags, *(address for each in self.facts for address in each.addresses)]

    @cached_property
    def number(self) -> int:
        return max(self.needed) + 1 if self.number_register is None else self.number_register

    @cached_property
    def writable(self) -> range:
        return range(COMMAND, max(*self.needed, self.number) + 1)


def layout_for(schema: Schema | None, options: int) -> Layout:
    """One that suits a model: a float32 for each reading, and a number for each state."""
    open_words, facts = max(-(-options // 16), 1), list[Register]()
    for key, field in schema.situation.items() if schema else ():
        at = facts[-1].addresses.stop if facts else OPEN + open_words
        if field.kind == "quantity" and not is_in_text(key):
            facts.append(Register(name=key or "situation", register=at, type="float32"))
        elif field.kind == "name" and not is_in_text(key):
            facts.append(
                Register(name=key or "situation", register=at, type="uint16", names=field.names)
            )
        elif field.kind != "ignored" and field.required:
            what = "text" if key == WHOLE else quoted(key)
            cause = f"registers hold numbers and states, and this model also needs {what}"
            raise LinkError("bad_setting", f"{cause}. Use another link, or train without it")
    return Layout(facts=tuple(facts), open_words=open_words)


def rows_of(layout: Layout, options: Sequence[str]) -> Iterator[tuple[int, str, str, str]]:
    """Each register's address, who writes it, its type and its meaning."""
    choices = ", ".join(f"{number} {printable(each)}" for number, each in enumerate(options, 1))
    answer = (
        "The number of the request that this answers, or 0",
        f"Status: {_numbered(STATUSES)}",
        f"The choice: 0 none, {choices}",
        "The best guess, counted alike. Never act on it",
        "Its probability, from 0 to 1000",
        f"Reason: {_numbered(REASONS)}",
        "A heartbeat, which counts seconds",
        "The number again. Act only if both are that of your request",
    )
    yield from ((at, "service", "uint16", words) for at, words in zip(ANSWER, answer, strict=True))
    yield COMMAND, "PLC", "uint16", f"Command, 0 unless written: {_numbered(COMMANDS)}"
    yield SOURCE, "PLC", "uint16", f"For RECORD and TELL, who decided: {_numbered(SOURCES)}"
    yield RIGHT_ANSWER, "PLC", "uint16", "For RECORD and TELL, the right choice, or 0 for none"
    yield TOLD, "PLC", "uint16", "For TELL, the number of the request that it labels"
    for word in range(layout.open_words):
        bits = enumerate(options[16 * word : 16 * word + 16])
        listed = ", ".join(f"bit {bit} {printable(each)}" for bit, each in bits)
        yield OPEN + word, "PLC", "uint16", f"The open options, 65535 for all: {listed}"
    for each in layout.facts:
        order = f", {'high' if each.word_order == 'big' else 'low'} word first"
        parts = [printable(each.name), _numbered(each.names)]
        parts += [
            f"times {each.scale:g}" * (each.scale != 1),
            f"plus {each.offset:g}" * bool(each.offset),
        ]
        parts += [] if each.failed is None else [f"{each.failed:g} if it failed"]
        kind = each.type + order * (len(each.addresses) > 1)
        yield each.register, "PLC", kind, ": ".join(filter(None, parts))
    yield layout.number, "PLC", "uint16", "The request's number: never 0, new each time, and last"


def _numbered(names: Sequence[str]) -> str:
    return ", ".join(f"{number} {printable(name)}" for number, name in enumerate(names))
