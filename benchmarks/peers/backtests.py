"""A one-step backtest with a refit at each origin, in the library that the job names.

Each function goes from the long table to predictions, series by series and then by time. A panel
has one pooled model. `jobs` is the number of origins fitted side by side, where a library can.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from inputs import panel
from timing import fastest, serve

NEWEST_LAG_FIRST = ("skforecast", "mlforecast")


def skforecast(frame, estimator, lags, origins, jobs):
    from skforecast import model_selection, recursive

    wide = frame.pivot(index="time", columns="id", values="y") if _pooled(frame) else None
    data = (frame.set_index("time")["y"] if wide is None else wide).asfreq("MS")
    folds = model_selection.TimeSeriesFold(
        steps=1, initial_train_size=len(data) - origins, refit=True, fixed_train_size=False
    )
    options = {"metric": "mean_squared_error", "n_jobs": jobs, "show_progress": False}
    options |= {"suppress_warnings": True}
    if wide is None:
        model = recursive.ForecasterRecursive(estimator, lags=lags)
        return model_selection.backtesting_forecaster(model, data, folds, **options)[1]["pred"]
    model = recursive.ForecasterRecursiveMultiSeries(estimator, lags=lags, encoding=None)
    _, made = model_selection.backtesting_forecaster_multiseries(
        model, data, folds, add_aggregated_metric=False, **options
    )
    return made.sort_values("level", kind="stable")["pred"]


def mlforecast(frame, estimator, lags, origins, jobs):
    from mlforecast import MLForecast

    model = MLForecast({"made": estimator}, freq="MS", lags=range(1, lags + 1))
    made = model.cross_validation(
        frame, n_windows=origins, h=1, id_col="id", time_col="time", static_features=[], refit=True
    )
    return made.sort_values(["id", "time"])["made"]


def darts(frame, estimator, lags, origins, jobs):
    from darts import TimeSeries
    from darts.models import SKLearnModel

    if _pooled(frame):
        series = TimeSeries.from_group_dataframe(frame, "id", "time", "y", freq="MS")
    else:
        series = [TimeSeries.from_dataframe(frame, "time", "y", freq="MS")]
    model = SKLearnModel(lags=lags, model=estimator, use_static_covariates=False)
    made = model.historical_forecasts(
        series,
        start=series[0].time_index[-origins],
        retrain=True,
        apply_globally=_pooled(frame),
        show_warnings=False,
    )
    return np.concatenate([own.values().ravel() for own in made])


def sktime(frame, estimator, lags, origins, jobs):
    from sktime.forecasting.compose import make_reduction
    from sktime.forecasting.model_evaluation import evaluate
    from sktime.split import ExpandingWindowSplitter

    pooled = _pooled(frame)
    data = frame.assign(time=frame["time"].dt.to_period("M"))
    data = data.set_index(["id", "time"] if pooled else "time")[["y"]]
    model = make_reduction(estimator, window_length=lags, pooling="global" if pooled else "local")
    folds = ExpandingWindowSplitter(fh=1, initial_window=frame["time"].nunique() - origins)
    pool = {"backend": "loky", "backend_params": {"n_jobs": jobs}} if jobs > 1 else {}
    made = evaluate(model, folds, data, return_data=True, error_score="raise", **pool)
    return pd.concat(list(made["y_pred"])).sort_index()["y"]


def _pooled(frame):
    return frame["id"].iloc[0] != frame["id"].iloc[-1]


def estimator_for(model, settings, threads):
    if model == "ridge":
        from sklearn.linear_model import Ridge

        return Ridge(**settings)
    from xgboost import XGBRegressor

    return XGBRegressor(**settings, n_jobs=threads)


def ready_arrays(frame, lags, origins, newest_first=True, by_time=True):
    """For each origin: the training lags, their targets and the test lags.

    The switches order the columns and a panel's training rows, by default as outsample does.
    """
    values = frame["y"].to_numpy(np.float32).reshape(frame["id"].nunique(), -1)
    windows = np.lib.stride_tricks.sliding_window_view(values, lags + 1, axis=1)
    columns, folds = np.arange(lags)[:: -1 if newest_first else 1], []
    for end in range(windows.shape[1] - origins, windows.shape[1]):
        train = (windows[:, :end].swapaxes(0, 1) if by_time else windows[:, :end]).reshape(
            -1, lags + 1
        )
        folds.append(
            (train.take(columns, 1), train[:, -1].copy(), windows[:, end].take(columns, 1))
        )
    return folds


def bare_fits(arrays, settings, threads, jobs):
    import xgboost

    def fit(fold):
        inputs, target, test = fold
        native = {key: value for key, value in settings.items() if key != "n_estimators"}
        matrix = xgboost.DMatrix(inputs, target, nthread=threads)
        booster = xgboost.train(native | {"nthread": threads}, matrix, settings["n_estimators"])
        return booster.inplace_predict(test)

    with ThreadPoolExecutor(jobs) as pool:
        return np.column_stack(list((pool.map if jobs > 1 else map)(fit, arrays))).ravel()


def measure(library, model, settings, series, periods, lags, origins, cores):
    frame = panel(series, periods)
    arrays = ready_arrays(frame, lags, origins)

    def backtest(threads, jobs, warm_up=False):
        count = min(max(cores, 2), origins) if warm_up else origins
        if library == "bare":
            return bare_fits(arrays[:count], settings, threads, jobs).tolist()
        estimator = estimator_for(model, settings, threads)
        return LIBRARIES[library](frame, estimator, lags, count, jobs).tolist()

    ways = {"one thread": partial(backtest, 1, 1)}
    if cores > 1 and model == "xgboost":
        ways["threads in each fit"] = partial(backtest, cores, 1)
    if cores > 1 and library in ("skforecast", "sktime", "bare"):
        ways["origins in parallel"] = partial(backtest, 1, cores)
    found = fastest(ways)
    if model == "xgboost" and library != "bare":
        own = ready_arrays(frame, lags, origins, library in NEWEST_LAG_FIRST, by_time=False)
        found["in_its_layout"] = bare_fits(own, settings, 1, cores).tolist()
    return found


LIBRARIES = {library.__name__: library for library in (skforecast, mlforecast, darts, sktime)}

if __name__ == "__main__":
    serve(measure)
