"""The stored format of an entry, which every release opens.

`docs/reference/leaderboard.md` describes it.
"""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import NonNegativeFloat, PositiveInt

from outsample.config.validate import typed
from outsample.data_contracts.errors import InputError
from outsample.runs.reload import check_manifest
from outsample.scoring.task_result import MetricLabel, entrant_name
from outsample.specs import MetricSpec, Status

FORMAT = 2
DIGITS = 8
Period = str | int | float
"""A time as ISO text, or a number such as a year."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def fingerprint(value: object) -> str:
    """Hash JSON values, whatever their layout, line ends or order of keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class VersionKey:
    """What entries must share to rank together."""

    dataset: str
    data: str
    """The table's checksum."""
    task: dict[str, Any]
    split: dict[str, Any]
    tested: str
    """The fingerprint of the test samples, their scales, and any shuffled folds."""
    metrics: str

    @property
    def version(self) -> str:
        return fingerprint(vars(self))[:8]


@dataclass(frozen=True)
class Scored:
    """A model's results under one scheme."""

    name: str
    status: Status
    reason: str
    seconds: float
    seeds: list[int]
    scores: dict[str, list[float | None]] = field(default_factory=dict)
    """Each score, for each seed."""
    n: int = 0
    fits: int = 0

    @property
    def error(self) -> float | None:
        """The ranked score: the metric's mean over seeds. A chosen metric is stored as `score`."""
        by_seed = self.scores.get("score") or self.scores.get("scaled_rmse", [])
        errors = [value for value in by_seed if value is not None]
        return sum(errors) / len(errors) if errors else None


@dataclass(frozen=True)
class Optimism:
    """How much a random split flatters a model, with its interval, as in a run's `contrast.csv`."""

    n: int
    optimism: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class UnitLosses:
    """Mean scaled losses under the honest scheme: one per period, or else per group or row."""

    squared: list[NonNegativeFloat]
    absolute: list[NonNegativeFloat]
    counts: list[PositiveInt]
    periods: list[Period]
    """Empty unless the units are periods."""
    overlap: PositiveInt
    block: PositiveInt
    metric: list[NonNegativeFloat] = field(default_factory=list)
    """The losses of a chosen metric, if it has any."""

    def __post_init__(self) -> None:
        if not 0 < len(self.squared) == len(self.absolute) == len(self.counts):
            raise ValueError("lists of one length")


@dataclass(frozen=True)
class Since:
    """A rerun entry's score on the periods that its first version did not have."""

    first: str
    """The name of the entry as it was first added."""
    after: Period | None
    n: int = 0
    error: float | None = None
    skill: float | None = None


@dataclass(frozen=True, kw_only=True)
class Signed:
    """The fields that every kind of entry has."""

    format: int = FORMAT
    kind: str
    added: str = field(default_factory=now)
    author: str = ""
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class ResultEntry(Signed):
    """One model's cells on one task: under one honest scheme, and the random one beside it."""

    kind: Literal["result"] = "result"
    model: str
    family: str
    """The model's name, whatever its settings and its optimizer."""
    optimizer: str
    variant: str
    """The fingerprint of the model's config, seeds and code, which survives a change of data."""
    ran: str
    baseline: bool
    leaky: bool
    marks: list[str]
    choices: dict[str, Any]
    """The model's own choices, where they are not the built-in ones."""
    question: str
    warnings: list[str]
    scaled: bool
    metric: MetricLabel
    scheme: str
    """The honest scheme's name, whatever its settings."""
    last: Period | None
    """The last period that was tested."""
    basis: VersionKey
    asked: dict[str, Any]
    """The columns and test periods as configured, which stay the same as the data grows."""
    honest: Scored
    random: Scored | None
    optimism: Optimism | None
    losses: UnitLosses | None
    since: Since | None = None
    manifest: dict[str, Any]

    @property
    def label(self) -> str:
        return entrant_name(self.model, self.optimizer)

    @property
    def tested_losses(self) -> list[float]:
        """The metric's losses by unit, which the tests use. Empty if there are none."""
        if self.losses is None:
            return []
        return self.losses.squared if self.metric.loss == "squared" else self.losses.metric


@dataclass(frozen=True, kw_only=True)
class ClaimEntry(Signed):
    """A published result and its audit's verdict. It never ranks."""

    kind: Literal["claim"] = "claim"
    title: str
    dataset: str = ""
    printed: list[str] = field(default_factory=list)
    """Each table's best figure, in words."""
    verdict: str
    reasons: list[str]
    outsample: str


@dataclass(frozen=True, kw_only=True)
class Retraction(Signed):
    """The withdrawal of another entry. `note` gives the reason."""

    kind: Literal["retraction"] = "retraction"
    entry: str


Entry = ResultEntry | ClaimEntry | Retraction
KINDS: dict[str, type] = {"result": ResultEntry, "claim": ClaimEntry, "retraction": Retraction}


def from_stored(stored: Any) -> Entry:
    """Read an entry of any format so far from its JSON values."""
    if not isinstance(stored, dict) or type(stored.get("format")) is not int:
        raise InputError("it is not a leaderboard entry")
    if stored["format"] > FORMAT:
        raise InputError(f"it has format {stored['format']}, from a later release: upgrade")
    if (kind := KINDS.get(str(stored.get("kind")))) is None:
        raise InputError(f'its kind, "{stored.get("kind")}", is unknown')
    if stored["format"] == 1 and kind is ResultEntry:
        stored = _from_format_1(stored)
    entry = typed(kind, stored, "")
    if isinstance(entry, ResultEntry):
        check_manifest(entry.manifest)
    return entry


def _from_format_1(result: dict[str, Any]) -> dict[str, Any]:
    """Add what format 1 lacked. It had one metric, and the plain names only within its labels."""
    metric, honest = MetricSpec.default(bool(result.get("scaled"))), result.get("honest")
    return result | {
        "family": str(result.get("model")).partition("(")[0],
        "scheme": str(honest.get("name")).partition("(")[0] if isinstance(honest, dict) else "",
        "metric": {"name": metric.name, "title": metric.title, "loss": "squared"},
    }


def rounded(value: float | None) -> float | None:
    """Round to `DIGITS` significant digits. A number that JSON cannot hold becomes None."""
    return float(f"{value:.{DIGITS}g}") if value is not None and abs(value) < float("inf") else None
