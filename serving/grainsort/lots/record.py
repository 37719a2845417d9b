"""A lot as it is kept: all that is needed to go on counting, and to work out its figures."""

from datetime import datetime

from msgspec import Struct

from grainsort.model.card import Card
from grainsort.purity import Terms


class Record(Struct, kw_only=True):
    number: int
    """Lots are numbered from 1, in the order opened."""
    id: str
    note: str
    terms: Terms
    model_sha256: str
    opened_at: datetime
    updated_at: datetime
    closed_at: datetime | None = None
    revision: int = 0
    """Rises with each change: of two records of one lot, the higher is the later."""
    tally: bytes
    receipts: bytes = b""


class Pending(Struct):
    """What a server knows and the database does not hold yet."""

    records: dict[str, Record]
    """By lot id."""
    cards: dict[str, Card] = {}
    """By the model's hash."""
    unsaved: set[str] = set()
    """The ids of lots whose latest changes the disk has refused."""
