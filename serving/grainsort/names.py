"""When two spellings name the same column or species."""

import unicodedata


def fold(name: str) -> str:
    """The form in which names are compared: without case, spaces or underscores."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
