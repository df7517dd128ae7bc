"""The typed description of a cell. Configs stop at `outsample.config`; these go inward."""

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
from outsample.data_contracts.dataset import Dataset, Lags, Learn, Names, as_list
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.folds import Kind, Leak
from outsample.data_contracts.table import Table
from outsample.data_contracts.task import Question
from outsample.metrics import RMSE, SQUARED, Metric
from outsample.models.baselines import Baseline
from outsample.models.protocols import Tags

Input = Literal["baseline", "rows", "windows", "series", "ensemble"]
Status = Literal["ok", "failed", "not_applicable"]
Level = Annotated[float, Field(gt=0, lt=1)]
Workers = PositiveInt | Literal["auto"]
Dependencies = Annotated[tuple[str | None, ...], BeforeValidator(as_list)] | None
"""The files, folders and values that a user's code reads. None if it has not declared them."""
BASELINES = ("naive", "seasonal_naive", "drift", "mean")
TUNABLE = ("use", "learn", "lookback", "pooled", "stop_early")
"""The keys of `Model` that a search may set."""
CELL_COLUMNS = ["dataset", "model", "validation", "optimizer", "horizon", "seed"]


@dataclass(frozen=True)
class Preparation:
    """What is done to a model's inputs. All of it is fitted inside the fold."""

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
    """Lags that this model gets besides the dataset's."""
    use: Names | None = None
    """The only features that this model gets."""
    pooled: bool = True
    """On a panel, one fit for all series, or else one each."""
    scale_series: bool = True
    """Whether a pooled model learns each series on its own scale."""
    lookback: Literal["auto"] | PositiveInt = "auto"
    stop_early: bool = False
    row_order: bool = False
    """Whether a series model may read a cross-section's rows as if they were periods."""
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
        """Whether it runs only the code of outsample and its core libraries."""
        return self.component.library == "outsample" and not self.tags.requires

    @property
    def takes_features(self) -> bool:
        return self.input != "baseline" and self.tags.covariates

    @property
    def needs_history(self) -> bool:
        return self.input == "series" or self.tags.needs_history

    @property
    def draws(self) -> bool:
        """Whether its results may depend on the seed. Those of unknown code always may."""
        is_known = self.is_built_in or self.component.library == "sklearn"
        if not is_known or self.input == "windows" or any(m.draws for m in self.members):
            return True
        settings, accepted = self.component.all_settings(), parameters(self.factory)
        if hasattr(self.factory, "ignores_seed") and self.factory.ignores_seed(settings):
            return False
        return any(settings.get(name) is None for name in SEED_SETTINGS if name in accepted)

    @property
    def solves_from_gram(self) -> bool:
        """Whether it is a `GramModel`, with settings that let the harness use that."""
        return "uses_gram" in vars(self.factory) and self.factory.uses_gram(self.component.settings)

    @property
    def stage_setting(self) -> str:
        """The setting that counts a boosted model's stages. Empty unless all of them are run."""
        name = vars(self.factory).get("stages", "") if hasattr(self.factory, "shared") else ""
        return name if name in self.component.settings and not self.stop_early else ""

    @property
    def fits_each_series(self) -> bool:
        """Whether it is fitted on each series by itself, and one series at a time."""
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
        """Tell whether it is fed separate rows as if they were periods (`row_order`)."""
        sequential = self.needs_history and self.input != "baseline"
        return table.cross_section and self.row_order and sequential

    def marks(self, table: Table) -> list[str]:
        """List the marks, such as "pretrained", that must qualify its results."""
        applying = {
            "row_order_as_time": self.reads_rows_as_time(table),
            "pretrained": self.tags.pretrained,
        }
        inherited = {mark for member in self.members for mark in member.marks(table)}
        return [mark for mark, applies in applying.items() if applies or mark in inherited]

    def tuned(self, settings: Mapping[str, Any]) -> "Model":
        """Apply a candidate's values, which may be the harness's keys or the constructor's."""
        harness_keys = {name: value for name, value in settings.items() if name in TUNABLE}
        arguments = {name: value for name, value in settings.items() if name not in TUNABLE}
        tuned = replace(self, component=self.component.changed(arguments), **harness_keys)
        vars(tuned).update(factory=self.factory, input=self.input, tags=self.tags)  # Found once.
        return tuned

    @cached_property
    def input(self) -> Input:
        """What it is given, which follows from its methods."""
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
    step: PositiveInt = 1
    seed: NonNegativeInt | None = None
    """Fixes the split, so that only the models and searches vary with the run's seeds."""
    leaks: Annotated[tuple[Leak, ...], BeforeValidator(as_list)] = ()
    depends_on: Dependencies = None
    option: str = ""
    """The name of its option in the config. `name` may add which scheme it follows."""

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
        """Give the seed of the split. It is always 0 for a built-in temporal scheme."""
        if self.kind == "temporal" and self.is_built_in:
            return 0
        return seed if self.seed is None else self.seed

    @property
    def gap(self) -> int:
        return getattr(self.scheme, "gap", 0)

    @property
    def leaky(self) -> bool:
        """Whether a leak switch is on. `future_targets` counts only in a temporal scheme."""
        return any(leak != "future_targets" or self.kind == "temporal" for leak in self.leaks)


