"""A real `serve` process to time, and what it takes of the machine."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from edge_decide.bundles.manifest import Manifest
from edge_decide.errors import LinkError
from edge_decide_bench.latency.targets import plant
from edge_decide_bench.latency.targets.hosts import Asker, Link, connect
from edge_decide_bench.latency.targets.wire import paced_cable
from edge_decide_bridge.cli.registers import as_toml
from edge_decide_bridge.protocol.settings import LineSettings

_READY = "edge-decide: ready"


@dataclass(frozen=True)
class ServiceProcess:
    host: Asker
    pid: int

    def peak_mib(self) -> float:
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in self._family())
        return round(
            sum(int(re.findall(r"VmHWM:\s*(\d+)", each)[0]) for each in statuses) / 1024, 1
        )

    def idle_share(self, seconds: float) -> float:
        time.sleep(0.1)  # for the last request's tail
        before = self._cpu_seconds()
        time.sleep(seconds)
        return (self._cpu_seconds() - before) / seconds

    def _cpu_seconds(self) -> float:
        # Linux's id for a process's CPU clock. The ticks in /proc are too coarse for idling.
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self._family())

    def _family(self) -> list[int]:
        family = [self.pid]
        for stat in Path("/proc").glob("[0-9]*/stat"):
            try:
                parent = stat.read_bytes().rpartition(b")")[2].split()[1]
            except OSError:  # it has ended
                continue
            family += [int(stat.parent.name)] * (int(parent) == self.pid)
        return family


@contextmanager
def served(
    flags: list[str], link: Link, settings: LineSettings, manifest: Manifest
) -> Iterator[ServiceProcess]:
    table = "\n".join(as_toml(plant.layout_of(manifest), 0)) if link == "modbus" else ""
    with serving(flags, link, settings, table) as (address, pid):
        host: Asker
        if link in ("modbus", "mqtt"):
            host = plant.Plc(address, manifest) if table else plant.MqttClient(address)
        else:
            host = connect(link, address, settings, manifest.question)
        with closing(host):
            yield ServiceProcess(host, pid)


@contextmanager
def serving(
    flags: list[str], link: Link, settings: LineSettings, table: str = ""
) -> Iterator[tuple[str, int]]:
    """Its address and process. `flags` name its model. It is ready, and has answered nothing."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        address = str(folder / "socket")
        wiring = [f"--socket={address}"]
        if link in ("http", "tcp"):
            wiring = [f"--{link}=0"]
        elif link == "serial":
            address, port = stack.enter_context(paced_cable(settings))
            wiring = [
                f"--serial={port}",
                f"--baud={settings.baud}",
                f"--framing={settings.framing}",
            ]
            wiring += [f"--encoding={settings.encoding}", *["--half-duplex"] * settings.half_duplex]
        elif link == "mqtt":
            address = stack.enter_context(plant.mosquitto(folder))
            table = f'[[mqtt]]\nbroker = "{address}"'
        if table:
            (config := folder / "config.toml").write_text(f"version = 1\n{table}")
            wiring = [f"--config={config}"]
        log = folder / "log"
        command = [sys.executable, "-m", "edge_decide", "serve", *wiring, *flags]
        process = stack.enter_context(
            subprocess.Popen(command, stderr=stack.enter_context(log.open("wb")))
        )
        stack.callback(process.terminate)
        while _READY not in (said := log.read_text(errors="replace")):
            if process.poll() is not None:
                cause = log.read_text(errors="replace").strip().rpartition("edge-decide: ")[2]
                raise LinkError("no_service", f"the service did not start: {cause}")
            time.sleep(0.005)
        if link in ("http", "tcp", "modbus"):
            address = re.findall(r"127\.0\.0\.1:\d+", said)[-1]
        yield address, process.pid
