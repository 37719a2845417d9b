"""Which numbered batches a lot has counted, so that one sent again counts once."""

import struct

from grainsort.lots.lot import Conflict

MAX_SENDERS = 256
WINDOW = 64

# Sender, its highest sequence, and a mask whose bit k says that `highest - k` was counted.
_RECEIPT = struct.Struct("<QQQ")
_NONE = bytes(_RECEIPT.size)


class Receipts:
    """The last WINDOW numbers of each of the MAX_SENDERS most recent senders."""

    def __init__(self, stored: bytes = b"") -> None:
        self._by_sender = {row[0]: _RECEIPT.pack(*row) for row in _RECEIPT.iter_unpack(stored)}

    def to_bytes(self) -> bytes:
        return b"".join(self._by_sender.values())

    def enter(self, sender: int, sequence: int) -> bool:
        """Note a batch, and say whether it is new. One with no number always is."""
        if not sender:
            return True
        _, highest, seen = _RECEIPT.unpack(self._by_sender.get(sender, _NONE))
        lag = highest - sequence
        if lag < 0:
            highest, seen = sequence, (seen << min(-lag, WINDOW) | 1) % 2**WINDOW
        elif lag >= WINDOW:
            raise Conflict(
                f"batch {sequence} is too far behind this sender's batch {highest} to tell whether "
                "it was counted; a sender that starts over needs a new random number"
            )
        elif seen >> lag & 1:
            return False
        else:
            seen |= 1 << lag
        self._by_sender.pop(sender, None)  # Entered again, it is the last to be forgotten.
        self._by_sender[sender] = _RECEIPT.pack(sender, highest, seen)
        if len(self._by_sender) > MAX_SENDERS:
            del self._by_sender[next(iter(self._by_sender))]
        return True
