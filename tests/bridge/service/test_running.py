"""Readiness, the watchdog, reloads, switches and status, in a real `serve` process."""

import json
import os
import shutil
import signal
import socket
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from edge_decide import RequestError
from edge_decide.bundles.manifest import checksum
from edge_decide.inputs.schema import Field, Schema
from edge_decide_bridge import LinkMenu, NamedMenu, SerialClient, SocketClient, places
from edge_decide_bridge.dispatch import menu_check
from operating import READINGS, command, command_json, until
from support import BELT, JOBS, await_log, cable, run, service

MENU = f"[menus.jobs]\noptions = {JOBS}\n"
# `serve`, in which a file that appears breaks the encoder or blocks it.
BREAKABLE = """
import pathlib, sys, threading
from edge_decide.cli.main import main
from edge_decide.encoders.onnx import OnnxEncoder
encode, fault = OnnxEncoder.encode, pathlib.Path(sys.argv[1])
def faulty(self, tokens, token_type):
    if len(tokens) > 50:
        threading.Event().wait()
    return encode(self, tokens, token_type) * (float("nan") if fault.exists() else 1)
OnnxEncoder.encode = faulty
sys.exit(main(sys.argv[2:]))
"""


class Systemd(socket.socket):
    """Its end of the notify socket."""

    def __init__(self, address, watchdog_s=0):
        super().__init__(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.bind(str(address).replace("@", "\0"))
        self.settimeout(60)
        told = {"NOTIFY_SOCKET": str(address), "WATCHDOG_USEC": str(int(watchdog_s * 1e6))}
        self.env = os.environ | told

    def hear(self):
        return dict(line.split("=", 1) for line in self.recv(4096).decode().split("\n"))

    def await_(self, key, part=""):
        while part not in (message := self.hear()).get(key, "\0") or key not in message:
            pass
        return message


def written(folder, text):
    (folder / "config.toml").write_text(f'version = 1\nsocket = "{folder}/socket"\n{text}')
    return folder / "config.toml"


def test_it_is_ready_reloads_and_stops_as_systemd_expects(models, short_path):
    with Systemd(f"@{short_path}") as systemd, cable() as (host, port):
        line = f'[[serial]]\nport = "{port}"\n'
        with (
            service("--config", written(short_path, line), env=systemd.env) as process,
            SerialClient(host) as client,
        ):
            assert systemd.hear() == {"READY": "1", "STATUS": f"model {models.stock.id}"}
            before = client.hello()

            written(short_path, f'model = "{models.text.pack}"\n{line}{MENU}')
            process.send_signal(signal.SIGHUP)
            assert systemd.hear().keys() == {"RELOADING", "MONOTONIC_USEC"}
            assert systemd.hear() == {"READY": "1", "STATUS": f"model {models.text.id}"}
            assert client.choose(NamedMenu("jobs", 4), BELT).best == 0
            assert client._host._conversation.tag == before.conversation

            for text, cause in [
                (f"modle = 'x'\n{line}", "did you mean 'model'"),
                (f"model = 'x'\n{line}", "no model at"),
                (f"{line}baud = 9600", "not [[serial]]. Restart the service"),
            ]:
                written(short_path, text)
                assert (
                    cause in command("service", "reload", "--socket", short_path / "socket").stderr
                )
                assert systemd.await_("READY")["STATUS"] == f"model {models.text.id}"
            assert client.choose(NamedMenu("jobs", 4), BELT).best == 0
            assert "LAST REFUSED" in command("status", "--socket", short_path / "socket").stdout
        assert (systemd.hear(), process.returncode) == ({"STOPPING": "1"}, 0)


def test_it_is_never_ready_on_a_model_that_fails_its_known_answers(short_path):
    (short_path / "fault").touch()
    program = [sys.executable, "-c", BREAKABLE, short_path / "fault"]
    with Systemd(short_path / "notify") as systemd:
        with (
            pytest.raises(AssertionError, match="fails a known answer"),
            service("--tcp", 0, command=program, env=systemd.env),
        ):
            pass
        systemd.setblocking(False)
        with pytest.raises(BlockingIOError):
            systemd.hear()


def test_the_watchdog_is_fed_only_while_decisions_can_be_made(short_path):
    program = [sys.executable, "-c", BREAKABLE, short_path / "fault"]
    with (
        Systemd(short_path / "notify", watchdog_s=0.3) as systemd,
        service("--socket", short_path / "s", command=program, env=systemd.env) as process,
        socket.socket(socket.AF_UNIX) as connection,
    ):
        systemd.await_("WATCHDOG")
        (short_path / "fault").touch()
        systemd.await_("STATUS", "fails a known answer")
        assert not any("WATCHDOG" in systemd.hear() for _ in range(3))
        assert "CANNOT DECIDE" in command("status", "--socket", short_path / "s").stdout
        (short_path / "fault").unlink()
        systemd.await_("WATCHDOG")

        connection.connect(str(short_path / "s"))
        connection.sendall(b'{"situation": "%s", "options": ["a"]}\n' % (b"long " * 60))
        systemd.await_("STATUS", "stuck")
        assert not any("WATCHDOG" in systemd.hear() for _ in range(3))
        process.kill()


@pytest.fixture
def installed(models, short_path):
    def change(*words, socket=True):
        reach = ["--socket", short_path / "socket"] * socket
        return command("model", *words, "--folder", short_path / "model", *reach)

    change("install", models.text.pack, socket=False)
    return change


def write_twin(bundle, folder):
    """Another model with the same options."""
    twin = shutil.copytree(bundle, folder / "twin")
    fields = json.loads((twin / "manifest.json").read_text())
    del fields["sha256"]
    fields["calibration"]["min_confidence"] = 0.5
    (twin / "manifest.json").write_text(json.dumps(fields | {"sha256": checksum(fields)}))
    return twin


def test_nothing_installs_a_model_that_it_could_not_start_on(
    models, short_path, installed, monkeypatch
):
    config = written(short_path, 'model = "model"\n[menus.bare]\ninstructions = "Pick."')
    with service("--config", config):
        assert "menu_mismatch" in installed("install", models.stock.pack, "--force").stderr
    monkeypatch.setattr(places, "CONFIG", config)
    assert "menu_mismatch" in installed("install", models.stock.pack, socket=False).stderr
    assert command_json("model", "inspect", short_path / "model")["model"] == models.text.id


@pytest.mark.parametrize("damaged", ["head-*", "manifest.json"])
def test_it_starts_on_the_last_whole_model_and_says_so(models, short_path, installed, damaged):
    assert installed("install", models.facts.pack, "--force").returncode == 0  # with no service
    [name] = [path.name for path in models.facts.bundle.glob(damaged)]
    data = bytearray((short_path / "model" / name).read_bytes())
    data[len(data) // 2] ^= 1
    (short_path / "model" / name).write_bytes(data)

    status = ["status", "--socket", short_path / "socket"]
    with (
        service("--config", written(short_path, 'model = "model"')) as process,
        SocketClient(short_path / "socket") as client,
    ):
        assert f"the earlier model {models.text.id} stands in" in process.log
        client.order("reload")
        assert client.decide(BELT).model == models.text.id
        assert name in command(*status).stdout.partition("DAMAGED")[2]
        assert "damaged_models 1.0" in command(*status, "--prometheus").stdout
        assert installed("rollback").returncode == 0
        assert "damaged_models 0.0" in command(*status, "--prometheus").stdout


def test_install_and_rollback_work_while_the_service_is_down(models, installed):
    assert "No service runs" in installed("install", models.stock.pack, "--force").stdout
    assert f"rolled back to model {models.text.id}" in installed("rollback").stdout


def test_a_model_that_a_live_menu_cannot_feed_leaves_the_old_one(models, short_path, installed):
    readings = LinkMenu(["stop", "bin 0"], facts=["alarm", "note"])
    with (
        cable() as (host, port),
        service("--config", written(short_path, 'model = "model"'), "--serial", port),
        SerialClient(host) as client,
    ):
        client.choose(readings, {"alarm": 217})
        refused = installed("install", models.facts.pack).stderr
        assert f"needs the facts ['amps'], which are not in a menu that {port} uses" in refused
        assert command_json("model", "inspect", short_path / "model")["model"] == models.text.id

        assert client.hello().model == models.text.id  # and that menu is gone
        client.ask(BELT)
        assert installed("install", write_twin(models.text.bundle, short_path)).returncode == 0
        assert installed("rollback").returncode == 0
        assert "would change what an index means" in installed("install", models.stock.pack).stderr
        assert port in installed("install", models.facts.pack, "--force").stdout
        assert client.decide(READINGS).model == models.facts.id
        assert installed("rollback").returncode == 0
        assert client.hello().model == models.text.id


def test_a_service_that_the_install_could_not_reach_follows_it(models, short_path, installed):
    config = written(short_path, f'model = "model"\n{MENU}')
    with service("--config", config) as process, SocketClient(short_path / "socket") as client:
        assert "the menu 'jobs'" in installed("install", models.facts.pack).stderr
        installed("install", models.facts.pack, "--force", socket=False)
        await_log(process, "nothing has changed: menu_mismatch")
        assert client.decide(BELT).model == models.text.id
        installed("install", models.stock.pack, "--force", socket=False)
        until(lambda: client.decide(BELT, JOBS).model == models.stock.id)
        assert (client.status().switches, client.status().refused_switches) == (1, 1)
        elsewhere = models.text.bundle / "manifest.json"
        with pytest.raises(RequestError, match="does not lie beside"):
            client.order("check", folder=short_path / "model", manifest=elsewhere)


def test_each_link_can_have_its_own_model_and_status_shows_them(models, short_path, installed):
    shutil.copytree(models.facts.bundle, short_path / "arm")
    with ExitStack() as stack:
        (host1, port1), (host2, port2) = (stack.enter_context(cable()) for _ in range(2))
        text = f'socket_model = "model"\n[[serial]]\nport = "{port1}"\nmodel = "arm"\n'
        text += f'[[serial]]\nport = "{port2}"\n[[serial]]\nport = "/dev/a\\"b\\nc"\n{MENU}'
        stack.enter_context(service("--config", written(short_path, text)))
        clients = SocketClient(short_path / "socket"), SerialClient(host1), SerialClient(host2)
        local, arm, _ = map(stack.enter_context, clients)

        def serving():
            return [client.decide(READINGS, ["stop"]).model for client in clients]

        assert serving() == [models.text.id, models.facts.id, models.stock.id]
        assert installed("install", models.facts.pack, "--force").returncode == 0
        assert serving() == [models.facts.id, models.facts.id, models.stock.id]
        for client in (local, arm):
            with pytest.raises(RequestError):
                client.decide(BELT, ["a", "a"])

        shown = run("status", "--socket", short_path / "socket").stdout
        assert f"serial {port1}, model {models.facts.id}\n  decisions    2\n" in shown
        assert all(part in shown for part in ("1 duplicate_id", "p99", "DOWN", 'a"b\\nc'))
        metrics = command("status", "--prometheus", "--socket", short_path / "socket").stdout
    samples = {
        (sample.name.removeprefix("edge_decide_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(metrics)
        for sample in family.samples
    }
    assert samples["decisions_total", port1] == samples["decision_seconds_count", port1] == 2
    assert samples["errors_total", "duplicate_id", port1] == samples["model_switches_total",] == 1
    assert samples["line_events_total", "frames", port2] >= 3
    assert samples["link_up", '/dev/a"b\nc'] == 0


def test_the_facts_that_a_menu_lacks():
    def missing(required, facts, options=(), **menu):
        fields = [{key: Field("quantity", True) for key in keys} for keys in (required, options)]
        manifest = SimpleNamespace(schema=Schema(*fields), question=None)
        return menu_check.missing_facts(
            LinkMenu(["a"], facts, **menu), SimpleNamespace(manifest=manifest)
        )

    people = {"list": "people", "members": ["x"]}
    assert missing(["motor amps", "amps"], ["Motor_Amps"]) == ["amps"]
    assert missing(["people.0.x", "people.0.y", "tanks.1"], [people, {"list": "tanks"}]) == [
        "people.0.y"
    ]
    assert missing(["note", "note AFTER at"], []) == missing([""], ["a", "b"]) == []
    assert missing(["a", "b"], []) == ["a", "b"]
    assert missing([], [], ["", "kg", "m"], option_facts=["KG"]) == ["each option's m"]
