"""A serial port. Its quirks live here and nowhere else."""

import errno
import os
import select
import termios
import time

import serial

from edge_decide.errors import LinkError
from edge_decide_bridge.stop import Stop, wait_for

DEFAULT_BAUD = 115200

_BITS_PER_BYTE = 10
_MISSING = ("port_missing", "is missing. Plug it in, and see /dev/serial/by-id for lasting names")
_DENIED = ("port_denied", "is not permitted to this user. Join its group, usually dialout")
_BUSY = (
    "port_busy",
    "is busy. Stop what holds it: another edge-decide, a terminal program, ModemManager or brltty",
)
_CAUSES = {
    errno.ENOENT: _MISSING,
    errno.ENODEV: _MISSING,
    errno.ENXIO: _MISSING,
    errno.EACCES: _DENIED,
    errno.EPERM: _DENIED,
    errno.EBUSY: _BUSY,
    errno.EAGAIN: _BUSY,
}


class Port:
    """pyserial only opens and configures it: its reads and writes can hang or spin."""

    def __init__(self, name: str, baud: int) -> None:
        self.name = name
        self._baud = baud
        try:
            self._serial = serial.Serial(name, baud, exclusive=True)
        except (OSError, ValueError, termios.error) as error:
            other = ("port_failed", f"cannot be set up at {baud} baud ({error}). Check the name")
            code, cause = _CAUSES.get(getattr(error, "errno", 0), other)
            raise LinkError(code, f"serial port {name} {cause}") from None
        self._descriptor = self._serial.fileno()

    def wire_seconds(self, size: int) -> float:
        return size * _BITS_PER_BYTE / self._baud

    def read(self, timeout_s: float | None, stop: Stop | None = None) -> bytes:
        """Whatever has arrived, or nothing after the time-out or the stop."""
        while wait_for(self._descriptor, select.POLLIN, timeout_s, stop):
            try:
                data = os.read(self._descriptor, 4096)
            except BlockingIOError:
                continue
            except OSError as error:
                raise self._lost(error.strerror) from None
            if not data:
                raise self._lost("it hung up, or another program reads it")
            return data
        return b""

    def write(self, data: bytes, timeout_s: float, stop: Stop | None = None) -> bool:
        """Whether the port took all of it in time."""
        deadline = time.monotonic() + timeout_s
        rest = memoryview(data)
        while rest and wait_for(
            self._descriptor, select.POLLOUT, deadline - time.monotonic(), stop
        ):
            try:
                rest = rest[os.write(self._descriptor, rest) :]
            except BlockingIOError:
                if time.monotonic() > deadline:
                    break
            except OSError as error:
                raise self._lost(error.strerror) from None
        return not rest

    def close(self) -> None:
        self._serial.close()

    def _lost(self, cause: str | None) -> LinkError:
        return LinkError(
            "port_lost", f"serial port {self.name} was lost ({cause}). Check its cable"
        )
