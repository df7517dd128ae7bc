"""`lookahead`: corrupt or remove a table's later rows, and see whether anything earlier moves."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_integer_dtype, is_numeric_dtype

from outsample.audit.checks.finding import Finding
from outsample.data_contracts.arrays import Bools, Ints, uniques
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import counted, listed

ROUNDING = 1e-7
GAP_CUTS = 3


@dataclass(frozen=True, eq=False)
class Output:
    """What the code made of a table."""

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
    """For each cut, `columns` are corrupted in the rows whose `period` is later.

    For each of `ends`, the later rows are removed. That spares any output that reads the later
    values of `known` columns. The finding's columns are the outputs that moved.
    """
    first = compute(frame.copy())
    unsteady = _moved(first, compute(frame.copy()), int(period.max()))
    steady = [column for column in first.values if column not in unsteady]

    def moved(sources: Sequence[str], cut: int, direction: int) -> list[str]:
        changed = frame.copy()
        for at, source in enumerate([*columns, *known]):
            if source in sources:
                random = np.random.default_rng([seed, at])
                changed[source] = corrupted(frame[source], period > cut, direction, random)
        return [column for column in _moved(first, compute(changed), cut) if column in steady]

    causes: dict[str, list[str]] = defaultdict(list)
    for cut, direction in ((cut, direction) for cut in cuts for direction in (1, -1)):
        if new := [column for column in moved(columns, cut, direction) if column not in causes]:
            singly = {source: moved([source], cut, direction) for source in columns}
            causes |= {one: [s for s in columns if one in singly[s]] for one in new}
    shortened: list[str] = []
    judged = [
        one for one in steady if ends and not _numbers_labels(first.values[one], frame, period)
    ]
    for end in ends:
        spared = [one for way in (1, -1) if known for one in moved(known, end, way)]
        with suppress(InputError):  # The code may need more rows than are left.
            short = compute(frame[period <= end].copy())
            # An output that reads ahead may cost the last rows, which is no fault of the others.
            if not (spared or causes) or len(short.period) == (first.period <= end).sum():
                own = _moved(first, short, end)
                shortened += [one for one in own if one in judged and one not in (*spared, *causes)]
    causes |= {one: [] for one in shortened}
    figures = {"moved": dict(causes), "cuts": len(cuts), "unsteady": unsteady}
    if causes:
        moves = [
            f'"{column}" moves when later rows are removed'
            if column in shortened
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
    """Evenly spread periods, and the next after each, since a cut may fall on a month's end."""
    periods = uniques(period)[:-1]
    places = (np.arange(1, count + 1) * len(periods)) // (count + 1)
    return uniques(periods.take([*places, *(places + 1)], mode="clip")).tolist()


def gap_cuts(frame: pd.DataFrame, period: Ints) -> list[int]:
    """Periods with a missing value, which is where filling it from later rows would show."""
    gaps = (uniques(period[frame[name].isna().to_numpy()]) for name in frame)
    return sorted({int(cut) for own in gaps for cut in own[own < period.max()][-GAP_CUTS:]})


def corrupted(
    values: pd.Series, rows: Bools, direction: int, random: np.random.Generator
) -> pd.Series:
    """With other values in `rows`: of the same type and sign, and beyond the column's range."""
    changed, held = values.copy(), values.dropna()
    rows = rows & values.notna().to_numpy()
    if not rows.any():
        return changed
    if not is_numeric_dtype(values) or is_bool_dtype(values) or held.isin([0, 1]).all():
        levels = pd.Index(held.unique())
        other = (levels.get_indexer(values[rows]) + direction) % len(levels)
        changed[rows] = levels[other].to_numpy()
        return changed
    low, high, share = float(held.min()), float(held.max()), random.uniform(0.1, 0.9, rows.sum())
    span = high - low or abs(high) or 1
    if direction > 0:
        new = high + span * (1 + share)
    else:
        new = low * share if low >= 0 else low - span * (1 + share)
    if is_integer_dtype(values):
        return (
            values.astype("int64")
            .mask(rows, pd.Series(np.ceil(new), values.index[rows]).astype("int64"))
            .astype("int64")
        )
    changed = values.astype(float)
    changed[rows] = new
    return changed


def _numbers_labels(values: pd.Series, frame: pd.DataFrame, period: Ints) -> bool:
    """Whether these look like a label's codes, which shift harmlessly when a level is removed."""
    levels = values.nunique()
    if not is_integer_dtype(values) or values.max() != levels - 1:
        return False
    return any(
        own.nunique() == levels
        and (own.dtype.kind == "O" or own.groupby(period).nunique().max() > 1)
        for _, own in frame.items()
    )


def _moved(before: Output, after: Output, cut: int) -> list[str]:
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
