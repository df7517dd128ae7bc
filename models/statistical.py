"""ARIMA, exponential smoothing and the Theta method, on statsmodels."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from outsample.data_contracts.errors import InputError
from outsample.models.protocols import Floats, History
from outsample.models.seasons import decompose, is_seasonal, varies

# On first import this module turns statsmodels' warnings on, over the caller's own filters.
with warnings.catch_warnings():
    import statsmodels.tools.sm_exceptions  # noqa: F401

# The Kalman filter's time grows with the cube of the season.
LONGEST_SEASONAL_ARIMA = 24
VALUES_PER_PARAMETER = 4
# statsmodels searches x for a partial correlation of x / √(1 + x²). At 1 its filter breaks down.
ARMA_BOUNDS = (-20, 20)


class Arima:
    """Fit a regression on the covariates, if there are any, with seasonal ARIMA errors.

    With `seasonal_order="auto"`, a history that tests as seasonal gets the seasonal order
    (0, 1, 1). If it has fewer than three full cycles, or a cycle is over 24 periods long, its mean
    seasonal pattern is subtracted instead.

    `trend` controls whether the differenced series has a constant term. With `"auto"` it has one
    unless it is differenced twice or more. Terms are dropped if there is too little data to
    estimate them.
    """

    updates = True
    version_stable = True
    _subtracted: int
    """The length of the season whose mean pattern is subtracted before fitting, or 1 for none."""

    def __init__(
        self,
        order: Sequence[int] = (1, 1, 1),
        seasonal_order: Literal["auto"] | Sequence[int] = "auto",
        trend: Literal["auto", "constant", "none"] = "auto",
    ):
        self.order, self.trend = _order("order", order), trend
        self.seasonal_order = (
            None if seasonal_order == "auto" else _order("seasonal_order", seasonal_order)
        )

    def fit(self, history: History, /) -> Self:
        self._count = len(history.target)
        self._choose_differences(history)
        filled, pattern = decompose(history.target, history.season)
        known = ~np.isnan(self._difference(history.target))
        # Dense gaps leave too few differences, so those are estimated on a filled series.
        target = history.target if known.mean() >= 0.5 else filled
        changes = self._difference(target - pattern if self._subtracted > 1 else target)
        known = ~np.isnan(changes)
        design = self._difference(self._design(history)[: self._count])
        if known.sum() < VALUES_PER_PARAMETER * (self._terms() + 1):
            self._ar = self._ma = self._seasonal_ar = self._seasonal_ma = 0
        columns = _estimable(design[known], max(1, known.sum() // 2))
        self._effects = np.zeros(design.shape[1])
        self._effects[columns], self._arma = self._estimate(changes, design[:, columns])
        return self

    def forecast(self, history: History, /) -> Floats:
        count = len(history.target)
        _, pattern = decompose(history.target, self._subtracted, self._count, history.steps)
        explained = self._design(history) @ self._effects + pattern
        errors = history.target - explained[:count]
        # The filter's prior on the level is wide but centred on zero.
        level = errors[0] if self._d + self._seasonal_d else 0.0
        model = self._model(errors - level, self._d, self._seasonal_d)
        state = model.filter([*self._arma, 1.0], cov_type="none", low_memory=True)
        return state.forecast(history.steps) + level + explained[count:]

    def _choose_differences(self, history: History) -> None:
        """Set the ARIMA orders for this fit, reducing the differencing if the history is too short.

        Also decide whether to model seasonality by seasonal ARIMA terms, by subtracting the mean
        seasonal pattern, or not at all.
        """
        count, season = len(history.target), history.season
        self._ar, d, self._ma = self.order
        self._d = min(d, count - 1)
        self._subtracted, seasonal = 1, self.seasonal_order or (0, 0, 0)
        if self.seasonal_order is None and is_seasonal(history.target, season):
            orders_allow = max(self._ar, self._ma) < season <= LONGEST_SEASONAL_ARIMA
            if orders_allow and count >= 3 * season:
                seasonal = (0, 1, 1)
            else:
                self._subtracted = season
        if any(seasonal) and season == 1:
            raise InputError(
                f"seasonal_order is {list(seasonal)}, but the data has no season. "
                "Set seasonal_order to auto, or give the dataset a season."
            )
        if count <= self._d + seasonal[1] * season:
            seasonal = (0, 0, 0)
        self._seasonal_ar, self._seasonal_d, self._seasonal_ma = seasonal
        self._season = season if any(seasonal) else 0

    def _terms(self) -> int:
        """Count the AR and MA parameters, seasonal ones included."""
        return self._ar + self._ma + self._seasonal_ar + self._seasonal_ma

    def _difference(self, values: Floats) -> Floats:
        """Apply the model's ordinary and seasonal differences along the first axis."""
        for lag in [1] * self._d + [self._season] * self._seasonal_d:
            values = values[lag:] - values[:-lag]
        return values

    def _design(self, history: History) -> Floats:
        """Build the design matrix: a trend column and the covariates, for past and future periods.

        Differencing turns the trend column into a constant. It is all zeros if there is no trend.
        """
        degree = self._d + self._seasonal_d
        has_trend = self.trend == "constant" or (self.trend == "auto" and degree < 2)
        time = np.arange(len(history.target) + history.steps, dtype=float)
        return np.column_stack([has_trend * time**degree, history.covariates])

    def _model(self, values: Floats, d: int = 0, seasonal_d: int = 0, **options: bool) -> Any:
        from statsmodels.tsa.statespace.sarimax import SARIMAX

        seasonal = (self._seasonal_ar, seasonal_d, self._seasonal_ma, self._season)
        return SARIMAX(values, order=(self._ar, d, self._ma), seasonal_order=seasonal, **options)

    def _estimate(self, changes: Floats, design: Floats) -> tuple[Floats, Floats]:
        """Return the coefficients of `changes` on `design`, and the errors' ARMA parameters.

        `changes` is the differenced series. The coefficients are found by least squares and the
        ARMA parameters by maximum likelihood, in turn. Only the latter need a numerical search, so
        covariates cost little time and their units do not matter.
        """
        known = ~np.isnan(changes)
        effects = _least_squares(design[known], changes[known])
        arma = np.zeros(self._terms())
        for _ in range(2 if len(effects) else 1):
            errors = changes - design @ effects
            spread = np.sqrt(np.mean(errors[known] ** 2))
            if not len(arma) or spread <= 1e-10 * np.abs(changes[known]).max():
                break
            model = self._model(errors / spread, concentrate_scale=True)
            bounds = [ARMA_BOUNDS] * len(arma)
            arma = model.fit(arma, disp=False, return_params=True, pgtol=1e-4, bounds=bounds)
            if len(effects):
                columns = np.where(known, [changes, *design.T], np.nan)
                white = np.column_stack([self._whiten(column, arma)[known] for column in columns])
                effects = _least_squares(white[:, 1:], white[:, 0])
        return effects, arma

    def _whiten(self, values: Floats, arma: Floats) -> Floats:
        """Return the standardised one-step forecast errors of `values` under an ARMA model.

        `arma` holds that model's AR and MA parameters, seasonal ones included.
        """
        filtered = self._model(values).filter([*arma, 1.0], return_ssm=True)
        return filtered.forecasts_error[0] / np.sqrt(filtered.forecasts_error_cov[0, 0])


