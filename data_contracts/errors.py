"""The errors that users see."""

from collections.abc import Sequence


class InputError(ValueError):
    """The data, a setting or a command is wrong. The message names the cause, and a remedy.

    The command line prints the message alone, and exits with status 2.
    """


class BrokenContract(InputError):
    """Raised when a table fails its validation checks. `violations` has a sentence per failure."""

    def __init__(self, source: str, violations: Sequence[str]) -> None:
        super().__init__(source, violations)
        self.source, self.violations = source, violations

    def __str__(self) -> str:
        if len(self.violations) == 1:
            return f"{self.source}: {self.violations[0]}"
        lines = "".join(f"\n  - {violation}" for violation in self.violations)
        return f"{self.source} breaks its contract in {len(self.violations)} ways:{lines}"


class NotApplicable(Exception):
    """Raised when settings make no sense together, such as ARIMA under a random split."""
