"""The offline install of docs/service.md, and a day on it."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys

import pytest

from support import ROOT
from tasks import FAULT_ROWS

CABINET = """
set -e
ip link set lo up
"$1" -m venv venv
venv/bin/pip install -q --no-index --find-links wheels "edge-decide[http]"
for place in /run /var/lib; do mount -t tmpfs tmpfs $place; done
for place in "$PWD" "$HOME" /etc /usr; do
  mount --rbind $place $place
  mount -o remount,ro,bind $place
done
strace -f --seccomp-bpf -qq -e trace=connect,sendto,sendmsg,sendmmsg -o /run/calls \
  "$PWD/venv/bin/python" cabinet.py "$2" rows.json
grep sa_family /run/calls
"""


@pytest.mark.long
def test_it_installs_and_runs_with_only_loopback_and_calls_nobody(tool, models, tmp_path):
    for name in ("unshare", "ip", "strace"):
        tool(name)
    isolated = ["unshare", "--net", "--mount", *["--map-root-user"] * bool(os.geteuid())]
    if subprocess.run([*isolated, "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("namespaces are not permitted")
    version = ".".join(platform.python_version_tuple()[:2])
    settings = [f"OUT={tmp_path}/wheels", f"MACHINE={platform.machine()}", f"FOR_PYTHON={version}"]
    subprocess.run(["make", "-C", ROOT, "wheels", *settings], check=True)
    shutil.copy(ROOT / "tests/bridge/service/cabinet.py", tmp_path)
    (tmp_path / "rows.json").write_text(json.dumps(FAULT_ROWS))
    (tmp_path / "home").mkdir()

    calls = subprocess.check_output(
        [*isolated, "sh", "-c", CABINET, "sh", sys.executable, models.stock.pack],
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home")},
        text=True,
    )
    reached = set(re.findall(r"sin6?_port=htons\((\d+)\).*?\"([^\"]+)\"", calls))
    assert reached == {("5020", "127.0.0.1"), ("8080", "127.0.0.1")}
