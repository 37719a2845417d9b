"""Text that a spreadsheet shows as it is, and never runs as a formula."""

import re

# Written in the syntax that Python and Polars share, for one cell or for a whole column.
FORMULA = r"^(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])"
SIGNED_NUMBER = r"^ *[+-][0-9.,]+([eE][+-]?[0-9]+)? *$"


def defuse(text: str) -> str:
    """`text`, behind an apostrophe if a spreadsheet would run it. Numbers stay numbers."""
    return f"'{text}" if re.match(FORMULA, text) and not re.match(SIGNED_NUMBER, text) else text
