"""MQTT, against mosquitto and its own clients."""

import json
import subprocess
import time

import pytest

from edge_decide_bench.latency.targets.plant import mosquitto
from edge_decide_bridge import SocketClient
from operating import entries, until
from plant import FACTS, Subscriber, configured, free_port, robot
from simulators import GATES, belt
from support import run, service

REPLY, STATUS = "edge-decide/reply", "edge-decide/status"


@pytest.fixture
def broker(tool, short_path):
    tool("mosquitto")
    with mosquitto(short_path) as address:
        yield address


def served(folder, broker, keys="", model=None):
    return service(
        *configured(folder, model or robot().folder, f'[[mqtt]]\nbroker = "{broker}"\n{keys}')
    )


def link_in(folder):
    with SocketClient(folder / "socket") as client:
        return client.status().links[1]


def test_every_test_row_gets_the_decision_of_python_on_its_response_topic(broker, short_path):
    with served(short_path, broker), Subscriber(broker, "mine") as machine:
        for number, (situation, decision) in enumerate(robot().cases):
            named = {"ResponseTopic": "mine", "CorrelationData": b"%d" % number}
            machine.send("edge-decide/request", {"situation": situation}, **named)
            reply = json.loads((message := machine.next()).payload)
            assert message.properties.CorrelationData == b"%d" % number
            assert (reply["choice"], reply["probabilities"]) == (
                decision.choice,
                decision.probabilities,
            )


def test_with_tls_and_a_password_it_answers_mosquittos_own_client(tool, short_path):
    short_path.chmod(0o755)
    key, certificate, users = (short_path / name for name in ("key.pem", "ca.pem", "users"))
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate
    subprocess.run([tool("openssl"), *new.split(), *files], check=True, capture_output=True)
    subprocess.run([tool("mosquitto_passwd"), "-b", "-c", users, "pi", "hunter2"], check=True)
    for path in (key, users):
        path.chmod(0o644)
    situation, decision = robot().cases[0]
    with mosquitto(
        short_path, f"certfile {certificate}\nkeyfile {key}\npassword_file {users}"
    ) as broker:
        login = 'username = "pi"\npassword_file = "password"\n'
        for password, keys, words in [
            ("wrong", 'ca_file = "ca.pem"', "Not authorized"),
            ("hunter2", "tls = true", "certificate that fails"),
            ("hunter2", 'ca_file = "ca.pem"', None),
        ]:
            (short_path / "password").write_text(f"{password}\n")
            with served(short_path, broker, login + keys) as process:
                assert words in process.log if words else not link_in(short_path).failure
                assert password not in process.log
                if not words:
                    asking = f"-h 127.0.0.1 -p {broker[10:]} -u pi -P hunter2 -W 30 -e mine -t"
                    message = "edge-decide/request", "-m", json.dumps({"situation": situation})
                    command = (
                        tool("mosquitto_rr"),
                        "--cafile",
                        certificate,
                        *asking.split(),
                        *message,
                    )
                    assert json.loads(subprocess.check_output(command))["best"] == decision.best


def test_a_retained_or_repeated_message_moves_no_memory_twice(
    broker, short_path, sorter_bundle, sorter
):
    steps = [
        {"situation": belt(x), "options": GATES, "stream": "belt"} for x in ("red", None, None)
    ]
    steps = [step | {"id": number, "reset": not number} for number, step in enumerate(steps)]
    with Subscriber(broker, REPLY) as machine:
        machine.send("edge-decide/request", steps[0] | {"id": "old"}, retain=True)
        with served(short_path, broker, "reports = true", sorter_bundle):
            expected = [sorter.decide(**step).probabilities for step in steps]
            for at in (0, 1, 1, 0, 2, 1):
                assert machine.ask(steps[at])["probabilities"] == expected[at]
            assert '"id"' in machine.ask(steps[1] | {"id": None})["error"]["message"]
            record = {"record": steps[0], "source": "rule", "answer": None, "id": 9}
            assert machine.ask(record)["ok"] and machine.ask(record)["ok"]  # noqa: PT018
            assert link_in(short_path).traffic.decisions == 3
    assert len(entries(short_path / "journal", "answers")) == 1


