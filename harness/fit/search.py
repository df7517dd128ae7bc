"""Choosing a model's features and settings, from one outer fold's training samples alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints, run_starts, uniques
from outsample.data_contracts.errors import NotApplicable
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.lru import cached
from outsample.data_contracts.task import Task
from outsample.data_contracts.wording import describe_error
from outsample.fit.actuals import TRAINING_SCALES, rows_to_score, weighted_rows
from outsample.fit.candidates import CandidateEvaluator, CandidateResult
from outsample.fit.conformal import conformal_quantiles
from outsample.fit.fitting import ModelError
from outsample.fit.folds import inner_folds, stream
from outsample.fit.predict import feature_sources
from outsample.fit.prediction import Prediction
from outsample.metrics import ABSOLUTE, SQUARED, Metric, Rows, quantile_column
from outsample.optimizers.loop import keys, minimise
from outsample.optimizers.space import Codes, Space
from outsample.specs import Cell, Model, Search

BATCH = 512
MEMOS = 16


@dataclass(frozen=True, eq=False)
class SearchRecord:
    """The record of one search: the distinct candidates tried, in order, and the one chosen."""

    fold: int
    """The index of the first outer fold that uses the chosen features or settings."""
    folds: int
    stage: str
    """What was searched for: "features" or "settings"."""
    space: list[str] | dict[str, Any]
    """The search space: the names of the features to choose from, or the model's `space`."""
    codes: Codes
    losses: Floats
    first: Ints
    counts: Ints
    reasons: list[str]
    """Why each trial with an infinite loss failed."""
    choice: dict[str, Any]
    mae: float
    """The chosen candidate's mean absolute error on the inner folds."""
    optimum: float
    """The lowest loss in the whole space, where it was enumerated; otherwise NaN."""


@dataclass(frozen=True)
class _Trial:
    loss: float
    mae: float
    stopped: dict[str, int]
    reason: str = ""


def make_space(description: list[str] | dict[str, Any]) -> Space:
    if isinstance(description, list):
        return Space.of_features(description)
    return Space.of_settings(description)


def search_spaces(task: Task, cell: Cell) -> dict[str, list[str] | dict[str, Any]]:
    """Return what the cell's optimizer can choose from, keyed by "features" and "settings".

    The first is a list of feature names, and the second is the model's `space` of hyperparameters.
    A key is left out if `search.over` excludes it or the model offers no choice. Raises
    `NotApplicable` if neither is left.
    """
    model, over = cell.model, cell.optimizer.search.over
    spaces: dict[str, Any] = {"features": feature_sources(task, model), "settings": model.space}
    searched = {
        stage: space for stage, space in spaces.items() if space and over in (stage, "both")
    }
    if not searched:
        lacks = (
            "ignores features, so there are none to select"
            if over == "features"
            else "has no search space (model.space)"
        )
        raise NotApplicable(lacks)
    return searched


def search_starts(task: Task, cell: Cell, folds: Sequence[Fold]) -> list[int]:
    """Return the indices of the outer folds at which the model is tuned anew.

    Under a temporal scheme, the folds in between reuse the latest result. Under any other scheme
    every fold is tuned, because one fold's training rows include the other folds' test rows.
    """
    every = cell.optimizer.search.every
    if cell.validation.kind != "temporal":
        return list(range(len(folds)))
    origins = uniques(task.samples.origin[task.test])
    rank = np.searchsorted(origins, [task.samples.origin[fold.test].min() for fold in folds])
    turn = rank // (len(origins) if every == "once" else every)
    # A scheme may list its folds in any order, and a choice must not serve an earlier cutoff.
    backwards = np.flatnonzero(np.diff(rank) < 0) + 1
    return uniques(run_starts(turn), backwards).tolist()


