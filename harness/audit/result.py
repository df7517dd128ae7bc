"""Hold an audit's result, and write it as JSON."""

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
    """Everything that an audit found, from which its report and its JSON are written."""

    title: str
    findings: Sequence[Finding]
    """Holds at least one finding for every check."""
    verdict: Verdict | None
    """None if no claim was audited."""
    replays: Sequence[Replay] = ()
    ladders: Sequence[Ladder] = ()
    predictions: Sequence[Mapping[str, Any]] = ()
    """The scores of each forecast in a file of predictions."""
    notes: Sequence[str] = ()

    @cached_property
    def checks(self) -> list[Finding]:
        """The findings merged into exactly one per check."""
        return by_check(self.findings)

    @property
    def found(self) -> bool:
        """Whether any check found a fault, or the verdict goes against the claim."""
        faults = ("not_reproduced", "reproduced_only_with_a_leak")
        if self.verdict and self.verdict.outcome in faults:
            return True
        return any(finding.status == "found" for finding in self.findings)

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
            "replays": list(map(_describe_replay, self.replays)),
            "ladders": list(map(asdict, self.ladders)),
            "predictions": self.predictions,
            "notes": self.notes,
        }
        return json.dumps(_jsonable(described), indent=1, allow_nan=False)


def _describe_replay(replay: Replay) -> dict[str, Any]:
    """Convert the replay of one printed table to a dict for the JSON report.

    It lists every printed figure beside its replayed value, under each set of leaks that was tried.
    """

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


def _jsonable(value: Any) -> Any:
    """Convert nested values to JSON's types, with None for NaN and infinity."""
    if isinstance(value, Mapping):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