def test_a_request_cannot_report_unasked_pose_as_the_service_or_flood_it(broker, short_path):
    request = {"situation": robot().cases[0][0]}
    with served(short_path, broker), Subscriber(broker, REPLY) as machine:
        record = {"record": request, "source": "rule", "answer": None, "id": 1}
        assert machine.ask(record)["error"]["code"] == "forbidden"
        assert machine.ask(b"\xff{")["error"]
        for topic in (STATUS, "edge-decide/request", "edge-decide/decision/mqtt", "$SYS/x"):
            assert machine.ask(request, ResponseTopic=topic)["best"]
        for number in range(3000):
            machine.send("edge-decide/request", request | {"id": number})
        replies = [json.loads(machine.next().payload) for _ in range(500)]
        assert {x["error"]["code"] for x in replies if "error" in x} <= {"busy"}
        with Subscriber(broker, "mine") as other:
            until(lambda: "best" in other.ask(request, ResponseTopic="mine"))


def test_facts_come_from_sensors_until_they_are_too_old(broker, short_path):
    situation, decision = next(x for x in robot().cases if x[1].choice)
    plain = f'{{name = "{FACTS[0]}", topic = "front", max_age_s = 1.5}}'
    nested = (
        f'{{name = "{x}", topic = "sonar", key = "m.{x[0]}", max_age_s = 60}}' for x in FACTS[1:]
    )
    keys = f'discovery = "homeassistant"\nfacts = [{", ".join([plain, *nested])}]'
    with Subscriber(broker, "edge-decide/decision/mqtt") as listener:
        listener.send("front", "1.0", retain=True)
        with served(short_path, broker, keys):
            assert len(json.loads(listener.next().payload)["bad_facts"]) == 4
            listener.send("sonar", {"m": {x[0]: situation[x] for x in FACTS[1:]}})
            assert json.loads(listener.next().payload)["bad_facts"] == FACTS[:1]
            for _ in range(3):
                listener.send("front", f"{situation[FACTS[0]]}\n")
                time.sleep(0.05)
            assert json.loads(listener.next().payload)["probabilities"] == decision.probabilities
            assert json.loads(listener.next().payload)["reason"] == "bad_reading"
            with Subscriber(broker, "homeassistant/sensor/#") as home:
                assert json.loads(home.next().payload)["state_topic"] == "edge-decide/decision/mqtt"


def test_it_waits_for_the_broker_comes_back_to_it_and_leaves_a_will(tool, short_path):
    tool("mosquitto")
    with served(short_path, f"127.0.0.1:{(port := free_port())}") as process:
        for is_last in (False, True):
            until(lambda: link_in(short_path).failure)
            with (
                mosquitto(short_path, port=port) as broker,
                Subscriber(broker, STATUS, REPLY) as machine,
            ):
                assert machine.next().payload == b"online"
                assert machine.ask({"situation": robot().cases[0][0]})["best"]
                if is_last:
                    process.kill()
                    assert machine.next().payload == b"offline"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('broker = "mqtt://pi:hunter2@127.0.0.1"', "HOST:PORT"),
        ('broker = "127.0.0.1:1"\ntopic = "a/#"', "no + or #"),
        ('broker = "127.0.0.1:1"\nca_file = "config.toml"', "cannot use the certificates"),
        ('broker = "127.0.0.1:1"\nfacts = [{name = "a", topic = "a"}]', "max_age_s"),
    ],
)
def test_doctor_explains_a_wrong_table(keys, words, short_path):
    said = run("doctor", *configured(short_path, robot().folder, f"[[mqtt]]\n{keys}")).stdout
    assert words in said
    assert "hunter2" not in said
