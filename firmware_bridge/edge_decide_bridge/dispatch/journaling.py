"""Turning a dispatcher's decisions and reported answers into lines of the journal."""

from collections.abc import Callable
from contextlib import suppress

from msgspec import structs

from edge_decide import journal
from edge_decide.errors import EdgeDecideError
from edge_decide.journal import Series
from edge_decide.request.decision import Decision
from edge_decide.request.menu import complete
from edge_decide.request.request import Question, Request
from edge_decide_bridge.dispatch.dispatcher import Dispatcher, ReportedAnswer

QUEUED_BYTES = 4 * 1024 * 1024
"""Of decisions that are not written yet, and of answers that are not synced."""
Append = Callable[[Series, bytes], None]
"""It takes the line, or raises."""


def attach(dispatcher: Dispatcher, append: Append, *, keeps_decisions: bool) -> None:
    def keep(record: ReportedAnswer) -> None:
        # Written out whole, so that it can be trained on when that model is gone.
        menu = complete(record.request.question, record.trained)
        question = Question(menu.type, menu.instructions or None, menu.options or None)
        request = structs.replace(record.request, question=question)
        line = journal.line_of(record.link, request, record.decision, record.source, record.answer)
        append("answers", line)

    def witness(link: str, request: Request, decision: Decision) -> None:
        with suppress(EdgeDecideError):  # it is counted, and the decision stands
            append("decisions", journal.line_of(link, request, decision))

    dispatcher.journal = keep
    dispatcher.witness = witness if keeps_decisions else None
