"""`edge-decide status`"""

import sys
import time
from collections.abc import Iterator, Mapping
from datetime import timedelta

import click

from edge_decide.cli import shared
from edge_decide.errors import counted, printable
from edge_decide_bridge.cli.service_address import client_at, socket_option
from edge_decide_bridge.dispatch.drift import Drift
from edge_decide_bridge.dispatch.stats import RECENT
from edge_decide_bridge.monitoring.status import JournalStatus, LastDecision, LinkStatus, Status

_PATIENCE_S = 10.0


@click.command()
@shared.options(socket_option, shared.json_option)
@click.option("--prometheus", is_flag=True, help="Print Prometheus metrics.")
def status(socket: str | None, as_json: bool, prometheus: bool) -> None:
    """Show the running service's model, links, counters and latency."""
    if as_json and prometheus:
        raise click.UsageError("give --json or --prometheus, not both")
    with client_at(socket) as service:
        status = service.status(timeout=_PATIENCE_S)
    if prometheus:
        from edge_decide_bridge.monitoring.metrics import exposition  # slow to load

        sys.stdout.buffer.write(exposition(status))
    elif as_json:
        shared.print_json(status)
    else:
        print(*map(printable, _in_words(status)), sep="\n")


def _in_words(status: Status) -> Iterator[str]:
    uptime, memory = timedelta(seconds=int(status.uptime_s)), status.resident_bytes / 2**20
    yield f"edge-decide {status.version}, pid {status.pid}, up {uptime}, {memory:.0f} MiB"
    if status.fault:
        yield f"CANNOT DECIDE: {status.fault}"
    for model in status.models:
        origin = f"from {model.path}" if model.path else "the stock model"
        yield f"model {model.id}: {model.head} head on {model.backend}, {origin}"
        if model.damage:
            yield f"THIS EARLIER MODEL STANDS IN FOR A DAMAGED ONE: {model.damage}"
    if status.switches or status.refused_switches:
        yield f"switches: {status.switches} made, {status.refused_switches} refused"
    if status.last_refusal:
        yield f"LAST REFUSED: {status.last_refusal}"
    yield from _of_journal(status.journal) if status.journal else ["journal: off"]
    for link in status.links:
        yield ""
        yield f"{link.kind} {link.name}, model {link.model}"
        yield from (f"  {title:<13}{text}" for title, text in _of_link(link).items() if text)


def _of_journal(journal: JournalStatus) -> Iterator[str]:
    yield (
        f"journal: {journal.path}, {journal.bytes / 1e6:.1f} of {journal.max_bytes / 1e6:g} MB; "
        f"{journal.written} entries written, {journal.dropped} dropped "
        f"({journal.rotated} of them to make room), "
        f"{counted(journal.write_errors, 'write error')}, {journal.late_flushes} flushed late"
    )
    if journal.failure:
        yield f"JOURNAL STOPPED: {journal.failure}"
        yield f"  {journal.waiting} decisions wait for it, and a restart now would lose them"


def _of_link(link: LinkStatus) -> dict[str, object]:
    traffic = link.traffic
    percentiles = ", ".join(f"{name} {ms:.2f}" for name, ms in traffic.latency_ms.items())
    return {
        "DOWN": link.failure,
        "decisions": str(traffic.decisions),
        "last": link.last and _of_decision(link.last),
        "abstentions": _counts(traffic.abstentions),
        "errors": _counts(traffic.errors),
        "answers": _counts(traffic.answers),
        "waiting": traffic.waiting,
        "latency ms": percentiles and f"{percentiles} (last {min(traffic.decisions, RECENT)})",
        "line": link.line,
        **(_of_drift(link.drift) if link.drift else {}),
    }


def _of_decision(last: LastDecision) -> str:
    verdict = f"abstained, {last.reason}" if last.reason else f"{last.best}, {last.probability:.1%}"
    return f"{verdict}, {time.time() - last.time:.1f} s ago"


def _of_drift(drift: Drift) -> dict[str, object]:
    moved = (
        f"{x.reading} {x.level:g} (trained on {x.low:g} to {x.high:g})" for x in drift.readings
    )
    words = f", often with {', '.join(drift.topics)}" * bool(drift.topics)
    return {
        "precision": drift.told and f"{drift.precision:.1%} of the last {drift.told} told choices",
        "DRIFT": ", ".join(drift.alarms),
        "moved": "; ".join(moved),
        "off topic": "topics" in drift.alarms and f"{drift.strange:.0%} of recent requests{words}",
    }


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))
