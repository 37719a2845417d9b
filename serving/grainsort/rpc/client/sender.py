"""Numbering batches, so that they can be sent again and an answer can be matched to its batch."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grainsort.errors import GrainsortError
from grainsort.model.verdicts import Grains, Verdicts
from grainsort.rpc.batches import MAX_GRAINS, read_verdicts
from grainsort.v1.sorter_pb2 import ClassifyRequest, ClassifyResponse

_PACKED_KEY = ClassifyRequest.PACKED_FEATURES_FIELD_NUMBER << 3 | 2  # 2: a length follows.


class Request(NamedTuple):
    """A ClassifyRequest's bytes, in two parts. Protobuf would copy the grains four times."""

    head: bytes
    grains: Grains
    sequence: int

    def verdicts(self, answer: bytes) -> Verdicts:
        """The verdicts in a ClassifyResponse, if it answers this batch."""
        response, count = ClassifyResponse.FromString(answer), len(self.grains)
        verdicts = read_verdicts(response)
        sizes = len(verdicts.accepted), len(verdicts.scores), len(verdicts.invalid)
        if response.sequence != self.sequence or sizes != (count, count, count):
            raise GrainsortError("the service's answer is not for the batch that was sent")
        return verdicts


class Sender:
    """One run of numbers, for one thread at a time."""

    def __init__(self, feature_names: Sequence[str]) -> None:
        self._head = ClassifyRequest(
            feature_names=feature_names, sender=secrets.randbelow(2**64 - 1) + 1
        )

    def request(self, grains: Grains, lot: str) -> Request:
        head = self._head
        head.lot_id, head.sequence = lot, head.sequence + 1
        packed = bytes([_PACKED_KEY, *_varint(grains.nbytes)])
        return Request(head.SerializeToString() + packed, grains, head.sequence)


def _varint(number: int) -> list[int]:
    return [number] if number < 128 else [number & 127 | 128, *_varint(number >> 7)]


def split(grains: Grains) -> list[Grains]:
    """One part or more, each within the service's limit."""
    return [grains[start : start + MAX_GRAINS] for start in range(0, len(grains) or 1, MAX_GRAINS)]


def join(parts: list[Verdicts]) -> Verdicts:
    if len(parts) == 1:
        return parts[0]
    return Verdicts(
        np.concatenate([part.accepted for part in parts]),
        np.concatenate([part.scores for part in parts]),
        np.concatenate([part.invalid for part in parts]),
    )
