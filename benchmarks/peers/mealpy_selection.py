"""Feature selection as it is usually written: mealpy, and a scikit-learn fit per evaluation.

split.npz holds the prepared `inputs`, `target`, `test` and `actual`, and each input's `feature`.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from mealpy import GWO, SCA, WOA, FloatVar
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits
from timing import clocked, serve

# These evaluate each agent once an iteration.
OPTIMIZERS = [GWO.OriginalGWO, SCA.OriginalSCA, WOA.OriginalWOA]


def select(optimizer, agents, iterations):
    """The subset and the validation RMSE of every evaluation."""
    split, trials = dict(np.load("split.npz")), []

    def objective(point):
        chosen = point >= 0.5
        chosen[point.argmax()] = True
        kept = chosen[split["feature"]]
        fitted = Ridge().fit(split["inputs"][:, kept], split["target"])
        errors = split["actual"] - fitted.predict(split["test"][:, kept])
        trials.append((chosen.tolist(), float(np.sqrt(np.mean(errors**2)))))
        return trials[-1][1]

    size = split["feature"].max() + 1
    box = FloatVar(lb=[0.0] * size, ub=[1.0] * size)
    task = {"obj_func": objective, "bounds": box, "minmax": "min", "log_to": None}
    with threadpool_limits(1):
        # The first population is an iteration too.
        optimizer(epoch=iterations - 1, pop_size=agents).solve(task, seed=0)
    return trials


def measure(agents, iterations, cores):
    """All runs start at once, so that no core waits for the last of them."""
    run = partial(select, agents=agents, iterations=iterations)
    with ProcessPoolExecutor(len(OPTIMIZERS) if cores > 1 else 1) as pool:
        runs, seconds = clocked(lambda: list(pool.map(run, OPTIMIZERS)))
    return {"runs": runs, "seconds": seconds}


if __name__ == "__main__":
    serve(measure)
