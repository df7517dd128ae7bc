"""`--predictions`: a file of actual and predicted values, scored again and set beside baselines."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from outsample.audit.actuals import WARM_UP, Actuals
from outsample.audit.checks.finding import Finding, Status
from outsample.audit.checks.predictions import check_skill
from outsample.audit.checks.printed import LABELS
from outsample.audit.claim import Claim
from outsample.audit.forecasts import Forecast
from outsample.audit.leaks import at_precision
from outsample.audit.setup import Setup
from outsample.audit.tolerance import match_rows
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import listed
from outsample.scoring.scores import score
from outsample.specs import BASELINES

FEWEST_ROWS = 8
NO_NAIVE = (
    "The naive baseline was not tried. If the rows form series, name their columns with --time "
    "and --group. If they do not, pass horizon=0."
)


def rescored(forecast: Forecast) -> dict[str, Any]:
    actual, predicted = (forecast.rows[name].to_numpy(float) for name in ("actual", "predicted"))
    scores, _ = score(actual, predicted, np.full(len(actual), 1 / len(actual)))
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
    known: dict[object, Actuals] = {}
    supplied: dict[object, list[Forecast]] = defaultdict(list)
    for forecast in (one for one in forecasts if one.cell.get("model") in BASELINES):
        supplied[_setting(forecast)].append(forecast)
    for forecast in (one for one in forecasts if one.name.partition(" ")[0] not in BASELINES):
        horizon, rows = setup.horizon(forecast.horizon), forecast.rows.drop(columns="predicted")
        key = horizon, pd.util.hash_pandas_object(rows).to_numpy().tobytes()
        if key not in known:
            known[key] = Actuals.of(setup, forecast)
        rebuilt = _against_rebuilt(forecast, known[key])
        own = _against_supplied(forecast, known[key], supplied[_setting(forecast)])
        doubted = rebuilt.status in ("found", "needs_judgement")
        yield rebuilt if own is None or (doubted and own.status == "clear") else own


def _setting(forecast: Forecast) -> object:
    return tuple(item for item in forecast.cell.items() if item[0] not in ("model", "optimizer"))


def _against_supplied(
    forecast: Forecast, actuals: Actuals, supplied: Sequence[Forecast]
) -> Finding | None:
    rows = forecast.rows
    rivals = {
        one.cell["model"]: one.rows["predicted"]
        for one in supplied
        if one.rows.drop(columns="predicted").equals(rows.drop(columns="predicted"))
    }
    try:
        if len(rows) < FEWEST_ROWS or not rivals or actuals.plainest not in rivals:
            return None
    except InputError:  # The other check says why the rows make no table.
        return None
    compared = rows.assign(scale=forecast.scale, unit=actuals.unit)
    finding = check_skill(
        forecast.name, compared, pd.DataFrame(rivals), actuals.earlier, actuals.overlap
    )
    return replace(finding, assumptions=(*actuals.assumptions, "the file's baselines are right"))


def _against_rebuilt(forecast: Forecast, actuals: Actuals) -> Finding:
    if len(forecast.rows) < (fewest := FEWEST_ROWS + WARM_UP + 2 * (actuals.asked or 1)):
        return Finding("no_skill", "not_checked", f"Needs {fewest} predictions of {forecast.name}.")
    if isinstance(actuals.rebuilt, InputError):
        needs = f"Needs baselines for {forecast.name}, which cannot run: {actuals.rebuilt}"
        return Finding("no_skill", "not_checked", needs)
    rows, baselines = actuals.rebuilt
    compared = rows.assign(predicted=forecast.rows["predicted"], unit=actuals.unit)
    earlier = actuals.earlier.loc[rows.index]
    finding = check_skill(forecast.name, compared, baselines, earlier, actuals.overlap)
    if "naive" not in baselines and actuals.asked != 0 and finding.status == "clear":
        # With a time column these are likely to be series, on which the mean is no rival.
        status: Status = "not_checked" if forecast.time else "clear"
        finding = replace(finding, status=status, evidence=f"{finding.evidence} {NO_NAIVE}")
    return replace(finding, assumptions=actuals.assumptions)
