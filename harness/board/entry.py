"""The stored format of a leaderboard entry. Entries from earlier releases stay readable.

`docs/reference/leaderboard.md` describes it.
"""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from outsample.config.validate import typed
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import describe_error
from outsample.runs import migrate
from outsample.runs.reload import check_manifest
from outsample.scoring.losses import Unit
from outsample.scoring.task_result import MetricLabel, entrant_name
from outsample.specs import Status

FORMAT = 3
DIGITS = 8
Period = str | int | float
"""A time as ISO text, or a number such as a year."""
DIVISORS = {"mase": "mase_scale", "sql": "mase_scale", "rmsse": "rmsse_scale"}
"""The metrics whose divisors come from each fit's training data, with the divisors' column."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def fingerprint(value: object) -> str:
    """Return a short hash of a JSON-serializable value, ignoring the order of dict keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class VersionKey:
    """The data, task, split and metric definitions that entries must share to be ranked together.

    Its hash is called the version, and identifies one ranking on the leaderboard.
    """

    dataset: str
    data: str
    """The table's checksum."""
    task: dict[str, Any]
    split: dict[str, Any]
    tested: str
    """The hash of the test samples, the divisors of their errors, and any shuffled folds."""
    metrics: str
    unit: Unit | Literal["period"]
    """What the tests count as one observation. Only earlier formats have "period", on a path."""
    weighting: str = ""
    """The hash of the series' weights and of any `DIVISORS`. Empty if the score has neither."""

    @property
    def version(self) -> str:
        # The parts that format 3 added count only where they set an entry apart from earlier ones.
        parts = dict(vars(self))
        if not (self.unit == "series" or (self.unit == "origin" and self.task.get("path"))):
            del parts["unit"]
        if not self.weighting:
            del parts["weighting"]
        return fingerprint(parts)[:8]


@dataclass(frozen=True)
class Scored:
    """A model's results under one scheme."""

    name: str
    status: Status
    reason: str
    seconds: float
    seeds: list[int]
    scores: dict[str, list[float | None]] = field(default_factory=dict)
    """For each score's name, such as `rmse`, its value under each seed in `seeds`."""
    n: int = 0
    fits: int = 0

    @property
    def error(self) -> float | None:
        """The error that the model is ranked by, averaged over seeds. None if it has no scores.

        It is `scores["score"]`, which is left out if the metric is the unweighted scaled RMSE.
        """
        by_seed = self.scores.get("score") or self.scores.get("scaled_rmse", [])
        errors = [value for value in by_seed if value is not None]
        return sum(errors) / len(errors) if errors else None


@dataclass(frozen=True)
class Optimism:
    """How much lower a random split makes a model's error look than the honest scheme does.

    `low` and `high` are the ends of the interval around that estimate.
    """

    n: int
    optimism: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class UnitLosses:
    """A model's losses per origin, series, group or row, stored for significance tests.

    They come from the honest scheme, and are weighted as `Units.losses` does it. For `squared` and
    `absolute`, each error is first divided by its sample's scale.
    """

    squared: list[NonNegativeFloat]
    absolute: list[NonNegativeFloat]
    counts: list[PositiveInt]
    """The number of samples in each unit."""
    periods: list[Period]
    """The first target period of each unit. Empty unless the units are in time, on one calendar."""
    overlap: NonNegativeInt
    """The number of units in a row whose errors overlap. It is 0 for independent units."""
    metric: list[NonNegativeFloat] = field(default_factory=list)
    """The metric's own losses. Empty if they are the `squared` ones, or if it has none."""

    def __post_init__(self) -> None:
        if not 0 < len(self.squared) == len(self.absolute) == len(self.counts):
            raise ValueError("lists of one length")


@dataclass(frozen=True)
class Since:
    """A rerun model's score on only the periods that came after it was first added to the board."""

    first: str
    """The name of the model's original entry, of which this is a rerun."""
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
    """A leaderboard entry: one model's results on one task, under an honest scheme.

    It also holds the model's results under a random split, if the run had one.
    """

    kind: Literal["result"] = "result"
    model: str
    family: str
    """The model's name, whatever its settings and its optimizer."""
    optimizer: str
    variant: str
    """The hash of the model's config, seeds and code. It stays the same when the data changes."""
    ran: str
    baseline: bool
    leaky: bool
    marks: list[str]
    choices: dict[str, Any]
    """The settings for this model, its features and its tuning that differ from built-in ones."""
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
    """The configured features, row filter and test periods, and the metric with its settings.

    They stay the same as the data grows, so they link entries on older and newer data.
    """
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
        """The ranking metric's loss per unit, for significance tests.

        It is empty if the entry has no such losses.
        """
        if self.losses is None:
            return []
        return self.losses.squared if self.metric.loss == "squared" else self.losses.metric

    @property
    def random_error(self) -> float | None:
        """The error under the random split, divided as it is under the honest scheme, or None."""
        honest, saved = self.honest.error, self.optimism and self.optimism.optimism
        if self.metric.name in DIVISORS and honest is not None and isinstance(saved, float):
            return honest * (1 - saved)
        return self.random.error if self.random else None


@dataclass(frozen=True, kw_only=True)
class ClaimEntry(Signed):
    """A paper's published result with its audit's verdict. The board lists it without a rank."""

    kind: Literal["claim"] = "claim"
    title: str
    dataset: str = ""
    printed: list[str] = field(default_factory=list)
    """For each of the paper's tables, a line of text that gives its lowest RMSE and that model."""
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
    """Validate the parsed JSON of an entry's file, and convert it to an `Entry`.

    Older file formats are upgraded. A format newer than this release knows raises an InputError.
    """
    if not isinstance(stored, dict) or type(stored.get("format")) is not int:
        raise InputError("it is not a leaderboard entry")
    if stored["format"] > FORMAT:
        raise InputError(f"it has format {stored['format']}, from a later release: upgrade")
    if (kind := KINDS.get(str(stored.get("kind")))) is None:
        raise InputError(f'its kind, "{stored.get("kind")}", is unknown')
    if stored["format"] < FORMAT and kind is ResultEntry:
        try:
            stored = migrate.upgraded_entry(stored)
        except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise InputError(f"it is incomplete ({describe_error(error)})") from None
    entry = typed(kind, stored, "")
    if isinstance(entry, ResultEntry):
        check_manifest(entry.manifest)
    return entry


def rounded(value: float | None) -> float | None:
    """Round to `DIGITS` significant digits. A number that JSON cannot hold becomes None."""
    return float(f"{value:.{DIGITS}g}") if value is not None and abs(value) < float("inf") else None
