"""Real firmware on emulated chips, talking to a real `serve`. This shows nothing of speed."""

import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from edge_decide import Decider
from hosts import SOURCES, STATUSES, STRICT
from plant import FACTS, robot_rows, running
from support import cable, run, service, train

HERE = Path(__file__).parent


def build_robot(tool, folder, options, situations):
    entries = [f'ED_FACT("{fact}")' for fact in FACTS] + [f'ED_OPTION("{o}")' for o in options]
    rows = (", ".join(str(round(1000 * each[fact])) for fact in FACTS) for each in situations)
    (folder / "rows.h").write_text(
        f"static const ed_entry entries[] = {{{', '.join(entries)}}};\n"
        f"static const int16_t rows[][4] = {{{', '.join(f'{{{row}}}' for row in rows)}}};\n"
    )
    target = ["-mcpu=cortex-m3", "-mthumb", "-Os", "-nostdlib", "-T", HERE / "robot.ld"]
    sources = [HERE / "robot.c", SOURCES / "edge_decide.c", f"-I{folder}"]
    output = folder / "robot.elf"
    subprocess.run(
        [tool("arm-none-eabi-gcc"), *STRICT, *target, *sources, "-o", output], check=True
    )
    return output


def test_a_cortex_m3_decides_as_the_decider_does_through_a_kill_and_a_reset(
    tool, tmp_path, socket_path
):
    qemu = [tool("qemu-system-arm"), "-M", "mps2-an385", "-display", "none"]
    train(tmp_path, robot_rows("train"))
    decider = Decider.load(tmp_path)
    assert decider.model.manifest.head == "table"
    options = decider.model.manifest.question.answers
    situations = [row["situation"] for row in robot_rows("test")]
    expected = {}
    for row, decision in enumerate(map(decider.decide, situations)):
        percent = int(f"{decision.probabilities[decision.best]:.2f}".replace(".", ""))
        expected[row] = ("choice" if decision.choice else "abstain", decision.best, percent)

    firmware = build_robot(tool, tmp_path, options, situations)
    found, boots, timeouts, was_reset = {}, [], 0, False
    with ExitStack() as stack:
        host, port = stack.enter_context(cable())
        serve = ["--serial", port, "--model", tmp_path]
        first = stack.enter_context(service(*serve))
        ports = ["-serial", host, "-serial", "stdio"]
        monitor = ["-monitor", f"unix:{socket_path},server=on,wait=off"]
        board = running(*qemu, *ports, *monitor, "-kernel", firmware, stdin=subprocess.DEVNULL)
        for line in stack.enter_context(board).stdout:
            if "B" in line:
                boots.append(int(line.partition("B")[0][-5:]))
                continue
            row, status, best, percent = map(int, line.split())
            if STATUSES[status] != "timeout":
                found[row] = (STATUSES[status], options[best - 1], percent)
                assert found[row] == expected[row]
            elif first.poll() is not None and (timeouts := timeouts + 1) == 2:
                stack.enter_context(service(*serve))
            if row >= len(situations) // 4 and first.poll() is None:
                first.kill()
                first.wait()
            if row >= len(situations) // 2 and timeouts and not was_reset:
                control = stack.enter_context(socket.socket(socket.AF_UNIX))
                control.connect(str(socket_path))
                control.sendall(b"system_reset\n")
                was_reset = True
            if len(found) == len(situations):
                break
    assert found == expected
    assert timeouts >= 2
    assert len(boots) == 2
    assert 0 == boots[0] < boots[1] < len(situations)


@pytest.mark.parametrize("room", ["Serial.availableForWrite()", "0"], ids=["R3", "as an R4 WiFi"])
def test_the_example_sketch_lights_the_right_lamp_on_an_atmega328p(tool, tmp_path, room):
    library, build = tmp_path / "libraries/EdgeDecide", tmp_path / "build"
    assert run("firmware", library).returncode == 0
    build.mkdir()
    builder = [tool("arduino-builder"), "-fqbn", "arduino:avr:uno", "-tools", "/usr/bin"]
    builder += [
        "-hardware",
        "/usr/share/arduino/hardware",
        "-hardware",
        "/usr/share/arduino-builder",
    ]
    # Debian's Arduino core uses a name that its compiler gives only to C.
    builder += ["-prefs", "compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__"]
    sketch = library / "examples/AlarmPanel/AlarmPanel.ino"
    sketch.write_text(sketch.read_text().replace("Serial.availableForWrite()", room))
    subprocess.run(
        [*builder, "-libraries", library.parent, "-build-path", build, sketch], check=True
    )
    subprocess.run(["gcc", HERE / "uno.c", "-lsimavr", "-o", tmp_path / "uno"], check=True)

    led, belt, oil = 0b100000, 0b1, 0b10

    def ground(pin):
        uno.stdin.write(str(pin))
        uno.stdin.flush()

    def next_lamps():
        """The pins once the built-in LED has come on, which is after the lamps."""
        lamps = (int(line) for line in uno.stdout if line.strip().isdigit())
        next(each for each in lamps if not each & led)
        return next(each for each in lamps if each & led) & ~led

    with cable() as (host, port), ExitStack() as stack:
        words = [tmp_path / "uno", build / "AlarmPanel.ino.elf", host]
        uno = stack.enter_context(running(*words, stdin=subprocess.PIPE))
        with service("--serial", port):
            for pin, lamps in [(2, belt), (3, oil)]:
                ground(pin)
                while (shown := next_lamps()) == 0:  # it blinks if the first answer was late
                    pass
                assert shown == lamps
        with service("--serial", port, "--trace") as second:
            ground(4)
            assert any("ABSTAIN" in line for line in second.stderr)
            assert next_lamps() == 0
            ground(2)
            while (shown := next_lamps()) == 0:
                pass
            assert shown == belt
