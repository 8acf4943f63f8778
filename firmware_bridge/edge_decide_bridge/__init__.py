"""The links between a machine and the runtime, and a host client for each."""

from edge_decide_bridge.client import SerialClient, SocketClient

__all__ = ["SerialClient", "SocketClient"]
