"""The trained `text` head: kernel ridge scores for the options it knows, the default for others."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from msgspec import UNSET, Struct, structs
from numpy.typing import NDArray

from edge_decide.abstention.evidence import Scores
from edge_decide.encoders.session import OnnxSession
from edge_decide.encoders.spans import Wording
from edge_decide.encoders.tokenizer import Tokens
from edge_decide.heads.base import Head, HeadParts, Scorer, Tensors, made_up_rows, read_tensors
from edge_decide.heads.default import WEIGHTS
from edge_decide.heads.default.cosine import TEMPERATURE, CosineHead
from edge_decide.heads.default.head import DefaultHead
from edge_decide.heads.reader import Reader
from edge_decide.heads.regression import BUCKETS, Regression, as_logits, phrase_buckets
from edge_decide.heads.span_scorer import Cached, SpanHead, SpanScorer
from edge_decide.heads.text.cascade import Cascade
from edge_decide.heads.words.stage import WordStage
from edge_decide.request.menu import Menu
from edge_decide.vectors import Floats, direction

GRAPH = Path(__file__).with_name("text_landmarks.onnx")
LANDMARKS = 5000

# What the top score adds to the known options' logit against a new one. Between 0.7 and 0.85 the
# situation may as well be a near neighbour of a known option, so it adds little.
_TOP_SCORES, _LEADS = (0, 0.7, 0.85, 1.1), (-4, -0.4, 1, 6)
_LEAD_OVER_A_MISFIT = 12


def landmark_cosines(weights: Tensors) -> Callable[[Floats], Floats]:
    """Reading the landmarks is most of the work, so they are int8. The graph has a fixed size."""
    spare = (0, LANDMARKS - len(weights["landmarks.scale"]))
    padded = {
        "head.steps": np.ascontiguousarray(np.pad(weights["landmarks.steps"], ((0, 0), spare))),
        "head.scale": np.pad(weights["landmarks.scale"], spare),
    }
    session = OnnxSession(GRAPH, weights=padded, keep_memory=True)
    return lambda towards: session.run(direction=towards[None])[0]


class _Read(Cached, Protocol):
    """A situation, as the default head has read it."""

    @property
    def direction(self) -> Floats: ...


class _TextSituation(Struct, frozen=True):
    read: _Read
    buckets: NDArray[np.intp]

    @property
    def nbytes(self) -> int:
        return self.read.nbytes + self.buckets.nbytes


class _TextMenu(Struct, frozen=True):
    temperature: float
    is_yesno: bool
    known: list[int]
    """The places of the options that it was trained on."""
    columns: NDArray[np.intp]
    """Their places among the learned options."""
    new: list[int]
    """The places of the others, and of known ones that bring new examples."""
    untrained: tuple[str, ...]
    unused_facts: tuple[str, ...]
    whole: Cached | None = None
    only_new: Cached | None = None

    @property
    def nbytes(self) -> int:
        return 64 * len(self.known) + (2 * self.whole.nbytes if self.whole is not None else 0)


class TextHead:
    option_token_type = 0

    def __init__(
        self, weights: Tensors, parts: HeadParts, default: SpanHead[Any, Any, Any]
    ) -> None:
        self._regression = Regression(weights, landmark_cosines(weights))
        self._columns = {learned_id: column for column, learned_id in enumerate(parts.learned)}
        self._temperatures = parts.calibration.temperatures
        self._topics = parts.topics
        self._default = default
        self._default_confidence = parts.calibration.new_option_confidence

    def wordings(self, menu: Menu) -> list[Wording]:
        """Trained options need no encoding, until a new one stands beside them."""
        is_plain = not any(option.enriched or option.facts for option in menu.options)
        return (
            [] if is_plain and not menu.untrained(self._columns) else self._default.wordings(menu)
        )

    def read_option(self, wording: Wording, tokens: list[Tokens], rows: list[Floats]) -> Cached:
        read: Cached = self._default.read_option(wording, tokens, rows)
        return read

    def read_menu(self, menu: Menu, options: list[Cached]) -> _TextMenu:
        columns = [self._columns.get(learned_id) for learned_id in menu.learned_ids]
        known = [at for at, column in enumerate(columns) if column is not None]
        enriched = {at for at, option in enumerate(menu.options) if option.enriched}
        new = [at for at, column in enumerate(columns) if column is None or at in enriched]
        read = _TextMenu(
            self._temperatures[menu.type],
            menu.type == "yesno",
            known,
            np.array([column for column in columns if column is not None], np.intp),
            new,
            menu.untrained(self._columns),
            tuple(
                f"{option.id}.{fact.name}"
                for option in menu.options
                if option.learned_id in self._columns
                for fact in option.facts
            ),
        )
        if new:
            read = structs.replace(read, whole=self._default.read_menu(menu, options))
        if new and known:
            part = Menu("choice", menu.instructions, tuple(menu.options[at] for at in new))
            only_new = self._default.read_menu(part, [options[at] for at in new])
            read = structs.replace(read, only_new=only_new)
        return read

    def read_situation(
        self, text: str, windows: list[Tokens], rows: Iterable[Floats]
    ) -> _TextSituation:
        read = self._default.read_situation(text, windows, rows)
        return _TextSituation(read, phrase_buckets(windows))

    def score(self, situation: _TextSituation, menu: _TextMenu) -> Scores:
        if not menu.known:
            default = self._default.score(situation.read, menu.whole)
            return self._as_default(default.logits, default, menu)
        towards = situation.read.direction
        scores = self._regression.scores(towards, situation.buckets)[menu.columns]
        trained = Scores(
            as_logits(scores, is_yesno=menu.is_yesno).tolist(),
            fit=None if menu.is_yesno else float(scores.max()),
            familiarity=self._topics.familiarity(towards),
            untrained=menu.untrained,
            unused_facts=menu.unused_facts,
        )
        return self._contest(situation.read, menu, scores, trained) if menu.new else trained

    def known_logits(self) -> tuple[float, ...]:
        scores = self._regression.scores(direction([made_up_rows()]), np.arange(0, BUCKETS, 9))
        return tuple(scores[:8].tolist())

    def _contest(
        self, situation: _Read, menu: _TextMenu, scores: Floats, trained: Scores
    ) -> Scores:
        """The default model weighs new options against known ones; training ranks the known."""
        default = np.array(self._default.score(situation, menu.whole).logits)
        only_new, top = self._default.score(situation, menu.only_new), float(scores.max())
        weight = default[menu.known].max() + np.interp(top, _TOP_SCORES, _LEADS)
        is_misfit = only_new.sign == "poor_fit" and (only_new.fit or 0) < 0.5
        if is_misfit or only_new.sign == "unreadable":  # the known may be codes that it cannot read
            weight = max(weight, default[menu.new].max() + _LEAD_OVER_A_MISFIT * (top - 0.5))
        as_known, as_new = np.full((2, len(default)), -np.inf)
        shares = np.array(trained.logits) / menu.temperature
        as_known[menu.known] = weight + shares - np.logaddexp.reduce(shares)
        as_new[menu.new] = default[menu.new]
        logits = np.logaddexp(as_known, as_new)
        best = logits.argmax()
        if as_new[best] > as_known[best]:
            return self._as_default(logits, only_new, menu)
        fit = float(scores[menu.known.index(int(best))])
        return structs.replace(trained, logits=(logits * menu.temperature).tolist(), fit=fit)

    def _as_default(self, logits: Iterable[float], default: Scores, menu: _TextMenu) -> Scores:
        """What training calibrated says nothing of this answer, so the default's rules apply."""
        return Scores(
            [float(logit) * menu.temperature for logit in logits],
            default.sign,
            untrained=menu.untrained,
            unused_facts=menu.unused_facts,
            min_confidence=default.min_confidence or self._default_confidence,
            comparisons=default.comparisons,
            reads_table=default.reads_table,
        )


def _load(parts: HeadParts) -> Scorer[Any, Any]:
    default = DefaultHead(read_tensors(WEIGHTS)) if parts.has_reader else None
    if parts.weights is None:
        if default:
            Reader().load()  # else the first request would be late
        return SpanScorer(default, parts) if default else SpanScorer(CosineHead(), parts)
    weights = read_tensors(parts.weights)
    scorer = SpanScorer(TextHead(weights, parts, default or CosineHead(TEMPERATURE)), parts)
    return (
        scorer if parts.calibration.gates is UNSET else Cascade(WordStage(weights), scorer, parts)
    )


HEAD = Head(_load, has_default=True)
