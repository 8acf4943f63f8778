"""What a JSON document means on the socket and on HTTP: decide, tell or record."""

import itertools
import secrets
import threading
from collections.abc import Sequence

from msgspec import Struct, structs

from edge_decide.errors import RequestError, quoted, suggestion
from edge_decide.journal import Source, parse_source
from edge_decide.model import Model
from edge_decide.request.decision import Decision
from edge_decide.request.menu import Menu, complete
from edge_decide.request.request import Request, RequestId, parse_id, parse_request
from edge_decide.request.values import checked_fields, checked_text, parse_label
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.dispatch.feedback import Feedback, HeldDecision

_NEEDED = {
    "answer": "an option's id, or null if no option was right",
    "source": "rule, operator or model",
}


class Kept(Struct, frozen=True):
    """The reply to tell and record."""

    id: RequestId
    ok: bool


class JsonHandler:
    """One for each link, so a ticket is good on any of its connections. Thread-safe."""

    def __init__(self, dispatcher: Dispatcher, link: str) -> None:
        self._dispatcher = dispatcher
        self._link = link
        self._feedback = Feedback(dispatcher, link)
        self._lock = threading.Lock()
        self._run, self._numbers = secrets.token_hex(6), itertools.count(1)

    @property
    def model(self) -> Model:
        return self._dispatcher.assigned(self._link).model

    def answer(self, document: object, sent_bytes: int) -> Decision | Kept:
        if isinstance(document, dict) and "tell" in document:
            return self._tell(document)
        if isinstance(document, dict) and "record" in document:
            return self._record(document)
        return self.decide(self.model, [self._request(document)], sent_bytes)[0]

    def decide(self, model: Model, requests: Sequence[Request], sent_bytes: int) -> list[Decision]:
        decisions = self._dispatcher.decide_all(self._link, model, requests)
        if self._dispatcher.journal is None:
            return decisions
        trained, share = model.manifest.question, sent_bytes // len(requests)
        ticketed = []
        with self._lock:
            for request, decision in zip(requests, decisions, strict=True):
                # A ticket from before a restart must name nothing.
                ticket = f"{self._run}-{next(self._numbers)}"
                held = HeldDecision(request, decision, trained, [*decision.probabilities], share)
                self._feedback.hold(ticket, held)
                ticketed.append(structs.replace(decision, ticket=ticket))
        return ticketed

    def _request(self, document: object) -> Request:
        request = parse_request(document, may_be_empty=self._dispatcher.has_camera(self._link))
        return self._dispatcher.with_picture(self._link, request)

    def _tell(self, document: dict[str, object]) -> Kept:
        source, kept = self._report(document, "tell")

        def pick(held: HeldDecision) -> str | None:
            return _open_option(document["answer"], complete(held.request.question, held.trained))

        with self._lock:
            self._feedback.tell(checked_text(document["tell"], "the ticket"), source, pick)
        return kept

    def _record(self, document: dict[str, object]) -> Kept:
        source, kept = self._report(document, "record")
        request = self._request(document["record"])
        menu = complete(request.question, self.model.manifest.question)
        self._feedback.record(request, source, _open_option(document["answer"], menu))
        return kept

    def _report(self, document: dict[str, object], verb: str) -> tuple[Source, Kept]:
        self._dispatcher.needed_journal()
        checked_fields(document, f"a {verb}", (verb, "answer", "source", "id"))
        for name, advice in _NEEDED.items():
            if name not in document:
                raise RequestError("bad_request", f'a {verb} needs "{name}". Give {advice}')
        return parse_source(document["source"]), Kept(parse_id(document.get("id")), True)


def _open_option(answer: object, menu: Menu) -> str | None:
    if (label := parse_label(answer, '"answer"')) is None:
        return None
    if len(matches := menu.answers_named(label)) != 1:
        advice = suggestion(label, menu.answers)
        raise RequestError("bad_request", f"the answer {quoted(label)} is no open option; {advice}")
    return matches[0]
