"""The one error that a parser may raise."""


class FormatError(ValueError):
    """The input cannot be read. The message names the cause, in one line."""
