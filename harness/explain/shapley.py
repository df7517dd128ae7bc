"""Compute one fitted model's SHAP values for each original feature.

A feature that was expanded into several model inputs, as by one-hot encoding, gets one value. The
code calls such an original feature the source of those inputs.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints
from outsample.fit.fitting import FitData, RawInputs, checked
from outsample.models.linear import Linear
from outsample.specs import Model

Method = Literal["tree", "linear", "kernel"]

BOOSTED = (
    *("XGBoost", "XGBRegressor", "LGBMRegressor"),
    *("GradientBoostingRegressor", "HistGradientBoostingRegressor"),
)
FORESTS = ("RandomForestRegressor", "ExtraTreesRegressor", "DecisionTreeRegressor")
BACKGROUND = 32
"""How many training samples stand in for the features left out of a coalition."""
COALITIONS = 256
"""How many subsets of the features (coalitions) kernel SHAP evaluates.

That covers every subset of up to eight features. With more features, subsets are sampled, and their
number is raised to at least eight per feature.
"""
BATCH_NUMBERS = 4_000_000
"""How many input values kernel SHAP passes to a model at once."""
# XGBoost adds its trees up in float32.
ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class Shapley:
    """Each sample's base value and SHAP values, in the units of the model's output."""

    method: Method
    base: Floats
    values: Floats
    """The SHAP values, with a row per sample and a column per feature, in `sources_of` order."""


def method_for(model: Model) -> Method:
    """Choose the SHAP method to try first for a model, from the name and module of its class.

    If the tree or linear method then fails on the fitted model, `shapley` falls back to `kernel`.
    """
    factory = model.factory
    if getattr(factory, "__name__", "") in (*BOOSTED, *FORESTS):
        return "tree"
    linear = getattr(factory, "__module__", "").startswith("sklearn.linear_model")
    return "linear" if linear or factory is Linear else "kernel"


def is_quick(model: Model) -> bool:
    """Tell whether a model's SHAP values are cheap to compute, as for linear and boosted models.

    Kernel SHAP is slow. So is tree SHAP on a forest's deep trees, since it costs leaves × depth²
    for each sample.
    """
    return method_for(model) != "kernel" and model.factory.__name__ not in FORESTS


def needs_shap(model: Model) -> bool:
    """Tell whether a model's SHAP values need the shap package. `XGBoost` computes its own."""
    return getattr(model.factory, "__name__", "") != "XGBoost"


def sources_of(data: FitData) -> list[str]:
    """List the original features that a fit's input columns come from, once each, in order."""
    return list(dict.fromkeys(column.source for column in data.columns))


def shapley(method: Method, data: FitData, fitted: Any, rows: Ints, output: Floats) -> Shapley:
    """Compute a fitted model's SHAP values for the test samples at the indices `rows` of `data`.

    `output` has the model's raw predictions for those samples. `method` is tried first. Kernel SHAP
    is used if that method does not support the model, or its values do not add up to `output`.
    """
    raw, names = data.raw, sources_of(data)
    assert raw is not None
    source = np.array([names.index(column.source) for column in data.columns], dtype=np.int64)
    inputs = raw.prepared(raw.features.values[raw.test[rows]])
    if not names:
        return Shapley(method, output, np.empty((len(rows), 0)))
    if method != "kernel" and (exact := _exact(method, fitted, raw, inputs)):
        base, values = exact
        size = np.abs(base) + np.abs(values).sum(axis=1)
        # With a link function, as in Poisson regression, they add up to something else.
        if (np.abs(base + values.sum(axis=1) - output) <= ROUNDING * size).all():
            return Shapley(method, base, values @ (source[:, None] == np.arange(len(names))))
    random = np.random.default_rng(data.seed)
    background = raw.prepared(raw.features.values[random.permutation(raw.train)[:BACKGROUND]])
    np.random.seed(data.seed)  # noqa: NPY002  (shap draws its coalitions from it.)
    return Shapley("kernel", *_kernel(fitted, inputs, background, source))


