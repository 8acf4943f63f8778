"""The poller, against pymodbus's own server, whose registers another client sets."""

import json
import sys
from contextlib import closing, contextmanager

import pytest
from pymodbus.client import ModbusTcpClient

from edge_decide_bench.latency.targets.plant import mosquitto
from edge_decide_bridge import SocketClient
from operating import entries, until
from plant import (
    EQUIPMENT,
    REGISTERS,
    Subscriber,
    configured,
    free_port,
    is_listening,
    millimetres,
    robot,
    running,
)
from support import cable, run, service


@contextmanager
def equipment(port):
    with running(sys.executable, "-c", EQUIPMENT, port):
        until(lambda: is_listening(port))
        with closing(ModbusTcpClient("127.0.0.1", port=port)) as client:
            yield client


def test_it_decides_writes_only_its_register_and_publishes(tool, short_path):
    tool("mosquitto")
    situation, decision = next(x for x in robot().cases if x[1].choice)
    port, choice = free_port(), robot().in_registers(decision)[0]

    def published(reason):
        return until(lambda: (x := json.loads(listener.next().payload))["reason"] == reason and x)

    with (
        mosquitto(short_path) as broker,
        Subscriber(broker, "edge-decide/decision/poller") as listener,
    ):
        table = f"[[poller]]\naddress = {port}\nevery_ms = 20\nwrite_register = 110\n{REGISTERS}"
        flags = configured(short_path, robot().folder, f'{table}\n[[mqtt]]\nbroker = "{broker}"')
        with service(*flags) as process, SocketClient(short_path / "socket") as client:
            for is_last in (False, True):
                assert len(published("bad_reading")["bad_facts"]) == 4
                until(lambda: "does not answer" in (client.status().links[2].failure or ""))
                with equipment(port) as machine:
                    machine.write_registers(105, millimetres(situation))
                    assert published(None)["probabilities"] == decision.probabilities
                    held = [*[7] * 5, *millimetres(situation), 7, choice, *[7] * 9]
                    until(
                        lambda x=held: machine.read_holding_registers(100, count=20).registers == x
                    )
                    if is_last:
                        process.terminate()
                        process.wait()
                        assert machine.read_holding_registers(110).registers == [0]


def test_on_rtu_it_records_rows_to_train_on_and_a_refused_register_is_a_failed_reading(short_path):
    facts = (
        '{name = "level", register = 100, type = "uint16", scale = 0.1},'
        '{name = "gone", register = 300, type = "uint16", table = "input"},'
        f'{{name = "did", register = 101, type = "uint16", names = {[*"abcdefgh"]}}}'
    )
    with cable() as (ours, theirs), running(sys.executable, "-c", EQUIPMENT, theirs):
        table = f'[[poller]]\nport = "{ours}"\nframing = "8N1"\nevery_ms = 20\nrecord = "did"'
        with service(*configured(short_path, robot().folder, f"{table}\nfacts = [{facts}]")):
            until(lambda: any(x.stat().st_size for x in (short_path / "journal").glob("answers*")))
    entry = entries(short_path / "journal")[0]
    assert (entry.source, entry.answer) == ("rule", "h")
    assert entry.request["situation"] == {"level": 0.7, "gone": None}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("write_register = 106", "another use"),
        ('record = "did"', "facts that has names"),
        ('label = "normal"\nwrite_register = 1', "only one of"),
        ('name = "a/b"', "no name for a link"),
    ],
)
def test_a_wrong_table_is_explained(keys, words, short_path):
    flags = configured(short_path, robot().folder, f"[[poller]]\naddress = 1\n{keys}\n{REGISTERS}")
    assert words in run("serve", *flags).stderr
