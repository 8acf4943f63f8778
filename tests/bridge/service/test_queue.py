import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from edge_decide import LinkError
from edge_decide.request.request import parse_request
from edge_decide_bridge.dispatch import queue as gate
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.dispatch.queue import Queueing, RequestQueue
from edge_decide_bridge.dispatch.stats import RECENT, Stats
from edge_decide_bridge.monitoring.health import Health
from operating import until

PATIENT = Queueing(workers=1, max_wait_ms=600_000)
CHOICE = SimpleNamespace(reason=None, model="m")


def enter(queue, entered=None, name=None):
    with queue:
        if entered is not None:
            entered.append(name)


def test_it_serves_in_order_and_refuses_one_too_many_without_waiting():
    queue, entered = RequestQueue(PATIENT), []
    with ThreadPoolExecutor(gate.WAITING) as pool, queue:
        for number in range(gate.WAITING):
            pool.submit(enter, queue, entered, number)
            until(lambda: queue.waiting == number + 1)  # noqa: B023
        with pytest.raises(LinkError, match="Retry") as refused:
            enter(queue)
    assert (refused.value.code, entered) == ("busy", list(range(gate.WAITING)))


def test_a_queue_that_is_behind_refuses_without_waiting(monkeypatch):
    queue, clock = RequestQueue(PATIENT), SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(gate, "time", clock)
    with ThreadPoolExecutor(1) as pool, queue:
        pool.submit(enter, queue)
        until(lambda: queue.waiting)
        clock.monotonic = lambda: 301
        with pytest.raises(LinkError):
            enter(queue)


def test_one_that_gives_up_leaves_no_place_taken():
    queue, entered = RequestQueue(Queueing(workers=1, max_wait_ms=1)), []
    with queue, pytest.raises(LinkError):
        enter(queue)
    enter(queue, entered, "next")
    assert (entered, queue.waiting, queue.working) == (["next"], 0, {})


def test_a_stuck_link_is_busy_and_unhealthy_while_another_answers():
    release = threading.Event()

    def step(request, state):
        while request.situation.text == "spin" and not release.is_set():
            pass
        if request.situation.text == "block":
            release.wait()
        return CHOICE, None

    dispatcher = Dispatcher(SimpleNamespace(id="m", step=step), queueing=Queueing(1, 1))
    health = Health(dispatcher)

    def ask(link, text):
        return dispatcher.decide(link, parse_request({"situation": text}))

    with ThreadPoolExecutor(2) as pool:
        try:
            pool.submit(ask, "long", "spin")
            until(dispatcher.at_work)
            assert health.fault([]) is None
            until(lambda: health.fault([]) is None)
            pool.submit(ask, "stuck", "block")
            assert until(lambda: "stuck: a request" in (health.fault([]) or ""))
            with pytest.raises(LinkError, match="Retry"):
                ask("stuck", "go")
            assert ask("other", "go") is CHOICE
        finally:
            release.set()
    assert health.fault([]) is None


def test_percentiles_are_of_the_recent_decisions_and_buckets_of_all():
    tally = Stats()
    for seconds in [60] * 10 + [0.001] * (RECENT - 50) + [0.004] * 49 + [0.2]:
        tally.decided(CHOICE, seconds)
    traffic = tally.traffic()
    assert traffic.latency_ms == {"p50": 1, "p90": 1, "p99": 4, "p99.9": 4, "max": 200}
    assert [count for count in traffic.buckets if count] == [RECENT - 50, 49, 1, 10]
