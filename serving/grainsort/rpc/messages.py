"""Lots and their terms as protobuf messages, and back. Fields are matched by name."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import Any

import msgspec
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.timestamp_pb2 import Timestamp

from grainsort.errors import InputError
from grainsort.lots.lot import Lot
from grainsort.purity import Assessment, Terms
from grainsort.v1 import purity_pb2, sorter_pb2


def write_terms(terms: Terms) -> purity_pb2.Terms:
    return purity_pb2.Terms(**msgspec.to_builtins(terms))


def read_terms(message: purity_pb2.Terms) -> Terms:
    try:
        return msgspec.convert(_plain(message), Terms)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None


def write_lot(lot: Lot) -> sorter_pb2.Lot:
    fields = msgspec.to_builtins(lot, builtin_types=[datetime])
    assessment: Any = {name: fields.pop(name) for name in Assessment.__struct_fields__}
    for name in "opened_at", "updated_at", "closed_at":
        if at := fields[name]:
            fields[name] = {"seconds": int(at.timestamp()), "nanos": at.microsecond * 1000}
    return sorter_pb2.Lot(**fields, assessment=assessment)


def read_lot(message: sorter_pb2.Lot) -> Lot:
    fields = _plain(message)
    return msgspec.convert(fields | fields.pop("assessment"), Lot)


def _plain(message: Message) -> dict[str, Any]:
    """Like `json_format.MessageToDict`, several times faster, and with numbers left as numbers."""
    defaults, readers = _layout(message.DESCRIPTOR)
    return defaults | {
        field.name: read(value) if (read := readers[field.name]) else value
        for field, value in message.ListFields()
    }


@cache
def _layout(kind: Descriptor) -> tuple[dict[str, Any], dict[str, Callable[[Any], Any] | None]]:
    """Each field's value when it is unset, and what makes it plain when it is set."""
    defaults: dict[str, Any] = {}
    readers: dict[str, Callable[[Any], Any] | None] = {}
    for field in kind.fields:
        name, blank = field.name, getattr(GetMessageClass(kind)(), field.name)
        if isinstance(blank, Timestamp):
            defaults[name], readers[name] = None, _time
        elif isinstance(blank, Message):
            defaults[name], readers[name] = None, _plain
        elif isinstance(blank, str | int | float):
            defaults[name], readers[name] = None if field.has_presence else blank, None
        else:
            defaults[name], readers[name] = [], _each if field.message_type else list
    return defaults, readers


def _each(messages: list[Message]) -> list[dict[str, Any]]:
    return [_plain(message) for message in messages]


def _time(at: Timestamp) -> datetime:
    return datetime.fromtimestamp(at.seconds, UTC).replace(microsecond=at.nanos // 1000)
