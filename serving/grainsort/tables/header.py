"""Which of a table's first rows names its columns."""

from collections.abc import Callable, Sequence

from grainsort.names import fold
from grainsort.tables.cells import is_number, is_word

LABELS = ("species", "class", "label", "variety")
"""The names by which a label column is known."""
SEARCHED = 200
"""How many rows from the top are looked at."""
_BODY = 12


def find_header(rows: Sequence[Sequence[str]]) -> int | None:
    """The index of the header, or None if the numbers begin without one.

    It is the fullest row above the numbers: titles, groups and units name fewer things.
    """
    filled = {at: row for at, row in enumerate(rows) if any(cell.strip() for cell in row)}
    body = list(filled.values())[len(filled) // 2 :][-_BODY:]
    measured = [
        column
        for column in range(max(map(len, body), default=0))
        if _count(body, column, is_number) > _count(body, column, is_word)
    ]
    if not measured:
        return max(filled, key=lambda at: _fullness(filled[at]), default=None)
    above = []
    for at, row in filled.items():
        cells = [row[column] for column in measured if column < len(row)]
        # Spectral bands may be named 450 and 550.
        words = any(map(is_word, cells)) or any(fold(cell) in LABELS for cell in row)
        if not words and 2 * sum(map(is_number, cells)) > len(measured):
            break
        if words and 2 * sum(bool(cell.strip()) for cell in cells) >= len(measured):
            above.append((_fullness(row), at))
    return max(above)[1] if above else None


def _count(rows: Sequence[Sequence[str]], column: int, test: Callable[[str], bool]) -> int:
    return sum(test(row[column]) for row in rows if column < len(row))


def _fullness(row: Sequence[str]) -> int:
    distinct = {cell.strip() for cell in row} - {""}
    return len(distinct) + sum(map(is_word, distinct))
