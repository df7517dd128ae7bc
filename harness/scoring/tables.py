"""The tables that a run returns and writes. `docs/outputs.md` describes their columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from outsample.data_contracts.arrays import Ints
from outsample.data_contracts.folds import PERIODS
from outsample.data_contracts.task import Task
from outsample.metrics import SCORES
from outsample.scoring.results import Result
from outsample.specs import CELL_COLUMNS

_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
_ENTRANT = CELL_COLUMNS[:-1]
_LABELS = [*CELL_COLUMNS, "leaky"]
_STATUS = ["status", "reason", "leaky", "marks"]
_SCORES = ["n", *SCORES[:4], "mase", "skill", *SCORES[4:], "scaled_rmse", "scaled_mae"]
_STANDING = ["baseline", "rank", "beats_baselines", "p_baselines", "mcs_p", "in_mcs"]
_OPTIMISM = ["rmse_honest", "rmse_random", "optimism", "low", "high", "reason"]
_PAIR = ["model_a", "model_b", "optimizer_a", "optimizer_b"]

COLUMNS = {
    "scores": [*CELL_COLUMNS, *_STATUS, *_SCORES, "n_train", "fits", "seconds"],
    "summary": [*_ENTRANT, *_STATUS, "seeds", "n", *_STANDING],
    "contrast": [*_ENTRANT, "honest", "leaky", "scaled", "n", *_OPTIMISM],
    "tests": [
        *("dataset", "validation", "horizon", "leaky"),
        *_PAIR,
        *("loss", "n", "statistic", "p", "p_holm", "reason"),
    ],
}
"""The columns that each table always starts with."""
COUNTS = ("n", "fits", "rank", "seeds")


def frame_of(name: str, rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    columns = dict.fromkeys([*COLUMNS[name], *(key for row in rows for key in row)])
    frame = pd.DataFrame(list(rows), columns=list(columns))
    return frame.astype({column: "Int64" for column in COUNTS if column in columns})


def predictions_frame(task: Task, results: Sequence[Result], charted: bool = False) -> pd.DataFrame:
    """A row per cell, test sample and shuffle. `charted` keeps to the columns that charts read."""
    table, samples = task.table, task.samples
    scored = [result for result in results if result.status == "ok"]
    made = [own for result in scored if (own := result.predictions)]

    def joined(name: str, kind: type = float) -> np.ndarray:
        return np.concatenate([np.empty(0, kind), *(getattr(own, name) for own in made)])

    sample, predicted = joined("sample", int), joined("predicted")
    series, names = samples.series[sample], table.series_names
    if table.grouped:
        groups = pd.Categorical.from_codes(series, names) if charted else names.take(series)
    else:
        groups = _nothing(sample)
    columns = {
        **_labels(scored, [len(own.sample) for own in made], ["seed"] if charted else _LABELS),
        "shuffle": joined("shuffle", int),
        "fold": joined("fold", int),
        "group": groups,
        **({} if charted else {"origin": time_labels(task, sample, origin=True)}),
        "time": time_labels(task, sample),
        "step": samples.step[sample],
        **({} if charted else {"row": table.row[samples.entry[sample]]}),
        "actual": samples.actual[sample],
        "predicted": predicted,
        "scale": samples.scale[sample],
        **({} if charted else {"mase_scale": joined("mase_scale")}),
    }
    if results[0].cell.interval:
        half_width = joined("half_width")
        columns |= {"low": predicted - half_width, "high": predicted + half_width}
    return pd.DataFrame(columns, copy=False)


def time_labels(task: Task, sample: Ints, origin: bool = False) -> pd.Index:
    if task.table.calendar is None:
        return _nothing(sample)
    return task.table.calendar.labels(
        (task.samples.origin if origin else task.samples.time)[sample]
    )


def folds_frame(task: Task, results: Sequence[Result]) -> pd.DataFrame:
    """What the fold contract checked, once per scheme and seed."""
    distinct = {
        (result.cell.validation.name, result.cell.seed): result
        for result in results
        if result.folds is not None
    }
    if not distinct:
        return pd.DataFrame()
    tables = [result.folds for result in distinct.values() if result.folds is not None]
    keys = [key for key in _LABELS if key not in ("model", "optimizer")]
    frame = pd.DataFrame(_labels(list(distinct.values()), list(map(len, tables)), keys))
    frame = frame.join(pd.concat(tables, ignore_index=True))
    temporal = [result.cell.validation.kind == "temporal" for result in distinct.values()]
    calendar = task.table.calendar
    for name in PERIODS:
        frame[name] = calendar.labels(frame[name].to_numpy()).astype(str) if calendar else ""
    in_time = np.repeat(temporal, list(map(len, tables)))
    return frame.assign(cutoff=frame["cutoff"].where(in_time, ""))


def stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    return pd.concat(frames, ignore_index=True) if len(frames) > 1 else frames[0]


def _labels(results: Sequence[Result], sizes: Sequence[int], keys: Sequence[str]) -> dict[str, Any]:
    """Some of the cell's columns, repeated for each result's rows."""
    which = np.repeat(np.arange(len(results)), np.array(sizes, dtype=int))
    rows: list[dict[str, Any]]
    rows = [result.cell.labels | {"leaky": result.cell.validation.leaky} for result in results]
    kinds = {"horizon": np.int64, "seed": np.int64, "leaky": bool}

    def column(key: str) -> Any:
        values = [row[key] for row in rows]
        if key in kinds:
            return np.array(values, kinds[key])[which]
        return _text(pa.array(values, pa.large_string()).take(positions))

    positions = pa.array(which)
    return {key: column(key) for key in keys}


def _text(values: pa.Array) -> Any:
    return pd.arrays.ArrowStringArray(values, dtype=_TEXT)


def _nothing(sample: Ints) -> Any:
    return _text(pa.nulls(len(sample), pa.large_string()))
