"""Requests on each of the plant's links, while the peer, the broker and the service are killed.

`make plant-chaos [ONLY=link]`. Each peer is a process that checks every answer it accepts against
`Decider`'s, and prints one letter for each request: r for right, w for wrong, - for no answer.
"""

import json
import logging
import os
import random
import select
import shutil
import socket
import struct
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

ROOT = Path(__file__).parents[2]
LINKS = ("modbus", "poller", "mqtt", "micropython")

_MICROPYTHON = """
import json, os, random, sys, time
sys.path[:0] = sys.argv[3:]
from edge_decide import Client, Menu
from micropython_machine import Port
facts, options, cases = json.load(open(sys.argv[2]))
client, menu = Client(Port(sys.argv[1])), Menu(options, facts)
for values, (choice, best, share) in cases * 1000:
    ms = random.choice([1] + [300] * 20)
    client.decide(menu, [x / 1000 for x in values], ms, want_all=True)
    while (answer := client.poll()) is None:
        time.sleep_us(50)
    said = answer.best >= 0 and (answer.choice, answer.best + 1, answer.probabilities[answer.best])
    is_right = said and said[:2] == (choice - 1 if choice else None, best)
    is_right = is_right and abs(1000 * said[2] - share) < 1.1
    print("r" if is_right else "w" if said else "-", end="")
"""


def modbus(port, facts, options, cases):
    """It writes in two frames, and begins again with the same few numbers."""
    from pymodbus.client import ModbusTcpClient
    from pymodbus.exceptions import ModbusException

    plc, first = (
        ModbusTcpClient("127.0.0.1", port=int(port), timeout=0.3, retries=0),
        random.choice([1, 2]),
    )
    for turn, (values, expected) in enumerate(cases * 1000):
        try:
            number = (first + turn) % 3 + 1
            plc.write_registers(104, [65535, *values[:2]])
            plc.write_registers(107, [*values[2:], number])
            echo, status, *said = plc.read_holding_registers(0, count=5).registers
            yield None if echo != number or status not in (1, 2) else said == expected
        except (ModbusException, OSError):
            plc.close()
            yield None


def poller(port, facts, options, cases):
    """Equipment whose readings change at each read. A choice must be for the last that it gave."""
    rows = iter(cases * 1000)
    with socket.create_server(("127.0.0.1", int(port))) as listener:
        while True:
            expected = 0
            with listener.accept()[0] as connection, suppress(OSError):
                while frame := connection.recv(12, socket.MSG_WAITALL):
                    if frame[7] == 3:
                        values, (expected, *_) = next(rows)
                        frame = frame[:4] + struct.pack(">HBBB4H", 11, 1, 3, 8, *values)
                    else:
                        yield frame[11] == expected or (False if frame[11] else None)
                    connection.sendall(frame)


def mqtt(port, facts, options, cases):
    """It sends some requests twice and retains some, and uses its ids again after a restart."""
    from paho.mqtt import client as paho

    client, heard = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5), []
    client.on_message = lambda _, __, message: heard.append(json.loads(message.payload))
    for number, (values, expected) in enumerate(cases * 1000):
        with suppress(OSError):
            if not client.socket():
                client.connect("127.0.0.1", int(port))
                client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                client.subscribe("edge-decide/reply")
        situation = {name: value / 1000 for name, value in zip(facts, values, strict=True)}
        request, end = json.dumps({"id": number, "situation": situation}), time.monotonic() + 0.3
        for _ in range(1 + (number % 10 == 0)):
            client.publish("edge-decide/request", request, retain=number % 100 == 0)
        while not (own := [x for x in heard if x["id"] == number]) and time.monotonic() < end:
            heard.clear()
            time.sleep(0.05 * bool(client.loop(0.05)))
        if own and "best" in own[0]:
            best, share = options.index(own[0]["best"]) + 1, max(own[0]["probabilities"].values())
            yield [best * bool(own[0]["choice"]), best, round(1000 * share)] == expected
        else:
            yield None


def run(link, requests, seconds_between_kills, folder):
    """Counts of r, w and -, and of what was killed."""
    from edge_decide_bench.latency.targets.plant import mosquitto
    from edge_decide_bridge.cli.firmware import MICROPYTHON
    from plant import FACTS, REGISTERS, configured, free_port, millimetres, robot, running
    from support import cable, service

    rng, port, tally = random.Random(link), free_port(), Counter()
    cases = [(millimetres(x), robot().in_registers(decision)) for x, decision in robot().cases]
    shutil.copy(MICROPYTHON, folder / "edge_decide.py")

    def peer():
        rng.shuffle(cases)
        (known := folder / "cases.json").write_text(json.dumps([FACTS, robot().options, cases]))
        if link == "micropython":
            heap = "-X", "heapsize=32M"
            return running(link, *heap, "-c", _MICROPYTHON, host, known, folder, ROOT / "examples")
        return running(sys.executable, __file__, link, port, known)

    with cable() as (host, device), ExitStack() as stack:
        table = {
            "modbus": f"[[modbus]]\naddress = {port}\n{REGISTERS}",
            "poller": f"[[poller]]\naddress = {port}\nevery_ms = 1\ntimeout_ms = 100\n"
            f"write_register = 1\n{REGISTERS}",
            "mqtt": f'[[mqtt]]\nbroker = "127.0.0.1:{port}"',
            "micropython": f'[[serial]]\nport = "{device}"',
        }[link]
        flags = configured(folder, robot().folder, table, journal=False)
        starts = {"broker": lambda: mosquitto(folder, port=port)} if link == "mqtt" else {}
        starts |= {"service": lambda: service(*flags), "peer": peer}
        stacks = {name: stack.enter_context(ExitStack()) for name in starts}
        parts = {name: stacks[name].enter_context(start()) for name, start in starts.items()}
        for turn in count():
            end = time.monotonic() + rng.uniform(0.5, 1.5) * seconds_between_kills
            while time.monotonic() < end:
                pipes = parts["peer"].stdout, parts["service"].stderr
                for pipe in select.select(pipes, [], [], 0.05)[0]:
                    data = os.read(pipe.fileno(), 65536)
                    assert data, f"a process of the {link} run has ended by itself"
                    tally.update(data.decode() if pipe is pipes[0] else "")
                time.sleep(0.02)
            if tally["r"] + tally["w"] >= requests and turn >= len(starts):
                return tally
            name = [*starts][turn] if turn < len(starts) else rng.choice([*starts])
            if name != "broker":
                parts[name].kill()
            stacks[name].close()
            parts[name] = stacks[name].enter_context(starts[name]())
            tally[f"{name} killed"] += 1
    return None


if __name__ == "__main__":
    if len(sys.argv) == 4:
        logging.disable()  # pymodbus would log each lost connection
        known = json.loads(Path(sys.argv[3]).read_text())
        for is_right in globals()[sys.argv[1]](sys.argv[2], *known):
            os.write(1, {True: b"r", False: b"w", None: b"-"}[is_right])
    for name in sys.argv[1:] or LINKS:
        with tempfile.TemporaryDirectory() as scratch:
            print(name, dict(sorted(run(name, 100_000, 3, Path(scratch)).items())), flush=True)
