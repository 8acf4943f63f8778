"""The Modbus server, against mbpoll and pymodbus's client."""

import re
import socket
import struct
import subprocess
from contextlib import closing, contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymodbus.client import ModbusTcpClient

from edge_decide_bridge import SocketClient
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.links.modbus import wire
from edge_decide_bridge.links.modbus.exchange import Exchange
from edge_decide_bridge.links.modbus.facts import Register
from edge_decide_bridge.links.modbus.layout import REASONS, STATUSES
from edge_decide_bridge.service.config import parse_config
from operating import entries
from plant import NUMBER, REGISTERS, configured, exchange, free_port, millimetres, robot
from support import Terminal, cable, run, run_json, service

ALL = 65535


@contextmanager
def plc_on(folder, tables=REGISTERS):
    port = free_port()
    flags = configured(folder, robot().folder, f"[[modbus]]\naddress = {port}\n{tables}")
    with service(*flags), closing(ModbusTcpClient("127.0.0.1", port=port)) as plc:
        plc.port = port
        yield plc


def said(plc):
    number, status, choice, _, _, reason, _, again = plc.read_holding_registers(
        0, count=8
    ).registers
    assert number == again
    return number, STATUSES[status], choice, REASONS[reason]


def test_every_test_row_gets_the_decision_of_python(short_path):
    """On the map that the command proposes."""
    table = run("registers", robot().folder, "--toml").stdout.split("\n", 2)[2]
    [rows] = run_json("registers", robot().folder)
    names = [row["meaning"] for row in rows if row["type"].startswith("float32")]
    with plc_on(short_path, table) as plc:
        assert run_json("registers", "--config", short_path / "config.toml") == [rows]
        for number, (situation, decision) in enumerate(robot().cases, 1):
            floats = struct.unpack(">8H", struct.pack(">4f", *map(situation.get, names)))
            asked = {"write_address": 104, "values": [ALL, *floats, number]}
            found = plc.readwrite_registers(read_address=0, read_count=5, **asked).registers
            assert found == [number, 2 - bool(decision.choice), *robot().in_registers(decision)]


@pytest.mark.parametrize("mode", ["tcp", "rtu"])
def test_mbpoll_asks_and_reads_the_answer(mode, tool, short_path):
    def mbpoll(address, *values, count=None, unit=7):
        how = ["-p", port] if mode == "tcp" else ["-b", 19200, "-P", "none"]
        how += ["-c", count] if count else []
        words = [
            "-m",
            mode,
            *how,
            "-a",
            unit,
            "-0",
            "-1",
            "-o",
            2 if unit == 7 else 0.1,
            "-r",
            address,
        ]
        words += ["127.0.0.1" if mode == "tcp" else host, *values]
        done = subprocess.run([tool("mbpoll"), *map(str, words)], capture_output=True, text=True)
        return done.returncode or [int(x) for x in re.findall(r"\]:\s+(\d+)", done.stdout)]

    with cable() as (host, device):
        port = free_port()
        place = f"address = {port}" if mode == "tcp" else f'port = "{device}"\nframing = "8N1"'
        with service(
            *configured(short_path, robot().folder, f"[[modbus]]\n{place}\nunit = 7\n{REGISTERS}")
        ):
            assert mbpoll(0, count=5) == [0] * 5
            for number, (situation, decision) in enumerate(robot().cases[::200], 1):
                assert mbpoll(104, ALL, *millimetres(situation)) == mbpoll(NUMBER, number) == []
                assert mbpoll(0, count=5)[::2] == [number, *robot().in_registers(decision)[::2]]
            assert mbpoll(2, 1) == mbpoll(50, count=1) == 1
            assert mode == "tcp" or mbpoll(0, count=1, unit=8) == 1


