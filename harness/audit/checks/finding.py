"""Define the finding that every check returns, with the names of the checks and statuses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Check = Literal[
    "impossible_numbers",
    "non_data_rows",
    "missing_code",
    "target_restated",
    "duplicates",
    "group_overlap",
    "temporal",
    "future_targets",
    "preprocessing",
    "selection",
    "no_test_set",
    "row_order_as_time",
    "lookahead",
    "no_skill",
]
Status = Literal["found", "clear", "needs_judgement", "not_checked"]


@dataclass(frozen=True)
class Finding:
    """One result of a check, with its evidence. A check may return several."""

    check: Check
    status: Status
    evidence: str
    """Sentences to paste into a review. For `not_checked`, what would enable the check."""
    columns: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    figures: Mapping[str, Any] = field(default_factory=dict)
    """The numbers and names behind the evidence, as plain JSON values."""
