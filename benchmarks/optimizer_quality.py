"""How close each optimizer gets to a known minimum, beside random search and mealpy.

    python benchmarks/optimizer_quality.py [--mealpy PYTHON] [--seeds 30] [--budget N] [NAME ...]

prints Markdown tables. It exits 1 if an optimizer is significantly worse than mealpy's.
"""

import argparse
import json
import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import yaml
from hydra.utils import get_object
from peers.functions import BUDGET, DIMENSIONS, PROBLEMS, problem
from scipy.stats import wilcoxon
from statsmodels.stats.multitest import multipletests

from outsample.optimizers.loop import Trace, minimise
from outsample.optimizers.space import Space

IN_MEALPY = ["gwo", "hho", "sca", "woa"]
NAMES = ["random", "grid", "fboa", "firefly", "ga", "jaya", "sao", "tsa", *IN_MEALPY]
SOLVED = 1e-8
"""A smaller loss counts as 0: below it, runs differ by how floats are spaced near the minimum."""


def configured(name: str) -> tuple:
    """What builds an optimizer, and the settings in its YAML file."""
    settings = yaml.safe_load((files("outsample.conf") / "optimizer" / f"{name}.yaml").read_text())
    del settings["about"]
    return get_object(settings.pop("_target_")), settings


def search(build, settings: dict, title: str, seed: int, budget: int = BUDGET) -> Trace:
    function, bound = problem(title, seed)
    space = Space.of_settings({f"x{i}": {"low": -bound, "high": bound} for i in range(DIMENSIONS)})
    return minimise(build(space, budget, seed, **settings), space, function, budget)


def mealpy_runs(python: str, name: str, title: str, seeds: int) -> list[dict[str, float]]:
    script = Path(__file__).parent / "peers" / "mealpy_runs.py"
    return json.loads(subprocess.check_output([python, script, name, title, str(seeds)]))


def floored(losses: list[float]) -> np.ndarray:
    return np.where(np.array(losses) < SOLVED, 0, losses)


def p_worse(ours: np.ndarray, theirs: np.ndarray) -> float:
    """One-sided Wilcoxon test, paired because a seed fixes the shift."""
    return 1.0 if (ours == theirs).all() else wilcoxon(ours, theirs, alternative="greater").pvalue


def row(*cells: str | float) -> None:
    shown = [cell if isinstance(cell, str) else f"{float(f'{cell:.3g}'):g}" for cell in cells]
    print("|", " | ".join(shown), "|", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--mealpy", default=os.environ.get("MEALPY_PYTHON"), metavar="PYTHON")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--budget", type=int, default=BUDGET)
    options = parser.parse_args()
    if options.mealpy and options.budget != BUDGET:
        parser.error(f"mealpy is compared only at a budget of {BUDGET}")

    ours = {}
    header("Optimizer", *map(str.capitalize, PROBLEMS))
    for name in options.names:
        build, settings = configured(name)
        for title in PROBLEMS:
            traces = (
                search(build, settings, title, seed, options.budget)
                for seed in range(options.seeds)
            )
            ours[name, title] = floored([trace.losses.min() for trace in traces])
        row(f"`{name}`", *(np.median(ours[name, title]) for title in PROBLEMS))

    theirs = {
        pair: floored([run["loss"] for run in mealpy_runs(options.mealpy, *pair, options.seeds)])
        for pair in ours
        if options.mealpy and pair[0] in IN_MEALPY
    }
    if not theirs:
        return 0
    raw = [p_worse(ours[pair], theirs[pair]) for pair in theirs]
    worse, corrected, *_ = multipletests(raw, method="holm")
    header("Optimizer", "Function", "outsample", "mealpy", "p (worse)", "p (Holm)")
    for pair, p, holm in zip(theirs, raw, corrected, strict=True):
        row(f"`{pair[0]}`", pair[1], np.median(ours[pair]), np.median(theirs[pair]), p, holm)
    return int(worse.any())


if __name__ == "__main__":
    sys.exit(main())
