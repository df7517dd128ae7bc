"""`--predictions`: a file of actual and predicted values, scored again and set beside baselines."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from outsample import metrics
from outsample.audit.claim import Claim, Entrant
from outsample.audit.forecasts import Forecast
from outsample.audit.leaks import at_precision
from outsample.audit.matching import match_rows
from outsample.audit.setup import Setup, periods_in
from outsample.checks.finding import Finding, Status
from outsample.checks.numbers_printed import LABELS
from outsample.checks.predictions import check_skill
from outsample.checks.rows import serial_correlation
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import InputError, listed
from outsample.specs import BASELINES
from outsample.workspace import Workspace

FEWEST_ROWS = 8
WARM_UP = 2
"""Changes that drift gets to learn from before the first row is compared."""
LAGS = 3
SERIAL = 0.5
NO_NAIVE = (
    "The naive baseline was not tried. If the rows form series, name their columns with --time "
    "and --group. If they do not, pass horizon=0."
)


def rescored(forecast: Forecast) -> dict[str, Any]:
    actual, predicted = (forecast.rows[name].to_numpy(float) for name in ("actual", "predicted"))
    scores, _ = metrics.score(actual, predicted, np.full(len(actual), 1 / len(actual)))
    return {"name": forecast.name, "n": len(actual), **scores}


def against_claim(claim: Claim, scores: Sequence[Mapping[str, Any]]) -> Iterator[Finding]:
    """Forecasts that are named as a printed row must give that row's figures, in some table."""
    for own in scores:
        name, frame = own["name"], pd.DataFrame([own], pd.MultiIndex.from_tuples([("model", 0)]))
        tried = {
            title: [m for m in match_rows(table, frame, {name: "model"}) if not m.matches]
            for title, table in claim.tables.items()
            if name in table.rows and table.holds("pooled")
        }
        if not tried:
            continue
        title = min(tried, key=lambda title: len(tried[title]))
        if not (missed := tried[title]):
            yield Finding("impossible_numbers", "clear", f"The predictions of {name} give {title}.")
            continue
        figures = [
            f"{LABELS[m.figure]} {at_precision(m, m.mean)} (printed {m.printed})" for m in missed
        ]
        evidence = f"{title}: the predictions of {name} give {listed(figures, 7)}."
        assumption = "the file holds the predictions that the table scores, in the same units"
        yield Finding("impossible_numbers", "found", evidence, (name,), (assumption,))


def against_baselines(setup: Setup, forecasts: Sequence[Forecast]) -> Iterator[Finding]:
    """The baselines are ordinary cells on the file's own actual values."""
    known: dict[object, Any] = {}
    for forecast in (one for one in forecasts if one.name.partition(" ")[0] not in BASELINES):
        rows, assumptions = forecast.rows.drop(columns="predicted"), forecast.assumptions
        horizon = setup.horizon(forecast.horizon)
        if len(rows) < (fewest := FEWEST_ROWS + WARM_UP + 2 * (horizon or 1)):
            needs = f"Needs {fewest} predictions of {forecast.name}."
            yield Finding("no_skill", "not_checked", needs)
            continue
        dataset = Dataset(
            "the predictions",
            target=("actual",),
            time=forecast.time,
            group=forecast.group,
            features=(),
        )
        if not forecast.time and (horizon or (horizon is None and _in_time(rows, forecast.group))):
            count = rows.groupby(list(forecast.group)).cumcount() if forecast.group else rows.index
            rows, dataset = rows.assign(period=count), replace(dataset, time=("period",))
            assumptions += ("the file's order is that of time",)
        key = horizon, pd.util.hash_pandas_object(rows).to_numpy().tobytes()
        if key not in known:
            own = replace(setup, dataset=dataset, workspace=Workspace(rows))
            try:
                known[key] = _baselines(own, horizon)
            except InputError as error:
                needs = f"Needs baselines for {forecast.name}, which cannot run: {error}"
                yield Finding("no_skill", "not_checked", needs)
                continue
        compared, baselines, earlier, overlap = known[key]
        compared = compared.assign(predicted=forecast.rows["predicted"])
        finding = check_skill(forecast.name, compared, baselines, earlier, overlap)
        if "naive" not in baselines and horizon != 0 and finding.status == "clear":
            # With a time column these are likely to be series, on which the mean is no rival.
            status: Status = "not_checked" if forecast.time else "clear"
            finding = replace(finding, status=status, evidence=f"{finding.evidence} {NO_NAIVE}")
        yield replace(finding, assumptions=assumptions)


def _baselines(
    setup: Setup, horizon: int | None
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, int]:
    """The arguments of `check_skill` that depend on the actual values alone."""
    table = setup.table(horizon)
    horizon = int(not table.cross_section) if horizon is None else horizon
    if table.cross_section:
        scheme = setup.option("validation", "random", {"shuffles": 1})
        scheme = replace(
            scheme, literal=scheme.literal | ({"last": periods_in(table)} if table.calendar else {})
        )
    else:
        periods = periods_in(table)
        # Seasonal naive needs a season to look back on, if the file can spare one.
        season = table.season if 3 * table.season <= periods else 0
        last = max(periods - max(2 * horizon + WARM_UP - 1, season), 1)
        scheme = setup.option("validation", "rolling", {"last": last})
    first = "mean" if table.cross_section else "naive"
    cells = setup.cells({first: Entrant(first)}, horizon, scheme)
    made = setup.run(cells, seeds=1).predictions
    if made.empty:
        raise InputError("there are too few rows.")
    baselines = made.pivot(index="row", columns="model", values="predicted").dropna()
    rows = made.drop_duplicates("row").set_index("row").loc[baselines.index]
    rows["unit"] = rows.index if table.cross_section else rows["time"]
    values = pd.Series(table.target, pd.MultiIndex.from_arrays([table.series, table.period]))
    earlier = pd.DataFrame(
        {
            lag: values.reindex(
                pd.MultiIndex.from_arrays([table.series, table.period - lag])
            ).to_numpy()
            for lag in (() if table.cross_section else range(1, horizon + LAGS))
        },
        index=table.row,
    )
    return rows[["actual", "scale", "unit"]], baselines, earlier.loc[rows.index], max(horizon, 1)


def _in_time(rows: pd.DataFrame, group: Sequence[str]) -> bool:
    actual = rows["actual"]
    within = (
        actual - actual.groupby([rows[g] for g in group]).transform("mean") if group else actual
    )
    in_order = actual.is_monotonic_increasing or actual.is_monotonic_decreasing  # Or just sorted.
    return not in_order and serial_correlation(within.to_numpy(float)) > max(
        SERIAL, 3 / len(rows) ** 0.5
    )
