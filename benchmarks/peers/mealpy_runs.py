"""Run one of mealpy's optimizers, with the Python of an environment that has mealpy.

    python mealpy_runs.py gwo "shifted sphere" 30

prints JSON: for each seed, the best loss within the budget, the evaluations made and CPU seconds.
"""

import json
import sys
import time

import numpy as np
from functions import BUDGET, DIMENSIONS, POPULATION, problem
from mealpy import GWO, HHO, SCA, WOA, FloatVar

# Each with the iterations that spend the budget, so that its schedule runs to the end.
# A hawk is evaluated about 1.85 times an iteration.
OPTIMIZERS = {
    "gwo": (GWO.OriginalGWO, 499),
    "hho": (HHO.OriginalHHO, 275),
    "sca": (SCA.OriginalSCA, 499),
    "woa": (WOA.OriginalWOA, 499),
}


def run(name: str, title: str, seed: int) -> dict[str, float]:
    function, bound = problem(title, seed)
    losses = []

    def objective(point: np.ndarray) -> float:
        losses.append(function(point))
        return losses[-1]

    optimizer, iterations = OPTIMIZERS[name]
    box = FloatVar(lb=[-bound] * DIMENSIONS, ub=[bound] * DIMENSIONS)
    task = {"obj_func": objective, "bounds": box, "minmax": "min", "log_to": None}
    start = time.process_time()
    optimizer(epoch=iterations, pop_size=POPULATION).solve(task, seed=seed)
    seconds = time.process_time() - start
    return {"loss": float(min(losses[:BUDGET])), "evaluations": len(losses), "seconds": seconds}


if __name__ == "__main__":
    name, title, seeds = sys.argv[1:]
    print(json.dumps([run(name, title, seed) for seed in range(int(seeds))]))
