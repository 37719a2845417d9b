"""A lot as its users see it, and what may be asked of one."""

from datetime import datetime
from typing import Literal

from grainsort.errors import GrainsortError, InputError
from grainsort.purity import Assessment, Terms

MAX_ID_LENGTH = 128
MAX_NOTE_LENGTH = 1000

UNASSIGNED = "unassigned-"
"""Followed by the start of a model's hash, the id of its lot for grains sent without one."""


class UnknownLot(GrainsortError):
    """No lot has this id."""


class LotExists(GrainsortError):
    """A lot has this id already."""


class Conflict(GrainsortError):
    """The request is well formed, but does not fit how things stand: the lot is closed, say."""


class OverLimit(GrainsortError):
    """The request goes past one of the service's stated limits."""


class Lot(Assessment, frozen=True, kw_only=True):
    """A run of grain that is counted and graded as one. sorter.proto explains each field."""

    id: str
    state: Literal["open", "closed"]
    note: str
    terms: Terms
    model_sha256: str
    opened_at: datetime
    updated_at: datetime
    closed_at: datetime | None = None
    saved: bool
    grain_count: int
    accepted_count: int
    rejected_count: int
    invalid_count: int
    yield_fraction: float | None = None


def check_id(lot_id: str) -> None:
    """Refuse an id that could not be typed again or told from another. Empty means unassigned."""
    if not isinstance(lot_id, str):
        raise InputError(f"a lot id must be text, not {type(lot_id).__name__}")
    if len(lot_id) > MAX_ID_LENGTH:
        raise InputError(f"a lot id has at most {MAX_ID_LENGTH} characters, not {len(lot_id):,}")
    if not lot_id.isprintable() or lot_id != lot_id.strip():
        raise InputError(f"a lot id must be printable, with no space at either end; got {lot_id!r}")


def check_note(note: str) -> None:
    if len(note) > MAX_NOTE_LENGTH:
        raise InputError(f"a note has at most {MAX_NOTE_LENGTH:,} characters, not {len(note):,}")
    if any("\ud800" <= character <= "\udfff" for character in note):
        raise InputError("the note is not valid Unicode: check the terminal's encoding")
