"""Turn the actual values in a file of predictions into a table, and run baselines on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from outsample.audit.baselines import baseline_cells
from outsample.audit.checks.rows import serial_correlation
from outsample.audit.forecasts import Forecast
from outsample.audit.setup import Setup, periods_in
from outsample.config.plan import question_for, spec_of
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import InputError, NotApplicable
from outsample.data_contracts.samples import CHANGES_FOR_A_SCALE
from outsample.data_contracts.table import Table
from outsample.execution.workspace import Workspace
from outsample.models.baselines import RecentMean
from outsample.scoring.losses import Units
from outsample.scoring.statistics import testable
from outsample.scoring.tables import predictions_frame

WARM_UP = 2
"""How many period-to-period changes the drift baseline sees before its first scored forecast."""
LAGS = 3
"""How many lags of the target, starting at the horizon, are checked for a forecast copying them."""
SERIAL = 0.5
"""The serial correlation above which a file's rows are taken to be in time order."""


@dataclass(frozen=True, eq=False)
class Actuals:
    """The actual values from a file of predictions, as a table on which baselines can be run.

    The frames and series that it returns have the same row labels as the forecast's `rows`.
    """

    setup: Setup
    given_horizon: int | None
    """The horizon, if the command or the file gives one."""
    assumptions: tuple[str, ...]

    @classmethod
    def of(cls, setup: Setup, forecast: Forecast) -> "Actuals":
        """Build an `Actuals` from the actual values of one forecast.

        Without a time column, the order of the rows is used as time if the horizon is above 0, or
        if no horizon is given and the values are serially correlated.
        """
        rows, time, group = forecast.rows.drop(columns="predicted"), forecast.time, forecast.group
        horizon, assumptions = setup.horizon(forecast.horizon), forecast.assumptions
        if not time and (horizon or (horizon is None and _in_time(rows, group))):
            count = rows.groupby(list(group)).cumcount() if group else rows.index
            rows, time = rows.assign(period=count), ("period",)
            assumptions += ("the file's order is that of time",)
        season = spec_of(setup.study.options["dataset"][0], horizon).season
        dataset = Dataset(
            "the predictions", target=("actual",), time=time, group=group, features=()
        )
        dataset = replace(dataset, season=season, metric="scaled_rmse")
        return cls(replace(setup, dataset=dataset, workspace=Workspace(rows)), horizon, assumptions)

    @cached_property
    def table(self) -> Table:
        assert self.setup.dataset is not None
        return self.setup.workspace.table(self.setup.dataset, self.given_horizon)

    @property
    def horizon(self) -> int:
        """The given horizon, or else 1 for series and 0 for a cross-section."""
        if self.given_horizon is None:
            return int(not self.table.cross_section)
        return self.given_horizon

    @property
    def plainest(self) -> str:
        """The name of the simplest baseline, which every comparison must include.

        It is `mean` for a cross-section, and `naive` for time series.
        """
        return "mean" if self.table.cross_section else "naive"

    def units(self, labels: pd.Index) -> Units:
        """Group the rows at index `labels` into the observations of a significance test.

        As in a run, each period, series or group counts as one observation, or unit. In a
        cross-section with too few periods or groups for a test, each row counts as one.
        """
        table, entry = self.table, pd.Index(self.table.row).get_indexer(labels)
        period, overlap = table.period[entry] if table.calendar else None, max(self.horizon, 1)
        units = Units.choose(period, table.series[entry], table.panel, overlap, spacing=1)
        if table.cross_section and not testable(units.count, units.overlap):
            return Units.of("row", entry)
        return units

    @cached_property
    def earlier(self) -> pd.DataFrame:
        """Each row's earlier actual values, with a column per lag. A cross-section has none.

        They are used to detect a forecast that only repeats a past value.
        """
        table = self.table
        lags = () if table.cross_section else range(1, self.horizon + LAGS)
        lagged = {
            lag: table.vintages().at(table.series, table.period - lag, table.period) for lag in lags
        }
        return pd.DataFrame(lagged, table.row).sort_index()

    @cached_property
    def rebuilt(self) -> tuple[pd.DataFrame, pd.DataFrame] | InputError:
        """Run the baselines on the actual values, and return two frames, or an error on failure.

        The first frame has each row's `actual` value, the `scale` by which its error is divided,
        and whether a run would `set_aside` its series. The second has a column of predictions per
        baseline. Both keep only the rows that have enough history for every baseline. The error is
        returned, not raised.
        """
        try:
            predictions = self._baselines()
        except InputError as error:
            return error
        baselines = predictions.pivot(index="row", columns="model", values="predicted").dropna()
        rows = predictions.drop_duplicates("row").set_index("row").loc[baselines.index]
        return rows[["actual", "scale"]].assign(set_aside=rows["series_weight"] == 0), baselines

    def _baselines(self) -> pd.DataFrame:
        """Run the baselines on as many rows as possible, and return their predictions."""
        setup, table = self.setup, self.table
        if table.cross_section:
            scheme = setup.option("validation", "random", {"shuffles": 1})
            all_periods = {"last": periods_in(table)} if table.calendar else {}
            scheme = replace(scheme, literal=scheme.literal | all_periods)
        else:
            periods = periods_in(table)
            # Each baseline gets all the periods that it looks back on, if the file can spare them.
            spans = (*table.seasons, RecentMean().periods(table.season) + self.horizon - 1)
            longest = max((span for span in spans if 3 * span <= periods), default=0)
            # On a panel, drift learns only from samples that have a scale.
            warm_up = 2 * self.horizon + (CHANGES_FOR_A_SCALE if table.panel else WARM_UP - 1)
            if (last := periods - max(warm_up, longest)) < 1:
                raise InputError(f"they need {warm_up + 1} periods, and there are {periods}.")
            scheme = setup.option("validation", "rolling", {"last": last})
        validation = spec_of(scheme, self.horizon)
        question = question_for(validation, table.dataset, self.horizon)
        cells = [
            replace(cell, validation=validation, question=question)
            for cell in baseline_cells(setup.study, table, self.horizon)
        ]
        try:
            setup.workspace.folds(cells[0])
        except (InputError, NotApplicable):  # Its remedy names settings that are not the user's.
            raise InputError("the series are too short or too flat.") from None
        predictions = predictions_frame(*setup.run(cells, seeds=1))
        if predictions.empty:
            raise InputError("there are too few rows.")
        return predictions


def _in_time(rows: pd.DataFrame, group: Sequence[str]) -> bool:
    """Guess from the serial correlation of the actual values whether the rows are in time order."""
    actual = rows["actual"]
    if actual.is_monotonic_increasing or actual.is_monotonic_decreasing:  # They were only sorted.
        return False
    if group:
        actual = actual - actual.groupby([rows[name] for name in group]).transform("mean")
    return serial_correlation(actual.to_numpy(float)) > max(SERIAL, 3 / len(rows) ** 0.5)
