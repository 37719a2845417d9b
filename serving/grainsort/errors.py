"""The errors whose text is written for users. The command prints them and exits with 2."""


class GrainsortError(Exception):
    """Something that the user can mend; the message names the cause."""


class InputError(GrainsortError, ValueError):
    """A table, model file, batch or option that cannot be used as it is."""
