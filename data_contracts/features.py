"""Build each sample's features, using only what was known at that sample's origin.

A sample gets one row of features or, for a sequence model, a window of consecutive rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Bools, Floats, Ints, chunks
from outsample.data_contracts.dataset import Lags, Learn, Role
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.lru import cached
from outsample.data_contracts.samples import Samples
from outsample.data_contracts.table import Table
from outsample.data_contracts.task import Task

MAX_NUMBERS = 1_000_000_000
CATEGORICAL_CYCLES = {"quarter": 4, "month": 12, "weekday": 7, "hour": 24}
"""The calendar features that are categories, and how many values each takes."""
CYCLE_LENGTHS = {"week": 52.18, "day_of_year": 365.25}


@dataclass(frozen=True)
class FeatureSpec:
    """Says which features to build from the target's own history, and on what scale."""

    learn: Learn
    lags: tuple[int, ...] = ()
    """The lags of the target to use. Lag 1 is the newest period that the origin could know."""
    from_target: tuple[int, ...] = ()
    """The lags that are counted back from the target's own period, such as 12 for a year before."""
    scaled: bool = False
    """Whether to divide the features built from the target by the series' mean absolute change.

    Models that are fitted on all the series of a panel together do this.
    """
    lookback: int | None = None
    """The number of time steps in each sample's input window, or None for one row per sample."""


@dataclass(frozen=True)
class Feature:
    """Describes one column of the feature matrix."""

    name: str
    source: str
    """The name of the column, lag or calendar cycle that this feature was built from.

    Feature selection keeps or drops all the features of one source together.
    """
    role: Role | Literal["target"]
    """When the value is known: only for the `past`, in advance (`known`), or always (`static`).

    `target` marks a feature built from the target's own history. At `horizon=0`, every feature is
    `known` or `static`.
    """
    levels: pd.Index | None = None
    """The labels that a category's codes stand for; None for a number."""


@dataclass(frozen=True, eq=False)
class Features:
    """Holds the feature matrix of some samples, with a description of each column."""

    values: Floats
    """The matrix, of shape (samples, features) or (samples, steps, features). NaN if missing."""
    columns: tuple[Feature, ...]
    complete: Bools
    """One flag per sample: False if one of its lags reaches back before its series began."""


def target_lags(task: Task, added: Lags = ()) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the lags of the target counted from the origin, and those counted from the target.

    They are the dataset's and any `added` ones. `lags: auto` gives lags 1 to 3, or fewer if the
    history is short, and a lag from the target for each season that the history covers twice.
    """
    table, room = task.table, task.past.periods - task.overlap
    if table.dataset.lags == "auto":
        wanted = (*range(1, min(max(room // 6, 1), 3) + 1), *added)
        seasons = [season for season in table.seasons if room >= 2 * season or "season" in added]
    else:
        wanted = (*table.dataset.lags, *added)
        seasons = list(table.seasons) if "season" in wanted else []
    from_origin = sorted({lag for lag in wanted if isinstance(lag, int)})
    return tuple(from_origin), tuple(dict.fromkeys([*seasons, *table.dataset.lags_from_target]))


def to_learned(learn: Learn, value: Floats, last: Floats) -> Floats:
    """Transform target values to what the model is trained to predict, as `learn` says.

    `level` gives `value` unchanged, `change` gives `value - last`, and `growth` gives `log(value /
    last)`. `last` holds the values to compare with, such as the last known ones.
    """
    if learn == "level":
        return value
    return value - last if learn == "change" else np.log(value / last)


def to_level(learn: Learn, learned: Floats, last: Floats) -> Floats:
    """Convert a model's predictions back to the target's own units. This inverts `to_learned`.

    `learn` says what `learned` holds: the value itself (`level`), its difference from the last
    known value `last` (`change`), or the log of its ratio to `last` (`growth`).
    """
    if learn == "level":
        return learned
    return last + learned if learn == "change" else last * np.exp(learned)


def require_positive(table: Table) -> None:
    """Raise InputError if any target is zero or less, since `learn=growth` takes its logarithm."""
    if (not_positive := table.target <= 0).any():
        raise InputError(
            f"learn=growth needs a target above zero, but {table.sheet.name} has zero or less in "
            f"{table.rows_in_words(not_positive)}. Use dataset.learn=change."
        )


def task_features(task: Task, recipe: FeatureSpec) -> Features:
    """Build the features of all of a task's samples. The two results used last are cached."""
    cache = task.built.setdefault("features", {})
    return cached(cache, recipe, lambda: make_features(task.table, task.samples, recipe), most=2)


