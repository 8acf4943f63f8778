"""Emulated boards. They show that it runs, and nothing of speed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from edge_decide_bridge import SocketClient
from support import BELT, JOBS, ROOT, service


def switch_cores_off(guest, present, online, listed):
    """The files of a Jetson AGX Orin, whose offline cores keep their cpufreq."""
    shutil.rmtree(guest / "sys", ignore_errors=True)
    files = {"possible": f"0-{present - 1}", "present": f"0-{present - 1}", "online": listed}
    files["kernel_max"] = 255
    for core in range(present):
        files[f"cpu{core}/cpufreq/cpuinfo_max_freq"] = 2201600
        files[f"cpu{core}/cpufreq/cpuinfo_min_freq"] = 115200
    for core in online:
        files[f"cpu{core}/topology/physical_package_id"] = 0
        files[f"cpu{core}/topology/core_siblings_list"] = listed
    for name, text in files.items():
        path = guest / "sys/devices/system/cpu" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    first = (guest / "proc/cpuinfo").read_text().partition("\n\n")[0].replace("0xd0b", "0xd42")
    cores = (first.replace(": 0\n", f": {core}\n", 1) + "\n\n" for core in online)
    (guest / "proc/cpuinfo").write_text("".join(cores))


@pytest.mark.long
def test_it_serves_on_an_orin_with_cores_switched_off(tool, models, tmp_path, socket_path):
    tool("qemu-aarch64"), tool("mmdebstrap")
    jetpack_6 = ["--no-compile", ".", "onnxruntime==1.23.*", "numpy==1.26.*"]
    pip = Path(sys.executable).with_name("pip")
    subprocess.run(["tests/arm.sh", tmp_path, "cortex-a76", pip, *jetpack_6], cwd=ROOT, check=True)
    python, guest = tmp_path / "cortex-a76/bin/python", tmp_path / "cortex-a76/guest"

    def printed(program):
        result = subprocess.run([python, "-c", program], cwd=tmp_path, capture_output=True)
        return (result.stdout + result.stderr).decode()

    switch_cores_off(guest, 12, range(8), "0-7")
    assert "Assertion" in printed("import onnxruntime")
    flags = ["--socket", socket_path, "--model", models.stock.bundle]
    with (
        service(*flags, command=[python, "-m", "edge_decide"]),
        SocketClient(socket_path, timeout=120) as client,
    ):
        assert client.decide(BELT, JOBS).choice == JOBS[0]

    switch_cores_off(guest, 6, [0, 1, 4, 5], "0-1,4-5")
    doctor = "from edge_decide_bridge.system.board_checks import *; print(*check_wheels())"
    assert "result='ok'" in printed(doctor)


BOARD = """
set -e
for place in /opt /usr/local/bin; do mount -t tmpfs -o mode=755 tmpfs $place; done
umask 077
./install.sh >&2
cd /
setpriv --reuid nobody --clear-groups --regid nogroup edge-decide serve --http 0 2>&1 || true
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to be another user")
def test_one_command_installs_it_on_debians_own_python_for_every_user(tool, models, short_path):
    tool("unshare"), tool("setpriv")
    short_path.chmod(0o755)
    model = shutil.copytree(models.stock.bundle, short_path / "model")
    env = os.environ | {
        "PATH": "/usr/local/bin:/usr/bin:/usr/sbin",
        "EDGE_DECIDE_MODEL": str(model),
    }
    words = ["unshare", "--mount", "sh", "-c", BOARD]
    said = subprocess.check_output(words, cwd=ROOT, env=env, text=True)
    assert "run: ./install.sh http" in said  # which it finds out after loading its model
