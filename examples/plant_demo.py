"""A pump, with no hardware: plant_demo.py modbus|poller|mqtt|micropython

It trains a model on a made-up log, starts a real service, and plays the other side.
"""

import json
import shutil
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import make_pump_log

from edge_decide_bench.latency.targets import plant
from edge_decide_bench.latency.targets.wire import paced_cable
from edge_decide_bridge.protocol.settings import LineSettings
from edge_decide_models import train

FACTS = ["bearing c", "inlet bar", "vibration"]
OPTIONS = ["no choice", "run", "slow down", "stop"]
READINGS = [(55, 2.1, 1.5), (60, 0.7, 6.0), (91, 1.8, 2.0), (float("nan"), 1.8, 2.0)]
PORT = 15502
REGISTERS = "facts = [\n{}]".format(
    "".join(
        f'  {{ name = "{name}", register = {105 + 2 * at}, type = "float32" }},\n'
        for at, name in enumerate(FACTS)
    )
)


def command(*words: object) -> list[str]:
    return [sys.executable, "-m", "edge_decide", *map(str, words)]


@contextmanager
def service(folder: Path, table: str) -> Iterator[Path]:
    text = f'version = 1\nmodel = "model"\n\n{table}\n'
    print(f"The config:\n\n{text}")
    (config := folder / "config.toml").write_text(text)
    with subprocess.Popen(command("serve", "--config", config), stderr=subprocess.PIPE) as process:
        try:
            assert process.stderr
            if not any(b"ready" in line for line in process.stderr):
                sys.exit(f"The service did not start. Is port {PORT} in use?")
            yield config
        finally:
            process.terminate()


def as_words(readings: tuple[float, ...]) -> list[int]:
    return [*struct.unpack(">6H", struct.pack(">3f", *readings))]


def modbus(folder: Path) -> None:
    """A PLC writes its readings and a number, and reads the answer."""
    from pymodbus.client import ModbusTcpClient

    with (
        service(folder, f"[[modbus]]\naddress = {PORT}\n{REGISTERS}") as config,
        closing(ModbusTcpClient("127.0.0.1", port=PORT)) as plc,
    ):
        print(subprocess.check_output(command("registers", "--config", config), text=True))
        for number, readings in enumerate(READINGS, 1):
            plc.write_registers(104, [65535, *as_words(readings), number])
            answer = plc.read_holding_registers(0, count=6).registers
            print(readings, "is answered", answer, "->", OPTIONS[answer[2] * (answer[0] == number)])


def poller(folder: Path) -> None:
    """The pump only holds registers. The service reads them, and writes its choice into one."""
    from pymodbus.client import ModbusTcpClient
    from pymodbus.server import ServerStop, StartTcpServer
    from pymodbus.simulator import DataType, SimData, SimDevice

    pump = SimDevice(1, [SimData(100, values=[0] * 20, datatype=DataType.REGISTERS)])
    settings = {"address": ("127.0.0.1", PORT)}
    threading.Thread(target=StartTcpServer, args=[pump], kwargs=settings, daemon=True).start()
    table = f"[[poller]]\naddress = {PORT}\nevery_ms = 50\nwrite_register = 115\n{REGISTERS}"
    with service(folder, table), closing(ModbusTcpClient("127.0.0.1", port=PORT)) as panel:
        for readings in READINGS:
            panel.write_registers(105, as_words(readings))
            time.sleep(0.6)
            print(readings, "->", OPTIONS[panel.read_holding_registers(115).registers[0]])
    ServerStop()


def mqtt(folder: Path) -> None:
    """A sensor publishes its readings, and the service publishes a decision."""
    from paho.mqtt import client as paho
    from paho.mqtt.enums import CallbackAPIVersion

    facts = "".join(
        f'  {{ name = "{name}", topic = "pump", key = "{name}", max_age_s = 1 }},\n'
        for name in FACTS
    )
    client, heard = paho.Client(CallbackAPIVersion.VERSION2), list[bytes]()
    client.on_message = lambda _, __, message: heard.append(bytes(message.payload))
    with plant.mosquitto(folder) as broker:
        client.connect("127.0.0.1", int(broker.rpartition(":")[2]))
        client.subscribe("edge-decide/decision/#")
        with service(folder, f'[[mqtt]]\nbroker = "{broker}"\nfacts = [\n{facts}]'):
            for step in ("at the start", *READINGS[:3], "a second later"):
                if not isinstance(step, str):
                    client.publish("pump", json.dumps(dict(zip(FACTS, step, strict=True))))
                while not heard:
                    client.loop()
                decision = json.loads(heard.pop(0))
                print(step, "->", decision["choice"] or f"no choice, {decision['reason']}")


def micropython(folder: Path) -> None:
    """examples/micropython_machine.py runs on MicroPython's own interpreter, over a serial line."""
    if not shutil.which("micropython"):
        sys.exit("This needs MicroPython's Unix port, from your distribution or from conda-forge")
    subprocess.check_output(command("firmware", folder))
    script = shutil.copy(Path(__file__).with_name("micropython_machine.py"), folder / "micropython")
    with (
        paced_cable(LineSettings()) as (host, device),
        service(folder, f'[[serial]]\nport = "{device}"'),
    ):
        print(subprocess.check_output(["micropython", script, host], text=True), end="")


def main(names: list[str]) -> None:
    demos = {each.__name__: each for each in (modbus, poller, mqtt, micropython)}
    if not names or not demos.keys() >= {*names}:
        sys.exit(f"Name one of {', '.join(demos)}")
    with tempfile.TemporaryDirectory() as scratch:
        make_pump_log.main(f"{scratch}/pump.csv")
        train(f"{scratch}/pump.csv", f"{scratch}/model", label="action")
        for name in names:
            print(f"\n== {demos[name].__doc__}\n")
            demos[name](Path(scratch))


if __name__ == "__main__":
    main(sys.argv[1:])
