"""Explain predictions out of sample: each fold's model explains only its own test samples."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Bools, Floats, Ints
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.features import Feature, feature_list
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.execution.dispatch import run_jobs
from outsample.execution.job import Job, chunk_folds
from outsample.execution.workspace import Workspace
from outsample.explain.explanation import Explanation
from outsample.explain.moves import Move, moved_levels, require_movable
from outsample.explain.shapley import (
    is_quick,
    method_for,
    needs_shap,
    on_level,
    shapley,
    sources_of,
)
from outsample.fit.design import recipe_for
from outsample.fit.fitting import FitData, checked
from outsample.fit.isolation import isolated
from outsample.fit.predict import feature_sources, fit_folds, predict_folds, require_applicable
from outsample.fit.search import tuned_models
from outsample.models.ensemble import Ensemble
from outsample.specs import Cell, Model, RunSettings, Workers

QUICK_ROWS, SLOW_ROWS = 2000, 200
"""How many samples are explained by default, where SHAP is quick and where it is slow."""
WEIGHTS = ("selection", "static_selection", "attention")


@dataclass(frozen=True, eq=False)
class _Batch:
    """A group of folds in which the model is fitted with the same hyperparameters."""

    folds: list[Fold]
    places: list[Ints]
    """For each fold, the position of each test sample among those that its job explains.

    It is -1 for a test sample that is not explained.
    """


@dataclass(eq=False)
class _Sums:
    """Running totals of the predictions and SHAP values of the samples that are being explained.

    Each fit adds to the entries of its own test samples, weighted by its share in any ensemble.
    """

    predicted: Floats
    base: Floats
    moved: dict[Move, Floats]
    shap: dict[str, Floats]
    values: dict[str, Floats]
    features: dict[str, Feature] = field(default_factory=dict)
    weights: list[pd.DataFrame] = field(default_factory=list)
    methods: set[str] = field(default_factory=set)

    @classmethod
    def zeros(cls, count: int, moves: Sequence[Move]) -> "_Sums":
        """Make empty totals for `count` samples, and for each of the input changes `moves`."""
        return cls(
            np.zeros(count),
            np.zeros(count),
            {move: np.zeros(count) for move in moves},
            defaultdict(partial(np.zeros, count)),
            defaultdict(partial(np.full, count, np.nan)),
        )

    def put(self, part: "_Sums", start: int) -> None:
        """Copy in the totals of one job, whose samples are those from position `start` on."""
        rows = slice(start, start + len(part.predicted))
        self.predicted[rows], self.base[rows] = part.predicted, part.base
        for move, column in part.moved.items():
            self.moved[move][rows] = column
        for name, column in part.shap.items():
            self.shap[name][rows] = column
        for name, column in part.values.items():
            self.values[name][rows] = column
        self.features |= part.features
        self.weights += [table.assign(sample=table["sample"] + start) for table in part.weights]
        self.methods |= part.methods


def why_unexplainable(task: Task, model: Model) -> str:
    """Say why a model cannot be explained. The text is empty if it can."""
    if model.input == "ensemble":
        if model.factory is not Ensemble or model.component.build().method != "mean":
            return "is not the mean of its members, so their contributions do not add up to it"
        for member in model.members:
            if _features(task, member) and (why := why_unexplainable(task, member)):
                return f"holds {member.name}, which {why}"
    if not _features(task, model):
        return "takes no features, so there is nothing to attribute its predictions to"
    if model.input == "series" or model.reads_rows_as_time(task.table):
        return "forecasts from a whole series, and SHAP needs a model on rows or windows"
    return ""


def explain(
    cell: Cell,
    workspace: Workspace,
    moves: Sequence[Move] = (),
    rows: int | None = None,
    workers: Workers = 1,
) -> Explanation:
    """Compute a cell's SHAP values, and how its predictions respond to the input changes `moves`.

    At most `rows` test samples are explained, drawn at random with the cell's seed. If the scheme
    repeats its split with several shuffles, only the first is used. The folds are shared among
    `workers` processes, whose number does not change the result.
    """
    task, model = workspace.task(cell), cell.model
    if why := why_unexplainable(task, model):
        raise InputError(f"{model.name} {why}.")
    require_applicable(task, model, cell.validation)
    require_movable(moves, _features(task, model), model.name)
    folds = workspace.folds(cell).folds
    sizes = [len(fold.test) for fold in folds]
    sample = np.concatenate([fold.test for fold in folds])
    in_first_shuffle = [fold.shuffle == folds[0].shuffle for fold in folds]
    eligible = np.flatnonzero(np.repeat(in_first_shuffle, sizes))
    quick = all(is_quick(leaf) for leaf in _leaves(model) if _features(task, leaf))
    most = rows or (QUICK_ROWS if quick else SLOW_ROWS)
    chosen = np.sort(np.random.default_rng(cell.seed).permutation(eligible)[:most])
    is_chosen = np.zeros(len(sample), dtype=bool)
    is_chosen[chosen] = True
    masks = np.split(is_chosen, np.cumsum(sizes)[:-1])
    wanted = {number: mask for number, mask in enumerate(masks) if mask.any()}

    sums, start = _Sums.zeros(len(chosen), moves), 0
    sums.shap.update({feature.source: np.zeros(len(chosen)) for feature in _features(task, model)})
    for part in _explain_in_jobs(cell, workspace, wanted, moves, workers):
        sums.put(part, start)
        start += len(part.predicted)

    samples = _described(task, sample[chosen]).assign(predicted=sums.predicted, base=sums.base)
    samples.insert(0, "fold", np.repeat(np.arange(len(folds)), sizes)[chosen])
    return Explanation(
        cell,
        task.describe(),
        task.table.dataset.target[0] if len(task.table.dataset.target) == 1 else "the target",
        task.table.panel,
        len(eligible),
        sorted(sums.methods),
        samples,
        pd.DataFrame(sums.shap),
        pd.DataFrame({name: _shown(sums, name) for name in sums.shap}),
        sums.moved,
        pd.concat(sums.weights, ignore_index=True) if sums.weights else pd.DataFrame(),
    )


def mean_abs_shap(cell: Cell, workspace: Workspace) -> dict[str, float]:
    """Compute each feature's mean |SHAP| over all a cell's test samples, in the target's unit."""
    explanation = explain(cell, workspace, rows=len(workspace.task(cell).test))
    return {str(name): float(value) for name, value in explanation.shap.abs().mean().items()}