class Ets:
    """Fit exponential smoothing with additive errors, trend and season.

    `seasonal="auto"` includes a season if the history covers two full cycles and tests as seasonal.
    `forecast` reuses the fitted smoothing parameters, but estimates the initial level, trend and
    season again from the history that it is given. The seasonal pattern therefore lines up even if
    that history starts later than the one used in `fit`.
    """

    updates = True
    version_stable = True
    covariates = False

    def __init__(
        self,
        trend: Literal["damped", "linear", "none"] = "damped",
        seasonal: Literal["auto", "none"] = "auto",
    ):
        self.trend, self.seasonal = trend, seasonal

    def fit(self, history: History, /) -> Self:
        target = history.target
        seasonal = self.seasonal == "auto" and is_seasonal(target, history.season)
        self._count, self._season = len(target), history.season if seasonal else 1
        self._centre = np.nanmean(target)
        # The optimizer's tolerances are absolute.
        self._scale = np.nanstd(target) or 1.0
        self._smoothing = None
        if varies(target, fewest=3):
            self._smoothing = self._model(target).fit(disp=False, return_params=True)
        return self

    def forecast(self, history: History, /) -> Floats:
        if self._smoothing is None or len(history.target) < 3:
            return np.full(history.steps, history.target[-1])
        state = self._model(history.target).smooth(self._smoothing)
        return state.forecast(history.steps) * self._scale + self._centre

    def _model(self, target: Floats) -> Any:
        """Build the statsmodels model of the scaled target, with its initial state fixed."""
        from statsmodels.tsa.exponential_smoothing.ets import ETSModel

        values, pattern = decompose(
            (target - self._centre) / self._scale, self._season, self._count
        )
        start = (values - pattern)[: min(10, self._count)]
        trended, seasonal = self.trend != "none", self._season > 1
        line = np.polynomial.polynomial.polyfit(np.arange(1, len(start) + 1), start, int(trended))
        return ETSModel(
            values,
            trend="add" if trended else None,
            damped_trend=self.trend == "damped",
            seasonal="add" if seasonal else None,
            seasonal_periods=self._season,
            initialization_method="known",
            initial_level=line[0],
            initial_trend=line[1] if trended else None,
            initial_seasonal=pattern[: self._season] if seasonal else None,
        )


