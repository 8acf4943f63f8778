"""Which decisions in a journal a model would change."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs
from tqdm import tqdm

from edge_decide import journal
from edge_decide.errors import DataError, RequestError, counted, printable, quoted
from edge_decide.journal import Entry
from edge_decide.model import Model
from edge_decide.streams import Streams
from edge_decide_models.data.records import Note
from edge_decide_models.parallel import on_every_core

SHOWN = 10


@dataclass(frozen=True)
class Change:
    place: str
    time: str
    link: str
    situation: object
    before: str | None
    after: str | None
    reason: str | None
    """Why `after` is None: the reason to abstain, or an error's code."""


@dataclass
class Comparison:
    entries: int = 0
    changed: int = 0
    changes: list[Change] = field(default_factory=list)
    kinds: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How often each answer became each other one."""


def replay(
    path: Path, model: Model, link: str | None, note: Note, *, keeps_all: bool
) -> dict[str, Comparison]:
    """For the journal's decisions, and for its reported answers."""
    comparisons = {"decisions": Comparison(), "answers": Comparison()}
    links, streams = set(), defaultdict[str, Streams](Streams)
    left_out, has_memory = 0, model.manifest.has_memory

    def wanted() -> Iterator[tuple[str, Entry]]:
        nonlocal left_out
        entries = journal.read_entries(path, note)
        for place, entry in tqdm(entries, "replaying", unit=" entries", disable=None, leave=False):
            links.add(entry.link)
            if link not in (None, entry.link):
                continue
            # A told answer is a second copy of a decision, and a policy needs every step in order.
            if entry.source and has_memory and (entry.decision or not model.manifest.history):
                left_out += 1
            else:
                yield place, entry

    def tried(placed: tuple[str, Entry]) -> tuple[str, Change | None]:
        place, entry = placed
        series = "answers" if entry.source else "decisions"
        return series, _change(model, streams[f"{series} {entry.link}"], place, entry)

    is_parallel = model.manifest.encoders and not has_memory
    for series, change in on_every_core(tried, wanted()) if is_parallel else map(tried, wanted()):
        comparison = comparisons[series]
        comparison.entries += 1
        if change:
            comparison.changed += 1
            comparison.kinds[_before_and_after(change)] += 1
            if keeps_all or comparison.changed <= SHOWN:
                comparison.changes.append(change)
    if left_out:
        answers = counted(left_out, "reported answer")
        note(
            f"left out {answers}: the model has a memory, and they are out of their streams' order"
        )
    if not any(comparison.entries for comparison in comparisons.values()):
        advice = f"Its links are {quoted(sorted(links))}" if links else "Give a journal's folder"
        raise DataError("bad_data", f"{path} has no entry to replay. {advice}")
    return comparisons


def _change(model: Model, streams: Streams, place: str, entry: Entry) -> Change | None:
    """An answer that the machine reported is compared with, where there is one."""
    before = entry.decision.choice if entry.decision and not entry.source else entry.answer or None
    reason: str | None
    try:
        request = entry.as_asked()
        if model.manifest.history and request.stream is None:  # the old model needed no name
            request = structs.replace(request, stream="")
        decision = streams.decide(model, request)
    except RequestError as error:
        after, reason = None, error.code
    else:
        after, reason = decision.choice, decision.reason
        if after == before:
            return None
    situation = entry.request.get("situation")
    return Change(place, entry.time, entry.link, situation, before, after, reason)


def _before_and_after(change: Change) -> tuple[str, str]:
    before = "(none)" if change.before is None else printable(change.before)
    return before, f"({change.reason})" if change.after is None else printable(change.after)


def in_words(model: str, noun: str, found: Comparison) -> str:
    kinds = found.kinds
    total, share = counted(found.entries, noun), found.changed / found.entries
    lines = [f"model {model} would change {found.changed} of {total} ({share:.1%})"]
    lines += [f"{count:>8}  {old} -> {new}" for (old, new), count in kinds.most_common(SHOWN)]
    if len(kinds) > SHOWN:
        lines.append(f"{'':>8}  and {len(kinds) - SHOWN} rarer kinds of change")
    for change in found.changes:
        old, new = _before_and_after(change)
        lines.append(f"  {Path(change.place).name}: {quoted(change.situation)}: {old} -> {new}")
    if more := found.changed - len(found.changes):
        lines.append(f"  and {more} more, which --all lists")
    return "\n".join(lines)
