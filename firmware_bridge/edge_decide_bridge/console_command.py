"""Type requests to a running service, and read its replies decoded."""

import argparse
import importlib
import random
import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from io import TextIOWrapper
from typing import cast

from edge_decide.commands.shared import printable
from edge_decide.errors import LinkError, RequestError
from edge_decide_bridge import frames, tcp
from edge_decide_bridge.arguments import add_line_arguments, line_settings_from
from edge_decide_bridge.client import DEFAULT_TIMEOUT_S
from edge_decide_bridge.console import HELP, Console
from edge_decide_bridge.counters import Counters
from edge_decide_bridge.frames import Frame
from edge_decide_bridge.line import Line
from edge_decide_bridge.line_client import no_answer
from edge_decide_bridge.port import Port
from edge_decide_bridge.settings import LineSettings

_SENDS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "port",
        metavar="PORT",
        help="a serial port that is wired to the service's, or the [HOST:]PORT of `serve --tcp`",
    )
    add_line_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    name, settings = arguments.port, LineSettings(**line_settings_from(arguments))
    is_tcp = tcp.is_address(name)
    line = tcp.Connection.to(name, DEFAULT_TIMEOUT_S) if is_tcp else Port(name, settings)
    # With a fixed first id, the same line in two runs would pass for a retry.
    console = Console(settings.encoding, random.SystemRandom().randrange(frames.IDS))
    unanswered = None
    with closing(line):
        for typed in _typed_lines():
            try:
                data, request, remark = console.request(typed)
                _show(data, settings, remark)
                counters = Counters()
                if (reply := _exchange(line, data, request, settings, counters)) is None:
                    unanswered = no_answer(name, settings, only_noise=counters.noise_bytes > 0)
                    print(f"  {unanswered}", flush=True)
                else:
                    data = frames.seal(frames.REPLY, reply.id, reply.body, request.crc)[0]
                    _show(data, settings, console.describe(request, reply))
            except RequestError as error:
                print(f"  {error}", flush=True)
    if unanswered and not sys.stdin.isatty():
        raise LinkError("timeout", "a request went unanswered")


def _typed_lines() -> Iterator[str]:
    if is_person := sys.stdin.isatty():
        with suppress(ImportError):
            importlib.import_module("readline")  # gives input() its history and editing
        print(HELP)
    cast(TextIOWrapper, sys.stdin).reconfigure(errors="surrogateescape")  # refused when encoded
    with suppress(EOFError):
        while (typed := input("? " if is_person else "").strip()).lower() not in ("quit", "exit"):
            if typed.lower() in ("help", "?"):
                print(HELP)
            elif typed:
                yield typed


def _exchange(
    line: Line, data: bytes, request: Frame, settings: LineSettings, counters: Counters
) -> Frame | None:
    parser = frames.Parser(frames.REPLY, request.crc, counters)
    wait_s = DEFAULT_TIMEOUT_S / _SENDS + settings.wire_seconds(len(data) + 500)
    for _ in range(_SENDS):
        line.write(data, wait_s)
        deadline = time.monotonic() + wait_s
        while (left_s := deadline - time.monotonic()) > 0:
            for reply in parser.feed(line.read(left_s)):
                return reply
    return None


def _show(frame: bytes, settings: LineSettings, words: str | None) -> None:
    print(printable(frame[:-1].decode(settings.encoding, "backslashreplace")), flush=True)
    if words:
        print(f"  {words}", flush=True)