def tuned_models(
    task: Task, cell: Cell, folds: Sequence[Fold], wanted: Sequence[int]
) -> Iterator[tuple[Model, range, list[SearchRecord]]]:
    """Run the searches needed for the outer folds whose indices are in `wanted`.

    Yields each tuned model, the range of folds that use it, and the records of its search. A cell
    without an optimizer yields its untuned model once, for the first wanted fold to the last.
    """
    if not cell.optimizer.component:
        if wanted:
            yield cell.model, range(wanted[0], wanted[-1] + 1), []
        return
    for start, stop in pairwise([*search_starts(task, cell, folds), len(folds)]):
        if any(start <= fold < stop for fold in wanted):
            model, records = search(task, cell, folds[start], range(start, stop))
            yield model, range(start, stop), records


def search(task: Task, cell: Cell, fold: Fold, served: range) -> tuple[Model, list[SearchRecord]]:
    """Tune the cell's model on inner folds of one outer fold.

    Returns the model with the chosen features and settings, and one record for each of those two
    searches that ran. `served` is the range of outer folds that will use the result.
    """
    settings = cell.optimizer.search
    (inner,) = inner_folds(task, cell.validation, [fold], cell.seed, settings.folds)
    if not inner:
        raise NotApplicable("too few training samples for an inner split to search on")
    model, records, spaces = cell.model, [], search_spaces(task, cell)
    evaluator = CandidateEvaluator(task, cell.validation, inner, cell.seed)
    scorer = _Scorer.of(task, cell, inner, fold.cutoff)
    budgets = _budgets(settings, list(spaces))
    for number, (stage, description) in enumerate(spaces.items()):
        space, budget = make_space(description), budgets[stage]
        scored = (space.features and cell.optimizer.proxy) or model
        optimizer = (space.features and cell.optimizer.selector) or cell.optimizer
        if optimizer.component is None:
            raise NotApplicable(f"search.select.optimizer is {optimizer.name}")
        memo = _memo(task, cell, scored, fold, description)
        objective = _Objective(evaluator, scored, space, scorer, memo)
        seed = stream(cell.seed, (*fold.identity, number))
        asker = optimizer.component.build(space=space, budget=budget, seed=seed)
        trace = minimise(asker, space, objective, budget)
        (best,) = objective.trials(trace.codes[[trace.best]])
        if best.reason:
            raise ModelError(f"every candidate failed, the first with {best.reason}")
        choice = space.candidate(trace.codes[trace.best])
        if best.stopped and not space.features:
            choice |= best.stopped | {"stop_early": False}
        model = _with_choice(model, space, choice)
        small = space.size is not None and space.size <= 2 * budget
        enumerated = small if settings.optimum == "auto" else settings.optimum
        failed = objective.trials(trace.codes[np.isinf(trace.losses)])
        records.append(
            SearchRecord(
                served.start,
                len(served),
                stage,
                description,
                trace.codes,
                trace.losses,
                trace.first,
                trace.counts,
                [trial.reason for trial in failed],
                choice,
                best.mae,
                # For the record only: it is found after the choice, and outside the budget.
                float(objective(space.everything()).min()) if enumerated else math.nan,
            )
        )
    return model, records


