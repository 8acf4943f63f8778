"""Answer requests on serial ports, TCP and a Unix socket."""

import argparse
import logging
import os
import signal
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from edge_decide import heap
from edge_decide.commands import shared
from edge_decide.errors import LinkError, quoted
from edge_decide.model import Model
from edge_decide_bridge.answering import traffic_log
from edge_decide_bridge.arguments import add_line_arguments, line_settings_from
from edge_decide_bridge.config import Config, SerialConfig, TcpConfig, blaming, read_config
from edge_decide_bridge.dispatcher import Dispatcher
from edge_decide_bridge.menus import LinkMenu
from edge_decide_bridge.serial_link import SerialLink
from edge_decide_bridge.service import Link, serving
from edge_decide_bridge.socket_link import SocketLink
from edge_decide_bridge.stop import Stop
from edge_decide_bridge.tcp_link import TcpLink

_log = logging.getLogger(__name__)

_STOP_GRACE_S = 3.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--serial", action="append", default=[], metavar="PORT", help="once for each port"
    )
    parser.add_argument(
        "--tcp",
        action="append",
        default=[],
        metavar="[HOST:]PORT",
        help="the serial protocol on TCP; on loopback unless --allow is given",
    )
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="PEER",
        help="an address or network that may connect to --tcp; once for each",
    )
    parser.add_argument("--socket", metavar="PATH", help="a Unix socket that carries JSON Lines")
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="links with their own settings, and named menus"
    )
    parser.add_argument("--trace", action="store_true", help="log all bytes on ports and TCP")
    add_line_arguments(parser, "for each --serial and --tcp; a link in the config has its own")
    shared.add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    config = _config_from(arguments)
    logging.basicConfig(level=logging.INFO, format="edge-decide: %(message)s")
    traffic_log.setLevel(logging.DEBUG if arguments.trace else logging.INFO)
    heap.share_between_threads()
    dispatcher = _warm_dispatcher(shared.model_from(arguments), config)
    stopping = Stop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())

    with ExitStack() as opened:
        links: list[Link] = []
        if config.socket:
            links.append(opened.enter_context(closing(SocketLink(config.socket))))
        listeners = [TcpLink(str(each.address), each.allow, each) for each in config.tcp]
        ports = [SerialLink(each.port, each) for each in config.serial]
        counted: list[SerialLink | TcpLink] = [*listeners, *ports]
        links += counted
        state = _state_of(links, ports)
        signal.signal(signal.SIGUSR1, lambda *_: _log_counters(counted))
        with serving(links, dispatcher):
            _log.info("ready: model %s%s", dispatcher.model.id, state)
            stopping.wait()
            _log_counters(counted)
            deadline = threading.Timer(_STOP_GRACE_S, _abandon, [links])
            deadline.start()
        deadline.cancel()


def _config_from(arguments: argparse.Namespace) -> Config:
    config = read_config(arguments.config) if arguments.config else Config()
    settings = line_settings_from(arguments)
    if settings and not (arguments.serial or arguments.tcp):
        arguments.parser.error("line settings apply to --serial and --tcp, and there is neither")
    if arguments.allow and not arguments.tcp:
        arguments.parser.error("--allow applies to --tcp, and there is none")
    config.serial += [SerialConfig(port=port, **settings) for port in arguments.serial]
    if arguments.serial:
        settings.pop("direction", None)
    allow = tuple(arguments.allow)
    config.tcp += [TcpConfig(address=each, allow=allow, **settings) for each in arguments.tcp]
    config.socket = arguments.socket or config.socket
    if not (config.serial or config.tcp or config.socket):
        arguments.parser.error("give a link to serve: --serial PORT, --tcp PORT or --socket PATH")
    for port, uses in Counter(os.path.realpath(each.port) for each in config.serial).items():
        if uses > 1:
            raise LinkError("bad_setting", f"serial port {port} is given twice. Leave one out")
    return config


def _warm_dispatcher(model: Model, config: Config) -> Dispatcher:
    menus = {}
    for name, menu in config.menus.items():
        with blaming(f"the menu {quoted(name)}"):
            menus[name] = menu.completed(model.manifest.question)
    dispatcher = Dispatcher(model, menus)
    dispatcher.prepare("the trained question", LinkMenu())
    for name, menu in menus.items():
        dispatcher.prepare(f"menu {name}", menu)
    return dispatcher


def _state_of(links: Sequence[Link], ports: Sequence[SerialLink]) -> str:
    """A missing port is waited for. It is an error if no link has a better prospect."""
    failed = {port.name: port.failure for port in ports if port.failure}
    failures = list(failed.values())
    working = [link.name for link in links if link.name not in failed]
    is_hopeless = not working and all(failure.code != "port_missing" for failure in failures)
    for failure in failures[:-1] if is_hopeless else failures:
        _log.error("%s: %s", failure.code, failure)
    if is_hopeless:
        raise failures[-1]
    parts = {" on ": working, ", waiting for ": list(failed)}
    return "".join(words + ", ".join(names) for words, names in parts.items() if names)


def _log_counters(links: Sequence[SerialLink | TcpLink]) -> None:
    for link in links:
        _log.info("%s: %s", link.name, link.counters)


def _abandon(links: list[Link]) -> None:
    """A huge request can take a minute, and its thread cannot be interrupted."""
    _log.warning("stopped with a request unanswered")
    for link in links:
        link.close()
    os._exit(0)