@dataclass(frozen=True)
class Selection:
    """Where choosing features differs from the rest of the search."""

    model: str | None = None
    """A quick model that scores the subsets in place of a slow one."""
    optimizer: str | None = None
    budget: PositiveInt | None = None
    """Evaluations of its own, instead of a share of the search's."""


@dataclass(frozen=True)
class Search:
    """What an optimizer searches, and how often."""

    budget: PositiveInt = 60
    """Evaluations per search."""
    over: Literal["settings", "features", "both"] = "settings"
    every: PositiveInt | Literal["once"] = 1
    """Origins per search, in a temporal scheme."""
    folds: PositiveInt = 3
    """Inner folds."""
    loss: Literal["rmse", "mae", "metric"] = "rmse"
    """What a search lowers. Choosing a metric makes "metric" the default."""
    optimum: Literal["auto"] | bool = "auto"
    """Whether to also score the whole space. `auto` does if it is at most twice the budget."""
    select: Selection = field(default_factory=Selection)


@dataclass(frozen=True)
class Optimizer:
    """An optimizer as its YAML file describes it, with the settings of its search."""

    name: str = "none"
    component: SkipValidation[Component | None] = None
    """None for no search."""
    about: str = ""
    search: Search = field(default_factory=Search)
    depends_on: Dependencies = None
    suffix: str = ""
    """The end of `name` that gives its stage and swept settings, such as "(budget=20)"."""
    proxy: SkipValidation[Model | None] = None
    selector: Any = None
    """The `Model` and the `Optimizer` that `search.select` names."""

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
    is_chosen: bool = True
    """False for the default, which depends on the table."""

    @classmethod
    def default(cls, panel: bool) -> "MetricSpec":
        """Give the metric for a run that chooses none."""
        name, title = ("scaled_rmse", "Scaled RMSE") if panel else ("rmse", "RMSE")
        component = Component(f"{RMSE.__module__}.RMSE", {"scaled": panel})
        return cls(name, component, title=title, is_chosen=False)

    @cached_property
    def metric(self) -> Metric:
        return self.component.build()

    @property
    def heading(self) -> str:
        return self.title or self.name

    def loss_name(self, panel: bool) -> str:
        """Name its loss in tests.csv: "squared" if it equals the table's default metric."""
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
    """Seconds per cell."""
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

    @property
    def labels(self) -> dict[str, Any]:
        names = [part.name for part in (self.dataset, self.model, self.validation, self.optimizer)]
        return dict(zip(CELL_COLUMNS, [*names, self.question.horizon, self.seed], strict=True))

    @property
    def searches_by_metric(self) -> bool:
        """Whether its metric can change its predictions, and not only their score."""
        return self.optimizer.component is not None and self.optimizer.search.loss == "metric"

    @property
    def ignores_seed(self) -> bool:
        """Whether every seed is sure to give the same predictions."""
        has_fixed_split = self.validation.split_seed(0) == self.validation.split_seed(1)
        return has_fixed_split and self.optimizer.component is None and not self.model.draws

    @property
    def entrant(self) -> tuple[str, str]:
        """What is ranked: a model, and the optimizer that tuned it."""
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


def baselines(cross_section: bool, season: int) -> tuple[str, ...]:
    """Name a table's baselines: the models that always run, and that skill is measured against."""
    if cross_section:
        return ("mean",)
    return ("naive", "seasonal_naive", "drift") if season > 1 else ("naive", "drift")
