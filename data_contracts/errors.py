"""The errors that users see."""


class InputError(ValueError):
    """The data, a setting or a command is wrong. The message names the cause, and a remedy.

    The command line prints the message alone, and exits with status 2.
    """


class NotApplicable(Exception):
    """A combination without meaning, such as ARIMA under a random split."""
