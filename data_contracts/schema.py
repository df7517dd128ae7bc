"""Check a table's values, keys and calendar against its contract, with pandera."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd
import pandera.pandas as pa
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError, SchemaErrors

from outsample.data_contracts.arrays import LARGEST, Bools, Floats, Ints
from outsample.data_contracts.dataset import Column
from outsample.data_contracts.read.sheet import in_rows
from outsample.data_contracts.wording import counted, listed


def failures(schema: pa.DataFrameSchema, frame: pd.DataFrame) -> list[SchemaError]:
    """List every check that the frame fails, even if pandera is configured not to validate."""
    try:
        with config_context(
            validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA
        ):
            schema.validate(frame, lazy=True, inplace=True)
    except SchemaErrors as errors:
        return list(errors.schema_errors)
    return []


def value_violations(frame: pd.DataFrame, columns: Mapping[str, Column]) -> list[str]:
    """Write a sentence for each rule that a column breaks. The frame's index holds row numbers."""
    rules = {
        name: pa.Column(checks=[*_checks(column)], nullable=column.nullable)
        for name, column in columns.items()
    }
    sentences = []
    for failure in failures(pa.DataFrameSchema(rules), frame):
        cases = failure.failure_cases
        where = in_rows(cases["index"].to_numpy())
        if isinstance(failure.check, pa.Check):
            values = listed(cases["failure_case"].unique(), most=3)
            problem = f"must {failure.check.error}, but has {values} in {where}"
        else:
            problem = f"is empty in {where}"
        sentences.append(f'column "{failure.schema.name}" {problem}.')
    return sentences


def _numbers(values: pd.Series) -> Floats:
    """Convert values to floats, with NaN for whatever is not a number."""
    return pd.to_numeric(values, errors="coerce").to_numpy(dtype=float, na_value=np.nan)


def _checks(column: Column) -> Iterator[pa.Check]:
    """Yield the pandera checks for a column's type, range and choices."""

    def on_numbers(rule: Callable[[pd.Series], pd.Series], must: str) -> pa.Check:
        def check(values: pd.Series) -> pd.Series:
            numbers = pd.to_numeric(values, errors="coerce")
            return rule(numbers) | numbers.isna()

        return pa.Check(check, error=must)

    if column.type in ("number", "integer"):
        yield pa.Check(
            lambda values: pd.Series(np.abs(_numbers(values)) < LARGEST, values.index, copy=False),
            error=f"hold finite numbers below {LARGEST:g}",
        )
    if column.type == "integer":
        yield on_numbers(lambda numbers: numbers % 1 == 0, "hold whole numbers")
    if column.min is not None:
        yield on_numbers(lambda numbers: numbers >= column.min, f"be at least {column.min:g}")
    if column.max is not None:
        yield on_numbers(lambda numbers: numbers <= column.max, f"be at most {column.max:g}")
    if column.choices:
        yield pa.Check(
            lambda values: values.astype(str).isin(column.choices),
            error=f"be one of {listed(column.choices)}",
        )


def _repeats(keys: Ints) -> Bools:
    """Return a mask of the rows of `keys` that occur more than once, marking every copy.

    `keys` is sorted. Its columns are the series, the period and, optionally, the release date.
    """
    same = (keys[1:] == keys[:-1]).all(axis=1)
    return np.append(same, False) | np.append(False, same)


def _skips(keys: Ints) -> Bools:
    """Mark the rows of a sorted (series, period) array that follow a gap in their series."""
    return np.append(False, (np.diff(keys[:, 0]) == 0) & (np.diff(keys[:, 1]) > 1))


KEY_FAULTS = {"unique": _repeats, "gapless": _skips}


def key_violations(
    keys: Ints, rows: Ints, time: str, describe: Callable[[int, int], str], gaps: bool
) -> list[str]:
    """Return error sentences for periods that repeat in a series, and for gaps if `gaps` is false.

    `keys` is sorted, and has the columns series, period and perhaps release. `rows` holds the
    matching row numbers in the file, `time` is the time column's name, and `describe` puts a series
    and a period into words.
    """

    def check(name: str) -> pa.Check:
        return pa.Check(lambda frame: not KEY_FAULTS[name](frame.to_numpy()).any(), name=name)

    checks = [check("unique")] if gaps else [check("unique"), check("gapless")]
    sentences = []
    for failure in failures(pa.DataFrameSchema(checks=checks), pd.DataFrame(keys, copy=False)):
        broken = KEY_FAULTS[failure.check.name](keys)
        cells: Ints = pd.DataFrame(keys[broken, :2]).drop_duplicates().to_numpy()
        named = listed([describe(*cell) for cell in cells[:6]] + [""] * (len(cells) - 6))
        where = in_rows(np.sort(rows[broken]))
        if failure.check.name == "unique":
            sentences.append(
                f'column "{time}" repeats {counted(len(cells), "period")}: {named} ({where}). '
                "Remove the extra rows, name the series with --group, name a column of release "
                "dates with dataset.release, or estimate each row by itself with horizon=0."
            )
        else:
            sentences.append(
                f'column "{time}" skips a period before {named} ({where}). '
                "Add the missing rows, or allow gaps with dataset.gaps=true."
            )
    return sentences
