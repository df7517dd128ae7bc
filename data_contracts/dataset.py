"""Define a dataset's description, as its YAML file gives it.

`docs/reference/data.md` explains each key.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, NonNegativeInt, PositiveInt

from outsample.data_contracts.read import ReadOptions

MAX_LAGS = 100_000


def as_list(value: Any) -> Any:
    """Wrap a single value in a list. None gives an empty list, and a list or tuple is unchanged."""
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def _up_to(value: object) -> object:
    """Turn the `lags` setting into a list: an integer n becomes the lags 1 to n.

    A list is returned unchanged, None gives an empty list, and any other value is put in a list.
    """
    if type(value) is int and value > MAX_LAGS:
        raise ValueError(f"within the limit of {MAX_LAGS:,} lags")
    return list(range(1, value + 1)) if type(value) is int else as_list(value)


Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
"""A setting that takes one name or a list of names. Either is stored as a tuple."""
Lags = Annotated[tuple[PositiveInt | Literal["season"], ...], BeforeValidator(_up_to)]
"""A setting that takes a list of lags, or a number n that stands for the lags 1 to n."""
Learn = Literal["level", "change", "growth"]
Role = Literal["past", "known", "static"]
Align = Literal["calendar", "end"]
Periods = Annotated[tuple[PositiveInt, ...], BeforeValidator(as_list)]
"""A setting that takes one number of periods, or a list of them. Either is stored as a tuple."""
PointMetric = Literal[
    "rmse", "mae", "mase", "rmsse", "wape", "smape", "mape", "scaled_rmse", "scaled_mae"
]


@dataclass(frozen=True)
class Column:
    """The validation rules for one column: its type, range, allowed values and nullability."""

    type: Literal["number", "integer", "text"] | None = None
    min: float | None = None
    max: float | None = None
    choices: Names = ()
    nullable: bool = True


@dataclass(frozen=True)
class Dataset:
    """A dataset's configuration: where its table comes from, and what role each column has.

    It also holds the dataset's defaults for the horizon, test period, metric and features.
    """

    name: str = "data"
    about: str = ""
    credit: str = ""

    path: str | None = None
    source: dict[str, Any] | None = None
    read: ReadOptions = field(default_factory=ReadOptions)
    date_format: str | None = None
    filter: dict[str, Any] = field(default_factory=dict)
    complete: bool | Names = False

    target: Names = ()
    time: Names = ()
    group: Names = ()
    release: str | None = None
    weight: str | None = None
    """The column with each series' weight in the metric."""
    features: Names | None = None
    drop: Names = ()
    known: Names = ()
    static: Names = ()
    delay: dict[str, NonNegativeInt] = field(default_factory=dict)

    columns: dict[str, Column] = field(default_factory=dict)
    frequency: str | None = None
    gaps: bool = True
    accept: Annotated[tuple[float, ...], BeforeValidator(as_list)] = ()

    floor: Literal["auto", "none"] = "auto"
    """With `auto`, forecasts of a target that was never negative stop at zero."""
    flat_series: Literal["set_aside", "keep"] = "set_aside"
    """Whether a series that has hardly moved counts in the ranking and in a pooled fit."""

    horizon: NonNegativeInt | None = None
    steps: PositiveInt | None = None
    start: str | None = None
    last: PositiveInt | None = None
    align: Align = "calendar"
    metric: PointMetric | None = None
    shuffle_by: Literal["features", "all"] = "features"
    """Which columns are hashed to sort the rows before a shuffled split, at `horizon=0`.

    Sorting makes the split independent of the file's row order. `all` includes the unused columns,
    so that every choice of features gets the same split.
    """
    season: Literal["auto"] | Periods = "auto"
    """The seasons' lengths. `auto` gives the calendar's usual ones, and null only the first."""
    learn: Learn = "change"
    lags: Literal["auto"] | Lags = "auto"
    lags_from_target: Periods = ()
    rolling: Periods = ()
    calendar: Literal["auto"] | Names = "auto"

    def role(self, column: str) -> Role:
        if column in self.known:
            return "known"
        return "static" if column in self.static else "past"
