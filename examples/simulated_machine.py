"""A simulated machine asks `edge-decide serve` what to do, over a pseudo-terminal.

It builds its frames by hand, as firmware does, and imports nothing from edge-decide.
"""

import os
import select
import subprocess
import sys
import time
import tty
import zlib

JOBS = ["tension the belt", "refill the oil", "replace the air filter", "recharge the battery"]
EVENTS = [
    "the drive belt is squealing",
    "oil is below the minimum mark",
    "the battery is nearly empty",
    "a visitor asked the way to the canteen",
]


def exchange(port: int, frame_id: int, fields: list[str]) -> list[str] | None:
    """Send one frame, and wait a second for its reply."""
    request = f">{frame_id} {'|'.join(fields)}".encode()
    crc = zlib.crc32(request)
    os.write(port, b"%s*%08X\n" % (request, crc))
    received = b""
    while select.select([port], [], [], 1.0)[0]:
        *lines, received = (received + os.read(port, 4096)).split(b"\n")
        for line in lines:
            reply, _, check = line.rpartition(b"*")
            if check == b"%08X" % zlib.crc32(reply, crc):  # a reply continues its request's CRC
                print(f"{request.decode()}*{crc:08X}\n{line.decode()}")
                return reply.decode().partition(" ")[2].split("|")
    return None


def run_machine(port: int) -> None:
    for frame_id, event in enumerate(EVENTS, start=1):
        print()
        start = time.perf_counter()
        match exchange(port, frame_id, ["ASK", event, *JOBS]):
            case ["CHOICE", index, *_]:
                action = JOBS[int(index)]
            case ["ABSTAIN", reason, *_]:
                action = f"nothing ({reason})"
            case other:
                sys.exit(f"unexpected reply: {other}")
        print(f"   the machine does: {action}   [{(time.perf_counter() - start) * 1000:.1f} ms]")


def main() -> None:
    machine_end, device_end = os.openpty()
    tty.setraw(device_end)
    command = [sys.executable, "-m", "edge_decide", "serve", "--serial", os.ttyname(device_end)]
    with subprocess.Popen(command) as service:
        try:
            while exchange(machine_end, 0, ["HELLO"]) is None:
                if service.poll() is not None:
                    sys.exit(service.returncode)
            run_machine(machine_end)
        finally:
            service.terminate()


if __name__ == "__main__":
    main()
