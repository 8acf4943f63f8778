"""The table of links. A link carries requests from a machine, and its decisions back."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the HTTP process must not load NumPy
    from edge_decide_bridge.links.base import LinkConfig

LINKS = {
    "camera": "edge_decide_bridge.sources.camera:CameraConfig",
    "tcp": "edge_decide_bridge.links.tcp:TcpConfig",
    "http": "edge_decide_bridge.links.http.link:HttpConfig",
    "mqtt": "edge_decide_bridge.links.mqtt.link:MqttConfig",
    "poller": "edge_decide_bridge.sources.poller:PollerConfig",
    "modbus": "edge_decide_bridge.links.modbus.link:ModbusConfig",
    "serial": "edge_decide_bridge.links.serial:SerialConfig",
}
"""By the name of their table in the config, and in the order in which they are opened.

Ports are last, so that no request goes stale in one while the rest starts. The Unix socket has no
table, since it is also the way in to the service itself.
"""


def config_type(name: str) -> "type[LinkConfig]":
    kind: type[LinkConfig] = pkgutil.resolve_name(LINKS[name])
    return kind
