import json
import math
import os
import signal
import socket
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from edge_decide import LinkError, RequestError
from edge_decide_bridge import SerialClient, SocketClient
from edge_decide_bridge.links.listener import CONNECTIONS
from edge_decide_bridge.links.socket import SocketLink
from edge_decide_bridge.protocol.messages import Answer
from support import BELT, JOBS, ROOT, Terminal, await_log, cable, run, service

REQUESTS = [
    {"situation": BELT, "options": JOBS, "id": 3},
    {"situation": "a|b*c <d>\\e\n[SEP] 油", "options": ["x|y", ">1 HELLO*0\n"]},
    {"situation": {"amps": math.nan}, "options": [{"id": "R", "text": "right"}], "stream": "s"},
    {"situation": "hot", "options": ["cold", "warm"], "type": "score", "min_confidence": 0.1},
    {"situation": "hot", "type": "yesno", "instructions": "Is it hot?"},
    {"situation": "all is well " * 400, "options": [f"bin {n}" for n in range(300)]},
]


def connected(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(path))
    return connection


def test_two_ports_and_a_socket_at_once_answer_as_the_decider_does(default, socket_path):
    with ExitStack() as stack:
        (host1, port1), (host2, port2) = (stack.enter_context(cable()) for _ in range(2))
        stack.enter_context(service("--serial", port1, "--serial", port2, "--socket", socket_path))

        def converse(client):
            with client:
                with pytest.raises(RequestError) as refused:
                    client.decide(BELT, ["a", "a"], timeout=60)
                assert refused.value.code == "duplicate_id"
                return [client.decide(**request, timeout=math.inf) for request in REQUESTS]

        clients = [SerialClient(host1), SerialClient(host2), SocketClient(socket_path)]
        with ThreadPoolExecutor() as pool:
            answers = list(pool.map(converse, clients))
    assert answers == [[default.decide(**request) for request in REQUESTS]] * 3


def test_hello_and_ask(default):
    with cable() as (host, port), service("--serial", port), SerialClient(host) as client:
        greeting = client.hello()
        assert (greeting.version, greeting.model, greeting.options) == (1, default.model.id, 4096)
        assert client.ask(BELT, JOBS[::-1]) == Answer(3, 3, 1.0, None)
        assert client.ask("a lovely painting", ["drain it"]) == Answer(None, 0, 1.0, "no_fit")
        with pytest.raises(RequestError, match="no options"):
            client.ask(BELT, [])


def test_the_serial_client_rides_out_damage_noise_echo_and_a_stale_reply():
    requests, replies = [], []

    def damage_the_first(data):
        requests.append(data)
        return data.replace(b"HELLO", b"HALLO") if len(requests) == 1 else data

    def clutter(data):
        replies.append(data)
        return b"\xff\x00boot" + requests[-1] + b"".join(replies)

    with cable(damage_the_first, clutter) as (host, port), service("--serial", port):
        for situation, expected in [(BELT, 0), ("the oil is low", 1)]:
            with SerialClient(host, timeout=3) as client:
                client._host._id = 0  # a host that was reset uses the same id again
                assert client.ask(situation, JOBS).choice == expected
    assert requests[0] == requests[1]


def test_a_silent_line_times_out():
    with Terminal() as line, SerialClient(line.name) as client, pytest.raises(LinkError) as caught:
        client.decide(BELT, JOBS, timeout=0.1)
    assert caught.value.code == "timeout"


def test_a_line_that_never_falls_quiet_is_still_retried():
    with Terminal() as line, SerialClient(line.name) as client, ThreadPoolExecutor() as pool:
        pending = pool.submit(client.hello, timeout=3)
        while not pending.done():
            line.write(b"tick\n")
            time.sleep(0.05)
        assert line.read_line() == line.read_line()


def test_a_stop_does_not_wait_for_a_huge_request(socket_path):
    huge = {"situation": BELT, "options": [f"{n} {'a ' * 240}" for n in range(1000)]}
    with service("--socket", socket_path) as process, connected(socket_path) as connection:
        connection.sendall(json.dumps(huge).encode() + b"\n")
        process.terminate()
        await_log(process, "unanswered")
        assert process.wait() == 0
    assert not socket_path.exists()


def test_a_late_socket_reply_is_not_taken_for_the_next(socket_path):
    with service("--socket", socket_path) as process, SocketClient(socket_path) as client:
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        try:
            with pytest.raises(LinkError, match="in time"):
                client.decide(BELT, JOBS, timeout=0.1)
        finally:
            process.send_signal(signal.SIGCONT)
        assert client.decide("the oil is low", JOBS).choice == JOBS[1]


def test_the_socket_outlives_bad_lines_and_rude_peers(socket_path):
    request = json.dumps(REQUESTS[0]).encode() + b"\n"
    with service("--socket", socket_path), connected(socket_path) as deaf:
        deaf.sendall(b"x\n" * 20_000)
        with connected(socket_path) as vanishing:
            vanishing.sendall(request + b'{"situ')
        with connected(socket_path) as connection, connection.makefile("rb") as replies:
            connection.sendall(b"{oops\n\xff\n" + b"x" * 2**21 + b"\n" + request)
            found = [json.loads(replies.readline()) for _ in range(4)]
    outcomes = [reply.get("choice") or reply["error"]["code"] for reply in found]
    assert outcomes == ["bad_json", "bad_encoding", "too_long", JOBS[0]]


def test_one_connection_too_many_is_told_so(socket_path):
    with service("--socket", socket_path), ExitStack() as stack:
        for _ in range(CONNECTIONS):
            stack.enter_context(connected(socket_path))
        with pytest.raises(LinkError) as caught:
            SocketClient(socket_path).decide(BELT, JOBS)
    assert caught.value.code == "busy"


def test_the_socket_is_private_not_stolen_taken_over_after_a_kill_and_removed(socket_path):
    with SocketClient(socket_path) as client:
        with service("--socket", socket_path) as first:
            assert stat.S_IMODE(socket_path.stat().st_mode) == 0o660
            assert "socket_busy" in run("serve", "--socket", socket_path).stderr
            assert client.decide(BELT, JOBS).choice == JOBS[0]
            first.kill()
        with service("--socket", socket_path) as second:
            assert client.decide(BELT, JOBS).choice == JOBS[0]
        assert second.returncode == 0
        assert not socket_path.exists()
        with pytest.raises(LinkError, match="serve --socket"):
            client.decide(BELT, JOBS)


def test_closing_a_link_again_leaves_its_successors_socket(socket_path):
    first = SocketLink(str(socket_path))
    first.close()
    successor = SocketLink(str(socket_path))
    first.close()
    assert socket_path.is_socket()
    successor.close()
    assert not socket_path.exists()


def test_a_file_in_the_sockets_place_is_left_alone(socket_path):
    socket_path.write_text("mine")
    assert "not a socket" in run("serve", "--socket", socket_path).stderr
    assert socket_path.read_text() == "mine"


def test_the_demo():
    demo = ROOT / "examples/simulated_machine.py"
    printed = subprocess.check_output([sys.executable, demo], text=True)
    assert "the machine does: tension the belt" in printed
    assert "the machine does: nothing" in printed