class Theta:
    """Forecast by the Theta method: exponential smoothing, plus 1 − 1/`theta` of the linear trend.

    If the history tests as seasonal, its seasonal pattern is removed before fitting and restored in
    the forecast. With `seasonal="auto"` the pattern is multiplicative if every value is positive,
    and otherwise additive.
    """

    covariates = False
    version_stable = True

    def __init__(self, theta: float = 2.0, seasonal: Literal["auto", "additive", "none"] = "auto"):
        if not theta >= 1:
            raise InputError(f"theta is {theta}. Set it to 1 or more.")
        self.theta, self.seasonal = theta, seasonal

    def fit(self, history: History, /) -> Self:
        from statsmodels.tsa.forecasting.theta import ThetaModel

        target, self._fitted = history.target, None
        if varies(target, fewest=3):
            seasonal = self.seasonal != "none" and is_seasonal(target, history.season)
            season = history.season if seasonal else 1
            # The optimizer's tolerances are absolute.
            self._scale = np.nanstd(target)
            values, _ = decompose(target / self._scale, season)
            method = "additive" if self.seasonal == "additive" else "auto"
            self._fitted = ThetaModel(
                values, period=season, deseasonalize=seasonal, use_test=False, method=method
            ).fit()
        return self

    def forecast(self, history: History, /) -> Floats:
        if self._fitted is None:
            return np.full(history.steps, history.target[-1])
        return np.asarray(self._fitted.forecast(history.steps, self.theta)) * self._scale


def _order(name: str, value: Sequence[int]) -> tuple[int, ...]:
    """Return an ARIMA order as a tuple. Raise `InputError` unless it is three integers ≥ 0."""
    whole = isinstance(value, Sequence) and all(isinstance(n, int) and n >= 0 for n in value)
    if not whole or len(value) != 3:
        raise InputError(f"{name} is {value}. Give three whole numbers from 0, such as [0,1,1].")
    return tuple(value)


def _estimable(design: Floats, most: int) -> list[int]:
    """Return the indices of the first `most` columns that are not combinations of earlier ones."""
    residuals, independent = design.copy(), list[int]()
    for index, column in enumerate(residuals.T):
        length = np.linalg.norm(column)
        if len(independent) < most and length > 1e-6 * np.linalg.norm(design[:, index]):
            independent.append(index)
            residuals -= np.outer(column, column @ residuals) / length**2
    return independent


def _least_squares(design: Floats, target: Floats) -> Floats:
    """Solve least squares on columns scaled to unit length, so that their units do not matter."""
    lengths = np.linalg.norm(design, axis=0)
    return np.linalg.lstsq(design / lengths, target)[0] / lengths
