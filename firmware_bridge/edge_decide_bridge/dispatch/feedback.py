"""Answers that a machine reports, by `tell` or `record`, on any link. No I/O."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edge_decide.encoders.picture import CELL
from edge_decide.errors import RequestError
from edge_decide.inputs import pictures
from edge_decide.journal import Source
from edge_decide.request.decision import Decision
from edge_decide.request.menu import Menu
from edge_decide.request.request import Request
from edge_decide_bridge.dispatch.dispatcher import Dispatcher, ReportedAnswer

DECISIONS = 1024
BYTES = 4 * 1024 * 1024
_FRAMES_MORE = 8
"""Frames may take this many times as much, or a camera's tickets would last no time at all."""


@dataclass
class HeldDecision:
    request: Request
    decision: Decision
    trained: Menu | None
    """The question of the model that decided, which the request may rely on."""
    answers: Sequence[str]
    """The ids that an index counts in."""
    sent_bytes: int
    sent_hash: int = 0
    told: bool = False

    @property
    def size(self) -> int:
        options = self.request.question.options or ()
        parts = len(self.request.situation.facts) + len(self.answers)
        frames = sum([len(frame.data) for frame in self.request.frames])
        text = max(self.sent_bytes - frames * 4 // 3, 0)  # a camera's frame was never sent
        return (
            1000
            + 4 * text
            + frames // _FRAMES_MORE
            + 200 * (parts + sum([len(o.facts) for o in options]))
        )


Pick = Callable[[HeldDecision], str | None]
"""Finds the reported answer among that decision's options, as its link spells answers."""


class Feedback:
    """It holds the latest decisions, so that the right answer to one can be told."""

    def __init__(self, dispatcher: Dispatcher, link: str) -> None:
        self._dispatcher, self._link = dispatcher, link
        self._held: OrderedDict[str, tuple[HeldDecision, int]] = OrderedDict()
        self._bytes = 0

    def hold(self, name: str, held: HeldDecision) -> None:
        if same := self._held.pop(name, None):
            self._bytes -= same[1]
            if same[0].sent_hash != held.sent_hash:
                return  # two requests share a CRC, so TELL could not say which it means
        size = held.size
        while self._held and (len(self._held) == DECISIONS or self._bytes + size > BYTES):
            self._bytes -= self._held.popitem(last=False)[1][1]
        self._held[name] = (held, size)
        self._bytes += size

    def tell(self, name: str, source: Source, pick: Pick) -> None:
        if name not in self._held:
            advice = (
                "Tell sooner and on the link that asked, or record the situation with its answer"
            )
            raise RequestError("not_held", f"no decision {name[:40]!a} is held. {advice}")
        held = self._held[name][0]
        if held.told:
            raise RequestError("already_told", f"the decision {name} has its answer. Tell once")
        told = ReportedAnswer(
            self._link, held.request, pick(held), source, held.decision, held.trained
        )
        self._dispatcher.record(told)
        held.told = True

    def record(self, request: Request, source: Source, answer: str | None) -> None:
        if request.frames:  # one damaged picture would stop all training on the journal
            pictures.decoded(request.frames, (CELL, CELL))
        trained = self._dispatcher.assigned(self._link).model.manifest.question
        self._dispatcher.record(ReportedAnswer(self._link, request, answer, source, None, trained))
