"""What the tests of Modbus, MQTT and MicroPython share: a robot's model, and their peers."""

import gzip
import json
import os
import queue
import random
import socket
import struct
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from edge_decide import Decider
from support import train

FACTS = [f"{side} distance m" for side in ("front", "left", "right", "back")]
NUMBER = 109
"""With `REGISTERS`, the address of a request's number."""
REGISTERS = "facts = [{}]".format(
    ", ".join(
        f'{{name = "{name}", register = {105 + at}, type = "int16", scale = 0.001, failed = -1}}'
        for at, name in enumerate(FACTS)
    )
)
EQUIPMENT = """
import sys
from pymodbus.server import StartSerialServer, StartTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice
device = SimDevice(1, [SimData(100, values=[7] * 20, datatype=DataType.REGISTERS)])
if sys.argv[1].isdecimal():
    StartTcpServer(device, address=("127.0.0.1", int(sys.argv[1])))
StartSerialServer(device, port=sys.argv[1])
"""
_kept = TemporaryDirectory()


def robot_rows(part):
    """The public wall-following log, or without it a small one of the same shape."""
    if data := os.environ.get("EDGE_DECIDE_TEST_DATA"):
        with gzip.open(Path(data, "wall_robot_4", f"{part}.jsonl.gz")) as file:
            return [json.loads(line) for line in file]
    rng = random.Random(part)
    situations = [{fact: rng.randint(300, 3000) / 1000 for fact in FACTS} for _ in range(600)]
    return [{"situation": s, "label": "turn" if s[FACTS[0]] < 1 else "go"} for s in situations]


class Robot:
    """Its model, and each test row with what `Decider` makes of it."""

    def __init__(self):
        self.folder = Path(_kept.name)
        train(self.folder, robot_rows("train"))
        self.decider = Decider.load(self.folder)
        self.options = self.decider.model.manifest.order
        self.cases = [
            (x["situation"], self.decider.decide(x["situation"])) for x in robot_rows("test")
        ]

    def in_registers(self, decision):
        """The choice, the best guess and its probability."""
        best = self.options.index(decision.best) + 1
        return [
            best * bool(decision.choice),
            best,
            round(1000 * decision.probabilities[decision.best]),
        ]


robot = cache(Robot)


def millimetres(situation):
    return [round(1000 * situation[fact]) for fact in FACTS]


def configured(folder, model, tables, *, journal=True):
    """The flags of a `serve` with those tables."""
    text = f'version = 1\nmodel = "{model}"\nsocket = "{folder}/socket"\n{tables}\n'
    (folder / "config.toml").write_text(
        text + '[journal]\npath = "journal"\nflush_s = 0.05' * journal
    )
    return "--config", folder / "config.toml"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(*words, **keywords):
    with subprocess.Popen(
        [*map(str, words)], stdout=subprocess.PIPE, text=True, **keywords
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def exchange(connection, body):
    """One Modbus request on TCP, as its bytes."""
    connection.sendall(struct.pack(">HHHB", 7, 0, len(body) + 1, 255) + body)
    return connection.recv(300)[7:]


class Subscriber:
    """A broker's client that keeps what it hears."""

    def __init__(self, address, *topics, prepare=lambda client: None):
        self.heard, subscribed = queue.Queue(), queue.Queue()
        self.client = client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
        client.on_message = lambda _, __, message: self.heard.put(message)
        client.on_subscribe = lambda *_: subscribed.put(None)
        prepare(client)
        client.connect("127.0.0.1", int(address.rpartition(":")[2]))
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.subscribe([(topic, 0) for topic in topics])
        client.loop_start()
        subscribed.get(timeout=30)

    def send(self, topic, payload, retain=False, **named):
        properties = Properties(PacketTypes.PUBLISH)
        for name, value in named.items():
            setattr(properties, name, value)
        data = json.dumps(payload) if isinstance(payload, dict) else payload
        self.client.publish(topic, data, retain=retain, properties=properties)

    def next(self):
        return self.heard.get(timeout=30)

    def ask(self, request, **named):
        self.send("edge-decide/request", request, **named)
        return json.loads(self.next().payload)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()
