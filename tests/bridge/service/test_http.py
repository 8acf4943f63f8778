import gzip
import json
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_decide import RequestError, limits
from edge_decide_bridge import SocketClient
from edge_decide_bridge.links.http import system_one
from edge_decide_bridge.links.http.guard import zstd
from edge_decide_bridge.links.http.server import CONNECTIONS
from long_runs.endurance import children_of
from operating import call, command, entries, http_port, until
from support import BELT, JOBS, await_log, run, service

TOKEN = "a-token-for-the-tests"
JOB = {"type": "choice", "criteria": dict.fromkeys(JOBS)}
BODY = {"model": "jev-latest", "state": BELT, "questions": {"job": JOB}}
ASKED = {"situation": BELT, "options": JOBS, "id": 3}


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    folder = tmp_path_factory.mktemp("journal")
    with service("--http", 0, "--tcp", 0, "--journal", folder) as process:
        yield SimpleNamespace(port=http_port(process), journal=folder, pid=process.pid)


def answers(web, state, **questions):
    return call(web.port, "/v1/systemone", {"state": state, "questions": questions}).json["answers"]


def test_the_official_sdk_works_also_with_a_compressed_body(web, default):
    from typesafe_sdk import Choice, Noul, Score, TypeSafeClient

    questions = {
        "job": Choice(instructions="Pick the job.", criteria=dict.fromkeys(JOBS)),
        "belt": Noul(instructions="Is the belt squealing?"),
        "noise": Score(instructions="How loud?", criteria=["silent", {"label": "squealing"}]),
    }
    url = f"http://127.0.0.1:{web.port}"
    with TypeSafeClient(api_key="any", base_url=url, compression="zstd", timeout=60) as client:
        short, long = (client.system_one(state, questions) for state in (BELT, f"{BELT}. " * 50))
        assert "jev-latest" in [model.name for model in client.models.list().models]
    expected = default.decide(BELT, JOBS, "Pick the job.")
    assert short.choices["job"].probabilities == expected.probabilities
    assert short.choices["job"].confidence == pytest.approx(
        (expected.probabilities[JOBS[0]] - 0.25) / 0.75
    )
    assert (short.model, short.nouls["belt"].noul > 0.9) == (default.model.id, True)
    assert (long.choices["job"].choice, long.usage.input_tokens > 250) == (JOBS[0], True)


def test_jevcompat_passes_every_must_with_a_token_and_without(web, tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\r\n")
    passed = set()
    with service("--http", 0, "--token-file", tmp_path / "token") as process:
        for port, flags in ((web.port, []), (http_port(process), ["--key", TOKEN])):
            words = [
                Path(sys.executable).with_name("jevcompat"),
                "test",
                f"http://127.0.0.1:{port}",
            ]
            said = subprocess.run([*words, *flags], capture_output=True, text=True).stdout
            results = [
                line.split()[:3]
                for line in said.splitlines()
                if " MUST " in line or " SHOULD " in line
            ]
            assert [name for mark, _, name in results if mark == "✗"] == ["confidence.formula"]
            passed |= {name for mark, level, name in results if (mark, level) == ("✓", "MUST")}
        port = http_port(process)
        assert [call(port, path).status for path in ("/health", "/metrics")] == [200, 401]
        bearer = {"authorization": f"Bearer {TOKEN}"}
        assert call(port, "/metrics", host="192.0.2.7:80", **bearer).status == 200
        assert call(port, "/metrics", host="other.example", **bearer).status == 403
        assert call(port, "/metrics", authorization="Bearer \xe9").status == 401
        (tmp_path / "token").write_text(TOKEN.upper())
        process.send_signal(signal.SIGHUP)
        await_log(process, "and not the token. Restart")
    assert len(passed) == 33


def test_an_abstention_cannot_pass_for_a_firm_answer(web):
    levels = {"type": "score", "criteria": ["low", "low", "high"]}
    found = answers(
        web, {"amps": None}, job=JOB, on={"type": "noul", "instructions": "On?"}, n=levels
    )
    assert {answer["x_reason"] for answer in found.values()} == {"bad_reading"}
    assert (found["job"]["confidence"], found["n"]["confidence"], found["on"]["noul"]) == (
        0,
        0,
        0.5,
    )
    assert found["job"]["choice"] in JOBS
    lone = answers(web, "a lovely painting", q={"type": "choice", "criteria": {"drain it": None}})
    assert (lone["q"]["confidence"], lone["q"]["x_reason"]) == (0, "no_fit")


def test_structured_text_is_flattened(default):
    choice = {
        "type": "choice",
        "instructions": ["Route it."],
        "criteria": {"B": {"owns": ["a", "b"]}},
    }
    noul = {"type": "noul", "instructions": {"task": "Hot?"}, "criteria": {"false": ["cold"]}}
    body = {"state": BELT, "questions": {"c": choice, "n": noul}}
    first, second = (each.request.question for each in system_one.parse(body, default.model))
    assert (first.instructions, first.options[0].description) == ("Route it.", "owns: a; owns: b")
    assert second.instructions == "task: Hot? No means: cold"


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.sampled_from(["", "a", "b", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["true", "false", "a", ""]), inner)
    ),
    max_leaves=6,
)