def test_nothing_but_a_whole_new_request_reads_as_a_choice(short_path):
    (first, decision), (second, _) = [x for x in robot().cases if x[1].choice][:2]
    choice, first, second = (
        robot().in_registers(decision)[0],
        millimetres(first),
        millimetres(second),
    )
    with plc_on(short_path) as plc:
        plc.write_registers(104, [ALL, *first, 1])
        assert said(plc) == (1, "choice", choice, "none")
        for _ in range(3):  # as a PLC that writes in every cycle
            plc.write_registers(104, [ALL, *first, 1])
        assert said(plc) == (1, "choice", choice, "none")
        plc.write_registers(104, [ALL, *second, 1])  # as one that has restarted
        assert said(plc) == (1, "error", 0, "number_reused")
        plc.write_registers(107, [*second[2:], 2])
        assert said(plc) == (2, "error", 0, "half_written")
        plc.write_registers(104, [ALL, *first])  # its number is lost, and so is half of the next
        plc.write_registers(104, [ALL, *second[:2]])
        plc.write_register(NUMBER, 3)
        assert said(plc) == (3, "error", 0, "half_written")
        plc.write_registers(104, [ALL, 65535, *first[1:], 4])
        assert said(plc) == (4, "abstained", 0, "bad_reading")
        plc.write_registers(104, [0, *first, 5])
        assert said(plc) == (5, "error", 0, "no_options")
        plc.write_registers(104, [ALL ^ 1 << choice - 1, *first, 6])
        assert choice not in plc.read_input_registers(2, count=2).registers
        with SocketClient(short_path / "socket") as client:
            traffic = client.status().links[1].traffic
        assert (traffic.decisions, traffic.errors["half_written"]) == (3, 2)


def test_record_and_tell_reach_the_journal_once(short_path):
    block = [ALL, *millimetres(robot().cases[0][0])]
    with plc_on(short_path) as plc:
        for _ in range(2):
            plc.write_registers(100, [2, 0, 2, 0, *block, 1])
        assert said(plc) == (1, "recorded", 0, "none")
        plc.write_registers(104, [*block, 2])  # the command does not linger
        assert said(plc)[1] in ("choice", "abstained")
        for number, told, reason in [(3, 2, "none"), (4, 2, "already_told"), (5, 9, "not_held")]:
            plc.write_registers(100, [3, 1, 1, told])
            plc.write_register(NUMBER, number)
            assert said(plc)[3] == reason
    kept = [(x.source, x.answer) for x in entries(short_path / "journal", "answers")]
    assert kept == [("rule", robot().options[1]), ("operator", robot().options[0])]


def test_a_bad_frame_gets_the_exception_that_the_specification_names(short_path):
    with plc_on(short_path) as plc, socket.create_connection(("127.0.0.1", plc.port), 30) as raw:
        for body, code in {
            "01 0000 0001": 1,
            "03 0000 0000": 3,
            "03 0000 007E": 3,
            "03 0007 0002": 2,
            "06 0002 0001": 2,
            "10 0068 0002 02 0001": 3,
            "10 006D 0002 04 00010001": 2,
            "17 0032 0001 006D 0001 02 0001": 2,
            "03": 3,
        }.items():
            assert exchange(raw, data := bytes.fromhex(body)) == bytes([data[0] | 0x80, code])
        assert said(plc) == (0, "none", 0, "none")
        raw.sendall(b"POST / HTTP/1.1\r\n\r\n")  # as a web page could
        assert raw.recv(100) == b""


def test_on_a_shared_bus_it_answers_only_its_own_frames_and_not_its_echo(short_path):
    def framed(text):
        return wire.Framing(1).sealed(wire.Message(int(text[:2]), 0, bytes.fromhex(text[2:])))

    def heard(count):
        data = b""
        while len(data) < count:
            data += line.read_some()
        return data

    assert framed("01 03 0000 000A").hex() == "01030000000ac5cd"
    with Terminal() as line:
        table = f'[[modbus]]\nport = "{line.name}"\nframing = "8N1"\necho = true\n{REGISTERS}'
        with service(*configured(short_path, robot().folder, table)):
            write, others = (
                framed("01 06 0068 0005"),
                framed("02 03 0001 0001") + framed("02 03 02 0110"),
            )
            line.write(others + framed("00 06 0068 0009") + b"\x01\x10\xff" + write)
            assert heard(8) == write
            line.write(write)
            line.write(framed("01 03 0068 0001"))
            assert heard(7) == framed("01 03 02 0005")