def _leaves(model: Model) -> list[Model]:
    """List the individual models in an ensemble, at any depth, or else just the model itself."""
    return [part for part in model.with_members() if part.input != "ensemble"]


def _features(task: Task, model: Model) -> list[Feature]:
    """List the features that a model gets, or that an ensemble's members get."""
    features: list[Feature] = []
    for leaf in _leaves(model):
        if sources := feature_sources(task, leaf):
            columns = feature_list(task.table, task.samples, recipe_for(task, leaf))
            features += [column for column in columns if column.source in sources]
    return features


def _load_shap(task: Task, model: Model) -> None:
    """Import the shap package now, if explaining the model or one of its members will need it."""
    if any(needs_shap(leaf) for leaf in _leaves(model) if _features(task, leaf)):
        with warnings.catch_warnings(action="ignore"):
            import_module("shap")


def _explain_in_jobs(
    cell: Cell,
    workspace: Workspace,
    wanted: Mapping[int, Bools],
    moves: Sequence[Move],
    workers: Workers,
) -> list[_Sums]:
    """Explain chunks of a cell's folds as jobs, and return the totals of each chunk in order.

    `wanted` maps the index of each fold that is needed to a mask of its test samples to explain.

    `moves` are the percentage changes to inputs whose effect on the predictions is measured.
    """
    task, folds = workspace.task(cell), workspace.folds(cell).folds[: max(wanted) + 1]
    _load_shap(task, cell.model)  # Before the pool opens, or it would start workers meanwhile.
    work = partial(_explain_folds, wanted, moves)
    chunks = chunk_folds(cell, task, folds)
    jobs = [Job(cell, chunk, work=work) for chunk in chunks if wanted.keys() & chunk]
    with closing(run_jobs(jobs, workspace, RunSettings(workers=workers, cache=False))) as finished:
        done = dict(takewhile(lambda pair: pair[1].status == "ok", finished))
    # After a failure, the rest run here in order. That raises the earliest fold's own exception,
    # whichever job happened to fail first.
    return [done[job].value if job in done else work(cell, job.folds, workspace) for job in jobs]


def _explain_folds(
    wanted: Mapping[int, Bools],
    moves: Sequence[Move],
    cell: Cell,
    chunk: range,
    workspace: Workspace,
) -> _Sums:
    """Tune and fit a cell's model on the folds numbered in `chunk`, and explain its predictions.

    `wanted` maps a fold's index to a mask of its test samples to explain. `moves` are the
    percentage changes to inputs whose effect on the predictions is measured.
    """
    task, folds = workspace.task(cell), workspace.folds(cell).folds
    places, count = dict[int, Ints](), 0
    for number in sorted(wanted.keys() & chunk):
        places[number] = np.where(wanted[number], count + np.cumsum(wanted[number]) - 1, -1)
        count += int(wanted[number].sum())
    sums = _Sums.zeros(count, moves)
    _load_shap(task, cell.model)
    with isolated(cell.model, cell.optimizer.proxy):
        for model, tuned_folds, _ in tuned_models(task, cell, folds, list(places)):
            numbers = [number for number in places if number in tuned_folds]
            batch = _Batch([folds[n] for n in numbers], [places[n] for n in numbers])
            _add_model(sums, task, cell, model, batch, 1.0)
    return sums


