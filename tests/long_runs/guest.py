"""The unit under a real systemd, in an emulated Debian guest with no network, and its power cut.

`make guest` runs this, as root. It needs debootstrap, e2fsprogs and qemu-system-x86. Killing QEMU
loses what the guest's kernel had not written; it does not tear a sector as an SD card can.
"""

import json
import random
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from edge_decide import LinkError
from edge_decide_bridge import LinkMenu, TcpClient
from edge_decide_bridge.service.config import JournalConfig
from operating import three_models, until
from support import BELT, JOBS, ROOT

PACKAGES = "systemd,systemd-sysv,udev,dbus,python3,python3-venv,linux-image-amd64,procps"
VENV = "/home/pi/edge 100%"  # in a home that is closed to others, and awkward in a unit
SHELL = """[Unit]
DefaultDependencies=no
After=local-fs.target
[Service]
ExecStart=/bin/sh -c 'stty -echo; echo SHELL-UP; PS1= exec /bin/sh +i'
StandardInput=tty
TTYPath=/dev/hvc0
"""
INSTALLS = """
import itertools
from edge_decide.cli.main import main
print("LOOP-UP", flush=True)
for words in itertools.cycle(["install --force /carry/text.zip", "install --force /carry/stock.zip",
                              "rollback"]):
    assert main(["model", *words.split()]) == 0
"""
MENU = LinkMenu(JOBS)


def sh(*words, **keywords):
    subprocess.run([*map(str, words)], check=True, stdout=subprocess.DEVNULL, **keywords)


def build(work):
    root, carry = work / "root", work / "root/carry"
    if not (root / "vmlinuz").is_symlink():
        sh("debootstrap", "--variant=minbase", f"--include={PACKAGES}", "bookworm", root)
    for old in (carry, root / "home/pi"):
        shutil.rmtree(old, ignore_errors=True)
    carry.mkdir()
    (root / "home/pi").mkdir(0o700)
    sh("make", "-C", ROOT, "wheels", f"OUT={carry}/wheels", "MACHINE=x86_64", "FOR_PYTHON=3.11")
    models = three_models(carry)
    (carry / "installs.py").write_text(INSTALLS)
    offline = ("unshare", "--net", "chroot", root, "env", "-i")
    sh(*offline, "/usr/bin/python3", "-m", "venv", VENV)
    pip = (f"{VENV}/bin/python", "-m", "pip", "install", "--no-index")
    sh(*offline, *pip, "--find-links", "/carry/wheels", "edge-decide[http]")
    units = root / "etc/systemd/system"
    (units / "shell.service").write_text(SHELL)
    links = {"sysinit.target.wants/shell.service": "../shell.service"}
    links["serial-getty@hvc0.service"] = "/dev/null"
    for name, target in links.items():
        (units / name).unlink(missing_ok=True)
        (units / name).symlink_to(target)
    (root / "etc/fstab").write_text("/dev/vdb /var/lib/edge-decide ext4 defaults 0 2\n")
    (root / "var/lib/edge-decide").mkdir(exist_ok=True)
    for image in work.glob("*.img"):
        image.unlink()
    sh("mkfs.ext4", "-q", "-d", root, work / "root.img", "2G")
    sh("mkfs.ext4", "-q", work / "data.img", "512M")
    return models


class Guest(ExitStack):
    """Leaving the block cuts its power."""

    def __init__(self, work, root_mode):
        super().__init__()
        words = "qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 1024 -nic none -display none"
        words += " -device qemu-xhci -device virtio-serial -device virtconsole,chardev=shell"
        words += " -serial file:kernel.log -serial chardev:uart -mon monitor"
        words += " -kernel root/vmlinuz -initrd root/initrd.img"
        read_only = "on" if root_mode == "ro" else "off"
        words += f" -drive file=root.img,format=raw,if=virtio,readonly={read_only}"
        words += " -drive file=data.img,format=raw,if=virtio"
        listeners, self.ports = [], {}
        for name in ("shell", "uart", "usb", "monitor"):
            listeners.append(self.enter_context(socket.create_server(("127.0.0.1", 0))))
            self.ports[name] = listeners[-1].getsockname()[1]
            words += f" -chardev socket,id={name},fd={listeners[-1].fileno()},server=on,wait=off"
        boot = f"root=/dev/vda {root_mode} console=ttyS0 quiet"
        passed = [each.fileno() for each in listeners]
        self._qemu = subprocess.Popen([*words.split(), "-append", boot], cwd=work, pass_fds=passed)
        self.callback(self.cut_power)
        self._shell = self.enter_context(self._connect("shell").makefile("rw", errors="replace"))
        self.await_line("SHELL-UP")
        self.sh(f"export PATH='{VENV}/bin':$PATH SYSTEMD_COLORS=0 SYSTEMD_PAGER=cat")

    def cut_power(self):
        self._qemu.kill()
        self._qemu.wait()

    def shut_down(self):
        self.start("systemctl poweroff")
        self._qemu.wait(300)

    def start(self, line):
        print(line, file=self._shell, flush=True)

    def await_line(self, word):
        said = ""
        while word not in (line := self._shell.readline()):
            assert line, said
            said += line
        return said + line

    def sh(self, line, succeeds=True):
        self.start(f"{{ {line}; }} 2>&1 </dev/null; echo EXIT=$?")
        said, _, code = self.await_line("EXIT=").rpartition("EXIT=")
        assert (int(code) == 0) == succeeds, f"{line}: {said}"
        return said.strip()

    def client(self, name):
        return self.enter_context(TcpClient(f"127.0.0.1:{self.ports[name]}", timeout=300, retry=2))

    def plug_in_an_adapter(self):
        monitor = self._connect("monitor")
        monitor.sendall(b"device_add usb-serial,chardev=usb,always-plugged=on\n")

    def unit(self, key):
        return self.sh(f"systemctl show edge-decide --value -p {key}")

    def _connect(self, name):
        return self.enter_context(socket.create_connection(("127.0.0.1", self.ports[name]), 900))


