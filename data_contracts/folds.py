"""A fold, and the pandera contract that every fold passes before anything is fitted on it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import pandas as pd
import pandera.pandas as pa
from pandera.errors import SchemaError

from outsample.data_contracts.arrays import Ints, Positions, as_array, as_index
from outsample.data_contracts.samples import Samples
from outsample.data_contracts.schema import failures
from outsample.data_contracts.wording import counted, listed

Kind = Literal["temporal", "grouped", "random"]
PERIODS = ["cutoff", "train_start", "train_end", "test_start", "test_end"]
"""The columns of the fold table that hold period numbers."""
Leak = Literal["future_targets", "preprocessing", "selection", "no_test_set"]


class FoldError(Exception):
    """A scheme made folds that break the contract."""


@dataclass(frozen=True, eq=False)
class Fold:
    """Positions in a task's samples. Without a leak, the first three are the same."""

    prepare: Positions
    """Where imputing, encoding and scaling are fitted."""
    select: Positions
    """Where settings and features are chosen, and training is stopped."""
    train: Positions
    test: Ints
    identity: tuple[int, ...]
    """What its random streams derive from: the cutoff, or the shuffle and its number there."""
    shuffle: int = 0
    cutoff: int | None = None
    """In a temporal scheme, the earliest test origin less the gap."""
    validation: Ints | None = None
    """The inner test samples, where the scheme sets them aside itself."""


# Each column counts samples that must not exist.
BREACHES = {
    "no_test_set": "are both trained and tested on",
    "future_targets": "are trained on before their target is released",
    "group_overlap": "are trained on although their group is tested",
    "preprocessing": "are prepared on although they are tested, or not yet known",
    "selection": "are selected on although they are tested, or not yet known",
    "stray_tests": "are tested twice in one shuffle, or are not among the task's test rows",
}
COLUMNS = ["fold", "shuffle", "n_train", "n_test", *PERIODS, *BREACHES]


def check_folds(
    samples: Samples,
    test: Ints,
    folds: Sequence[Fold],
    kind: Kind,
    gap: int,
    leaks: Collection[Leak],
) -> pd.DataFrame:
    """Check folds against their contract, and return the table that was checked.

    It has `COLUMNS` and a row per fold, computed from the positions that are really used.
    The breaches that `leaks` switch on are recorded; any other raises `FoldError`.
    """
    table = _fold_table(samples, test, folds, kind, gap)
    allowed = set[str](leaks)
    # Preparation and selection follow what is trained on.
    if allowed & {"future_targets", "no_test_set"}:
        allowed |= {"future_targets", "preprocessing", "selection"}
    if "no_test_set" in allowed:
        allowed.add("group_overlap")
    forbidden = tuple(name for name in BREACHES if name not in allowed)
    if broken := failures(_schema(forbidden), table):
        raise FoldError("The folds break their contract. " + "; ".join(map(_in_words, broken)))
    return table


@cache
def _schema(forbidden: tuple[str, ...]) -> pa.DataFrameSchema:
    """Build the contract: every fold trains on something, and has no forbidden breach."""
    columns = {name: pa.Column(checks=pa.Check.equal_to(0)) for name in forbidden}
    return pa.DataFrameSchema(columns | {"n_train": pa.Column(checks=pa.Check.greater_than(0))})


def _fold_table(
    samples: Samples, test: Ints, folds: Sequence[Fold], kind: Kind, gap: int
) -> pd.DataFrame:
    sizes = np.array([len(fold.test) for fold in folds])
    if not sizes.all():
        raise FoldError(f"There is nothing to test in fold {listed(np.flatnonzero(sizes == 0))}.")
    tested, starts = np.concatenate([fold.test for fold in folds]), np.cumsum(sizes) - sizes
    shuffles = np.array([fold.shuffle for fold in folds])
    cutoffs = np.minimum.reduceat(samples.origin[tested], starts) - gap
    first, last = (ends.reduceat(tested, starts) for ends in (np.minimum, np.maximum))
    asked = np.zeros(len(samples), dtype=bool)
    asked[test] = True
    again = pd.Index(np.repeat(shuffles, sizes) * len(samples) + tested).duplicated()
    stray = np.add.reduceat(again | ~asked[tested], starts, dtype=np.int64)
    latest = np.maximum.accumulate(samples.released)

    def describe(positions: Positions, fold: int) -> tuple[int, ...]:
        """Give the first and last of some samples, and count those that the fold also tests, that
        are not released by its cutoff, and that belong to a group that it tests."""
        if not len(positions):
            return (0,) * 5
        index = as_index(positions)
        if isinstance(positions, range):
            low, high = positions[0], positions[-1]
        else:
            low, high = int(positions.min()), int(positions.max())
        also_tested = unreleased = in_tested_group = 0
        # Samples that all lie before the test samples and the cutoff need not be read one by one.
        if high >= first[fold] and low <= last[fold]:
            also_tested = np.isin(as_array(positions), folds[fold].test, kind="table").sum()
        if kind == "temporal" and latest[high] > cutoffs[fold]:
            unreleased = (samples.released[index] > cutoffs[fold]).sum()
        if kind == "grouped":
            in_tested_group = np.isin(samples.series[index], samples.series[folds[fold].test]).sum()
        return low, high, also_tested, unreleased, in_tested_group

    rows = []
    for number, fold in enumerate(folds):
        trained = describe(fold.train, number)
        prepared, selected = (
            trained if positions is fold.train else describe(positions, number)
            for positions in (fold.prepare, fold.select)
        )
        rows.append((len(fold.train), *trained, max(prepared[2:]), max(selected[2:])))
    train_sizes, low, high, *counts = np.array(rows).T
    periods = cutoffs, *samples.time[[low, high, first, last]]
    table = np.column_stack(
        [np.arange(len(folds)), shuffles, train_sizes, sizes, *periods, *counts, stray]
    )
    return pd.DataFrame(table, columns=COLUMNS)


def _in_words(failure: SchemaError) -> str:
    """Say what one failed column of the contract means, and in which folds."""
    column, cases = failure.schema.name, failure.failure_cases
    where = f"(fold {listed(cases['index'].tolist())})"
    if column == "n_train":
        return f"nothing to train on {where}"
    samples = counted(int(cases["failure_case"].sum()), "sample")
    return f"{column}: {samples} {BREACHES[column]} {where}"