@given(st.sampled_from(["choice", "score", "noul"]) | JSON, JSON, JSON)
def test_any_question_is_answered_or_refused(default, kind, instructions, criteria):
    question = {"type": kind, "instructions": instructions, "criteria": criteria}
    with suppress(RequestError):
        [asked] = system_one.parse({"state": BELT, "questions": {"q": question}}, default.model)
        reply = system_one.reply([asked], [default.model.decide(asked.request)], default.model)
        assert json.loads(msgspec.json.encode(reply))["answers"]["q"]["type"] == kind


def test_our_own_contract_with_tell_and_record(web, default):
    decision = call(web.port, "/v1/decide", ASKED).json
    told = {"tell": decision.pop("ticket"), "answer": JOBS[1], "source": "operator"}
    assert decision == json.loads(msgspec.json.encode(default.decide(**ASKED)))
    assert [call(web.port, "/v1/tell", told).status for _ in range(2)] == [200, 409]
    recorded = {"record": ASKED, "answer": None, "source": "rule", "id": 4}
    assert call(web.port, "/v1/record", recorded).json == {"id": 4, "ok": True}
    hosted = told | {"tell": answers(web, BELT, job=JOB)["job"]["x_ticket"]}
    assert call(web.port, "/v1/tell", hosted).status == 200
    until(lambda: any(web.journal.glob("answers-*")) and len(entries(web.journal, "answers")) == 3)
    refused = call(web.port, "/v1/decide", ASKED | {"options": []})
    assert (refused.status, refused.json["id"], refused.json["error"]["code"]) == (
        422,
        3,
        "no_options",
    )
    assert call(web.port, "/v1/decide", {"service": "status"}).status == 422
    assert 'errors_total{code="no_options"' in call(web.port, "/metrics").text


PLAIN = json.dumps(BODY).encode()
HUGE = b" " * limits.REQUEST_BYTES + PLAIN
GUARDS = {
    "its own origin": (200, PLAIN, {"host": "LocalHost:1", "origin": "http://localhost:1"}),
    "IPv6": (200, PLAIN, {"host": "[::1]:80"}),
    "a rebound name": (403, PLAIN, {"host": "other.example"}),
    "a name that looks local": (403, PLAIN, {"host": "127.0.0.1.other.example"}),
    "a web page": (403, PLAIN, {"origin": "http://other.example"}),
    "a sandboxed page": (403, PLAIN, {"origin": "null"}),
    "gzip": (200, gzip.compress(PLAIN), {"content_encoding": "GZIP"}),
    "declared huge": (413, b"", {"content_length": str(10**12)}),
    "huge in chunks": (413, [HUGE], {}),
    "a zstd bomb": (413, zstd.compress(HUGE * 100), {"content_encoding": "zstd"}),
    "a gzip bomb": (413, gzip.compress(HUGE), {"content_encoding": "gzip"}),
    "cut short": (422, zstd.compress(PLAIN)[:-3], {"content_encoding": "zstd"}),
    "two frames": (422, zstd.compress(PLAIN) * 2, {"content_encoding": "zstd"}),
    "brotli": (415, PLAIN, {"content_encoding": "br"}),
    "pictures": (415, PLAIN, {"content_type": "multipart/form-data; boundary=x"}),
    "another of our models": (404, BODY | {"model": "0123456789ab"}, {}),
    "too many questions": (422, BODY | {"questions": dict.fromkeys(range(65), JOB)}, {}),
    "half a character": (422, BODY | {"questions": {"\ud800": JOB}}, {}),
    "too deep": (422, b"[" * 100_000, {}),
    "GET": (405, None, {}),
}


