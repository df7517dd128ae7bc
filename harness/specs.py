"""Typed dataclasses that describe a cell: its model, scheme, optimizer and metric.

`outsample.config` converts the YAML configs to these, and the rest of the harness uses them.
"""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SkipValidation,
)

from outsample.components import SEED_SETTINGS, Component, parameters
from outsample.data_contracts.dataset import Align, Dataset, Lags, Learn, Names, as_list
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.folds import Kind, Leak
from outsample.data_contracts.question import Question
from outsample.data_contracts.table import Table
from outsample.metrics import RMSE, SQUARED, Metric, quantile_column
from outsample.models.baselines import Baseline
from outsample.models.protocols import Tags

Input = Literal["baseline", "rows", "windows", "series", "ensemble"]
Status = Literal["ok", "failed", "not_applicable"]
Level = Annotated[float, Field(gt=0, lt=1)]
Duration = Annotated[str, Field(pattern="[A-Za-z]")]
Workers = PositiveInt | Literal["auto"]
Dependencies = Annotated[tuple[str | None, ...], BeforeValidator(as_list)] | None
"""The files, folders and values that a user's code reads. None if it has not declared them."""
BASELINES = ("naive", "seasonal_naive", "drift", "recent_mean", "zero", "mean")
TUNABLE = ("use", "learn", "lookback", "pooled", "stop_early")
"""The keys of `Model` that a search may set."""
CELL_COLUMNS = ["dataset", "model", "validation", "optimizer", "horizon", "seed"]


@dataclass(frozen=True)
class Preparation:
    """How a model's inputs are imputed, scaled and encoded. Each step is fitted per fold."""

    impute: Literal["mean", "median", "knn", "none"] = "mean"
    scale: Literal["zscore", "minmax", "none"] = "zscore"
    encode: Literal["onehot", "ordinal"] = "onehot"
    scale_target: bool | Literal["auto"] = "auto"
    """Whether `scale` also applies to the target. `auto` does so for networks alone, since it
    would change what another model's penalty or loss means."""
    neighbors: PositiveInt = 5
    max_levels: PositiveInt = 100
    """One-hot encoding keeps this many of a column's most frequent values."""


