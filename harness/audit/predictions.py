"""Rescore a file of predictions, and compare it with the claim and baselines (`--predictions`)."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from outsample.audit.actuals import WARM_UP, Actuals
from outsample.audit.baselines import names_a_baseline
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

FEWEST_ROWS = 8
"""The fewest rows on which a forecast is compared with baselines."""
NO_NAIVE = (
    "The naive baseline was not tried. If the rows form series, name their columns with --time "
    "and --group. If they do not, pass horizon=0."
)


def rescored(forecast: Forecast) -> dict[str, Any]:
    """Compute a forecast's standard scores, and return them with its `name` and `n`."""
    actual, predicted = (forecast.rows[name].to_numpy(float) for name in ("actual", "predicted"))
    scores, _ = score(actual, predicted, np.full(len(actual), 1 / len(actual)))
    return {"name": forecast.name, "n": len(actual), **scores}


def against_claim(claim: Claim, scores: Sequence[Mapping[str, Any]]) -> Iterator[Finding]:
    """Check the scores computed from a file of predictions against those that the paper prints.

    Yield a finding for each forecast whose name is a row label in the paper's tables. The finding's
    status is `clear` if the scores match that row in at least one table, and otherwise `found`.
    """
    for forecast_scores in scores:
        name = forecast_scores["name"]
        frame = pd.DataFrame([forecast_scores], pd.MultiIndex.from_tuples([("model", 0)]))
        misses = {
            title: [m for m in match_rows(table, frame, {name: "model"}) if not m.matches]
            for title, table in claim.tables.items()
            if name in table.rows and table.holds("pooled")
        }
        if not misses:
            continue
        title = min(misses, key=lambda title: len(misses[title]))
        if not (missed := misses[title]):
            yield Finding("impossible_numbers", "clear", f"The predictions of {name} give {title}.")
            continue
        figures = [
            f"{LABELS[m.figure]} {at_precision(m, m.mean)} (printed {m.printed})" for m in missed
        ]
        evidence = f"{title}: the predictions of {name} give {listed(figures, 7)}."
        assumption = "the file holds the predictions that the table scores, in the same units"
        yield Finding("impossible_numbers", "found", evidence, (name,), (assumption,))


def against_baselines(setup: Setup, forecasts: Sequence[Forecast]) -> Iterator[Finding]:
    """Yield a finding on whether each forecast in a file beats the baselines.

    The baselines are run here on the file's actual values. If the file also holds baseline
    forecasts, the comparison with those is preferred, since they had more history to learn from.
    The exception is when the forecast passes against the file's baselines, but fails or is in doubt
    against those run here.
    """
    actuals: dict[object, Actuals] = {}
    supplied: dict[object, list[Forecast]] = defaultdict(list)
    for forecast in forecasts:
        if names_a_baseline(setup.study, forecast.cell.get("model")):
            supplied[_setting(forecast)].append(forecast)
    for forecast in forecasts:
        if names_a_baseline(setup.study, forecast.name.partition(" ")[0]):
            continue
        rows = forecast.rows.drop(columns="predicted")
        key = setup.horizon(forecast.horizon), pd.util.hash_pandas_object(rows).to_numpy().tobytes()
        if key not in actuals:
            actuals[key] = Actuals.of(setup, forecast)
        rebuilt = _against_rebuilt(forecast, actuals[key])
        in_file = _against_supplied(forecast, actuals[key], supplied[_setting(forecast)])
        doubted = rebuilt.status in ("found", "needs_judgement")
        yield rebuilt if in_file is None or (doubted and in_file.status == "clear") else in_file


def _setting(forecast: Forecast) -> object:
    """Return the key that pairs a forecast with the baselines in the same file.

    It holds the forecast's labels, such as scheme and horizon, apart from model and optimizer.
    """
    return tuple(item for item in forecast.cell.items() if item[0] not in ("model", "optimizer"))


def _against_supplied(
    forecast: Forecast, actuals: Actuals, supplied: Sequence[Forecast]
) -> Finding | None:
    """Test whether a forecast beats the baseline forecasts `supplied` in the same file.

    Return None if the rows are too few or make no valid table, or if the file has no naive baseline
    (for a cross-section, no mean baseline) on the same rows.
    """
    rows = forecast.rows
    rivals = {
        baseline.cell["model"]: baseline.rows["predicted"]
        for baseline in supplied
        if baseline.rows.drop(columns="predicted").equals(rows.drop(columns="predicted"))
    }
    compared = rows.assign(scale=forecast.scale, set_aside=forecast.set_aside)
    try:
        if (
            (~compared["set_aside"]).sum() < FEWEST_ROWS
            or not rivals
            or actuals.plainest not in rivals
        ):
            return None
    except InputError:  # The other check says why the rows make no table.
        return None
    finding = _compare(forecast, actuals, compared, pd.DataFrame(rivals))
    return replace(finding, assumptions=(*finding.assumptions, "the file's baselines are right"))


def _against_rebuilt(forecast: Forecast, actuals: Actuals) -> Finding:
    """Test a forecast against baselines that are run here on its actual values."""
    if len(forecast.rows) < (fewest := FEWEST_ROWS + WARM_UP + 2 * (actuals.given_horizon or 1)):
        return Finding("no_skill", "not_checked", f"Needs {fewest} predictions of {forecast.name}.")
    if isinstance(actuals.rebuilt, InputError):
        needs = f"Needs baselines for {forecast.name}, which cannot run: {actuals.rebuilt}"
        return Finding("no_skill", "not_checked", needs)
    rows, baselines = actuals.rebuilt
    finding = _compare(
        forecast, actuals, rows.assign(predicted=forecast.rows["predicted"]), baselines
    )
    if "naive" not in baselines and actuals.given_horizon != 0 and finding.status == "clear":
        # With a time column these are likely to be series, on which the mean is no rival.
        status: Status = "not_checked" if forecast.time else "clear"
        finding = replace(finding, status=status, evidence=f"{finding.evidence} {NO_NAIVE}")
    return finding


def _compare(
    forecast: Forecast, actuals: Actuals, rows: pd.DataFrame, baselines: pd.DataFrame
) -> Finding:
    """Return a finding on whether a forecast from a file beats the baselines' predictions.

    `baselines` has a column of predictions per baseline. `rows` has the columns `actual`,
    `predicted`, `scale` and `set_aside`. The last marks the rows to skip, whose series a run would
    leave out of its ranking.
    """
    kept, assumptions = rows.index[~rows["set_aside"]], actuals.assumptions
    if len(kept) < len(rows) and forecast.group:
        groups = forecast.rows.loc[rows.index.difference(kept), list(forecast.group)]
        names = [" / ".join(map(str, group)) for group in groups.drop_duplicates().to_numpy()]
        assumptions += (f"the series that a run would not rank are left out: {listed(names)}",)
    earlier, units = actuals.earlier.loc[kept], actuals.units(kept)
    finding = check_skill(forecast.name, rows.loc[kept], baselines.loc[kept], earlier, units)
    return replace(finding, assumptions=assumptions)
