"""An audit's result, and its form as JSON."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from outsample import __version__
from outsample.audit.checks.finding import Finding
from outsample.audit.ladder import Ladder
from outsample.audit.replay import HONEST, Replay
from outsample.audit.tolerance import Match
from outsample.audit.verdict import LEAKAGE_TYPES, Verdict, by_check, table_outcome

FORMAT = 1


@dataclass(frozen=True, eq=False)
class Audit:
    title: str
    findings: Sequence[Finding]
    """At least one for every check."""
    verdict: Verdict | None
    """None without a claim."""
    replays: Sequence[Replay] = ()
    ladders: Sequence[Ladder] = ()
    predictions: Sequence[Mapping[str, Any]] = ()
    """The scores of each forecast in a file of predictions."""
    notes: Sequence[str] = ()

    @cached_property
    def checks(self) -> list[Finding]:
        """Exactly one finding per check."""
        return by_check(self.findings)

    @property
    def found(self) -> bool:
        faulted = self.verdict and self.verdict.outcome in (
            "not_reproduced",
            "reproduced_only_with_a_leak",
        )
        return bool(faulted) or any(finding.status == "found" for finding in self.findings)

    def to_json(self) -> str:
        keys = ("check", "status", "columns", "evidence")
        described = {
            "findings": [{key: getattr(finding, key) for key in keys} for finding in self.checks],
            "format": FORMAT,
            "outsample": __version__,
            "title": self.title,
            "verdict": self.verdict and self.verdict.outcome,
            "reasons": self.verdict.reasons if self.verdict else [],
            "details": [
                vars(f) | {"leakage_type": LEAKAGE_TYPES.get(f.check)} for f in self.findings
            ],
            "replays": list(map(_replay, self.replays)),
            "ladders": list(map(asdict, self.ladders)),
            "predictions": self.predictions,
            "notes": self.notes,
        }
        return json.dumps(_plain(described), indent=1, allow_nan=False)


def _replay(replay: Replay) -> dict[str, Any]:
    def figure(match: Match) -> dict[str, Any]:
        keys = {"row": match.row, "figure": match.figure, "loss": match.loss or None}
        values = {"printed": match.printed.text, "replayed": match.mean, "sd": match.sd}
        return keys | values | {"seeds": match.seeds, "matches": match.matches}

    return {
        "table": replay.name,
        "outcome": table_outcome(replay),
        "horizon": replay.horizon,
        "n": replay.n,
        "scale": replay.scale,
        "conventions": replay.conventions,
        "readings": [
            {
                "leaks": reading,
                "honest": reading == HONEST,
                "matches": reading in replay.matching(),
                "figures": [figure(match) for match in (*matches, *replay.tests[reading])],
            }
            for reading, matches in replay.rows.items()
        ],
        "shap": [figure(match) | {"feature": match.feature} for match in replay.shap],
        "not_replayed": replay.skipped,
    }


def _plain(value: Any) -> Any:
    """With null for a number that JSON cannot hold."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