@dataclass(frozen=True)
class Model:
    """A model as its YAML file describes it. `docs/reference/models.md` explains the keys."""

    name: str
    component: SkipValidation[Component]
    about: str = ""
    learn: Learn | None = None
    add_lags: Lags = ()
    """Extra lags of the target that this model gets, in addition to the dataset's lags."""
    use: Names | None = None
    """The names of the features that this model is limited to. None means all features."""
    pooled: bool = True
    """Whether one model is fitted on all the series of a panel, rather than one per series."""
    scale_series: bool = True
    """Whether a pooled model divides each series by that series' mean absolute change."""
    lookback: Literal["auto"] | PositiveInt = "auto"
    stop_early: bool = False
    row_order: bool = False
    """Whether a time series model may run on a cross-section, taking row order for time."""
    bounded: bool | Literal["auto"] = "auto"
    """Whether predictions stop at the target's limits. `auto` is for outsample's classes."""
    quantile_source: Literal["own", "calibrated", "conformal"] = "own"
    """Whether a model's own quantiles are taken, corrected by their past errors, or ignored."""
    prepare: Preparation = field(default_factory=Preparation)
    space: dict[str, Any] = field(default_factory=dict)
    depends_on: Dependencies = None
    members: SkipValidation[tuple["Model", ...]] = ()

    @cached_property
    def factory(self) -> Any:
        return self.component.locate()

    @cached_property
    def tags(self) -> Tags:
        return Tags.of(self.factory)

    @cached_property
    def is_built_in(self) -> bool:
        """Whether the model is one of outsample's own classes, and needs no optional library."""
        return self.component.library == "outsample" and not self.tags.requires

    @property
    def is_bounded(self) -> bool:
        if self.bounded == "auto":
            is_ours = self.component.target.startswith("outsample.")
            return is_ours and all(member.is_bounded for member in self.members)
        return self.bounded

    @property
    def takes_features(self) -> bool:
        return self.input != "baseline" and self.tags.covariates

    @property
    def needs_history(self) -> bool:
        return self.input == "series" or self.tags.needs_history

    @property
    def draws(self) -> bool:
        """Whether the model may draw random numbers, so that its results depend on the seed.

        This is always true for code from outside outsample and scikit-learn.
        """
        is_known = self.is_built_in or self.component.library == "sklearn"
        if not is_known or self.input == "windows" or any(m.draws for m in self.members):
            return True
        settings, accepted = self.component.all_settings(), parameters(self.factory)
        if hasattr(self.factory, "ignores_seed") and self.factory.ignores_seed(settings):
            return False
        return any(settings.get(name) is None for name in SEED_SETTINGS if name in accepted)

    @property
    def solves_from_gram(self) -> bool:
        """Whether this is a linear model that, with its settings, is solved from a Gram matrix.

        The harness can then share that matrix between fits. See `GramModel`.
        """
        return "uses_gram" in vars(self.factory) and self.factory.uses_gram(self.component.settings)

    @property
    def stage_setting(self) -> str:
        """The name of the setting for a boosted model's number of rounds, such as `n_estimators`.

        It is "" if the model is not boosted, does not give that setting, or stops early.
        """
        name = vars(self.factory).get("stages", "") if hasattr(self.factory, "shared") else ""
        return name if name in self.component.settings and not self.stop_early else ""

    @property
    def fits_each_series(self) -> bool:
        """Whether the model is fitted separately on each series, rather than pooled over them."""
        if self.members:
            return all(member.fits_each_series for member in self.members)
        return self.input == "series" or (self.input == "rows" and not self.pooled)

    def with_members(self) -> Iterator["Model"]:
        """Yield this model, and then an ensemble's members at any depth."""
        yield self
        for member in self.members:
            yield from member.with_members()

    def load(self) -> None:
        """Import the code of this model and its members."""
        for model in self.with_members():
            model.component.locate()

    def reads_rows_as_time(self, table: Table) -> bool:
        """Tell whether the model treats a cross-section's rows, in file order, as a time series.

        True only if it needs past values, is not a baseline, and has `row_order` set.
        """
        sequential = self.needs_history and self.input != "baseline"
        return table.cross_section and self.row_order and sequential

    def marks(self, table: Table) -> list[str]:
        """List the caveats to report with the model's results on this table.

        The possible ones are "row_order_as_time", "pretrained" and "pooled_across_dates". An
        ensemble inherits those of its members.
        """
        is_moved = table.shift is not None and bool(table.shift.any())
        applying = {
            "row_order_as_time": self.reads_rows_as_time(table),
            "pretrained": self.tags.pretrained,
            "pooled_across_dates": is_moved and self.pooled and self.input in ("rows", "windows"),
        }
        inherited = {mark for member in self.members for mark in member.marks(table)}
        return [mark for mark, applies in applying.items() if applies or mark in inherited]

    def tuned(self, settings: Mapping[str, Any]) -> "Model":
        """Return a copy of the model with the settings that a search proposed.

        Names in `TUNABLE` replace fields of the `Model`. All others go to the model's constructor.
        """
        harness_keys = {name: value for name, value in settings.items() if name in TUNABLE}
        arguments = {name: value for name, value in settings.items() if name not in TUNABLE}
        tuned = replace(self, component=self.component.changed(arguments), **harness_keys)
        vars(tuned).update(factory=self.factory, input=self.input, tags=self.tags)  # Found once.
        return tuned

    @cached_property
    def input(self) -> Input:
        """The kind of input that the model takes, inferred from its class and its methods.

        It is "rows" for a regressor, "windows" for a network on sequences, "series" for a
        forecaster of one series, or else "ensemble" or "baseline".
        """
        factory = self.factory
        if not isinstance(factory, type):  # A function such as make_pipeline.
            factory = type(self.component.build())
        if issubclass(factory, Baseline):
            return "baseline"
        if is_torch_module(factory) or hasattr(factory, "fit_stack"):
            return "windows"
        methods: dict[str, Input] = {"combine": "ensemble", "forecast": "series", "predict": "rows"}
        for method, kind in methods.items():
            if hasattr(factory, method):
                return kind
        raise InputError(
            f"Model {self.name}: {self.component.target} needs fit and predict, or fit and "
            "forecast, or to be a torch.nn.Module."
        )


