"""Users' names and cells, as they are kept and as messages show them."""

from collections.abc import Iterable


def tidy(name: str) -> str:
    """A column's or a species' name on one line, without stray spaces or invisible characters."""
    shown = (char if char.isprintable() else " " * char.isspace() for char in name)
    return "".join(shown).strip()


def quote(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(names: Iterable[str], most: int = 30) -> str:
    quoted = list(map(quote, names))
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
