"""A status in Prometheus's text format."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from edge_decide.journal import Source
from edge_decide.request.decision import Reason
from edge_decide_bridge.dispatch.drift import Drift
from edge_decide_bridge.dispatch.stats import BUCKETS_S
from edge_decide_bridge.monitoring.status import JournalStatus, LinkStatus, Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_Samples = Iterable[tuple[Sequence[str], float]]


def exposition(status: Status) -> bytes:
    return generate_latest(_Snapshot(status))


@dataclass
class _Snapshot(Collector):
    status: Status

    def collect(self) -> Iterator[Metric]:
        status = self.status
        yield _metric("info", "The release", [([status.version], 1)], "version")
        yield _single("healthy", "Whether decisions can be made", status.fault is None)
        yield _single("uptime_seconds", "Time since the start", status.uptime_s)
        yield _single("resident_bytes", "Memory in use", status.resident_bytes)
        damaged = sum(model.damage is not None for model in status.models)
        yield _single("damaged_models", "Those for which an earlier one stands in", damaged)
        yield _single("model_switches_total", "Changes of model", status.switches)
        yield _single(
            "refused_switches_total", "Refused models and reloads", status.refused_switches
        )
        yield from _of_links(status.links)
        yield from _of_drift({link.name: link.drift for link in status.links if link.drift})
        if status.journal:
            yield from _of_journal(status.journal)


def _of_links(links: Sequence[LinkStatus]) -> Iterator[Metric]:
    models = (([link.name, link.kind, link.model], 1) for link in links)
    yield _metric("link_info", "Each link's model", models, "link", "kind", "model")
    for name, summary, values in (
        ("link_up", "Whether it is open", [link.failure is None for link in links]),
        ("waiting_requests", "The queue's length", [link.traffic.waiting for link in links]),
        ("decisions_total", "Choices and abstentions", [link.traffic.decisions for link in links]),
    ):
        yield _metric(
            name, summary, zip(([link.name] for link in links), values, strict=True), "link"
        )
    # A series that starts at zero lets a rate see its first event.
    for name, label, known in (
        ("abstentions", "reason", get_args(Reason)),
        ("errors", "code", ("busy", "internal")),
        ("answers", "source", get_args(Source)),
    ):
        counts = (
            ([link.name, key], count)
            for link in links
            for key, count in (dict.fromkeys(known, 0) | getattr(link.traffic, name)).items()
        )
        yield _metric(f"{name}_total", f"{name.capitalize()} by {label}", counts, "link", label)
    events = (
        ([link.name, event], count)
        for link in links
        if link.line
        for event, count in asdict(link.line).items()
    )
    yield _metric("line_events_total", "Frames and faults of a line", events, "link", "event")
    latency = HistogramMetricFamily(
        "edge_decide_decision_seconds", "From joining the queue to the answer", labels=["link"]
    )
    for link in links:
        bounds = [*(str(float(bound)) for bound in BUCKETS_S), "+Inf"]
        buckets = list(zip(bounds, accumulate(link.traffic.buckets), strict=True))
        latency.add_metric([link.name], buckets, link.traffic.seconds)
    yield latency


def _of_drift(drifts: dict[str, Drift]) -> Iterator[Metric]:
    kinds = ("readings", "topics", "precision")
    alarms = (([link, kind], kind in d.alarms) for link, d in drifts.items() for kind in kinds)
    yield _metric("drift_alarm", "Whether it has moved from training", alarms, "link", "kind")
    moved = (([link, x.reading], x.level) for link, d in drifts.items() for x in d.readings)
    yield _metric("drifted_reading", "The level of one that has moved", moved, "link", "reading")
    strange = (([link], drift.strange) for link, drift in drifts.items())
    yield _metric(
        "off_topic_ratio", "Recent requests that were unfamiliar or had no fit", strange, "link"
    )
    precisions = (([link], d.precision) for link, d in drifts.items() if d.precision is not None)
    yield _metric("precision_ratio", "Of the latest choices that were told", precisions, "link")


def _of_journal(journal: JournalStatus) -> Iterator[Metric]:
    yield _single("journal_up", "Whether it can be written", journal.failure is None)
    yield _single("journal_bytes", "Its size on the disk", journal.bytes)
    yield _single("journal_written_total", "Entries on the disk", journal.written)
    yield _single("journal_dropped_total", "Entries refused or rotated out", journal.dropped)
    yield _single("journal_rotated_total", "Entries that went to make room", journal.rotated)
    yield _single("journal_write_errors_total", "Failed writes", journal.write_errors)
    yield _single("journal_late_flushes_total", "Slower than flush_s", journal.late_flushes)


def _single(name: str, summary: str, value: float) -> Metric:
    return _metric(name, summary, [([], value)])


def _metric(name: str, summary: str, samples: _Samples, *labels: str) -> Metric:
    family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = family(f"edge_decide_{name}", summary, labels=labels)
    for values, number in samples:
        metric.add_metric(values, number)
    return metric
