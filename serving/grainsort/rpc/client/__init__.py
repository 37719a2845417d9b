"""The service's Python client. A `Stream` resends over a new `Line` when its connection drops."""

from grainsort.rpc.client.client import Client, ServedModel
from grainsort.rpc.client.stream import Stream

__all__ = ["Client", "ServedModel", "Stream"]
