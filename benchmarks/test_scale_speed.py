"""Time and peak memory at ten times the size, each from a whole command with every output.

The models cost next to nothing, and a tiny run's figures are subtracted, since the fixed cost of
starting would hide the growth. Memory is the sampled sum over the process tree, in which a page
that processes share counts once.
"""

import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from peers.inputs import panel
from peers.rows import Row, duration
from peers.timing import clocked

MOST = 12
FLAT = 1.25
"""The whole peak may grow by this factor, and still count as flat."""
FOUR_MODELS = ["model=ridge", "baselines=[naive,seasonal_naive,drift]", "dataset.season=null"]
"""By default, a longer history could bring a further season, with its lag and its baseline."""


def rows(count):
    return panel(100, count // 100, "h"), [*FOUR_MODELS, "validation=holdout"], 4


def series(count):
    return panel(count, 40), [*FOUR_MODELS, "validation=rolling"], 4


def origins(count):
    """The series is the same, so only the number of fits grows."""
    keys = ["validation=rolling", "validation.refit=1", f"validation.last={count}"]
    return panel(1, 10_000, "h"), [*FOUR_MODELS, *keys], 4


def cells(count):
    """Each seed shuffles anew, so no two cells share a fit."""
    keys = ["validation=random", "validation.shuffles=1", f"seed=range({count // 4})"]
    return panel(1, 120), [*FOUR_MODELS, *keys], count


AXES = {rows: (10_000, 1_000_000), series: (4, 5_000), origins: (5, 500), cells: (4, 1_000)}
"""Each gives a table, overrides and the number of cells; here with its tiny size and its 1×."""


def tree_bytes(process):
    total = 0
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                memory = member.memory_full_info()
                total += getattr(memory, "pss", memory.uss)
    return total


def prepared(program, axis, count):
    """A function that runs the command at this size, and gives its peak bytes."""
    frame, overrides, expected = axis(count)
    frame.to_parquet("table.parquet")
    data = ["--data", "table.parquet", "--target", "y", "--time", "time"]
    data += ["--group", "id"] if frame["id"].nunique() > 1 else ["--drop", "id"]
    arguments = [program, "run", "-m", *data, *overrides, "cache=false", f"out=run{count}"]

    def run():
        peak = 0
        with Path("log").open("w") as log:
            process = psutil.Popen(arguments, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            size, cost = clocked(lambda: tree_bytes(process))
            peak = max(peak, size)
            time.sleep(max(0.01, 10 * cost))  # Sampling takes at most a tenth of a core.
        assert process.returncode == 0, Path("log").read_text()
        assert list(pd.read_csv(f"run{count}/scores.csv")["status"]) == ["ok"] * expected
        return peak

    return run


def growth(work, small, large, shown, most):
    if min(small, large) <= 0:
        return Row(work, "lost in the noise", "", "", f"≤ {most:g}×", False)
    ratio = large / small
    figures = shown(large), f"at 1× {shown(small)}", f"{ratio:.2f}× as much"
    return Row(work, *figures, f"≤ {most:g}×", ratio <= most)


def megabytes(size):
    return f"{size / 1e6:,.0f} MB"


@pytest.mark.parametrize("axis", AXES, ids=lambda axis: axis.__name__)
def test_ten_times_the_size(axis, quick, program, timed, record):
    tiny, once = AXES[axis]
    once //= 10 if quick else 1
    fixed_bytes, fixed_seconds = clocked(prepared(program, axis, tiny))
    small_bytes, small_seconds = clocked(prepared(program, axis, once))
    large_bytes, large_seconds = timed(prepared(program, axis, 10 * once))

    work = f"{10 * once:,} {axis.__name__}"
    seconds = small_seconds - fixed_seconds, large_seconds - fixed_seconds
    record(growth(f"{work}, time above a tiny run's", *seconds, duration, MOST))
    if axis is cells:
        record(growth(f"{work}, peak memory", small_bytes, large_bytes, megabytes, FLAT))
    else:
        sizes = small_bytes - fixed_bytes, large_bytes - fixed_bytes
        record(growth(f"{work}, peak memory above a tiny run's", *sizes, megabytes, MOST))