def last_season(table: Table, samples: Samples, season: int) -> Floats:
    """Compute the seasonal naive forecast of each sample, for a season of `season` periods.

    That is the newest value known at the origin that lies a whole number of seasons before the
    target. If there is none, it is the last known value.
    """
    return np.concatenate(
        [_last_season(table, samples.take(rows), season) for rows in chunks(len(samples))]
    )


def _last_season(table: Table, samples: Samples, season: int) -> Floats:
    record, values = table.vintages(), samples.last.copy()
    period = samples.time - seasons_back(table, samples, season)
    start = record.start(samples.series)
    pending = np.arange(len(samples))
    while len(pending := pending[period[pending] >= start[pending]]):
        seasonal = record.at(samples.series[pending], period[pending], samples.origin[pending])
        known = ~np.isnan(seasonal)
        values[pending[known]] = seasonal[known]
        pending = pending[~known]
        period[pending] -= season
    return values


def recent_mean(table: Table, samples: Samples, window: int) -> Floats:
    """Average each sample's series over the `window` periods that end at its last known value."""
    return table.vintages().mean(samples.series, samples.last_period, window, samples.origin)


def make_features(table: Table, samples: Samples, recipe: FeatureSpec) -> Features:
    """Build each sample's row of features, or its window of rows if `recipe.lookback` is set.

    A window runs from oldest to newest. Its last row is the sample's own, and each row before that
    holds the same features one period earlier.
    """
    steps = recipe.lookback or 1
    columns = feature_list(table, samples, recipe)
    values = np.empty((len(samples), steps, len(columns)))
    complete = np.ones(len(samples), dtype=bool)
    for rows in chunks(len(samples)):
        chunk = samples.take(rows)
        for back in range(steps):
            for position, (_, column) in enumerate(_features(table, chunk, recipe, back)):
                values[rows, steps - 1 - back, position] = column
        if not table.cross_section:
            oldest = _lag1_period(table, chunk) - _history_depth(table, chunk, recipe) - (steps - 1)
            complete[rows] = oldest >= table.vintages().start(chunk.series)
    return Features(values if recipe.lookback else values[:, 0], columns, complete)


def feature_list(
    table: Table, samples: Samples, recipe: FeatureSpec, width: int = 1
) -> tuple[Feature, ...]:
    """List the features that `make_features` would build, without computing their values.

    Raises InputError if the encoded matrix would hold more than `MAX_NUMBERS` numbers. `width` is
    the most columns that one categorical feature can become when it is encoded.
    """
    columns = tuple(feature for feature, _ in _features(table, samples.take(slice(0)), recipe, 0))
    inputs = sum(min(_level_count(column), width) for column in columns) * (recipe.lookback or 1)
    if len(samples) * inputs > MAX_NUMBERS:
        raise InputError(
            f"{len(samples):,} samples × {inputs:,} inputs is past the limit of "
            f"{MAX_NUMBERS:,} numbers. Use fewer rows, features, lags or steps."
        )
    return columns


def _level_count(feature: Feature) -> int:
    """Count the columns that a feature needs after one-hot encoding.

    A categorical feature needs one per category, and a numeric feature needs one.
    """
    if feature.levels is None:
        return 1
    # Every calendar category has the labels 0 to 23, of which it may use only some.
    cycles = {f"calendar {name}": count for name, count in CATEGORICAL_CYCLES.items()}
    return cycles.get(feature.name, len(feature.levels))


