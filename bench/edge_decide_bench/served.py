"""Measure a real `serve` process on labelled text: accuracy, start-up, memory and idle CPU."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from edge_decide import Decision, LinkError
from edge_decide.commands import shared
from edge_decide.loading import find_bundle
from edge_decide.request import Option
from edge_decide_bench import machine
from edge_decide_bridge import SocketClient
from edge_decide_models.arguments import add_data_arguments, note, source_from
from edge_decide_models.data import Row, read_rows
from edge_decide_models.evaluation import Outcome, report
from edge_decide_models.presenting import in_words

_IDLE_SECONDS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_arguments(parser)
    shared.add_model_arguments(parser)
    arguments = parser.parse_args()
    manifest = find_bundle(arguments.model, arguments.backend).manifest
    rows = read_rows(source_from(arguments), note, manifest.question)
    flags = [
        f"--{name}={value}"
        for name in ("model", "backend", "threads")
        if (value := getattr(arguments, name))
    ]
    with ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "socket")
        client = stack.enter_context(SocketClient(path, timeout=60))
        start = time.perf_counter()
        command = [sys.executable, "-m", "edge_decide", "serve", f"--socket={path}", *flags]
        service = stack.enter_context(subprocess.Popen(command))
        stack.callback(service.terminate)
        _first_answer(client, service, rows[0])
        figures = {"first_answer_s": time.perf_counter() - start}
        decisions = [_ask(client, row) for row in rows]
        figures["idle_percent_of_core"] = _idle_share(service.pid) * 100
        figures["peak_resident_mib"] = _peak_resident_mib(service.pid)
    # A client is not told which situations are repeats, so all count as new.
    outcomes = [Outcome.of(row.label, d, False) for row, d in zip(rows, decisions, strict=True)]
    result = report(decisions[0].model, outcomes, manifest.calibration.target_precision)
    if arguments.json:
        shared.print_json(machine.describe() | figures | asdict(result))
    else:
        print(*(f"{name:<32}{value:7.3f}" for name, value in figures.items()), sep="\n")
        print(in_words(result))


def _ask(client: SocketClient, row: Row) -> Decision:
    options = [_as_fields(option) for option in row.menu.options]
    situation = row.situation.string or {fact.name: fact.value for fact in row.situation.facts}
    return client.decide(situation, options, row.menu.instructions, type=row.menu.type)


def _as_fields(option: Option) -> dict[str, object]:
    return {name: getattr(option, name) for name in ("id", "text", "description", "examples")}


def _first_answer(client: SocketClient, service: subprocess.Popen[bytes], row: Row) -> None:
    while service.poll() is None:
        try:
            _ask(client, row)
            return
        except LinkError:
            time.sleep(0.005)
    raise SystemExit("the service stopped before its first answer")


def _idle_share(pid: int) -> float:
    def busy_seconds() -> float:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    before = busy_seconds()
    time.sleep(_IDLE_SECONDS)
    return (busy_seconds() - before) / _IDLE_SECONDS


def _peak_resident_mib(pid: int) -> float:
    [kib] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kib) / 1024


if __name__ == "__main__":
    main()
