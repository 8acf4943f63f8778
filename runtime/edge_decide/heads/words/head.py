"""The first stage alone. It knows only the options that it was trained on."""

from edge_decide.abstention.evidence import Scores, Sign
from edge_decide.cache import MIB, Cache
from edge_decide.encoders.tokenizer import Tokens, can_read
from edge_decide.heads.base import Head, HeadParts, Scorer, read_tensors
from edge_decide.heads.regression import as_logits
from edge_decide.heads.words.stage import WordMenu, WordStage, menu_for
from edge_decide.inputs.features import Features
from edge_decide.request.menu import Ordered
from edge_decide.request.request import Question
from edge_decide.vectors import State

_OF_A_NEW_OPTION = -100.0

_Job = tuple[list[Tokens], WordMenu]


class WordsScorer(Scorer[_Job, _Job]):
    def __init__(self, parts: HeadParts) -> None:
        assert parts.text
        self._parts, self._text = parts, parts.text
        self._stage = WordStage(read_tensors(parts.weights))
        self.menu_cache = Cache[Question, WordMenu](1 * MIB, keeps_one=True)

    def tokenize(self, features: Features, question: Question) -> _Job:
        menu = menu_for(question, self._parts, self.menu_cache)
        return self._text.situation_windows(features.text), menu

    def encode(self, job: _Job) -> _Job:
        return job

    def score(self, job: _Job, state: State) -> tuple[Ordered, Scores]:
        windows, menu = job
        asked = menu.ordered.asked
        learned, met = self._stage.read(windows)
        scores, is_yesno = learned.take(menu.columns), asked.type == "yesno"
        if menu.untrained:
            scores[menu.columns < 0] = 0 if is_yesno else _OF_A_NEW_OPTION
        sign: Sign | None = "guess" if len(menu.untrained) == len(asked.answers) else None
        return menu.ordered, Scores(
            as_logits(scores, is_yesno=is_yesno).tolist(),
            sign if can_read(self._text.tokenizer, windows) else "unreadable",
            fit=None if is_yesno else float(scores.max()),
            familiarity=met,
            untrained=menu.untrained,
            bad_facts=asked.bad_facts,
            unused_facts=menu.unused_facts,
        )

    def known_logits(self) -> tuple[float, ...]:
        return self._stage.known_logits()


HEAD = Head(WordsScorer, needs_encoder=False, reads_tokens=True, most_options=1024)
