"""`lookahead`: corrupt or remove a table's later rows, and see whether earlier outputs change."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_integer_dtype, is_numeric_dtype

from outsample.audit.checks.finding import Finding
from outsample.data_contracts.arrays import Bools, Ints, uniques
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import counted, listed

ROUNDING = 1e-7
"""The relative difference up to which two outputs count as equal."""
GAP_CUTS = 3
"""How many periods with a missing value, per column, are tried as the last uncorrupted period."""


@dataclass(frozen=True, eq=False)
class Output:
    """The features or predictions that the audited code computed from a table."""

    values: pd.DataFrame
    period: Ints
    """For each row, the last period of the table that it may depend on."""


def check_lookahead(
    frame: pd.DataFrame,
    period: Ints,
    columns: Sequence[str],
    compute: Callable[[pd.DataFrame], Output],
    cuts: Sequence[int],
    name: str,
    seed: int = 0,
    ends: Sequence[int] = (),
    known: Sequence[str] = (),
) -> Finding:
    """Test whether any output of `compute` depends on later rows of the frame.

    `period` gives each row's period, and `name` names the code in the evidence. For each period in
    `cuts`, `columns` are corrupted in the rows after it. For each period in `ends`, the rows after
    it are removed. `known` names columns that are known in advance, and an output that reads their
    later values is exempt from the removal test. The finding's columns are the outputs whose
    earlier values changed.
    """
    original = compute(frame.copy())
    unsteady = _moved(original, compute(frame.copy()), int(period.max()))
    steady = [column for column in original.values if column not in unsteady]

    def moved(sources: Sequence[str], cut: int, direction: int) -> list[str]:
        """Corrupt the `sources` columns after period `cut`, and name the outputs that change.

        Numbers are moved up if `direction` is 1, and down if it is -1. Only changes in the rows up
        to that period count.
        """
        changed = frame.copy()
        for position, source in enumerate([*columns, *known]):
            if source in sources:
                random = np.random.default_rng([seed, position])
                changed[source] = _corrupted(frame[source], period > cut, direction, random)
        return [column for column in _moved(original, compute(changed), cut) if column in steady]

    causes: dict[str, list[str]] = {}
    for cut, direction in product(cuts, (1, -1)):
        if new := [column for column in moved(columns, cut, direction) if column not in causes]:
            singly = {source: moved([source], cut, direction) for source in columns}
            for column in new:
                causes[column] = [source for source in columns if column in singly[source]]
    moved_by_removal: list[str] = []
    judged = [c for c in steady if ends and not _is_label_code(original.values[c], frame, period)]
    for end in ends:
        spared = [*moved(known, end, 1), *moved(known, end, -1)] if known else []
        with suppress(InputError):  # The code may need more rows than are left.
            truncated = compute(frame[period <= end].copy())
            # An output that reads ahead may cost the last rows, which is no fault of the others.
            if not (spared or causes) or len(truncated.period) == (original.period <= end).sum():
                suspects = set(judged) - {*spared, *causes}
                moved_by_removal += [c for c in _moved(original, truncated, end) if c in suspects]
    causes |= {column: [] for column in moved_by_removal}
    figures = {"moved": causes, "cuts": len(cuts), "unsteady": unsteady}
    if causes:
        moves = [
            f'"{column}" moves when later rows are removed'
            if column in moved_by_removal
            else f'"{column}" moves with later values of {listed(sources) or "several columns"}'
            for column, sources in causes.items()
        ]
        evidence = f"In {name}, changing only later rows changes earlier ones: {listed(moves, 12)}."
        return Finding("lookahead", "found", evidence, tuple(causes), figures=figures)
    if unsteady:
        evidence = f"Needs a fixed seed: {name} gives other values of {listed(unsteady)} each time."
        return Finding("lookahead", "not_checked", evidence, tuple(unsteady), figures=figures)
    how = "corrupted or removed" if ends else "corrupted"
    evidence = (
        f"In {name}, nothing earlier moved when later rows were {how} "
        f"({counted(len(steady), 'output')}, {counted(len(cuts), 'point')} in time)."
    )
    return Finding("lookahead", "clear", evidence, figures=figures)


def spread_cuts(period: Ints, count: int) -> list[int]:
    """Pick the periods after which the look-ahead test corrupts the data.

    They are `count` evenly spaced periods, and the period after each. Two in a row are used because
    one may be a month's last day. Corrupting later days would then leave that month's mean
    unchanged, and so miss a feature that leaks through it.
    """
    periods = uniques(period)[:-1]
    places = (np.arange(1, count + 1) * len(periods)) // (count + 1)
    return uniques(periods.take([*places, *(places + 1)], mode="clip")).tolist()


def gap_cuts(frame: pd.DataFrame, period: Ints) -> list[int]:
    """Return the last few periods in which each column has a missing value.

    Corrupting the data after such a period reveals code that fills the gap from later rows.
    """
    gaps = (uniques(period[frame[name].isna().to_numpy()]) for name in frame)
    return sorted({int(cut) for gap in gaps for cut in gap[gap < period.max()][-GAP_CUTS:]})


def _corrupted(
    values: pd.Series, rows: Bools, direction: int, random: np.random.Generator
) -> pd.Series:
    """Return a copy of the column with other values in `rows`, of the same type and sign.

    Numbers move beyond the column's range: above it if `direction` is 1, and else below it, though
    not below 0 if none is negative. Labels and flags move to another level. Gaps stay.
    """
    changed, present = values.copy(), values.dropna()
    rows = rows & values.notna().to_numpy()
    if not rows.any():
        return changed
    if not is_numeric_dtype(values) or is_bool_dtype(values) or present.isin([0, 1]).all():
        levels = pd.Index(present.unique())
        other = (levels.get_indexer(values[rows]) + direction) % len(levels)
        changed[rows] = levels[other].to_numpy()
        return changed
    low, high = float(present.min()), float(present.max())
    share = random.uniform(0.1, 0.9, rows.sum())
    span = high - low or abs(high) or 1
    if direction > 0:
        new = high + span * (1 + share)
    else:
        new = low * share if low >= 0 else low - span * (1 + share)
    if is_integer_dtype(values):
        whole = pd.Series(np.ceil(new), values.index[rows]).astype("int64")
        return values.astype("int64").mask(rows, whole).astype("int64")
    changed = values.astype(float)
    changed[rows] = new
    return changed


def _is_label_code(values: pd.Series, frame: pd.DataFrame, period: Ints) -> bool:
    """Guess whether a feature that a user's code built only numbers the categories of a column.

    `values` is that feature, `frame` the table it was built from, and `period` each row's period.
    Such codes can be renumbered when removing later rows removes a category, which is not a leak.
    """
    levels = values.nunique()
    if not is_integer_dtype(values) or values.max() != levels - 1:
        return False
    return any(
        column.nunique() == levels
        and (column.dtype.kind == "O" or column.groupby(period).nunique().max() > 1)
        for _, column in frame.items()
    )


def _moved(before: Output, after: Output, cut: int) -> list[str]:
    """Name the output columns whose values up to period `cut` differ between two runs of the code.

    `before` and `after` are the audited code's outputs. If only later rows of its input changed
    between the runs, a difference suggests that the code looks ahead.
    """
    old, new = (output.values[output.period <= cut] for output in (before, after))
    if len(old) != len(new):  # Which rows are kept depends on later ones.
        return list(old)
    return [name for name in old if name in new and not _same(old[name], new[name])]


def _same(old: pd.Series, new: pd.Series) -> bool:
    if not (is_numeric_dtype(old) and is_numeric_dtype(new)):
        return np.array_equal(*(v.astype(str).fillna("").to_numpy() for v in (old, new)))
    a, b = (values.to_numpy(dtype=float, na_value=np.nan) for values in (old, new))
    size = np.abs(a[np.isfinite(a)]).mean() if np.isfinite(a).any() else 0
    return bool(np.allclose(a, b, rtol=ROUNDING, atol=ROUNDING * size, equal_nan=True))
