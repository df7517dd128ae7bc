"""The days between two dates of a row, which may restate a target such as a length of stay."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from outsample.checks.finding import Finding
from outsample.checks.groups_undeclared import as_dates
from outsample.checks.probe import Rows
from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.features import Feature

MOST_DATES = 6
Spans = Mapping[tuple[str, str], Floats]


def spans(frame: pd.DataFrame) -> Spans:
    """Days for each row of the frame, by the later column and the earlier, where they vary."""
    dates = [as_dates(column) for _, column in frame.items()]
    days = {
        str(own.name): (pd.to_datetime(own, utc=True) - pd.Timestamp(0, tz="UTC"))
        for own in dates
        if own is not None and own.dtype.kind == "M"
    }
    found = {}
    for pair in combinations(list(days)[:MOST_DATES], 2):
        span = (days[pair[0]] - days[pair[1]]) / pd.Timedelta(days=1)
        if span.nunique() > 1:
            sign = -1 if span.median() < 0 else 1
            found[pair[::sign]] = sign * span.to_numpy(float)
    return found  # type: ignore[return-value]


def with_spans(rows: Rows, days: Spans) -> Rows:
    if not days:
        return rows
    values = np.column_stack([rows.values, *(span[rows.position] for span in days.values())])
    added = (Feature(_name(pair), _name(pair), "known") for pair in days)
    return replace(rows, values=values, columns=(*rows.columns, *added))


def naming_dates(finding: Finding, days: Spans, kept: Sequence[str]) -> Finding:
    """With a span's two columns in place of the span. The `kept` ones are not to be dropped."""
    pairs = {_name(pair): pair for pair in days}

    def columns(names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(own for name in names for own in pairs.get(name, [name])))

    if not pairs.keys() & set(finding.columns):
        return finding
    drop = [name for name in columns(finding.figures["drop"]) if name not in kept]
    return replace(
        finding,
        columns=tuple(columns(finding.columns)),
        assumptions=(*finding.assumptions, "The time between two dates is counted in days."),
        figures={**finding.figures, "drop": drop},
    )


def _name(pair: tuple[str, str]) -> str:
    return f"({pair[0]} − {pair[1]})"