@pytest.fixture(scope="module")
def layout():
    text = f"version = 1\n[[modbus]]\naddress = 0\n{REGISTERS}"
    return parse_config(text.encode(), robot().folder).tables["modbus"][0]


@given(st.lists(st.tuples(st.integers(1, 3), st.lists(st.booleans(), min_size=3, max_size=3))))
def test_whichever_writes_are_lost_no_two_requests_are_mixed(layout, requests):
    """Each comes in three frames. Without its first, a PLC does not go on."""
    asked, dispatcher = [], Dispatcher(robot().decider.model)
    dispatcher.witness = lambda _, request, __: asked.append(
        {x.value for x in request.situation.facts}
    )
    registers = Exchange(layout, dispatcher, "link", "", "plc")
    for value, (number, (first, *later)) in enumerate(requests, 1000):
        frames = [(104, [ALL, value, value]), (107, [value, value]), (NUMBER, [number])]
        for (start, words), arrives in zip(frames, [True, *later], strict=True):
            if first and arrives:
                registers.write(start, words, lambda: None)
    assert all(len(values) == 1 for values in asked)


@given(st.lists(st.binary(max_size=20)), st.sampled_from([None, 1]))
def test_any_bytes_are_answered_or_dropped(layout, pieces, unit):
    registers = Exchange(layout, Dispatcher(robot().decider.model), "link", "", "plc")
    framing = wire.Framing(unit)
    for piece in filter(None, pieces):
        data = framing.sealed(wire.Message(1, 5, piece))
        for message in framing.feed(data):
            assert wire.respond(message.body, registers, print)[0] | 0x80 == message.body[0] | 0x80
    assert len(framing.unread) <= 260


@pytest.mark.parametrize(
    ("keys", "words", "value"),
    [
        ({"type": "int16", "scale": 0.1, "offset": -40}, [65535], -40.1),
        ({"type": "uint32", "word_order": "little"}, [1, 2], 131073),
        ({"type": "float32"}, [0x3F1E, 0xB852], 0.62),
        ({"type": "float32"}, [0x7FC0, 0], None),
        ({"type": "uint16", "names": ("off", "on")}, [1], "on"),
        ({"type": "uint16", "names": ("off", "on")}, [2], None),
        ({"type": "int16", "failed": -32768}, [0x8000], None),
    ],
)
def test_a_fact_is_read_by_its_type_scale_and_word_order(keys, words, value):
    register = Register(name="x", register=105, **keys)
    assert register.read(words) == value
    assert value is None or register.written(value) == words


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('address = "0.0.0.0:0"', "has no password"),
        ("unit = 3", "on TCP or on a port"),
        ('address = 0\nfacts = [{name = "a", register = 104, type = "int16"}]', "used twice"),
        ('address = 0\nfacts = [{name = "a", register = 105, type = "real"}]', "real"),
        ('address = 0\nfacts = [{name = "a", register = 105, type = "int16", scal = 2}]', "scal"),
    ],
)
def test_a_wrong_table_is_explained(table, words, short_path):
    assert (
        words
        in run("serve", *configured(short_path, robot().folder, f"[[modbus]]\n{table}")).stderr
    )


@pytest.mark.parametrize("link", ["modbus", "mqtt"])
def test_bench_times_it(link, tool):
    tool("mosquitto")
    report = run_json("bench", "--model", robot().folder, "--link", link, "--seconds", 0.2)
    assert report["link"] == link
