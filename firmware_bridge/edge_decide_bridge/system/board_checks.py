"""Checks of the board: its CPU, the wheels on it, its power and its temperature."""

import platform
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata

from edge_decide_bridge.system.findings import Finding, System

_OLDEST_RUNTIME = (1, 23, 2)
_OLDEST_FOR_A_GPU = (1, 23, 0)  # a Jetson's wheels are built apart, and may lack a patch release
_PATIENCE_S = 300
_LOAD_THE_RUNTIME = "from edge_decide.encoders.session import runtime; runtime()"
_SUPPLY = "Use the board's own power supply and a short, thick cable (a Pi 5 wants 5 V at 5 A)"
_COOLING = "Fit a heat sink or a fan, and let air through the cabinet"
# The Pi firmware's flags. Sixteen bits higher, each says that it has happened since the boot.
_THROTTLING = {
    0: ("under-voltage", _SUPPLY),
    1: ("a capped clock", _COOLING),
    2: ("throttling", f"If there is no under-voltage: {_COOLING.lower()}"),
    3: ("the soft temperature limit", _COOLING),
}


def check_cpu(system: System) -> Iterator[Finding]:
    machine, cpus = platform.machine(), system.text("proc/cpuinfo")
    flags = set(" ".join(re.findall(r"^(?:flags|Features)\s*:(.*)", cpus, re.MULTILINE)).split())
    board = system.text("proc/device-tree/model") or machine
    if sys.maxsize < 2**32 or machine not in ("x86_64", "aarch64"):
        remedy = "Use models with no encoder, or install a 64-bit system"
        yield Finding("cpu", "warning", f"{board}: ONNX Runtime has no wheels for it", remedy)
    elif flags.isdisjoint({"avx2", "asimddp"}):
        remedy = "Run `edge-decide bench --tune`"
        detail = f"{board} has no fast 8-bit arithmetic, so int8 may be no quicker than fp32"
        yield Finding("cpu", "warning", detail, remedy)
    else:
        yield Finding("cpu", "ok", f"{board}, with fast 8-bit arithmetic")


def check_wheels() -> Iterator[Finding]:
    found = {}
    for name in ("onnxruntime", "onnxruntime-gpu", "numpy"):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    listed = ", ".join(f"{name} {version}" for name, version in found.items())
    runtime = found.get("onnxruntime") or found.get("onnxruntime-gpu", "0")
    oldest = _OLDEST_RUNTIME if "onnxruntime" in found else _OLDEST_FOR_A_GPU
    upgrade = f"Run `{sys.executable} -m pip install --upgrade --force-reinstall onnxruntime`"
    if sys.maxsize < 2**32:
        yield Finding("wheels", "ok", f"{listed}, for models with no encoder")
    elif {"onnxruntime", "onnxruntime-gpu"} <= found.keys():
        remedy = "Uninstall both, and install one of them: see docs/backends.md"
        yield Finding("wheels", "failed", f"{listed}: the two overwrite each other", remedy)
    elif tuple(map(int, re.findall(r"\d+", runtime)[:3])) < oldest:
        needs = f"it needs onnxruntime {'.'.join(map(str, oldest))} or later"
        yield Finding("wheels", "failed", f"{listed}: {needs}", upgrade)
    elif failure := apart("-c", _LOAD_THE_RUNTIME)[1]:
        yield Finding("wheels", "failed", f"{listed}: they do not load: {failure}", upgrade)
    else:
        yield Finding("wheels", "ok", f"{listed}, on Python {platform.python_version()}")


def apart(*words: str) -> tuple[str, str | None]:
    """Python's output, and what went wrong. A wheel for another CPU kills whatever loads it."""
    try:
        result = subprocess.run(
            [sys.executable, *words], capture_output=True, text=True, timeout=_PATIENCE_S
        )
    except subprocess.TimeoutExpired:
        return "", f"it did not finish in {_PATIENCE_S} s"
    if result.returncode < 0:
        return "", f"it crashed: {signal.strsignal(-result.returncode)}"
    last_words = result.stderr.strip().rpartition("\n")[2] or "it failed"
    return result.stdout, last_words if result.returncode else None


def check_power(system: System) -> Iterator[Finding]:
    """A Pi reports through its firmware or its voltage alarm, and a Jetson counts over-currents."""
    flags = _firmware_flags(system)
    alarms = [system.text(path) for path in system.paths("sys/class/hwmon/*/in0_lcrit_alarm")]
    counts = [system.text(path) for path in system.paths("sys/class/hwmon/*/oc[123]_event_cnt")]
    found = []
    for bit, (what, remedy) in _THROTTLING.items():
        if (flags or 0) >> bit & 1 or (bit == 0 and "1" in alarms):
            found.append(Finding("power", "failed", f"{what} now", remedy))
        elif (flags or 0) >> (bit + 16) & 1:
            found.append(Finding("power", "warning", f"{what} since the boot", remedy))
    if events := sum(int(count) for count in counts if count.isdecimal()):
        remedy = "Use a stronger supply, or choose a lower power mode with `nvpmodel`"
        detail = f"{events} over-currents since the boot, and each slows the clock"
        found.append(Finding("power", "warning", detail, remedy))
    if flags is None and not (alarms or counts):
        remedy = "On a Pi, join the group video, so that `vcgencmd get_throttled` works"
        found.append(Finding("power", "unknown", "this board does not report its supply", remedy))
    yield from found or [Finding("power", "ok", "no under-voltage or throttling is reported")]


def check_temperature(system: System) -> Iterator[Finding]:
    readings = []
    for zone in system.paths("sys/class/thermal/thermal_zone*"):
        trips = [
            system.text(kind.with_name(kind.name.replace("_type", "_temp")))
            for kind in zone.glob("trip_point_*_type")
            if system.text(kind) == "passive"
        ]
        # A lower one only gives notice, as an Orin does of its hot surface at 70 C.
        limit = max((int(trip) for trip in trips if trip.isdecimal() and int(trip)), default=80_000)
        if (now := system.text(zone / "temp")).isdecimal():
            readings.append((int(now) - limit, int(now) / 1000, limit / 1000))
    if not readings:
        yield Finding("temperature", "unknown", "this board does not report it")
        return
    over, degrees, most = max(readings)
    detail = f"{degrees:.0f} C, and it slows down from {most:.0f} C"
    if over < -5000:
        yield Finding("temperature", "ok", detail)
    else:
        yield Finding("temperature", "failed" if over >= 0 else "warning", detail, _COOLING)


def _firmware_flags(system: System) -> int | None:
    said = ""
    if shutil.which("vcgencmd"):
        with suppress(subprocess.SubprocessError):
            said = subprocess.check_output(["vcgencmd", "get_throttled"], text=True, timeout=5)
    # Reading this makes a newer kernel log a warning, so it comes second.
    said = said or system.text("sys/devices/platform/soc/soc:firmware/get_throttled")
    found = re.fullmatch(r"(?:throttled=)?(?:0x)?([0-9a-f]+)\s*", said)
    return int(found[1], 16) if found else None