@pytest.mark.parametrize("case", GUARDS)
def test_guards(web, case):
    status, body, headers = GUARDS[case]
    reply = call(
        web.port, "/v1/systemone", iter(body) if isinstance(body, list) else body, **headers
    )
    assert (reply.status, "detail" in reply.json) == (status, status != 200)
    assert reply.headers["x-typesafe-request-id"]


def test_beyond_loopback_it_needs_a_good_token(tmp_path):
    (tmp_path / "short").write_text("secret")
    for flags, cause in [
        (["0.0.0.0:0"], "needs a token"),
        (["[::]:0"], "needs a token"),
        ([0, "--token-file", tmp_path / "short"], "is not 16 to"),
        ([0, "--token-file", tmp_path / "none"], "cannot read the secret"),
    ]:
        assert cause in run("serve", "--http", *flags).stderr


def test_a_probe_that_waits_for_the_start_gets_its_answer(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def probe():
        with suppress(ConnectionRefusedError):
            return call(port, "/metrics").status

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(until, probe)
        with service("--http", port, "--journal", tmp_path):
            assert first.result() == 200


def test_unfinished_uploads_take_no_place_in_the_queue(web):
    with ExitStack() as stack:
        for _ in range(100):
            slow = stack.enter_context(socket.create_connection(("127.0.0.1", web.port)))
            slow.sendall(
                b"POST /v1/decide HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n"
            )
        assert call(web.port, "/v1/decide", ASKED).status == 200


def test_silent_peers_cannot_lock_others_out(web):
    with ExitStack() as stack:
        peers = [
            stack.enter_context(socket.create_connection(("127.0.0.1", web.port), 60))
            for _ in range(CONNECTIONS + 10)
        ]
        assert call(web.port, "/v1/decide", ASKED).status == 200
        assert peers[0].recv(1) == b""


def test_beside_a_line_it_has_the_lowest_priority_and_leaves_a_core_free(web):
    [child] = children_of(web.pid)
    cores = len(os.sched_getaffinity(web.pid))
    for thread in (int(task.name) for task in Path(f"/proc/{child}/task").iterdir()):
        assert os.getpriority(os.PRIO_PROCESS, thread) == 19
        assert len(os.sched_getaffinity(thread)) == max(cores - 1, 1)
    assert os.getpriority(os.PRIO_PROCESS, web.pid) == os.getpriority(os.PRIO_PROCESS, 0)


def test_its_process_holds_neither_a_model_nor_numpy(web):
    assert call(web.port, "/v1/decide", ASKED).status == 200
    [child] = children_of(web.pid)
    assert not re.search("numpy|onnx", Path(f"/proc/{child}/maps").read_text())


def test_overload_gets_busy_and_its_process_is_kept_alive_and_no_longer(short_path):
    (short_path / "c").write_text("version = 1\nworkers = 1\nmax_wait_ms = 0\n[http]\naddress = 0")
    with (
        service("--config", short_path / "c", "--socket", short_path / "s") as process,
        SocketClient(short_path / "s") as client,
        ThreadPoolExecutor(4) as pool,
    ):
        port = http_port(process)
        slow = [ASKED | {"situation": f"{n} {'all is well ' * 2000}"} for n in range(4)]
        replies = list(pool.map(lambda body: call(port, "/v1/decide", body), slow))
        assert {(r.status, r.headers["retry-after"]) for r in replies} == {(200, None), (503, "1")}
        assert "busy" in command("status", "--socket", short_path / "s").stdout

        os.kill(int(children_of(process.pid)[0]), signal.SIGKILL)
        assert client.decide(BELT, JOBS).choice == JOBS[0]
        await_log(process, "answers again")
        assert call(port, "/v1/decide", ASKED).json["choice"] == JOBS[0]
        process.kill()
        process.stderr.read()  # which ends only when the HTTP process has too
