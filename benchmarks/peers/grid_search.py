"""GridSearchCV over XGBoost, with its refit and its predictions for the held-out rows."""

import numpy as np
from inputs import separate_rows
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from timing import fastest, serve
from xgboost import XGBRegressor


def measure(rows, columns, tested, grid, seed, cores):
    frame = separate_rows(rows + tested, columns)
    inputs, target = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
    # Three folds of one size over the last 30%, so the mean of their MSEs is the pooled one.
    folds = TimeSeriesSplit(3, test_size=rows // 10)

    def tune(warm_up=False):
        space = {"n_estimators": list(range(1, 2 * cores + 1))} if warm_up else grid
        model = XGBRegressor(random_state=seed, n_jobs=1)
        search = GridSearchCV(
            model, space, cv=folds, scoring="neg_mean_squared_error", n_jobs=cores
        )
        results = search.fit(inputs[:rows], target[:rows]).cv_results_
        return {
            "candidates": results["params"],
            "losses": np.sqrt(-results["mean_test_score"]).tolist(),
            "predicted": search.predict(inputs[rows:]).tolist(),
        }

    return fastest({"fits in parallel": tune})


if __name__ == "__main__":
    serve(measure)