@dataclass(frozen=True)
class Validation:
    """A scheme as its YAML file describes it, with its test periods and leak switches."""

    name: str
    component: SkipValidation[Component]
    about: str = ""
    start: str | None = None
    last: PositiveInt | None = None
    step: PositiveInt | Duration = 1
    align: Align | None = None
    """How the series of a panel line up. None takes the dataset's way."""
    seed: NonNegativeInt | None = None
    """Fixes the split, so that only the models and searches vary with the run's seeds."""
    leaks: Annotated[tuple[Leak, ...], BeforeValidator(as_list)] = ()
    depends_on: Dependencies = None
    option: str = ""
    """The scheme's name in the config, such as "random".

    `name` can be longer, such as "random beside rolling", to say whose test periods it shares.
    """

    @cached_property
    def scheme(self) -> Any:
        return self.component.build()

    @property
    def kind(self) -> Kind:
        return self.scheme.kind

    @cached_property
    def is_built_in(self) -> bool:
        return self.component.library == "outsample"

    def split_seed(self, seed: int) -> int:
        """Return the seed with which to make the folds, given the run's `seed`.

        The scheme's own `seed` is used instead if it is set. A built-in temporal scheme involves no
        randomness, so it always gets 0.
        """
        if self.kind == "temporal" and self.is_built_in:
            return 0
        return seed if self.seed is None else self.seed

    @property
    def gap(self) -> int:
        return getattr(self.scheme, "gap", 0)

    @property
    def leaky(self) -> bool:
        """Whether any leak switch is on that has an effect under this scheme.

        The `future_targets` switch affects only temporal schemes, so it is ignored for others.
        """
        return any(leak != "future_targets" or self.kind == "temporal" for leak in self.leaks)


@dataclass(frozen=True)
class Selection:
    """Overrides of the search's settings that apply only to feature selection."""

    model: str | None = None
    """The name of a fast model that scores feature subsets in place of the one being tuned."""
    optimizer: str | None = None
    budget: PositiveInt | None = None
    """A separate number of evaluations for feature selection. None shares `search.budget`."""


@dataclass(frozen=True)
class Search:
    """The settings for tuning a model: what to tune, how often, and with what budget and loss."""

    budget: PositiveInt = 60
    """Evaluations per search."""
    over: Literal["settings", "features", "both"] = "settings"
    every: PositiveInt | Literal["once"] = 1
    """In a temporal scheme, the search is repeated every this many origins, or runs "once"."""
    folds: PositiveInt = 3
    """The number of inner folds on which each candidate is scored."""
    loss: Literal["rmse", "mae", "metric"] = "metric"
    """The loss that a search minimises."""
    optimum: Literal["auto"] | bool = "auto"
    """Whether to also score every candidate in the space, to report the true optimum.

    `auto` does so if the number of candidates is at most twice the budget.
    """
    select: Selection = field(default_factory=Selection)


@dataclass(frozen=True)
class Optimizer:
    """An optimizer as its YAML file describes it, with the settings of its search."""

    name: str = "none"
    component: SkipValidation[Component | None] = None
    """The optimizer's class and settings, or None if no search is run."""
    about: str = ""
    search: Search = field(default_factory=Search)
    depends_on: Dependencies = None
    suffix: str = ""
    """The bracketed end of `name`, such as "(budget=20)".

    It names the experiment's stage and any swept settings, and is "" if there are none.
    """
    proxy: SkipValidation[Model | None] = None
    selector: Any = None
    """The `Optimizer` that selects features, if `search.select.optimizer` names one.

    Likewise, `proxy` is the `Model` that `search.select.model` names.
    """

    @property
    def is_built_in(self) -> bool:
        """Whether a search would use only outsample's own algorithms."""
        if self.selector and not self.selector.is_built_in:
            return False
        return self.component is None or self.component.target.partition(".")[0] == "outsample"


