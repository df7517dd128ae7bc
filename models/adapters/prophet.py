"""Prophet (Taylor and Letham, 2018), on the `prophet` library."""

from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Floats
from outsample.models.adapters.base import Adapter, regressors
from outsample.models.protocols import History

DATE_SEASONS = {"daily_seasonality": 1.0, "weekly_seasonality": 7.0, "yearly_seasonality": 365.25}
"""The seasons that Prophet finds from dates, in days."""
MOST_HARMONICS = 10


class Prophet(Adapter):
    """Fit a piecewise linear trend, plus seasons and a linear effect of each covariate.

    Prophet has no state that could take in a new value, so it is refitted at every origin.
    """

    extra = requires = "prophet"

    def __init__(
        self,
        growth: Literal["linear", "flat"] = "linear",
        seasonality_mode: Literal["additive", "multiplicative"] = "additive",
        changepoint_prior_scale: float = 0.05,
        seasonality_prior_scale: float = 10.0,
        changepoint_range: float = 0.8,
    ):
        self.growth, self.seasonality_mode = growth, seasonality_mode
        self.changepoint_prior_scale = changepoint_prior_scale
        self.seasonality_prior_scale = seasonality_prior_scale
        self.changepoint_range = changepoint_range

    def _fit(self, history: History) -> None:
        import prophet

        count, season = len(history.target), history.season
        dated = isinstance(history.times, pd.DatetimeIndex)
        seasonalities: dict[str, Any] = dict.fromkeys(DATE_SEASONS, "auto" if dated else False)
        self._model = prophet.Prophet(
            growth=self.growth,
            seasonality_mode=self.seasonality_mode,
            changepoint_prior_scale=self.changepoint_prior_scale,
            seasonality_prior_scale=self.seasonality_prior_scale,
            changepoint_range=self.changepoint_range,
            uncertainty_samples=0,
            **seasonalities,
        )
        # With about as many effects as values the fit is exact, and its priors restrain nothing.
        max_covariates = np.count_nonzero(~np.isnan(history.target)) // 2
        covariates = regressors(history).iloc[:count, :max_covariates]
        dates = _dates(history)[:count]
        if season > 1 and count >= 2 * season:
            days = (dates[season:] - dates[:-season]).mean() / pd.Timedelta(days=1)
            if not (dated and np.isclose(days, list(DATE_SEASONS.values()), rtol=0.02).any()):
                self._model.add_seasonality("season", days, min(season // 2, MOST_HARMONICS))
        for name in covariates:
            # An additive effect, whatever the seasons are.
            self._model.add_regressor(name, mode="additive")
        with TemporaryDirectory() as folder:
            self._model.fit(covariates.assign(ds=dates, y=history.target), output_dir=folder)

    def _forecast(self, history: History) -> Floats:
        future = regressors(history).assign(ds=_dates(history))[len(history.target) :]
        # Prophet answers in date order, which differs from ours when the clocks go back.
        future = future.sort_values("ds", kind="stable")
        return self._model.predict(future)["yhat"].to_numpy()[np.argsort(future.index)]


def _dates(history: History) -> pd.DatetimeIndex:
    """Return the history's times as the dates without a time zone that Prophet needs.

    If the periods are numbers rather than dates, consecutive days from 2000 on stand in for them.
    """
    if isinstance(history.times, pd.DatetimeIndex):
        return history.times.tz_localize(None)
    return pd.date_range("2000-01-01", periods=len(history.times))
