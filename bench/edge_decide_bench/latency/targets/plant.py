"""Asking a service over Modbus and MQTT, as a PLC and a broker's client would."""

import itertools
import json
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from edge_decide.bundles.manifest import Manifest
from edge_decide.errors import LinkError, RequestError, require
from edge_decide.inputs.pictures import sendable
from edge_decide.request.spelling import folded
from edge_decide_bench.latency.timing import Response
from edge_decide_bench.latency.workloads.built_in import Query
from edge_decide_bridge.links.modbus.layout import OPEN, REASONS, STATUSES, Layout, layout_for
from edge_decide_bridge.transport import tcp

_PATIENCE_S = 120
_MOST_WRITTEN = 121


def layout_of(manifest: Manifest) -> Layout:
    if not (manifest.question and manifest.schema and manifest.abilities.reads_facts):
        advice = "Give --model one that was trained on a table"
        raise LinkError("bad_setting", f"Modbus carries readings and a trained question. {advice}")
    return layout_for(manifest.schema, len(manifest.order))


class Plc:
    """It asks and fetches the answer in one frame, where the request fits into one."""

    def __init__(self, address: str, manifest: Manifest) -> None:
        require("pymodbus", "modbus", "Modbus")
        from pymodbus.client import ModbusTcpClient

        host, port = tcp.parse_address(address)
        self._client = ModbusTcpClient(host or tcp.LOOPBACK, port=port, timeout=_PATIENCE_S)
        self._layout, self._order = layout_of(manifest), manifest.order
        self._numbers = itertools.cycle(range(1, 2**16))

    def prepare(self, call: Query) -> Callable[[], Response]:
        given, layout = call.fields["situation"], self._layout
        facts = {folded(name): x for name, x in given.items()} if isinstance(given, dict) else {}
        offered = [
            x["id"] if isinstance(x, dict) else x for x in call.fields.get("options", self._order)
        ]
        flags = sum(1 << at for at, each in enumerate(self._order) if each in offered)
        words = [flags >> 16 * word & 0xFFFF for word in range(layout.open_words)]
        words += [x for each in layout.facts for x in each.written(facts.get(each.name, "nan"))]

        def ask() -> Response:
            block = [*words, number := next(self._numbers)]
            *early, last = range(0, len(block), _MOST_WRITTEN)
            for at in early:
                self._client.write_registers(OPEN + at, block[at : at + _MOST_WRITTEN])
            echo, status, choice, best, _, reason = self._client.readwrite_registers(
                read_address=0, read_count=6, write_address=OPEN + last, values=block[last:]
            ).registers
            if echo != number or STATUSES[status] == "error":
                cause = f"the service refused a request with {REASONS[reason]}"
                raise RequestError("bad_request", f"{cause}. Time it on --link socket")
            return Response(self._order[best - 1], bool(choice))

        return ask

    def close(self) -> None:
        self._client.close()


class MqttClient:
    def __init__(self, address: str, topic: str = "edge-decide") -> None:
        require("paho", "mqtt", "MQTT")
        from paho.mqtt import client as paho
        from paho.mqtt.enums import CallbackAPIVersion

        host, port = tcp.parse_address(address)
        self._client: Any = paho.Client(CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
        self._topic, self._ids, self._heard = topic, itertools.count(time.time_ns()), list[Any]()
        self._client.on_message = lambda _, __, message: self._heard.append(message.payload)
        self._client.connect(host or tcp.LOOPBACK, port, keepalive=0)
        cast(socket.socket, self._client.socket()).setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        self._client.subscribe(f"{topic}/reply")

    def prepare(self, call: Query) -> Callable[[], Response]:
        def ask() -> Response:
            request = {**sendable(call.fields), "id": next(self._ids)}
            self._client.publish(f"{self._topic}/request", json.dumps(request))
            end = time.monotonic() + _PATIENCE_S
            while not self._heard:
                if self._client.loop() or time.monotonic() > end:
                    raise LinkError("no_service", "no reply came. See the broker's log")
            if error := (reply := json.loads(self._heard.pop())).get("error"):
                raise RequestError(error["code"], error["message"])
            return Response(reply["best"], reply["choice"] is not None)

        return ask

    def close(self) -> None:
        self._client.disconnect()


@contextmanager
def mosquitto(folder: Path, settings: str = "", port: int = 0) -> Iterator[str]:
    """The address of a broker of its own, on loopback."""
    if not (program := shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")):
        raise LinkError("no_service", "this needs a broker. Run: sudo apt install mosquitto")
    with socket.create_server((tcp.LOOPBACK, port)) as holder:
        place = holder.getsockname()
    lines = f"listener {place[1]} {place[0]}\nset_tcp_nodelay true\n"
    (config := folder / "mosquitto.conf").write_text(lines + (settings or "allow_anonymous true"))
    with subprocess.Popen([program, "-c", config], stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(place) == 0:
                        break
                if process.poll() is not None:
                    raise LinkError("no_service", "mosquitto did not start. Try it by itself")
                time.sleep(0.01)
            yield "{}:{}".format(*place)
        finally:
            process.kill()
