"""Define `Note`, a remark or warning that is shown to the user beside a result."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Note:
    """A remark or warning that is shown to the user beside a result.

    `text` is the sentence to show. `code` names the kind of note, and is what programs should test.
    """

    code: str
    text: str
    severity: Literal["info", "warning"] = "info"
    """A warning puts the result itself in doubt, and is shown in red."""

    def __str__(self) -> str:
        return self.text
