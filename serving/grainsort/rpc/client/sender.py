"""Numbering batches, so that they can be sent again and an answer can be matched to its batch."""

import secrets
from collections.abc import Sequence

import numpy as np

from grainsort.errors import GrainsortError
from grainsort.model.verdicts import Grains, Verdicts
from grainsort.rpc.batches import MAX_GRAINS, read_verdicts
from grainsort.v1.sorter_pb2 import ClassifyRequest, ClassifyResponse


class Sender:
    """One run of numbers, for one thread at a time."""

    def __init__(self, feature_names: Sequence[str]) -> None:
        self._blank = ClassifyRequest(
            feature_names=feature_names, sender=secrets.randbelow(2**64 - 1) + 1
        )

    def request(self, grains: Grains, lot: str) -> ClassifyRequest:
        self._blank.sequence += 1
        request = ClassifyRequest(lot_id=lot, packed_features=grains.tobytes())
        request.MergeFrom(self._blank)
        return request


def verdicts_for(sequence: int, count: int, response: ClassifyResponse) -> Verdicts:
    """The verdicts in `response`, if it answers the batch with this number and size."""
    verdicts = read_verdicts(response)
    sizes = len(verdicts.accepted), len(verdicts.scores), len(verdicts.invalid)
    if response.sequence != sequence or sizes != (count, count, count):
        raise GrainsortError("the service's answer is not for the batch that was sent")
    return verdicts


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