def set_up(work, models):
    with Guest(work, "rw") as guest:
        guest.sh("systemctl is-system-running --wait || true")
        guest.sh("umask 077; edge-decide model install /carry/stock.zip")
        links = "--serial /dev/ttyS1 --serial /dev/ttyUSB0 --http 8080 --journal"
        print(guest.sh(f"edge-decide service install {links}"))
        assert guest.sh("systemd-analyze verify --recursive-errors=yes edge-decide.service") == ""
        print(guest.sh("systemd-analyze security edge-decide | tail -1"))
        print(guest.sh("edge-decide service uninstall"))
        assert guest.unit("LoadState") == "not-found"
        guest.sh("pgrep -u edge-decide", succeeds=False)
        guest.sh("edge-decide service install")
        assert guest.client("uart").hello().model == models.stock.id
        guest.shut_down()


def operate(work, models):
    with Guest(work, "ro") as guest:
        uart = guest.client("uart")
        assert uart.ask(BELT, JOBS).choice == 0
        guest.sh("touch /etc/x", succeeds=False)
        until(lambda: guest.unit("ActiveState") == "active")
        assert guest.sh(f"ps -o user:20= -p {guest.unit('MainPID')}") == "edge-decide"

        guest.plug_in_an_adapter()
        assert guest.client("usb").choose(MENU, BELT).choice == 0
        assert guest.sh("cat /sys/class/tty/ttyUSB0/device/latency_timer") == "1"
        fetch = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:8080/%s').read())"
        assert models.stock.id in guest.sh(f'python -c "{fetch % "health"}"')
        assert guest.sh("ps -o ni= -u edge-decide").split() == ["0", "19"]

        socket_path = "/run/edge-decide/socket"
        assert guest.sh(f"stat -c '%a %G' {socket_path}") == "660 edge-decide"
        guest.sh(f"runuser -u nobody -- test -w {socket_path}", succeeds=False)
        assert "socket_busy" in guest.sh("edge-decide serve", succeeds=False)
        assert "needs the facts" in guest.sh("edge-decide model install /carry/facts.zip", False)
        guest.sh("edge-decide model install /carry/text.zip --force")
        assert uart.hello().model == models.text.id
        guest.sh("edge-decide model rollback && systemctl reload edge-decide")
        assert uart.hello().model == models.stock.id
        print(guest.sh("edge-decide status; edge-decide doctor"))

        assert guest.unit("NRestarts") == "0"
        guest.sh(f"kill -STOP {guest.unit('MainPID')}")
        until(lambda: guest.unit("NRestarts") == "1", 300)
        assert uart.ask(BELT, JOBS).choice == 0
        assert "Watchdog timeout" in guest.sh("journalctl -u edge-decide")
        guest.sh("systemctl stop edge-decide")
        assert (guest.unit("Result"), guest.unit("ExecMainStatus")) == ("success", "0")
    print("on a read-only root: ports, hot plug, HTTP, installs, reload, watchdog and stop work")


def cut_power(work, models, cuts, rng):
    numbers, ages, tally = count(), {}, Counter()

    def record(client, acknowledged):
        with suppress(LinkError):
            for number in numbers:
                client.record(MENU, f"number {number}", 0, "rule", timeout=10)
                acknowledged[number] = time.monotonic()

    for _ in range(cuts):
        with Guest(work, "ro") as guest:
            client, acknowledged = guest.client("uart"), {}
            assert client.hello().model in (models.stock.id, models.text.id)
            assert guest.unit("NRestarts") == "0"
            tally["boots that found an install cut short"] += ".staging" in guest.sh(
                "ls -a /var/lib/edge-decide/model"
            )
            guest.start("python /carry/installs.py")
            guest.await_line("LOOP-UP")
            recorder = threading.Thread(target=record, args=(client, acknowledged))
            recorder.start()
            time.sleep(rng.uniform(3, 25))
            assert recorder.is_alive()
            cut_at = time.monotonic()
            guest.cut_power()
        recorder.join()
        ages |= {number: cut_at - when for number, when in acknowledged.items()}
        tally["power cuts"] += 1
        print(dict(tally), flush=True)

    with Guest(work, "ro") as guest:
        assert guest.client("uart").hello().model in (models.stock.id, models.text.id)
        said = guest.sh("cat /var/lib/edge-decide/journal/answers-* | grep -ao 'number [0-9]*\"'")
        kept = Counter(map(int, re.findall(r"number (\d+)", said)))
        inspected = json.loads(guest.sh("edge-decide model inspect --json"))
        for _ in inspected["earlier"]:
            guest.sh("edge-decide model rollback")
    lost = [age for number, age in ages.items() if number not in kept]
    print(
        f"{len(ages)} records, {len(lost)} lost, the oldest of those {max(lost, default=0):.2f} s"
    )
    assert max(kept.values()) == 1
    assert max(lost, default=0) < JournalConfig().flush_s


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(exist_ok=True)
    carried = build(folder)
    set_up(folder, carried)
    operate(folder, carried)
    cut_power(folder, carried, int(sys.argv[2]), random.Random(0))
