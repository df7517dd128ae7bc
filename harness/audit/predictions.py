"""`--predictions`: a file of actual and predicted values, scored again and set beside baselines."""

from collections import defaultdict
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
from outsample.data_contracts.errors import InputError, NotApplicable, listed
from outsample.data_contracts.samples import CHANGES_FOR_A_SCALE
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
    """The baselines are ordinary cells on the file's own actual values. Those that the file holds
    knew more of the past, so they judge first, but cannot overrule a finding."""
    known: dict[object, Any] = {}
    supplied: dict[object, list[Forecast]] = defaultdict(list)
    for forecast in (one for one in forecasts if one.cell.get("model") in BASELINES):
        supplied[_setting(forecast)].append(forecast)
    for forecast in (one for one in forecasts if one.name.partition(" ")[0] not in BASELINES):
        rebuilt = _against_rebuilt(setup, forecast, known)
        own = _against_supplied(forecast, supplied[_setting(forecast)])
        doubted = rebuilt.status in ("found", "needs_judgement")
        yield rebuilt if own is None or (doubted and own.status == "clear") else own


def _setting(forecast: Forecast) -> object:
    return tuple(item for item in forecast.cell.items() if item[0] not in ("model", "optimizer"))


def _against_supplied(forecast: Forecast, supplied: Sequence[Forecast]) -> Finding | None:
    rows = forecast.rows
    rivals = {
        one.cell["model"]: one.rows["predicted"]
        for one in supplied
        if one.rows.drop(columns="predicted").equals(rows.drop(columns="predicted"))
    }
    if len(rows) < FEWEST_ROWS or ("mean" if forecast.horizon == 0 else "naive") not in rivals:
        return None
    unit = rows.groupby(list(forecast.time)).ngroup() if forecast.time else rows.index
    compared, overlap = rows.assign(scale=forecast.scale, unit=unit), forecast.horizon or 1
    finding = check_skill(forecast.name, compared, pd.DataFrame(rivals), pd.DataFrame(), overlap)
    return replace(finding, assumptions=(*forecast.assumptions, "the file's baselines are right"))


def _against_rebuilt(setup: Setup, forecast: Forecast, known: dict[object, Any]) -> Finding:
    """`known` keeps the baselines of each set of actual values, or why there are none."""
    rows, assumptions = forecast.rows.drop(columns="predicted"), forecast.assumptions
    horizon = setup.horizon(forecast.horizon)
    if len(rows) < (fewest := FEWEST_ROWS + WARM_UP + 2 * (horizon or 1)):
        return Finding("no_skill", "not_checked", f"Needs {fewest} predictions of {forecast.name}.")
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
            known[key] = error
    if isinstance(known[key], InputError):
        needs = f"Needs baselines for {forecast.name}, which cannot run: {known[key]}"
        return Finding("no_skill", "not_checked", needs)
    compared, baselines, earlier, overlap = known[key]
    compared = compared.assign(predicted=forecast.rows["predicted"])
    finding = check_skill(forecast.name, compared, baselines, earlier, overlap)
    if "naive" not in baselines and horizon != 0 and finding.status == "clear":
        # With a time column these are likely to be series, on which the mean is no rival.
        status: Status = "not_checked" if forecast.time else "clear"
        finding = replace(finding, status=status, evidence=f"{finding.evidence} {NO_NAIVE}")
    return replace(finding, assumptions=assumptions)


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
        # On a panel, drift learns only from samples that have a scale.
        first_target = 2 * horizon + (CHANGES_FOR_A_SCALE if table.panel else WARM_UP - 1)
        if (last := periods - max(first_target, season)) < 1:
            raise InputError(f"they need {first_target + 1} periods, and there are {periods}.")
        scheme = setup.option("validation", "rolling", {"last": last})
    first = "mean" if table.cross_section else "naive"
    cells = setup.cells({first: Entrant(first)}, horizon, scheme)
    try:
        setup.workspace.folds(cells[0])
    except (InputError, NotApplicable):  # Its remedy would name settings that are not the user's.
        raise InputError("the series are too short or too flat.") from None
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