def _budgets(settings: Search, stages: list[str]) -> dict[str, int]:
    """Return the number of evaluations for the search over "features" and over "settings".

    `stages` lists which of those two searches run. If both do they get half the budget each, unless
    feature selection has a budget of its own.
    """
    if settings.select.budget or len(stages) == 1:
        return {"features": settings.select.budget or settings.budget, "settings": settings.budget}
    return {"features": (settings.budget + 1) // 2, "settings": settings.budget // 2}


def _with_choice(model: Model, space: Space, choice: dict[str, Any]) -> Model:
    if space.features:
        return model.tuned({"use": tuple(name for name, kept in choice.items() if kept)})
    return model.tuned(choice)


def search_metric(cell: Cell) -> Metric:
    """Return the metric that a cell's searches minimise."""
    return {"rmse": SQUARED, "mae": ABSOLUTE}.get(cell.optimizer.search.loss) or cell.metric.metric


@dataclass(frozen=True, eq=False)
class _Scorer:
    """Scores a candidate's predictions on the inner folds."""

    task: Task
    metric: Metric
    levels: Sequence[float]
    """The levels of the quantiles that the metric needs. Each candidate's are conformal."""
    rows: Rows
    """What the predictions are scored against."""
    cutoff: int | None

    @classmethod
    def of(cls, task: Task, cell: Cell, inner: Sequence[Fold], cutoff: int | None) -> "_Scorer":
        rows, metric = dict(rows_to_score(task, inner)), search_metric(cell)
        sample, weights = rows["sample"], task.series_weights(scaled=False)
        rows["actual"] = task.target_at(sample, cutoff)
        for name in TRAINING_SCALES:  # An inner fold may train on less than a season.
            rows[name] = np.where(np.isnan(rows[name]), rows["scale"], rows[name])
        rows["series_weight"] = weights[task.samples.series[sample]]
        if metric.scaled and not task.hardly_moved[sample].all():
            rows["series_weight"] *= ~task.hardly_moved[sample]
        return cls(task, metric, cell.quantiles if metric.needs_quantiles else (), rows, cutoff)

    def scores(self, prediction: Prediction) -> tuple[float, float]:
        """Score a candidate's inner-fold predictions by the search's metric, and by scaled MAE."""
        rows = {**self.rows, **prediction.columns}
        if self.levels:
            quantiles = conformal_quantiles(
                self.task, prediction, prediction, self.levels, cutoff=self.cutoff
            )
            rows |= zip(map(quantile_column, self.levels), quantiles.T, strict=True)
        weighted = weighted_rows(rows)
        return self.metric.score(weighted), ABSOLUTE.score(weighted)


@dataclass(frozen=True, eq=False)
class _Objective:
    """The function that an optimizer minimises: it maps encoded candidates to inner-fold losses."""

    evaluator: CandidateEvaluator
    model: Model
    space: Space
    scorer: _Scorer
    memo: dict[bytes, _Trial]

    def __call__(self, codes: Codes) -> Floats:
        return np.array([trial.loss for trial in self.trials(codes)])

    def trials(self, codes: Codes) -> list[_Trial]:
        """Return each candidate's loss on the inner folds, fitting only those not yet scored.

        `codes` has a row per candidate, with the number that stands for each of its settings.
        """
        names = keys(codes)
        untried = [row for row, name in enumerate(names) if name not in self.memo]
        for start in range(0, len(untried), BATCH):
            batch = untried[start : start + BATCH]
            choices = [self.space.candidate(codes[row]) for row in batch]
            models = [_with_choice(self.model, self.space, choice) for choice in choices]
            for row, result in zip(batch, self.evaluator.evaluate(models), strict=True):
                self.memo[names[row]] = self._scored(result)
        return [self.memo[name] for name in names]

    def _scored(self, result: CandidateResult) -> _Trial:
        if result.prediction is None:
            return _Trial(math.inf, math.inf, {}, describe_error(result.error))
        loss, mae = self.scorer.scores(result.prediction)
        if not math.isfinite(loss):
            return _Trial(math.inf, math.inf, {}, "its score is not a finite number")
        return _Trial(loss, mae, result.stopped)


def _memo(task: Task, cell: Cell, model: Model, fold: Fold, space: object) -> dict[bytes, _Trial]:
    """Return the cache of scored candidates for this model, fold and search space.

    Searches by other optimizers share it, and so do other seeds if the seed cannot change a score.
    """
    validation, settings = cell.validation, cell.optimizer.search
    seeds = validation.split_seed(cell.seed), cell.seed if model.draws else None
    key = repr((model, id(model.component.instance), validation, fold.identity, seeds))
    key += repr((space, settings.folds, settings.loss, cell.metric, cell.quantiles))
    return cached(task.built.setdefault("trials", {}), key, dict, MEMOS)