@dataclass(frozen=True)
class MetricSpec:
    """A metric as its YAML file describes it."""

    name: str
    component: SkipValidation[Component]
    about: str = ""
    title: str = ""
    """Its heading in tables and charts. By default, its name."""
    depends_on: Dependencies = None

    @classmethod
    def squared(cls, panel: bool) -> "MetricSpec":
        """Give RMSE, with each series on its own scale if the data is a `panel`."""
        name, title = ("scaled_rmse", "Scaled RMSE") if panel else ("rmse", "RMSE")
        component = Component(f"{RMSE.__module__}.RMSE", {"scaled": panel})
        return cls(name, component, title=title)

    @cached_property
    def metric(self) -> Metric:
        return self.component.build()

    @property
    def heading(self) -> str:
        return self.title or self.name

    def loss_name(self, panel: bool) -> str:
        """Return the name that this metric's per-sample loss has in tests.csv.

        It is "squared" for RMSE, or scaled RMSE on a panel, and otherwise based on its name.
        """
        if self.metric == SQUARED or (self.metric == RMSE() and not panel):
            return "squared"
        return f"metric {self.name}" if self.name in ("squared", "absolute") else self.name


@dataclass(frozen=True)
class RunSettings:
    """How a study is run. None of this changes a prediction."""

    out: str | None = None
    overwrite: bool = False
    workers: Workers = "auto"
    timeout: PositiveFloat | None = None
    """The time limit for each cell, in seconds. None means no limit."""
    cache: bool = True
    executor: Literal["local", "dask"] = "local"
    scheduler: str | None = None


@dataclass(frozen=True)
class Cell:
    """One point of the grid: a dataset and question, a model, a scheme, an optimizer and a seed."""

    dataset: Dataset
    question: Question
    model: Model
    validation: Validation
    optimizer: Optimizer
    seed: int
    metric: MetricSpec
    interval: float | None = None
    quantiles: tuple[float, ...] = ()
    is_baseline: bool = False
    """Whether the model is one that the task's skill is measured against."""

    @cached_property
    def level_columns(self) -> dict[str, float]:
        """The columns of the interval's ends and of the quantiles, each with its level."""
        tail = round((1 - (self.interval or 0)) / 2, 12)
        ends = {"low": tail, "high": round(1 - tail, 12)} if self.interval else {}
        return ends | {quantile_column(level): level for level in self.quantiles}

    @property
    def levels(self) -> list[float]:
        """The distinct levels of all the quantiles that are needed, in ascending order."""
        return sorted(set(self.level_columns.values()))

    @property
    def own_levels(self) -> list[float]:
        """The levels at which the model is asked for its own quantiles: all of `levels`, or none.

        An interval alone is always conformal, which needs no further fits.
        """
        model = self.model
        has_own = model.tags.gives_quantiles and model.quantile_source != "conformal"
        is_usual_fit = model.input in ("rows", "windows", "series") and not model.row_order
        return self.levels if self.quantiles and has_own and is_usual_fit else []

    @property
    def is_calibrated(self) -> bool:
        """Whether the cell's quantiles or interval are made, or corrected, from past errors."""
        return bool(self.levels) and not (self.own_levels and self.model.quantile_source == "own")

    @property
    def table_labels(self) -> dict[str, Any]:
        """The columns that identify the cell in a result table: its `labels`, and `leaky`."""
        return self.labels | {"leaky": self.validation.leaky}

    @property
    def labels(self) -> dict[str, Any]:
        names = [part.name for part in (self.dataset, self.model, self.validation, self.optimizer)]
        return dict(zip(CELL_COLUMNS, [*names, self.question.horizon, self.seed], strict=True))

    @property
    def searches_by_metric(self) -> bool:
        """Whether the cell tunes its model to minimise the run's metric, not a fixed RMSE or MAE.

        If so, changing the metric can change the predictions as well as their score.
        """
        return self.optimizer.component is not None and self.optimizer.search.loss == "metric"

    @property
    def ignores_seed(self) -> bool:
        """Whether every seed is sure to give the same predictions."""
        has_fixed_split = self.validation.split_seed(0) == self.validation.split_seed(1)
        return has_fixed_split and self.optimizer.component is None and not self.model.draws

    @property
    def entrant(self) -> tuple[str, str]:
        """The names of the model and of the optimizer that tuned it. Rankings list such pairs."""
        return self.model.name, self.optimizer.name

    @cached_property
    def table_key(self) -> tuple[str, bool]:
        return repr(self.dataset), self.question.horizon == 0

    @property
    def task_key(self) -> tuple[str, Question]:
        return self.table_key[0], self.question


def is_torch_module(factory: object) -> bool:
    torch = sys.modules.get("torch")  # Already imported, if this is one of its modules.
    return torch is not None and isinstance(factory, type) and issubclass(factory, torch.nn.Module)
