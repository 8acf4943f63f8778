"""Links and their settings on the command line."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import Any, get_args

import click
from msgspec import structs

from edge_decide.cli import shared
from edge_decide.errors import LinkError
from edge_decide_bridge import places
from edge_decide_bridge.links.http.link import HttpConfig
from edge_decide_bridge.links.serial import SerialConfig
from edge_decide_bridge.links.tcp import TcpConfig
from edge_decide_bridge.protocol.settings import Direction, LineSettings
from edge_decide_bridge.service.config import Config, JournalConfig
from edge_decide_bridge.sources.camera import CameraConfig
from edge_decide_bridge.sources.video import settings_of

_USUAL = LineSettings()

line_options = shared.options(
    shared.count_option("--baud", f"By default {_USUAL.baud}."),
    click.option(
        "--framing", help=f"Data bits, parity and stop bits. By default {_USUAL.framing}."
    ),
    click.option("--encoding", help=f"Of text on the line. By default {_USUAL.encoding}."),
    click.option(
        "--half-duplex",
        is_flag=True,
        default=None,
        help="Only one end can talk at a time, as on two-wire RS-485.",
    ),
    click.option(
        "--direction",
        type=click.Choice(get_args(Direction)),
        help="What switches the RS-485 driver on: the adapter (auto), RTS high or RTS low.",
    ),
)
link_options = shared.options(
    click.option("--serial", multiple=True, metavar="PORT", help="Once for each port."),
    click.option(
        "--tcp",
        multiple=True,
        metavar="[HOST:]PORT",
        help="The serial protocol on TCP. On loopback, unless --allow is given.",
    ),
    click.option(
        "--camera",
        metavar="SOURCE",
        help="A device, rtsp:// address or video file. Requests are then about its picture.",
    ),
    click.option("--allow", multiple=True, metavar="PEER", help="May connect to --tcp."),
    click.option(
        "--socket",
        is_flag=False,
        flag_value=str(places.SOCKET),
        metavar="[PATH]",
        help=f"A Unix socket that carries JSON Lines. With no PATH, {places.SOCKET}.",
    ),
    click.option("--http", metavar="[HOST:]PORT", help="On loopback, unless it has a token."),
    click.option("--token-file", metavar="FILE", help="Holds the token that HTTP asks for."),
    click.option(
        "--journal",
        is_flag=False,
        flag_value=str(places.JOURNAL),
        metavar="[DIR]",
        help=f"Keep requests, decisions and reported answers. With no DIR, in {places.JOURNAL}.",
    ),
    line_options,
)


def with_links(config: Config, flags: Mapping[str, Any]) -> Config:
    """The line settings are for each --serial and --tcp. A link in the config has its own."""
    settings, tables = line_settings_in(flags), config.tables
    if settings and not (flags["serial"] or flags["tcp"]):
        raise click.UsageError("line settings apply to --serial and --tcp, and there is neither")
    if flags["allow"] and not flags["tcp"]:
        raise click.UsageError("--allow applies to --tcp, and there is none")
    tables["serial"] += [SerialConfig(port=port, **settings) for port in flags["serial"]]
    if flags["serial"]:
        settings.pop("direction", None)
    tables["tcp"] += [
        TcpConfig(address=at, allow=flags["allow"], **settings) for at in flags["tcp"]
    ]
    if flags["camera"]:
        tables["camera"].append(CameraConfig(**settings_of(flags["camera"])))
    config.socket = flags["socket"] or config.socket
    http = tables["http"][0].keys() if tables["http"] else {}
    if flags["http"]:
        http["address"] = flags["http"]
    if flags["token_file"] is not None:
        if not http:
            raise LinkError("bad_setting", "--token-file is for HTTP. Give --http too")
        http["token_file"] = _whole(flags["token_file"])
    tables["http"] = [HttpConfig(**http)] if http else []
    if flags["journal"] is not None:
        path = _whole(flags["journal"])
        config.journal = structs.replace(config.journal or JournalConfig(), path=path)
    for port, uses in Counter(map(os.path.realpath, config.ports)).items():
        if uses > 1:
            raise LinkError("bad_setting", f"serial port {port} is given twice. Leave one out")
    names = (link.keys().get("name") for link in config.links.values())
    for name, uses in Counter(filter(None, names)).items():
        if uses > 1:
            raise LinkError("bad_setting", f"two links are named {name}. Give each its own name")
    return config


def line_settings_in(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were given."""
    names = LineSettings.__struct_fields__
    return {name: flags[name] for name in names if flags.get(name) is not None}


def _whole(path: str) -> str:
    if not path.strip():  # as from a shell variable that is not set
        raise LinkError("bad_setting", "a path is empty. Give one, or leave its flag out")
    return os.path.abspath(path)  # noqa: PTH100
