"""Hold what a paper prints: its tables of scores, its sample sizes and its target's summary."""

from dataclasses import dataclass, field, fields
from typing import Annotated, Literal

from pydantic import NonNegativeInt, PlainValidator, PositiveInt
from pydantic_core import PydanticCustomError

from outsample.audit.checks.figures import Figure, read_figure

LABELS = {
    "mse": "MSE",
    "rmse": "RMSE",
    "mae": "MAE",
    "mbe": "MBE",
    "r": "r",
    "r2": "R²",
    "nse": "NSE",
}
Assumption = Literal["one_test_set", "shared_test_set", "one_scale", "r2_from_sse", "pooled"]
"""The name of something that the checks assume of a paper's table.

A claim turns an assumption off by listing it under the table's `lift`.
"""
ASSUMPTIONS: dict[Assumption, str] = {
    "one_test_set": "every row of a table is scored on the same samples",
    "shared_test_set": "tables with the same horizon and n are scored on the same samples",
    "one_scale": "all errors are in the same units",
    "r2_from_sse": "R² is 1 − SSE/SST",
    "pooled": "a figure comes from one set of errors, and is not a mean over folds or runs",
}
Scale = Literal["original", "minmax", "zscore", "log"]


def _figure(text: object) -> Figure:
    if isinstance(text, str) and (figure := read_figure(text)):
        return figure
    raise PydanticCustomError("figure", "one number as printed, such as 0.50, 9.23e-4 or 91.6%")


Printed = Annotated[Figure | None, PlainValidator(_figure)]
"""A number parsed from its text in the claim, or None if the paper does not print it."""


@dataclass(frozen=True)
class Scores:
    """The scores that one row of a table prints."""

    mse: Printed = None
    rmse: Printed = None
    mae: Printed = None
    mbe: Printed = None
    r: Printed = None
    r2: Printed = None
    nse: Printed = None


@dataclass(frozen=True)
class Runs:
    """The printed summary of repeated runs. `best` may be the lowest value or the highest."""

    best: Printed = None
    mean: Printed = None
    worst: Printed = None
    sd: Printed = None


@dataclass(frozen=True)
class Statistic:
    """A printed test statistic and its p-value."""

    statistic: Printed = None
    p: Printed = None


@dataclass(frozen=True)
class Pair:
    """The printed Diebold–Mariano tests between two models, under squared and absolute loss.

    Each model is a row of the paper's table. A positive statistic favours the second model.
    """

    squared: Statistic = field(default_factory=Statistic)
    absolute: Statistic = field(default_factory=Statistic)


@dataclass(frozen=True)
class PrintedTable:
    """One table of results in a paper.

    `rows`, `shap` and `runs` are keyed by the label of a row, which is usually a model's name.
    """

    horizon: NonNegativeInt | None = None
    n: PositiveInt | None = None
    """How many samples were scored."""
    rows: dict[str, Scores] = field(default_factory=dict)
    tests: dict[str, Pair] = field(default_factory=dict)
    """The Diebold–Mariano tests between pairs of rows, keyed by `first row vs second row`."""
    shap: dict[str, dict[str, Printed]] = field(default_factory=dict)
    """Mean |SHAP| of the scored predictions, by row and then feature."""
    runs: dict[str, Runs] = field(default_factory=dict)
    n_runs: PositiveInt | None = None
    lift: tuple[Assumption, ...] = ()
    """The assumptions that do not hold for this table."""

    def holds(self, *assumptions: Assumption) -> bool:
        """Return True unless one of these assumptions is turned off in the table's `lift` list.

        An assumption is a condition that a check of the printed scores relies on, such as that all
        the errors are on one scale.
        """
        return not set(assumptions) & set(self.lift)


@dataclass(frozen=True)
class Sizes:
    """The numbers of samples that a paper reports, in all and in each part of its split."""

    total: PositiveInt | None = None
    train: PositiveInt | None = None
    validation: NonNegativeInt | None = None
    test: PositiveInt | None = None
    test_share: Printed = None

    @property
    def parts(self) -> int:
        """The sum of the training, validation and test sizes that are given."""
        return (self.train or 0) + (self.validation or 0) + (self.test or 0)


@dataclass(frozen=True)
class Target:
    """What a paper says about its target.

    `scale` is the scale on which its errors are reported. `sd`, `min` and `max` summarise the
    target in its original units.
    """

    scale: Scale | None = None
    sd: Printed = None
    min: Printed = None
    max: Printed = None


def given(record: Scores | Runs | Statistic) -> dict[str, Figure]:
    """Return the record's fields that are not None, keyed by field name."""
    figures = {item.name: getattr(record, item.name) for item in fields(record)}
    return {name: figure for name, figure in figures.items() if figure is not None}


def assumed(*names: Assumption) -> tuple[str, ...]:
    """Return the text of each distinct assumption, for a finding, with its name in parentheses.

    The name is what a claim lists under `lift` to turn the assumption off.
    """
    return tuple(f"{ASSUMPTIONS[name]} ({name})" for name in dict.fromkeys(names))