def _add_model(
    sums: _Sums, task: Task, cell: Cell, model: Model, batch: _Batch, share: float
) -> None:
    """Fit a model on a batch of folds, and add its predictions and SHAP values to `sums`.

    `share` is the model's weight in its ensemble, or 1 for a model on its own.
    """
    if model.input == "ensemble":
        for member in model.members:
            _add_model(sums, task, cell, member, batch, share / len(model.members))
        return
    arguments = task, model, cell.validation, batch.folds, cell.seed
    unexplained = [places.copy() for places in batch.places]
    if _features(task, model):
        # A series that has no training samples of its own keeps its last value.
        fallback = [task.samples.last[fold.test] for fold in batch.folds]
        for data, fitted in fit_folds(*arguments):
            places = batch.places[data.fold][data.test_positions]
            unexplained[data.fold][data.test_positions] = -1
            if (places >= 0).any():
                _add_fit(sums, model, data, fitted, places, share)
    else:
        fallback = [prediction.points for prediction in predict_folds(*arguments)]
    # What no feature bears on belongs to the base.
    for places, values in zip(unexplained, fallback, strict=True):
        for total in (sums.predicted, sums.base, *sums.moved.values()):
            total[places[places >= 0]] += share * values[places >= 0]


def _add_fit(
    sums: _Sums, model: Model, data: FitData, fitted: Any, places: Ints, share: float
) -> None:
    """Explain one fitted model's test predictions, and add the results to the totals in `sums`.

    The results are predictions, SHAP values, predictions after each change to an input, and any
    attention or variable weights. `places` gives each test sample's position in `sums`, or −1 to
    skip it. `share` is the model's weight in its ensemble, or 1 for a model on its own.
    """
    rows, raw = np.flatnonzero(places >= 0), data.raw
    assert raw is not None
    positions = places[rows]
    output = checked(fitted.predict(data.test), len(places))
    attribution = shapley(method_for(model), data, fitted, rows, output[rows])
    base, values = on_level(data, attribution, rows)
    sums.methods.add(attribution.method)
    sums.predicted[positions] += share * data.level(output)[rows]
    sums.base[positions] += share * base
    for name, column in zip(sources_of(data), values.T, strict=True):
        sums.shap[name][positions] += share * column
    for move, total in sums.moved.items():
        total[positions] += share * moved_levels(data, fitted, move)[rows]
    newest = raw.features.values[raw.test[rows]].reshape(len(rows), -1, len(raw.features.columns))
    for feature, column in zip(raw.features.columns, newest[:, -1].T, strict=True):
        if feature.name == feature.source:  # A cycle's sine and cosine make no single value.
            sums.values[feature.name][positions], sums.features[feature.name] = column, feature
    if share == 1 and model.input == "windows" and hasattr(fitted, "details"):
        for kind, table in fitted.details(data.test[rows]).items():
            if kind in WEIGHTS:
                long = table.rename(columns=str).set_axis(positions).stack()
                long = long.rename_axis(["sample", "name"]).reset_index(name="weight")
                sums.weights.append(long.assign(kind=kind))


def _shown(sums: _Sums, name: str) -> Floats | pd.Categorical:
    """Return a feature's value in each explained sample, with categories by their names."""
    values, feature = sums.values[name], sums.features.get(name)
    if feature is None or feature.levels is None:
        return values
    return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), feature.levels)


def _described(task: Task, sample: Ints) -> pd.DataFrame:
    """Build a table that identifies the samples at the indices `sample`, with a row for each.

    It gives their group, origin and target time where these exist, and their forecast step, data
    row and actual value. `scale` is the divisor that makes a panel's series comparable.
    """
    table, samples, columns = task.table, task.samples, dict[str, Any]()
    if table.grouped:
        columns["group"] = table.series_names[samples.series[sample]]
    if table.calendar is not None:
        columns["origin"] = table.labels(samples.series[sample], samples.origin[sample])
        columns["time"] = table.labels(samples.series[sample], samples.time[sample])
    columns |= {"step": samples.step[sample], "row": table.row[samples.entry[sample]]}
    return pd.DataFrame(columns).assign(scale=samples.scale[sample], actual=samples.actual[sample])