def seasons_back(table: Table, samples: Samples, season: int) -> Ints:
    """Return each sample's lag for a season of `season` periods, counted back from its target.

    That is the fewest whole seasons that reach back to a period known at the origin. For monthly
    data with no publication delay, it is 12 at horizons 1 to 12, and 24 at horizons 13 to 24.
    """
    return -((_lag1_period(table, samples) - samples.time) // season) * season


def covariates(
    table: Table, series: Ints, origin: Ints, time: Ints, back: int = 0
) -> Iterator[tuple[Feature, Floats]]:
    """Yield a description of each feature column, and its values as known at each `origin`.

    A column that is known in advance is read at the target's period, `time`. A `past` column is
    read at the newest period published by the origin. `back` moves both that many periods earlier.
    A `static` column gives its series' single value.
    """
    for name, column in table.features.items():
        record, role = table.vintages(name), table.dataset.role(name)
        if role == "static":
            values = record.constant(series)
        elif role == "known":
            values = record.at(series, time - back, origin, early=True)
        elif table.release is None:
            values = record.at(series, origin - table.delay(name) - back, origin)
        else:
            values = record.at(series, record.latest(series, origin) - back, origin)
        yield Feature(name, name, role, column.levels), values


def _features(
    table: Table, samples: Samples, recipe: FeatureSpec, back: int
) -> Iterator[tuple[Feature, Floats]]:
    """Yield a description of each feature, and its value for each sample.

    `back` shifts the features that many periods into the past, to build the earlier rows of a
    sequence model's input window. It is 0 for the sample's own row.
    """
    if table.cross_section:
        for name, column in table.features.items():
            role: Role = "static" if name in table.dataset.static else "known"
            yield Feature(name, name, role, column.levels), column.numbers[samples.entry]
    else:
        yield from covariates(table, samples.series, samples.origin, samples.time, back)
        for name, values in _target_history(table, samples, recipe, back):
            yield Feature(name, name, "target"), values / samples.scale if recipe.scaled else values
    yield from _calendar_features(table, table.on_calendar(samples.series, samples.time - back))


def _lag1_period(table: Table, samples: Samples) -> Ints:
    """Return the newest period whose target each sample may use as a feature (its lag 1).

    That is the origin minus the target's publication delay or, if the table has release dates, the
    newest period published by the origin.
    """
    return samples.origin - table.delay() if table.release is None else samples.last_period


def _target_history(
    table: Table, samples: Samples, recipe: FeatureSpec, back: int
) -> Iterator[tuple[str, Floats]]:
    """Yield the name and values of each lag and rolling mean of the target, for use as features.

    Each is a plain value, a difference or a log ratio, as `recipe.learn` says. `back` shifts them
    that many periods into the past.
    """
    record, origin, learn = table.vintages(), samples.origin, recipe.learn
    lag1 = _lag1_period(table, samples) - back

    def value(period: Ints) -> Floats:
        return record.at(samples.series, period, origin)

    def learned(period: Ints, since: Ints) -> Floats:
        return value(period) if learn == "level" else to_learned(learn, value(period), value(since))

    for lag in recipe.lags:
        yield f"{learn} lag {lag}", learned(lag1 - lag + 1, lag1 - lag)
    for lag in recipe.from_target:
        shift = seasons_back(table, samples, lag)
        name = "last season" if lag == table.season else f"{lag} before target"
        yield f"{learn} {name}", learned(samples.time - back - shift, lag1 - shift)
    for window in table.dataset.rolling:
        mean = record.mean(samples.series, lag1, window, origin)
        yield f"mean of {window}", to_learned(learn, mean, samples.last)


def _history_depth(table: Table, samples: Samples, recipe: FeatureSpec) -> Ints | int:
    """Count the periods of history that the target's lags and rolling means need.

    The newest period known at the origin (lag 1) is not counted. The result is used to flag samples
    whose features reach back before their series began.
    """
    differenced = recipe.learn != "level"
    lag_depth = max(recipe.lags, default=-1) - 1 + differenced
    depth: Ints | int = max(0, lag_depth, *(window - 1 for window in table.dataset.rolling))
    ahead = 0 if differenced else samples.time - _lag1_period(table, samples)
    for lag in recipe.from_target:
        depth = np.maximum(depth, seasons_back(table, samples, lag) - ahead)
    return depth


def _calendar_features(table: Table, time: Ints) -> Iterator[tuple[Feature, Floats]]:
    """Yield a description and the values of each calendar feature of the periods in `time`.

    Quarter, month, weekday and hour are categorical. The week and the day of the year each become a
    sine and a cosine. Any other, such as the year, is a plain number.
    """
    dataset, calendar = table.dataset, table.calendar
    if calendar is None:
        return
    names = calendar.cycles if dataset.calendar == "auto" else dataset.calendar
    if any(name in dataset.time for name in (*(dataset.features or ()), *dataset.known)):
        names = (*names, "time")
    for name in dict.fromkeys(names):
        values = calendar.feature(name, time)
        source = f"calendar {name}"
        if name in CYCLE_LENGTHS:
            angle = 2 * np.pi * values / CYCLE_LENGTHS[name]
            yield Feature(f"{source} sine", source, "known"), np.sin(angle)
            yield Feature(f"{source} cosine", source, "known"), np.cos(angle)
        else:
            levels = pd.RangeIndex(24) if name in CATEGORICAL_CYCLES else None
            yield Feature(source, source, "known", levels), values
