"""A remark for the reader of a result."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Note:
    """A sentence for people, with a code for programs. No logic reads the text."""

    code: str
    text: str
    severity: Literal["info", "warning"] = "info"
    """A warning puts the result itself in doubt, and is shown in red."""

    def __str__(self) -> str:
        return self.text
