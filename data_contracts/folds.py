"""A fold, and the pandera contract that every fold passes before anything is fitted on it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pandera.pandas as pa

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
    """One train/test split, given as indices into a task's samples.

    Preprocessing is fitted on the `prepare` samples, and tuning uses the `select` samples. Unless a
    leak is switched on, both equal `train`, except that `select` also includes any `validation`
    samples.
    """

    prepare: Positions
    """The samples on which imputation, encoding and scaling are fitted."""
    select: Positions
    """The samples used for hyperparameter tuning, feature selection and early stopping."""
    train: Positions
    test: Ints
    identity: tuple[int, ...]
    """Integers that identify the fold, from which its random seeds are derived.

    They are the cutoff in a temporal scheme, and otherwise the number of the shuffle and the fold's
    number within it. An inner fold's identity begins with that of its outer fold.
    """
    shuffle: int = 0
    cutoff: int | None = None
    """The period by which a target must be known to be trained on; None if not temporal.

    It is the fold's earliest test origin less `validation.gap`.
    """
    validation: Ints | None = None
    """The validation samples for tuning, if the scheme sets some aside itself; otherwise None."""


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
CONTRACT = pa.DataFrameSchema({"count": pa.Column(checks=pa.Check.eq(0))})
"""The rule for a table that counts each forbidden fault in each fold: every count is zero."""


def check_folds(
    samples: Samples,
    test: Ints,
    folds: Sequence[Fold],
    kind: Kind,
    gap: int,
    leaks: Collection[Leak],
) -> pd.DataFrame:
    """Check the folds for leakage and other faults, and return a table that summarizes them.

    The table has a row per fold and the columns in `COLUMNS`: sizes, periods, and the number of
    samples that fail each check. A failure that one of `leaks` allows is only recorded. Any other
    raises `FoldError`. `test` holds the indices of the samples that the task tests. `kind` says how
    the scheme splits: by time, by group or at random. `gap` is the number of periods from a fold's
    cutoff to its first test origin.
    """
    table = _fold_table(samples, test, folds, kind, gap)
    allowed = set[str](leaks)
    # Preparation and selection follow what is trained on.
    if allowed & {"future_targets", "no_test_set"}:
        allowed |= {"future_targets", "preprocessing", "selection"}
    if "no_test_set" in allowed:
        allowed.add("group_overlap")
    counts = {name: table[name].to_numpy() for name in BREACHES if name not in allowed}
    counts["untrained"] = table["n_train"].to_numpy() == 0
    faults = pd.DataFrame(
        {
            "fault": np.repeat(list(counts), len(folds)),
            "fold": np.tile(np.arange(len(folds)), len(counts)),
            "count": np.concatenate(list(counts.values())),
        }
    )
    for failure in failures(CONTRACT, faults):
        broken = faults.loc[failure.failure_cases["index"]].groupby("fault", sort=False)
        sentences = [_in_words(str(fault), rows) for fault, rows in broken]
        raise FoldError("The folds break their contract. " + "; ".join(sentences))
    return table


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
        """Summarize one set of a fold's samples, such as its training set, for the leakage check.

        `positions` holds the samples' indices, and `fold` is the fold's number. Returns the lowest
        index, the highest, and how many of the samples are also in the fold's test set, have a
        target published after its cutoff (temporal schemes only), and belong to a group that it
        tests (grouped schemes only).
        """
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


def _in_words(fault: str, rows: pd.DataFrame) -> str:
    """Write the part of an error message that says which folds failed the check named `fault`.

    `rows` has a row per failing fold, with its number (`fold`) and its `count` of failures.
    """
    where = f"(fold {listed(rows['fold'].tolist())})"
    if fault == "untrained":
        return f"nothing to train on {where}"
    return f"{fault}: {counted(int(rows['count'].sum()), 'sample')} {BREACHES[fault]} {where}"
