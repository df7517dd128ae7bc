"""Evaluate many variants of one model on the same folds, sharing whatever work they can."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from outsample.data_contracts.folds import Fold
from outsample.data_contracts.lru import cached
from outsample.data_contracts.task import Task
from outsample.fit.bounds import bounded
from outsample.fit.design import make_fit_data
from outsample.fit.fitting import FitData, checked, fit_models, network_for, training_for
from outsample.fit.predict import predict_folds
from outsample.fit.prediction import Prediction
from outsample.models.protocols import GramModel, Moments
from outsample.specs import Model, Validation, is_torch_module

Outputs = Iterator[tuple[int, FitData, Any, dict[str, int]]]
"""An iterator with one tuple for each candidate model and each of its fits.

A tuple holds the candidate's index, the fit's arrays, the model's raw predictions, and the settings
that early stopping chose, such as the number of epochs.
"""


@dataclass(frozen=True, eq=False)
class CandidateResult:
    prediction: Prediction | None
    """The predictions for all the inner folds' test samples, or None if the candidate failed."""
    error: Exception | None = None
    stopped: dict[str, int] = field(default_factory=dict)
    """The values that early stopping chose, such as `{"epochs": 12}`, as medians over fits."""


class CandidateEvaluator:
    """Fits the variants of a model that a search proposes, and predicts the inner folds with each.

    The folds' arrays are prepared once, and shared by variants that need the same inputs. A variant
    that stops early uses the same samples for stopping and for its score.
    """

    def __init__(
        self, task: Task, validation: Validation, folds: Sequence[Fold], seed: int
    ) -> None:
        self.task, self.validation, self.folds, self.seed = task, validation, folds, seed
        self.test = np.concatenate([fold.test for fold in folds])
        self._fold_starts = np.cumsum([0, *(len(fold.test) for fold in folds)])
        self._prepared: dict[Any, list[FitData]] = {}
        self._shared: dict[Any, list[FitData]] = {}
        self._moments: dict[FitData, Moments] = {}

    def evaluate(self, models: Sequence[Model]) -> list[CandidateResult]:
        """Fit each candidate model on the inner folds, and return their results in the same order.

        A candidate's result, or its failure, does not depend on the others.
        """
        groups = defaultdict(list)
        for position, model in enumerate(models):
            groups[_inputs_key(model), _group_key(model)].append(position)
        results: dict[int, CandidateResult] = {}
        for positions in groups.values():
            group = [models[position] for position in positions]
            results.update(zip(positions, self._try_group(group), strict=True))
        return [results[position] for position in range(len(models))]

    def _try_group(self, models: Sequence[Model]) -> list[CandidateResult]:
        """Fit candidates together. If that fails, fit each alone, to find those at fault."""
        try:
            return self._fit_group(models)
        except Exception as error:
            if len(models) == 1:
                return [CandidateResult(None, error)]
        return [result for model in models for result in self._try_group([model])]

    def _fit_group(self, models: Sequence[Model]) -> list[CandidateResult]:
        first = models[0]
        if first.input not in ("rows", "windows") or first.reads_rows_as_time(self.task.table):
            predictions = predict_folds(self.task, first, self.validation, self.folds, self.seed)
            return [CandidateResult(Prediction.concatenate(predictions))]

        if (key := _inputs_key(first)) not in self._prepared:
            stops = self.folds if first.stop_early else None
            fits = make_fit_data(self.task, replace(first, use=None), self.folds, stops, self.seed)
            self._prepared[key] = list(fits)
        points = np.tile(self.task.samples.last[self.test], (len(models), 1))
        stopping_points: list[dict[str, list[int]]] = [defaultdict(list) for _ in models]
        for candidate, data, output, stopped in self._outputs(models, self._prepared[key]):
            positions = self._fold_starts[data.fold] + data.test_positions
            points[candidate, positions] = data.level(output)
            for name, value in stopped.items():
                stopping_points[candidate][name].append(value)
        points = np.array([checked(values, len(values)) for values in points])
        if first.is_bounded:
            points = bounded(self.task, self.folds, points.T).T
        return [
            CandidateResult(
                Prediction.of_points(self.test, values),
                stopped={name: round(np.median(ends)) for name, ends in stopped.items()},
            )
            for values, stopped in zip(points, stopping_points, strict=True)
        ]

    def _outputs(self, models: Sequence[Model], fits: Sequence[FitData]) -> Outputs:
        if models[0].solves_from_gram:
            return self._from_gram(models, fits)
        if is_torch_module(models[0].factory):
            return _from_stack(models, fits)
        if models[0].stage_setting:
            return self._from_longest(models, fits)
        return _from_own_fit(models[0], fits)

    def _from_longest(self, models: Sequence[Model], fits: Sequence[FitData]) -> Outputs:
        """Yield the predictions of boosted models that differ only in their number of rounds.

        To save time, only the model with the most rounds is fitted. A model with n rounds gets its
        predictions from the first n rounds of that fit.
        """
        lengths = [model.component.settings[model.stage_setting] for model in models]
        longest = models[int(np.argmax(lengths))]

        def with_shared_inputs() -> list[FitData]:
            selected = (data.using(longest.use) for data in fits)
            share = longest.factory.shared
            return [replace(data, inputs=share(data.inputs, data.target)) for data in selected]

        shared = cached(self._shared, (id(fits), longest.use), with_shared_inputs, 1)
        fitted: Any
        for data, fitted in fit_models(longest, shared):
            for candidate, length in enumerate(lengths):
                yield candidate, data, fitted.predict(data.test, length), {}

    def _from_gram(self, models: Sequence[Model], fits: Sequence[FitData]) -> Outputs:
        """Yield the predictions of linear candidates, solving all from one Gram matrix per fit.

        The candidates may differ in their subset of features and in their penalty.
        """
        for data in fits:
            if data not in self._moments:
                self._moments[data] = Moments(data.inputs, data.target)
            for candidate, model in enumerate(models):
                columns = data.positions(model.use)
                unfitted: GramModel = model.component.build()
                fitted = unfitted.fit_moments(self._moments[data], columns)
                yield candidate, data, fitted.predict(data.test.take(columns, axis=1)), {}


