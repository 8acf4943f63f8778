"""One PLC's registers: from what it writes to a request, and from that to its answer. No I/O."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msgspec import structs

from edge_decide.errors import EdgeDecideError, RequestError
from edge_decide.journal import Source, parse_source
from edge_decide.request.request import Request, parse_situation
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.dispatch.feedback import Feedback, HeldDecision
from edge_decide_bridge.links.modbus import layout as registers
from edge_decide_bridge.links.modbus.layout import COMMAND, REASONS, STATUSES, Layout
from edge_decide_bridge.protocol.counters import is_worth_logging

_log = logging.getLogger(__name__)

_DECIDE, _RESET, _RECORD, _TELL = range(4)
_WRITING_S = 10.0
"""A request that has taken longer to write is forgotten."""

Check = Callable[[], None]
_Result = tuple[str, int, int, int, str]
"""Status, choice, best guess, probability and reason."""


class Exchange:
    """Writing a new number ends a request. Nothing that was written before that counts again."""

    def __init__(self, layout: Layout, dispatcher: Dispatcher, link: str, menu: str, peer: str):
        self._layout, self._dispatcher = layout, dispatcher
        self._link, self._menu, self._peer = link, menu, peer
        self._feedback, self._errors = Feedback(dispatcher, link), 0
        self._shown: dict[int, int] = {}
        """All that was ever written, to be read back."""
        self._written: dict[int, int] = {}
        self._asked: dict[int, int] = {}
        self._last_write: dict[int, int] = {}
        self._began, self._number = 0.0, 0
        self._result: _Result = ("none", 0, 0, 0, "none")

    def read(self, addresses: range) -> list[int] | None:
        """None where there are no such registers."""
        if addresses.stop <= registers.ANSWER.stop:
            status, *guess, reason = self._result
            beat, number = int(time.monotonic()) % 2**16, self._number
            answer = [number, STATUSES.index(status), *guess, REASONS.index(reason), beat, number]
            return answer[addresses.start : addresses.stop]
        return [self._shown.get(at, 0) for at in addresses] if self.may_write(addresses) else None

    def may_write(self, addresses: range) -> bool:
        return addresses[0] in self._layout.writable and addresses[-1] in self._layout.writable

    def write(self, start: int, words: Sequence[int], check_reporter: Check) -> None:
        new, now = dict(enumerate(words, start)), time.monotonic()
        # A register that is written again belongs to the next request, unless that is a retry.
        is_next = new != self._last_write and not new.keys().isdisjoint(self._written)
        if is_next or not self._written or now > self._began + _WRITING_S:
            self._written, self._began = {}, now
        self._written |= new
        self._shown |= new
        self._last_write = new
        if (number := new.get(self._layout.number)) is None:
            return
        written, self._written = self._written, {}
        if number == self._number and written.items() <= self._asked.items():
            return  # a retry, or a PLC that writes its block in every cycle
        try:
            self._result = self._carry_out(number, written, check_reporter)
        except EdgeDecideError as error:
            self._result = "error", 0, 0, 0, error.code if error.code in REASONS else "other"
            self._note(error)
        self._number, self._asked = number, written

    def _carry_out(self, number: int, written: Mapping[int, int], check: Check) -> _Result:
        if number == 0:  # as while a PLC starts
            return "none", 0, 0, 0, "none"
        if number == self._number and self._result[-1] != "half_written":
            cause = f"request {number} came again with other values"
            raise RequestError("number_reused", f"{cause}. Give each request a new number")
        command = written.get(COMMAND, _DECIDE)
        needed = [registers.SOURCE, registers.RIGHT_ANSWER] * (command in (_RECORD, _TELL))
        needed += [registers.TOLD] if command == _TELL else self._layout.needed
        if missing := [at for at in needed if at not in written]:
            cause = f"request {number} did not write register {missing[0]}"
            raise RequestError("half_written", f"{cause}. Write them all, and the number last")
        if command in (_DECIDE, _RESET):
            return self._decide(number, self._request(written), reset=command == _RESET)
        if command not in (_RECORD, _TELL) or written[registers.SOURCE] >= len(registers.SOURCES):
            cause = f"request {number} has an unknown command or source"
            raise RequestError("bad_request", f"{cause}. See `edge-decide registers`")
        self._dispatcher.needed_journal()
        check()
        self._report(command, parse_source(registers.SOURCES[written[registers.SOURCE]]), written)
        return "recorded", 0, 0, 0, "none"

    def _request(self, written: Mapping[int, int]) -> Request:
        layout, dispatcher = self._layout, self._dispatcher
        facts = {x.name: x.read([written[at] for at in x.addresses]) for x in layout.facts}
        words = (written[registers.OPEN + word] for word in range(layout.open_words))
        flags = "".join(f"{word:016b}"[::-1] for word in words)
        situation = parse_situation(facts, may_be_empty=dispatcher.has_camera(self._link))
        request = dispatcher.request(self._link, self._menu, situation, self._peer, flags)
        stream = dispatcher.menu(self._link, self._menu).stream  # among cameras, it names one
        seen = dispatcher.with_picture(self._link, structs.replace(request, stream=stream))
        return structs.replace(request, frames=seen.frames)

    def _decide(self, number: int, request: Request, *, reset: bool) -> _Result:
        dispatcher, link = self._dispatcher, self._link
        model, menu = dispatcher.assigned(link).model, dispatcher.menu(link, self._menu)
        request = menu.without_retired(structs.replace(request, reset=reset))
        [decision], answers = dispatcher.decide_all(link, model, [request]), menu.answers
        if dispatcher.journal:
            held = HeldDecision(request, decision, model.manifest.question, answers, 0)
            self._feedback.hold(str(number), held)
        best, share = answers.index(decision.best) + 1, decision.probabilities[decision.best]
        if decision.reason:
            return "abstained", 0, best, round(1000 * share), decision.reason
        return "choice", best, best, round(1000 * share), "none"

    def _report(self, command: int, source: Source, written: Mapping[int, int]) -> None:
        label = partial(_label, written[registers.RIGHT_ANSWER])
        if command == _TELL:
            told = str(written[registers.TOLD])
            self._feedback.tell(told, source, lambda held: label(held.answers, held.request))
        else:
            answers = self._dispatcher.menu(self._link, self._menu).answers
            request = self._request(written)
            self._feedback.record(request, source, label(answers, request))

    def _note(self, error: EdgeDecideError) -> None:
        """A register has no room for the message."""
        self._dispatcher.refused(self._link, error.code)
        self._errors += 1
        if is_worth_logging(self._errors):
            _log.warning("%s: %s: %s", self._link, error.code, error)


def _label(number: int, answers: Sequence[str], request: Request) -> str | None:
    if number == 0:
        return None
    offered = [each.id for each in request.question.options or ()] or answers
    if number > len(answers) or answers[number - 1] not in offered:
        raise RequestError("bad_request", f"the answer {number} is no open option. Count from 1")
    return answers[number - 1]
