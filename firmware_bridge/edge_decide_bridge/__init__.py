"""The links between a machine and the runtime, and a host client for each."""

from edge_decide_bridge import calls
from edge_decide_bridge.line_client import SerialClient, TcpClient
from edge_decide_bridge.menus import LinkMenu, NamedMenu
from edge_decide_bridge.messages import Answer
from edge_decide_bridge.socket_client import SocketClient

__all__ = [
    "Answer",
    "LinkMenu",
    "NamedMenu",
    "SerialClient",
    "SocketClient",
    "TcpClient",
    "calls",
]
