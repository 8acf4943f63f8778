"""The default head, which answers with no training.

Limits and rules are worked out exactly. For the rest, the encoder picks the likeliest options, the
reader reads those, and a few shipped weights join the two. `edge_decide_models.heads.default`
fits them on kinds of machine that the reader never met.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from edge_decide.abstention.evidence import Scores, Sign
from edge_decide.encoders.base import WIDTH
from edge_decide.encoders.spans import Wording
from edge_decide.encoders.tokenizer import Tokens
from edge_decide.heads.default import likeness
from edge_decide.heads.default.cosine import CosineHead
from edge_decide.heads.default.likeness import Phrase, ReadSituation
from edge_decide.heads.reader import Reader, Stance, log_odds, option_claim, question_claim
from edge_decide.heads.rules.answer import Answer, Task, task_of, work_out
from edge_decide.heads.rules.readings import names_in, overlap
from edge_decide.request.menu import Menu
from edge_decide.request.spelling import label_spelling
from edge_decide.vectors import Floats, Numbers, cosines, log_shares, unit

ANCHORS = 192
SHAPES = {
    "anchors": (ANCHORS, WIDTH),
    "politeness": (WIDTH,),
    "strangeness": (WIDTH + 1,),
    "choice": (10,),
    "score": (10,),
    "yesno": (2,),
}
MIN_FIT = 0.8
_MIN_FIT_OF_A_LEVEL = 0.2
"""It is lower, since the top level stands also for what is beyond it."""

_MOST_READ = 5
_MOST_LEVELS_READ = 11
_MOST_BEHIND = 0.3
"""An option whose likeness is further than this behind the best one's is not read."""
_HUB_COST = 0.4
_LEAST_ODDS = 2.7
"""The reader's own log-odds for a choice. A neighbour of a missing option seldom gets as much."""
_MOST_OBJECTION, _PLAINLY_ALIKE = 0.25, 0.45
_ORDER = re.compile(r".+ the .*?(\w+)\W*")
_UNREAD_ODDS = -6.0
_TRUST_IN_A_LONG_MENU = 0.01
"""In likeness for each unit of the reader's log-odds. It is set, and not fitted: among many near
neighbours, the reader does better on model-written cases than on people's."""
_MOST_PASSAGES = 3
_MOST_INSTRUCTION_WORDS = 24
_CERTAIN, _LIKELY = 12.0, 1.0
"""The lead in logits of an answer that was worked out, and of one that was only in part."""
_DEGREES = ("very low", "low", "medium", "high", "very high")
_WORD_FACT = re.compile(r"([^;:]+): (?![-+]?\.?\d)([^;]+)")


class ReadOption(Struct, frozen=True):
    phrases: list[Phrase]
    """The first stands for the whole option."""

    @property
    def nbytes(self) -> int:
        return sum(phrase.direction.nbytes + len(phrase.text) for phrase in self.phrases)


class ReadMenu(Struct, frozen=True):
    task: Task
    texts: list[str]
    directions: Floats
    hubness: Floats
    """These three have an entry for each phrase."""
    starts: list[int]
    """Where each option's phrases start."""
    lead: str
    """What the reader gets of the instructions."""
    by_wording: dict[str, int]
    """The option that a situation in its very words must mean."""
    things: list[str | None]
    """For each option that is an order, such as "refill the oil", its last word."""
    is_legible: bool

    @property
    def nbytes(self) -> int:
        return self.directions.nbytes + sum(300 + 2 * len(text) for text in self.texts)


