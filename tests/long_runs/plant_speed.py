"""What each of the plant's links adds to its library's bare round trip: `make plant-speed`.

The two are timed in turns. Ours includes the decision, so that is timed by itself too.
"""

import json
import socket
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from paho.mqtt import client as paho
from pymodbus.client import ModbusTcpClient

from edge_decide_bench.latency.targets.plant import mosquitto
from operating import until
from plant import (
    EQUIPMENT,
    REGISTERS,
    configured,
    free_port,
    is_listening,
    millimetres,
    robot,
    running,
)
from support import service

_ECHO = """
import socket, sys
from paho.mqtt import client as paho
client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
client.on_message = lambda _, __, message: client.publish("bare/reply", message.payload)
client.on_subscribe = lambda *_: print(flush=True)
client.connect("127.0.0.1", int(sys.argv[1]))
client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
client.subscribe("bare/request")
client.loop_forever()
"""


def compare(name, ours, bare):
    seconds, alone = [], lambda _, situation: robot().decider.decide(situation)
    for number, (situation, _) in enumerate(robot().cases * 3, 1):
        times = [time.perf_counter()]
        for ask in (ours, bare, alone):
            ask(number, situation)
            times.append(time.perf_counter())
        seconds.append(np.diff(times))
    link, library, decision = 1000 * np.median(seconds, axis=0)
    print(
        f"{name}: {link:.2f} ms, against a bare {library:.2f}. That adds {link - library:.2f}, "
        f"of which the decision is {decision:.2f}"
    )


def modbus(folder):
    ports = free_port(), free_port()

    def asking(port):
        plc = ModbusTcpClient("127.0.0.1", port=port)
        read = {"read_address": 0 if port == ports[0] else 100, "read_count": 8}
        return lambda number, situation: plc.readwrite_registers(
            **read, write_address=104, values=[65535, *millimetres(situation), number]
        ).registers[0]

    table = f"[[modbus]]\naddress = {ports[0]}\n{REGISTERS}"
    with (
        service(*configured(folder, robot().folder, table, journal=False)),
        running(sys.executable, "-c", EQUIPMENT, ports[1]),
    ):
        until(lambda: is_listening(ports[1]))
        compare("Modbus on TCP", *map(asking, ports))


def mqtt(folder):
    client, heard = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5), []
    client.on_message = lambda _, __, message: heard.append(json.loads(message.payload))

    def asking(topic):
        def ask(number, situation):
            client.publish(f"{topic}/request", json.dumps({"id": number, "situation": situation}))
            while not heard:
                client.loop()
            assert heard.pop()["id"] == number

        return ask

    with (
        mosquitto(folder, port=(port := free_port())) as broker,
        service(
            *configured(folder, robot().folder, f'[[mqtt]]\nbroker = "{broker}"', journal=False)
        ),
        running(sys.executable, "-c", _ECHO, port) as echo,
    ):
        echo.stdout.readline()
        client.connect("127.0.0.1", port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.subscribe("+/reply")
        compare("MQTT", asking("edge-decide"), asking("bare"))


if __name__ == "__main__":
    for each in (modbus, mqtt):
        with tempfile.TemporaryDirectory() as scratch:
            each(Path(scratch))
