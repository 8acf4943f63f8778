"""Refusing a model that has lost an option, or is clearly worse than the one in place."""

import math
import os
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from edge_decide import journal, labels
from edge_decide.bundles import loader
from edge_decide.bundles.bundle import Bundle
from edge_decide.errors import ModelError, RequestError, counted, quoted
from edge_decide.journal import Entry
from edge_decide.model import Model
from edge_decide.request.request import parse_request

_MOST_ROWS = 1000
_LEAST_LOSS = 0.02
_ADVICE = "Train it on the earlier data too, as `edge-decide review` does, or add --force"


def check_options(old: Bundle, new: Bundle) -> None:
    before, after = (each.manifest.question for each in (old, new))
    if before and (lost := [x for x in before.answers if not (after and after.answers_named(x))]):
        cause = f"model {new.id} was not trained on {quoted(lost)}, as model {old.id} was"
        raise ModelError("worse_model", f"{cause}. {_ADVICE}")


def check_answers(
    old: Bundle,
    new: Bundle,
    folder: Path,
    other_links: Collection[str],
    note: Callable[[str], None],
) -> None:
    """On the journal's latest labelled rows. `other_links` have another model."""
    if not os.path.lexists(folder) or any(
        x.manifest.has_memory and not x.manifest.history for x in (old, new)
    ):
        return
    if os.access(folder, os.R_OK) and not journal.has_files(folder):
        return
    taught = (entry for _, entry in labels.with_labels(folder, note) if entry.source != "model")
    rows = deque((entry for entry in taught if entry.link not in other_links), _MOST_ROWS)
    if not rows:
        return
    before, after = (_marks(Model(loader.load_anywhere(each)), rows) for each in (old, new))
    for kind, verb in enumerate(("ranks the right option first", "chooses rightly")):
        pairs = [(a[kind], b[kind]) for a, b in zip(before, after, strict=True)]
        lost, won = pairs.count((True, False)), pairs.count((False, True))
        if lost - won > max(2 * math.sqrt(lost + won), _LEAST_LOSS * len(rows)):
            was, now = (sum(column) / len(rows) for column in zip(*pairs, strict=True))
            raise ModelError(
                "worse_model",
                f"on {counted(len(rows), 'labelled row')} of {folder}, model {new.id} {verb} in "
                f"{now:.0%}, and model {old.id} in {was:.0%}. {_ADVICE}",
            )


def _marks(model: Model, rows: Collection[Entry]) -> list[tuple[bool, bool]]:
    """Whether its `best` is right, and whether its `choice` is."""
    marks = []
    for entry in rows:
        mark = False, False
        with suppress(RequestError):
            decision = model.decide(parse_request(entry.request))
            is_right = decision.choice == entry.answer
            mark = is_right or decision.best == entry.answer, is_right
        marks.append(mark)
    return marks
