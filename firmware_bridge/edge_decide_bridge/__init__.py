"""The links between a machine and the runtime, and a host client for each."""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "Answer",
    "LinkMenu",
    "NamedMenu",
    "SerialClient",
    "SocketClient",
    "TcpClient",
    "calls",
]
_HOMES = {
    "Answer": "protocol.messages",
    "LinkMenu": "protocol.menus",
    "NamedMenu": "protocol.menus",
    "SerialClient": "clients.line",
    "SocketClient": "clients.socket",
    "TcpClient": "clients.line",
}

if TYPE_CHECKING:
    from edge_decide_bridge.clients.line import SerialClient, TcpClient
    from edge_decide_bridge.clients.socket import SocketClient
    from edge_decide_bridge.protocol import calls
    from edge_decide_bridge.protocol.menus import LinkMenu, NamedMenu
    from edge_decide_bridge.protocol.messages import Answer
else:

    def __getattr__(name: str) -> object:
        # They load NumPy, which the HTTP process has no use for.
        if name == "calls":
            return importlib.import_module(f"{__name__}.protocol.calls")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
