"""Guess which columns give a row's subject, its time or its ID, where the user declared none.

A subject is something that has several rows, such as a patient or a store.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import special

from outsample.audit.checks.probe import Key, Rows
from outsample.data_contracts.arrays import Floats, Ints, uniques
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.guesses import SAMPLE, is_named, time_rank
from outsample.data_contracts.time.parse import parse_times

MOST_SUSPECTS = 3
"""The most columns that are tried as the time, and the most that are tried as the group."""
FEWEST_SUBJECTS = 5
MANY_LEVELS = 20
"""With this many distinct values, a column may be a group or a row ID whatever its name."""
_SUBJECTS = (
    "id|subject|subj|patient|participant|person|user|customer|client|student|speaker|player|animal|"
    "household|school|hospital|site|station|store|firm|company|country|device|machine|sensor|batch|"
    "individual|respondent|family|cluster|group|unit|well|plot"
)
_TIMES = "year|yr|date|datetime|timestamp|time|period|t"
_CYCLES = "quarter|month|week|day"


def _named(name: object, words: str) -> bool:
    """Test whether a column name contains one of `words`, which are separated by `|`.

    A digit ends a word, so `subject2` contains the word `subject`.
    """
    return is_named(re.sub(r"\d", " ", str(name)), words)


def as_dates(column: pd.Series) -> pd.Series | None:
    """Parse a column of dates, or return None if it holds something else.

    Dates may also be written as 20200131, or in seconds since 1970.
    """
    if time_rank(column.iloc[:: len(column) // SAMPLE + 1]) < 3:
        return None
    try:
        return parse_times(column.to_frame(), [str(column.name)], "")
    except InputError:
        return None


def labels(rows: Rows) -> list[str]:
    """Name the columns that only identify a row: text that rarely repeats, and running numbers."""
    names = []
    for column, values in zip(rows.columns, rows.values.T, strict=True):
        if column.levels is None and not _whole(values):
            continue
        present = values[~np.isnan(values)]
        distinct = len(pd.unique(present))
        if column.levels is not None or _named(column.name, "id"):
            is_label = distinct > max(len(present) / 2, MANY_LEVELS)
        else:
            is_label = distinct == len(rows) and np.ptp(present) < 1.2 * distinct
        if is_label:
            names.append(column.name)
    return names


def times(frame: pd.DataFrame) -> list[Key]:
    """Find the columns that may be the time: dates, and numbers that are named as a time.

    `frame` has a row per sample, and is indexed by the row in the file. The likeliest come first.
    """
    keys = []
    for name, column in frame.items():
        if column.isna().mean() > 0.1:
            continue
        dates = as_dates(column)
        numeric = dates is None
        if dates is not None:
            column = dates
        elif column.dtype.kind not in "iufb" or not _named(name, f"{_TIMES}|{_CYCLES}"):
            continue
        in_file = column.sort_index(kind="stable").dropna()
        codes = pd.factorize(column, sort=True)[0]
        distinct = column.nunique()
        steps = np.sign(np.diff(pd.factorize(in_file, sort=True)[0]))
        in_order = (steps > 0).sum() > 3 * (steps < 0).sum() or in_file.is_monotonic_decreasing
        years = numeric and 1800 <= column.min() <= column.max() <= 2200
        # A month of the year or a duration is no time line: it neither runs down the file nor
        # counts rows.
        counts = numeric and _whole(column.to_numpy(float)) and distinct > 53
        counts = counts and np.ptp(in_file) < 1.2 * distinct
        cyclic = not _named(name, _TIMES) and distinct <= 53 and not in_file.is_monotonic_increasing
        if distinct > 1 and (not numeric or years or counts or (in_order and not cyclic)):
            certain = not numeric or in_order
            keys.append(Key((str(name),), codes, True, declared=False, certain=certain))
    return sorted(keys, key=lambda key: (not key.certain, -key.codes.max()))[:MOST_SUSPECTS]


def panels(rows: Rows, times: Sequence[Key]) -> list[Key]:
    """Find the columns that may tell a panel's series apart.

    Such a column identifies every row uniquely when it is paired with one of the `times` columns
    whose values repeat.
    """
    keys = []
    clocks = [key.codes for key in times if len(uniques(key.codes)) <= len(rows) / 2]
    for column, values in zip(rows.columns, rows.values.T, strict=True):
        if clocks and (column.levels is not None or _whole(values)):
            codes, levels = pd.factorize(values, use_na_sentinel=False)
            distinct = (len(pd.unique(clock * len(levels) + codes)) for clock in clocks)
            if len(levels) <= len(rows) / 4 and len(rows) in distinct:
                keys.append(Key((column.name,), codes, False, declared=False))
    return keys[:MOST_SUSPECTS]


def subjects(rows: Rows) -> list[Key]:
    """Find the columns that may identify a subject with several rows, such as a patient or a store.

    Such a column has repeated labels, and either its name suggests a subject or rows with the same
    label have similar targets. The likeliest come first.
    """
    ranked = sorted(_subjects(rows), key=lambda pair: (not pair[1].certain, -pair[0]))
    return [key for _, key in ranked[:MOST_SUSPECTS]]


def _subjects(rows: Rows) -> Iterator[tuple[float, Key]]:
    """Yield each column that may identify a subject, such as a patient, as a (score, column) pair.

    The score is the share of the variance in the target's ranks that the column explains.
    """
    ranks = pd.Series(rows.target).rank().to_numpy()
    for position, (column, values) in enumerate(zip(rows.columns, rows.values.T, strict=True)):
        if column.role == "target" or (column.levels is None and not _whole(values)):
            continue
        codes = pd.factorize(values, sort=True)[0]
        missing = np.isnan(values)
        levels = codes.max() + 1
        if not FEWEST_SUBJECTS <= levels <= 0.8 * (~missing).sum():
            continue
        codes[missing] = levels + np.arange(missing.sum())  # An unknown subject is a new one.
        share, p, means = _anova(codes, ranks)
        named = _named(column.name, _SUBJECTS)
        if not named and p > 0.001:
            continue
        traits = levels >= 2 * FEWEST_SUBJECTS and _has_traits(rows, position, codes)
        if column.levels is None and not _named(column.name, "id|subject|patient"):
            # Unlike a measurement, a label counts up from somewhere or comes in blocks, and the
            # target does not move smoothly with it.
            blocks = np.count_nonzero(np.diff(codes[np.argsort(rows.position)])) < 1.5 * levels
            counts = np.ptp(values[~missing]) < 1.2 * levels
            smooth = not _rough(codes[~missing], ranks[~missing], means[:levels])
            if not (traits or blocks or counts) or (smooth and not named):
                continue
        certain = named or traits or (levels >= MANY_LEVELS and _serial(column.levels))
        if certain or levels >= MANY_LEVELS:
            yield share, Key((column.name,), codes, False, declared=False, certain=certain)


def _serial(levels: pd.Index | None) -> bool:
    """Test whether labels differ only in a number, as P001 and P002 do. Plain numbers count."""
    return levels is None or levels.astype(str).str.replace(r"\d+", "", regex=True).nunique() == 1


def _anova(codes: Ints, values: Floats) -> tuple[float, float, Floats]:
    """Run a one-way ANOVA of `values`, where `codes` numbers each value's level from 0.

    Returns the adjusted share of variance between levels, the p of the F test, and the levels'
    means.
    """
    counts = np.bincount(codes)
    means = np.bincount(codes, values) / counts
    within = np.sum((values - means[codes]) ** 2) / (len(values) - len(counts))
    between = counts @ (means - values.mean()) ** 2 / (len(counts) - 1)
    ratio = between / within if within else np.inf
    p = special.fdtrc(len(counts) - 1, len(values) - len(counts), ratio)
    return float(1 - within / values.var(ddof=1)), float(p), means


def _rough(codes: Ints, values: Floats, means: Floats) -> bool:
    """Test whether the mean of `values` jumps erratically from each level of a column to the next.

    That suggests that the column is an ID and not a measurement. The `means` of neighbouring levels
    must differ by more than noise, and about as much as those of any two levels. `codes` gives each
    row's level.
    """
    counts, steps = np.bincount(codes), np.diff(means) ** 2
    within = np.sum((values - means[codes]) ** 2) / (len(values) - len(counts))
    beyond_noise = np.mean(steps / (1 / counts[1:] + 1 / counts[:-1])) > 2 * within
    return bool(beyond_noise and steps.mean() > means.var())


def _has_traits(rows: Rows, subject: int, codes: Ints) -> bool:
    """Test whether rows with equal values in a column also agree in two others, a sign of an ID.

    For example, age and height are the same in all of one patient's rows. `subject` is the column's
    position, and `codes` gives each row's value in it as an integer.
    """
    first = np.unique(codes, return_index=True)[1]
    traits = sum(
        np.array_equal(values, values[first][codes], equal_nan=True)
        and len(np.unique(values[first])) > len(first) / 2
        for other, values in enumerate(rows.values.T)
        if other != subject and rows.columns[other].levels is None
    )
    return traits >= 2


def _whole(values: Floats) -> bool:
    """Test whether all values are whole or missing. The first 100 are tried first, for speed."""
    return not any((np.nan_to_num(part) % 1).any() for part in (values[:100], values))