def _from_own_fit(model: Model, fits: Sequence[FitData]) -> Outputs:
    # Copies, since a model may write to its inputs and the next candidate needs them whole.
    copies = (
        replace(data, inputs=data.inputs.copy(), target=data.target.copy(), test=data.test.copy())
        for data in (data.using(model.use) for data in fits)
    )
    for data, fitted in fit_models(model, copies):
        yield 0, data, fitted.predict(data.test), getattr(fitted, "stopped", {})


def _from_stack(models: Sequence[Model], fits: Sequence[FitData]) -> Outputs:
    from outsample.models.networks.trainer import fit_candidates

    fits = [data.using(models[0].use) for data in fits]
    networks = fit_candidates(list(map(network_for, models)), list(map(training_for, fits)))
    for candidate, fitted_networks in enumerate(networks):
        for data, fitted in zip(fits, fitted_networks, strict=True):
            yield candidate, data, fitted.predict(data.test), fitted.stopped


def _inputs_key(model: Model) -> tuple[Any, ...]:
    """Return a key that a search's candidate models share if they can use the same input arrays."""
    shape = model.learn, model.add_lags, model.pooled, model.lookback
    return *shape, model.stop_early, model.prepare


def _group_key(model: Model) -> Any:
    """Return a key that a search's candidate models share if they can be fitted together."""
    if model.solves_from_gram:
        return "gram"
    if is_torch_module(model.factory) and not model.row_order:
        return "network", model.use
    if model.stage_setting:
        return model.use, repr({**model.component.settings, model.stage_setting: None})
    return id(model)
