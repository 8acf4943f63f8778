"""A pump's controller in MicroPython. On a Pico, copy it as main.py, beside edge_decide.py.

`make demo-micropython` runs it on this computer, where its one argument names a serial port.
"""

import sys
import time

from edge_decide import Client, Menu

OPTIONS = ["run", "slow down", "stop"]
MENU = Menu(OPTIONS, facts=["bearing c", "inlet bar", "vibration"])


class Port:
    """What the client needs of `machine.UART`, for a computer that has none."""

    def __init__(self, name):
        import select

        self._file, self._poller = open(name, "r+b"), select.poll()  # noqa: PTH123, SIM115
        self._poller.register(self._file, select.POLLIN)
        self.write = self._file.write

    def any(self):
        return len(self._poller.poll(0))

    def read(self, _):
        data = b""
        while self.any():
            data += self._file.read(1)
        return data

    def txdone(self):
        return True


def main():
    if sys.platform == "linux":
        client = Client(Port(sys.argv[1]))
    else:
        from machine import UART

        client = Client(UART(1, 115200))
    for readings in ([55, 2.1, 1.5], [60, 0.7, 6.0], [91, 1.8, 2.0], [None, 1.8, 2.0]):
        client.decide(MENU, readings, ms=1000)
        while (answer := client.poll()) is None:
            time.sleep_ms(1)  # the rest of the machine's loop goes here
        said = (
            f"{answer.status} {answer.reason}" if answer.choice is None else OPTIONS[answer.choice]
        )
        print(readings, "->", said)


if __name__ == "__main__":
    main()