class DefaultHead:
    option_token_type = 0

    def __init__(self, weights: Mapping[str, NDArray[Any]]) -> None:
        self._weights: dict[str, Floats] = {n: weights[n].astype(np.float32) for n in SHAPES}
        self._reader = Reader()

    def wordings(self, menu: Menu) -> list[Wording]:
        return CosineHead().wordings(menu)

    def read_option(self, wording: Wording, tokens: list[Tokens], rows: list[Floats]) -> ReadOption:
        spans = [
            (text, unit(block[1:-1].sum(axis=0)))
            for (text,), block in zip(wording, rows, strict=True)
            if len(block) > 2
        ]
        if len(spans) > 1:
            spans.insert(0, (spans[0][0], unit(np.sum([mean for _, mean in spans], axis=0))))
        background = self._weights["anchors"], self._weights["politeness"]
        return ReadOption([likeness.read_phrase(*span, *background) for span in spans])

    def read_menu(self, menu: Menu, options: list[ReadOption]) -> ReadMenu:
        self._reader.load()
        phrases = [phrase for option in options for phrase in option.phrases]
        texts = [phrase.text for phrase in phrases]
        starts = [0, *accumulate(len(option.phrases) for option in options[:-1])]
        is_legible = True
        if menu.type == "score" and len(texts) == len(starts) and all(map(str.isdecimal, texts)):
            texts, is_legible = _as_degrees(texts, menu.instructions)
        words = menu.instructions.split()
        lead = " ".join(words[-_MOST_INSTRUCTION_WORDS:])
        spellings = [label_spelling(option.text) for option in menu.options]
        by_wording = {} if words else {each: at for at, each in enumerate(spellings)}
        return ReadMenu(
            task_of(menu, self._reader),
            texts,
            np.array([phrase.direction for phrase in phrases], np.float32),
            np.array([phrase.hubness for phrase in phrases], np.float32),
            starts,
            lead,
            by_wording if len(by_wording) == len(spellings) else {},
            [
                x[1].removesuffix("s") if (x := _ORDER.fullmatch(texts[at].lower())) else None
                for at in starts
            ],
            is_legible,
        )

    def read_situation(
        self, text: str, windows: list[Tokens], rows: Iterable[Floats]
    ) -> ReadSituation:
        return likeness.read_situation(text, windows, rows)

    def score(self, situation: ReadSituation, menu: ReadMenu) -> Scores:
        asked, count = menu.task.menu, len(menu.starts)
        if (place := menu.by_wording.get(label_spelling(situation.text))) is not None:
            return Scores(_leading(place, count, _CERTAIN))
        answer = work_out(menu.task, situation.text, self._reader)
        if answer and answer.place is not None:
            return _worked_out(answer, asked)
        scores = (
            self._answer(situation, menu)
            if asked.type == "yesno"
            else self._choose(situation, menu)
        )
        if answer:
            sign: Sign = "poor_fit" if answer.is_missing else "guess"
            return structs.replace(scores, sign=sign, comparisons=answer.steps, reads_table=True)
        probe = self._weights["strangeness"]
        if probe[:-1].dot(situation.direction) + probe[-1] > 0:
            return structs.replace(scores, sign="unreadable")
        return scores if menu.is_legible else structs.replace(scores, sign="guess")

    def known_logits(self) -> tuple[float, ...]:
        """Its weights come with the release, and not with a bundle. The reader checks itself."""
        return ()

    def choice_features(
        self, situation: ReadSituation, menu: ReadMenu
    ) -> tuple[Numbers, Numbers, NDArray[np.bool_]]:
        """A row for each option, the reader's log-odds for it, and whether likeness is enough.

        It is, where the reader has no objection and the situation is like one of the option's
        examples, or names the thing that this order alone is about.
        """
        passages, directions = likeness.passages_of(situation)
        by_passage = np.array([cosines(menu.directions, each) for each in directions])
        alike, count = by_passage.max(axis=0), len(menu.starts)
        ranks = alike - _HUB_COST * menu.hubness
        ends = [*menu.starts[1:], len(alike)]
        nearest = menu.starts
        if len(alike) > count:
            nearest = [a + int(ranks[a:b].argmax()) for a, b in zip(nearest, ends, strict=True)]
        ranks = (ranks[menu.starts] + ranks[nearest]) / 2
        read = np.argsort(-ranks, kind="stable")
        if menu.task.menu.type == "score":
            read = read[:_MOST_LEVELS_READ]
        else:
            read = read[: _MOST_READ if len(passages) == 1 else _MOST_PASSAGES]
            read = read[ranks[read] >= ranks[read[0]] - _MOST_BEHIND]
        claims = [option_claim(menu.lead, menu.texts[nearest[at]]) for at in read]
        stances = self._read(passages, by_passage[:, [nearest[at] for at in read]].T, claims)
        odds, objections = log_odds(stances), np.zeros(count)
        objections[read] = np.exp(stances[:, Stance.AGAINST :]).sum(axis=1)
        ones, read_odds = np.ones(count), np.full(count, _UNREAD_ODDS)
        is_read, read_odds[read] = np.isin(range(count), read), odds
        allowed = np.log(1.01 - objections)
        short = [read_odds / 4, 4 * ranks, 4 * ranks.clip(0.4), 4 * menu.hubness[nearest], allowed]
        long = [4 * (ranks + _TRUST_IN_A_LONG_MENU * read_odds)]
        length = min(max(math.log(count / 3) / 3, 0), 1)
        both = ((1 - length, short), (length, long))
        columns = [share * each for share, own in both for each in (*own, is_read, ones)]
        is_plain = (objections < _MOST_OBJECTION) & (alike[nearest] > _PLAINLY_ALIKE)
        is_plain &= _is_named_alone(situation.text, menu) | (np.array(nearest) != menu.starts)
        return np.column_stack(columns), read_odds, is_plain

    def yesno_stances(self, situation: ReadSituation, menu: ReadMenu) -> Numbers:
        passages, directions = likeness.passages_of(situation)
        alike = cosines(directions, menu.directions[0])[None]
        stances: Numbers = self._read(passages, alike, [question_claim(menu.texts[0])])[0]
        return stances

    def _read(self, passages: list[str], alike: Floats, claims: Sequence[str]) -> Numbers:
        """Of a long text, the passages most like each claim, and the last one.

        The latest passage that takes a stance stands, since it may correct an earlier one.
        """
        last = len(passages) - 1
        places = [
            sorted({*np.argsort(-row, kind="stable")[: _MOST_PASSAGES - 1], last}) for row in alike
        ]
        pairs = [
            (passages[at], claim) for each, claim in zip(places, claims, strict=True) for at in each
        ]
        stances = self._reader.read(pairs)
        if not last:
            return stances
        kept = []
        for rows in np.split(stances, np.cumsum([len(each) for each in places])[:-1]):
            silence = rows[:, Stance.SILENT]
            speaking = np.flatnonzero(silence < math.log(0.3))
            kept.append(rows[speaking[-1] if len(speaking) else silence.argmin()])
        return np.array(kept)

    def _choose(self, situation: ReadSituation, menu: ReadMenu) -> Scores:
        features, odds, is_plain = self.choice_features(situation, menu)
        kind = menu.task.menu.type
        logits = (features * self._weights[kind]).sum(axis=1)
        fit = 1 - math.exp(log_shares(np.append(logits, 0))[-1])
        if kind == "score":  # most of the doubt is about the levels next door
            sign: Sign | None = "poor_fit" if fit < _MIN_FIT_OF_A_LEVEL else None
            return Scores(logits.tolist(), sign, fit, min_confidence=0.5 + 0.5 / len(logits))
        best = logits.argmax()
        is_unfit = fit < 0.5 if is_plain[best] else fit < MIN_FIT or odds[best] < _LEAST_ODDS
        return Scores(logits.tolist(), "poor_fit" if is_unfit else None, fit)

    def _answer(self, situation: ReadSituation, menu: ReadMenu) -> Scores:
        stances = self.yesno_stances(situation, menu)
        scale, offset = self._weights["yesno"].tolist()
        logit = scale * (stances[Stance.FOR] - stances[Stance.AGAINST]) + offset
        fit = math.exp(stances[Stance.FOR]) + math.exp(stances[Stance.AGAINST])
        # Beside numbers that no limit gives a meaning, a named state can still be asked about.
        states = " ".join(" ".join(fact) for fact in _WORD_FACT.findall(situation.text))
        is_named = bool(overlap(names_in(menu.texts[0]), names_in(states)))
        return Scores(
            [float(logit)], "poor_fit" if fit < MIN_FIT else None, fit, reads_table=is_named
        )


