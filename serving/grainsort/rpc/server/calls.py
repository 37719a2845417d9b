"""Methods as gRPC calls: the one place where messages are parsed and errors become status codes."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from types import ModuleType
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from grainsort.errors import GrainsortError
from grainsort.rpc.status import status_of

Context = grpc.aio.ServicerContext[bytes, bytes]

_log = logging.getLogger(__name__)


def unary_calls(servicer: object, messages: ModuleType, names: Iterable[str]) -> dict[str, Any]:
    """A handler for each of the servicer's methods `Name`, which takes a `NameRequest`."""
    return {
        name: _unary(getattr(servicer, name), getattr(messages, f"{name}Request").FromString)
        for name in names
    }


async def refuse(error: Exception, context: Context) -> None:
    """End a call. Only text that was written for users reaches a client."""
    if isinstance(error, GrainsortError):
        await context.abort(*status_of(error))
    elif isinstance(error, DecodeError):
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the request is not valid protobuf")
    elif not isinstance(error, grpc.aio.BaseError):  # Those say that the client has gone.
        _log.error("a call failed", exc_info=error)
        await context.abort(grpc.StatusCode.INTERNAL, "see the server's log")


def _unary(method: Callable[[Any], Awaitable[Any]], parse: Callable[[bytes], Any]) -> Any:
    async def answer(content: bytes, context: Context) -> Any:
        try:
            return (await method(parse(content))).SerializeToString()
        except Exception as error:
            await refuse(error, context)

    return grpc.unary_unary_rpc_method_handler(answer)
