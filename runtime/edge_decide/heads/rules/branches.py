"""A rule's branches. The reader marks where each condition and action is, and nothing more."""

import re
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from edge_decide.heads.reader import TAGS, Reader, pieces_of
from edge_decide.heads.rules.bounds import Stated, bounds_in
from edge_decide.heads.rules.readings import names_in
from edge_decide.vectors import Numbers

ACTIONS = ("do", "but", "top", "yes", "no")
_CONDITIONS = [at for at, tag in enumerate(TAGS) if at > 1 and tag.split()[-1] not in ACTIONS]
_SURE, _FAINT = 0.85, 0.2
_MOST_PIECES = 200
_EXCEPT = re.compile(r"\b(?:unless|except|never|neither|nor|without|but not)\b")


class Span(Struct, frozen=True):
    role: str
    """One of `ROLES`, which `models/reader_cases` explains."""
    opens: bool
    """It is the first of its branch."""
    start: int
    end: int


class Branch(Struct, frozen=True):
    role: str
    action: str
    sets: tuple[tuple[tuple[str, ...], ...], ...]
    """It applies if in any set, each group has a condition that holds."""
    needs: tuple[str, ...]
    """These must hold too, whichever set does."""
    unless: tuple[str, ...]

    @property
    def is_default(self) -> bool:
        return not (self.sets or self.needs or self.unless)


class Rule(Struct, frozen=True):
    branches: tuple[Branch, ...]
    is_whole: bool
    """Every part was understood."""


def read_rule(text: str, reader: Reader) -> Rule | None:
    """None where it states no condition."""
    pieces = pieces_of(text)
    if len(pieces) > _MOST_PIECES:
        return Rule((), is_whole=False)
    shares = reader.tag([piece[0] for piece in pieces])
    if shares[:, _CONDITIONS].sum() < 0.5:
        return None
    tags = _likeliest(np.log(shares))
    spans = spans_of(pieces, [TAGS[tag] for tag in tags])
    rule = rule_of(text, spans)
    # Where exactly a part begins or ends matters little. Which kind it is matters.
    is_sure = all(
        each[tag] > _SURE * each[2:].sum() and each[2:].sum() > _FAINT
        if tag > 1
        else each[2:].sum() < 1 - _FAINT
        for each, tag in zip(shares, tags, strict=True)
    )
    return structs.replace(
        rule, is_whole=rule.is_whole and is_sure and any(not b.is_default for b in rule.branches)
    )


def _likeliest(scores: Numbers) -> list[int]:
    """Viterbi's search, among the taggings in which every branch has exactly one action."""
    # A state says whether the branch, if one has begun, has its action, and whether a part is open.
    paths: dict[tuple[bool | None, bool], tuple[float, list[int]]] = {(None, False): (0.0, [])}
    for row in scores.tolist():
        longer: dict[tuple[bool | None, bool], tuple[float, list[int]]] = {}
        for (has_action, is_open), (score, path) in paths.items():
            for tag, name in enumerate(TAGS):
                is_action = name.removeprefix("first ") in ACTIONS
                if tag < 2:
                    state, may = (has_action, bool(tag)), is_open or not tag
                elif name.startswith("first"):
                    state, may = (is_action, True), has_action is not False
                else:
                    state = (has_action or is_action, True)
                    may = has_action is not None and not (has_action and is_action)
                if may and (state not in longer or score + row[tag] > longer[state][0]):
                    longer[state] = score + row[tag], [*path, tag]
        paths = longer
    return max(found for (has_action, _), found in paths.items() if has_action)[1]


def spans_of(pieces: Sequence[re.Match[str]], tags: Sequence[str]) -> list[Span]:
    spans: list[Span] = []
    for piece, tag in zip(pieces, tags, strict=True):
        if tag == "more":
            spans[-1] = structs.replace(spans[-1], end=piece.end())
        elif tag:
            spans.append(Span(tag.removeprefix("first "), "first" in tag, *piece.span()))
    return spans


def rule_of(text: str, spans: Sequence[Span]) -> Rule:
    groups: list[list[Span]] = []
    for span in spans:
        if span.opens or not groups:
            groups.append([])
        groups[-1].append(span)
    limits = [each for each in bounds_in(text) if not each.bound.is_weak]
    is_whole = all(any(s.start < x.end and x.start < s.end for s in spans) for x in limits)
    groups = [[_with_its_limit(span, limits) for span in group] for group in groups]
    branches: list[Branch] = []
    scope: list[Span] = []
    for group in groups:
        if scope and re.search(r"\.\s", text[scope[-1].end : group[0].start]):
            scope = []
        scope = [span for span in group if span.role == "scope"] or scope
        action = next(span for span in group if span.role in ACTIONS)
        is_whole &= _agrees_with_its_joints(text, group, spans)
        branches.append(_branch(text, action, group, scope))
    return Rule(tuple(branches), is_whole)


def _agrees_with_its_joints(text: str, group: Sequence[Span], spans: Sequence[Span]) -> bool:
    """The small words between the marks say how conditions join, so they check the marks."""
    is_exception = any(span.role in ("but", "top", "no") for span in group)
    ends, starts = [0, *(span.end for span in spans)], [*(span.start for span in spans), len(text)]
    for before, span in zip([None, *group], group, strict=False):
        if span.role in ACTIONS:
            continue
        joint = text[max(end for end in ends if end <= span.start) : span.start].lower()
        after = text[span.end : min(start for start in starts if start >= span.end)].lower()
        follows = before is not None and before.role not in ACTIONS
        is_denied = bool(
            _EXCEPT.search(joint.rpartition(".")[2]) or after.startswith((" except", " aside"))
        )
        is_negative = span.role == "not" or (
            follows and any(x.role == "not" and x.start < span.start for x in group)
        )
        if (is_denied and not (is_negative or is_exception)) or not names_in(
            text[span.start : span.end]
        ):
            return False
        if follows and re.search(r"\bor\b", joint) and span.role in ("if", "scope"):
            return False
        if follows and joint.strip() == "and" and (span.role in ("or", "alt") or is_negative):
            return False
    return True


def _with_its_limit(span: Span, limits: Sequence[Stated]) -> Span:
    """A mark may leave out a word that arithmetic needs, such as the "after" of "after 5 min"."""
    for each in limits if span.role not in ACTIONS else ():
        if span.start < each.end and each.start < span.end:
            span = structs.replace(
                span, start=min(span.start, each.start), end=max(span.end, each.end)
            )
    return span


def _branch(text: str, action: Span, group: Sequence[Span], scope: Sequence[Span]) -> Branch:
    sets: list[list[list[str]]] = []
    unless: list[str] = []
    last = ""
    for span in group:
        words = text[span.start : span.end]
        if span.role == "not" or (span.role == "or" and last == "not"):
            unless.append(words)
            last = "not"
        elif span.role in ("if", "or", "alt"):
            if span.role == "alt" or not sets:
                sets.append([])
            if span.role != "or" or not sets[-1]:
                sets[-1].append([])
            sets[-1][-1].append(words)
            last = span.role
    needs = tuple(text[span.start : span.end] for span in scope)
    frozen = tuple(tuple(map(tuple, each)) for each in sets)
    return Branch(action.role, text[action.start : action.end], frozen, needs, tuple(unless))
