"""A candidate that follows the journal, so that it meets live requests and delays none."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from edge_decide import journal
from edge_decide.errors import RequestError
from edge_decide.journal import Line
from edge_decide.model import Model
from edge_decide.streams import Streams
from edge_decide_models.review.site import Site
from edge_decide_models.review.views import entry_view

_POLL_S = 0.5
_MOST_BEHIND = 2000


def shadow(site: Site, model: Model) -> Iterator[dict[str, Any]]:
    """For ever: the counts so far, and any decision that the model would have made otherwise."""
    streams = defaultdict[str, Streams](Streams)
    counts = {"seen": 0, "differ": 0, "missed": 0}
    last = next(_whole_lines(site), None)
    yield counts | {"change": None}
    while True:
        time.sleep(_POLL_S)
        new: list[Line] = []
        for line in takewhile(lambda each: not last or each[:2] != last[:2], _whole_lines(site)):  # noqa: B023
            if len(new) < _MOST_BEHIND:
                new.append(line)
            else:
                counts["missed"] += 1
        last = new[0] if new else last
        for line in reversed(new):
            entry, after = line.entry, None
            if not (entry and entry.decision and site.link in (None, entry.link)):
                continue
            with suppress(RequestError):
                after = streams[entry.link].decide(model, entry.as_asked()).choice
            counts["seen"] += 1
            counts["differ"] += (differs := after != entry.decision.choice)
            view = entry_view(journal.entry_id(line.text), entry)
            change = view | {"before": entry.decision.choice, "after": after}
            if differs or line is last:
                yield counts | {"change": change if differs else None}


def _whole_lines(site: Site) -> Iterator[Line]:
    """The service may be halfway through writing the newest."""
    lines = journal.newest_first(site.journal, "decisions")
    return (line for at, line in enumerate(lines) if at or line.entry)
