"""The one error that users are meant to read."""


class PsplError(Exception):
    """Bad input or a refused request. The message names the cause; commands print it bare."""
