"""The errors that users see."""


class InputError(ValueError):
    """Bad data, config or usage. The command line prints the message alone and exits 2."""


class NotApplicable(Exception):
    """A combination without meaning, such as ARIMA under a random split."""
