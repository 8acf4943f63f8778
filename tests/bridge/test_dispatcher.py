import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from edge_decide import EdgeDecideError
from edge_decide.request import parse_request
from edge_decide_bridge.dispatcher import Dispatcher
from support import BELT, JOBS


def count_steps(request, state):
    """A model with memory: its decision is how many steps its stream has taken."""
    if request.situation.text == "crash":
        raise ZeroDivisionError
    steps = (state or 0) + 1
    return SimpleNamespace(steps=steps, reason=None), steps


def test_state_is_kept_by_link_and_stream_and_only_on_success():
    dispatcher = Dispatcher(SimpleNamespace(id="counter", step=count_steps))

    def ask(link, stream, situation="go"):
        request = parse_request({"situation": situation, "stream": stream})
        return dispatcher.decide(link, request).steps

    assert [ask("a", "s"), ask("a", "s"), ask("a", "t"), ask("b", "s")] == [1, 2, 1, 1]
    assert [ask("a", None), ask("a", None)] == [1, 1]
    with pytest.raises(EdgeDecideError) as caught:
        ask("a", "s", "crash")
    assert caught.value.code == "internal"
    assert ask("a", "s") == 3


def test_a_request_is_answered_while_another_is_inside_the_encoder(default, monkeypatch):
    inside, release = threading.Event(), threading.Event()
    encode = default.model.encoder.encode

    def stalling(tokens, token_type):
        if len(tokens) > 50:
            inside.set()
            release.wait()
        return encode(tokens, token_type)

    monkeypatch.setattr(default.model.encoder, "encode", stalling)
    dispatcher = Dispatcher(default.model)
    slow, quick = (
        parse_request({"situation": text, "options": JOBS}) for text in ("wait " * 60, f"{BELT}!!")
    )
    with ThreadPoolExecutor(2) as pool:
        pool.submit(dispatcher.decide, "a", slow)
        try:
            assert inside.wait(60)
            assert pool.submit(dispatcher.decide, "b", quick).result(60).choice == JOBS[0]
        finally:
            release.set()
