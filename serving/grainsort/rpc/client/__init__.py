"""The service's Python client. A `Stream` resends over a new `Line` when its connection drops."""

from grainsort.rpc.client.client import Client

__all__ = ["Client"]