def _is_named_alone(situation: str, menu: ReadMenu) -> NDArray[np.bool_]:
    said = {word.removesuffix("s") for word in re.findall(r"\w+", situation.lower())}
    is_named = np.array([thing in said for thing in menu.things])
    return is_named if is_named.sum() == 1 else np.zeros(len(is_named), np.bool_)


def _leading(place: int, count: int, lead: float) -> list[float]:
    return [lead * (at == place) for at in range(count)]


def _worked_out(answer: Answer, menu: Menu) -> Scores:
    assert answer.place is not None
    logits = _leading(answer.place, len(menu.answers), _CERTAIN if answer.is_sure else _LIKELY)
    sign: Sign | None = None if answer.is_sure else "poor_fit" if answer.is_missing else "guess"
    if menu.type == "yesno":
        logits = [logits[0] - logits[1]]
    return Scores(logits, sign, comparisons=answer.steps, reads_table=True)


def _as_degrees(levels: Sequence[str], instructions: str) -> tuple[list[str], bool]:
    """Bare numbers in words, and whether that is safe: not where the instructions define them."""
    numbers = [int(level) for level in levels]
    low, span = min(numbers), max(max(numbers) - min(numbers), 1)
    words = [_DEGREES[round(4 * (number - low) / span)] for number in numbers]
    rest = re.sub(r"\d+ ?(?:-|to) ?\d+|out of \d+", "", instructions)
    return words, not re.search(r"\d|priority|rank", rest.lower())
