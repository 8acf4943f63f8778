"""What a benchmark ran on."""

import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path


def describe() -> dict[str, str]:
    return {
        "cpu": f"{_processor()}, {os.cpu_count()} cores, {platform.machine()}",
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in ("edge-decide", "onnxruntime", "numpy")},
    }


def _processor() -> str:
    with suppress(OSError):  # a Pi or a Jetson names its board here
        return Path("/proc/device-tree/model").read_text().rstrip("\0")
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return "unknown processor"
