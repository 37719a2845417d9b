"""Users' text on its way to a terminal."""

from rich.markup import escape


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot steer the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def literal(text: str) -> str:
    """The same, for use inside Rich markup."""
    return escape(printable(text))
