"""`edge-decide serve`"""

import logging
import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from edge_decide.cli import shared
from edge_decide.device import heap
from edge_decide_bridge import places
from edge_decide_bridge.cli.link_options import link_options, with_links
from edge_decide_bridge.links.line_server import traffic_log
from edge_decide_bridge.service.config import Config, read_config
from edge_decide_bridge.service.supervisor import Supervisor

_TURN_S = 0.0002  # by default, a thread that wakes waits 5 ms for a busy one's turn to end


@click.command()
@click.option("--config", type=Path, help="A file of links, their settings and named menus.")
@click.option("--trace", is_flag=True, help="Log all bytes on ports and TCP.")
@shared.options(link_options, shared.model_options)
@shared.count_option("--threads", "Threads for each encoder pass. By default 1.")
def serve(trace: bool, **flags: Any) -> None:
    """Answer requests on serial ports, TCP, a Unix socket and HTTP."""
    supervisor = Supervisor(_config_from(flags), lambda: _config_from(flags))
    logging.basicConfig(level=logging.INFO, format="edge-decide: %(message)s")
    traffic_log.setLevel(logging.DEBUG if trace else logging.INFO)
    heap.share_between_threads()
    sys.setswitchinterval(_TURN_S)
    supervisor.signalled.set_on_any_signal()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: supervisor.stopping.set())
    signal.signal(signal.SIGHUP, lambda *_: supervisor.reloading.set())
    signal.signal(signal.SIGUSR1, lambda *_: supervisor.log_counters())
    supervisor.run()


def _config_from(flags: Mapping[str, Any]) -> Config:
    config = with_links(read_config(flags["config"]) if flags["config"] else Config(), flags)
    config.model = config.model if flags["model"] is None else flags["model"]
    config.backend = flags["backend"] or config.backend
    config.threads = flags["threads"] or config.threads
    # Under the unit, `status` and `model install` must have a way in.
    if not config.models or os.environ.get("RUNTIME_DIRECTORY") == str(places.SOCKET.parent):
        config.socket = config.socket or str(places.SOCKET)
    return config