def on_level(data: FitData, attribution: Shapley, rows: Ints) -> tuple[Floats, Floats]:
    """Convert base values and SHAP values from the units of the model's output to the target's.

    The units differ if the model predicts a transformed target, such as log growth. Each sample's
    SHAP values are multiplied by one factor, so that they still add up to its prediction minus its
    base value. This is exact for a linear transform, and an approximation otherwise. Returns the
    converted base values and SHAP values.

    `rows` has the indices, among the test samples of `data`, of those that `attribution` explains.
    """

    def level(output: Floats) -> Floats:
        whole = np.zeros(len(data.test_positions))
        whole[rows] = output
        return data.level(whole)[rows]

    total, least = attribution.values.sum(axis=1), 1e-7 * np.abs(attribution.values).sum(axis=1)
    step = np.where(np.abs(total) > least, total, np.where(least > 0, least, 1))
    base = level(attribution.base)
    return base, attribution.values * ((level(attribution.base + step) - base) / step)[:, None]


def _exact(
    method: Method, fitted: Any, raw: RawInputs, inputs: Floats
) -> tuple[Floats, Floats] | None:
    """Compute base values, and sample × input SHAP values, by linear SHAP or tree SHAP.

    `inputs` are the preprocessed samples to explain. `raw` supplies the training samples that
    linear SHAP compares them with. Returns None if the shap package does not support the fitted
    model.
    """
    if type(fitted).__name__ == "XGBoost" and hasattr(fitted, "stopped"):
        return _xgboost_contributions(fitted, inputs)
    import shap

    if method == "linear":
        if isinstance(fitted, Linear):
            line = fitted.coefficients, fitted.constant
        elif hasattr(fitted, "coef_"):
            line = fitted.coef_, fitted.intercept_
        else:
            return None
        # Prepared afresh, since the model may have written to its inputs.
        trained = raw.prepared(raw.features.values[raw.train])
        # For a linear model, the mean of the training samples stands for all of them.
        explainer = shap.LinearExplainer(line, trained.mean(axis=0, keepdims=True))
        values = explainer.shap_values(inputs)
    else:
        try:
            explainer = shap.TreeExplainer(fitted, feature_perturbation="tree_path_dependent")
            values = explainer.shap_values(inputs, check_additivity=False)
        except (ValueError, NotImplementedError):
            return None
    base = np.full(len(inputs), np.asarray(explainer.expected_value, dtype=float).item())
    return base, np.asarray(values, dtype=float)


def _xgboost_contributions(fitted: Any, inputs: Floats) -> tuple[Floats, Floats]:
    """Compute base values, and sample × input SHAP values, by XGBoost's own tree SHAP.

    The shap package makes the same call, but only after it has parsed every tree in Python.
    """
    import xgboost

    trees = fitted.stopped.get("n_estimators", 0)  # 0 takes them all.
    matrix = xgboost.DMatrix(inputs, nthread=1)
    columns = fitted.booster.predict(matrix, pred_contribs=True, iteration_range=(0, trees))
    return columns[:, -1].astype(float), columns[:, :-1].astype(float)


def _kernel(fitted: Any, inputs: Floats, background: Floats, source: Ints) -> tuple[Floats, Floats]:
    """Compute base values, and sample × feature SHAP values, by kernel SHAP.

    Kernel SHAP hides a feature by replacing it with values from the `background` samples. All the
    input columns of one feature, such as a category's one-hot columns, are hidden together.
    `source` gives, for each input column, the index of the feature that it comes from.
    """
    import shap

    players = int(source.max()) + 1
    batch = max(BATCH_NUMBERS // background.size, 1)

    def worth(coalitions: Floats) -> Floats:
        means = np.empty(len(coalitions) * len(inputs))
        for start in range(0, len(means), batch):
            pairs = np.arange(start, min(start + batch, len(means)))
            coalition, sample = np.divmod(pairs, len(inputs))
            present = coalitions[coalition][:, source] > 0
            present = np.expand_dims(present, tuple(range(1, inputs.ndim)))
            mixed = np.where(present, inputs[sample, None], background)
            mixed = mixed.reshape(-1, *inputs.shape[1:])
            output = checked(fitted.predict(mixed), len(mixed))
            means[pairs] = output.reshape(len(pairs), -1).mean(axis=1)
        return means.reshape(len(coalitions), -1)

    explainer = shap.KernelExplainer(worth, np.zeros((1, players)))
    count = max(COALITIONS, 8 * players)
    values = explainer.shap_values(np.ones(players), nsamples=count, l1_reg=False, silent=True)
    return np.reshape(explainer.expected_value, -1), np.reshape(values, (players, -1)).T
