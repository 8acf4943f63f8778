"""Answer requests on serial ports and a Unix socket."""

import argparse
import logging
import os
import signal
import threading

from edge_decide import heap
from edge_decide.commands import shared
from edge_decide.model import Model
from edge_decide.request import Question, Request, Situation
from edge_decide_bridge.dispatcher import Dispatcher
from edge_decide_bridge.port import DEFAULT_BAUD
from edge_decide_bridge.serial_link import SerialLink
from edge_decide_bridge.service import Link, serving
from edge_decide_bridge.socket_link import SocketLink
from edge_decide_bridge.stop import Stop

_log = logging.getLogger(__name__)

_STOP_GRACE_S = 3.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--serial", action="append", default=[], metavar="PORT", help="once for each port"
    )
    parser.add_argument(
        "--baud",
        type=shared.positive_integer,
        default=DEFAULT_BAUD,
        help=f"for every port, with 8 data bits and no parity (default: {DEFAULT_BAUD})",
    )
    parser.add_argument("--socket", metavar="PATH", help="a Unix socket that carries JSON Lines")
    shared.add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    if not (arguments.serial or arguments.socket):
        arguments.parser.error("give a link to serve: --serial PORT, --socket PATH, or both")
    logging.basicConfig(level=logging.INFO, format="edge-decide: %(message)s")
    heap.share_between_threads()
    model = shared.model_from(arguments)
    _warm_up(model)
    stopping = Stop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())

    sockets: list[Link] = [SocketLink(arguments.socket)] if arguments.socket else []
    ports = [SerialLink(name, arguments.baud) for name in arguments.serial]
    working = [link.name for link in [*sockets, *(port for port in ports if not port.failure)]]
    failures = [port.failure for port in ports if port.failure]
    for failure in failures if working else failures[:-1]:
        _log.error("%s: %s", failure.code, failure)
    if not working:
        raise failures[-1]
    links = [*sockets, *ports]
    with serving(links, Dispatcher(model)):
        _log.info("ready: model %s on %s", model.id, ", ".join(working))
        stopping.wait()
        deadline = threading.Timer(_STOP_GRACE_S, _abandon, [links])
        deadline.start()
    deadline.cancel()


def _abandon(links: list[Link]) -> None:
    """A huge request can take a minute, and its thread cannot be interrupted."""
    _log.warning("stopped with a request unanswered")
    for link in links:
        link.close()
    os._exit(0)


def _warm_up(model: Model) -> None:
    """Encode the trained options now, so that the first request does not pay for them."""
    if model.manifest.question:
        model.decide(Request(Situation("ready"), Question()))
