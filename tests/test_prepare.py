"""Preparation, models and schemes against scikit-learn, XGBoost and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from making import evaluate, monthly, panel, rows_of
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler
from xgboost import XGBRegressor

import outsample
from outsample.data_contracts import arrays
from outsample.data_contracts.features import Feature
from outsample.fit import incremental as growing
from outsample.fit.prepare import Preparer
from outsample.models.linear import Linear
from outsample.models.trees import XGBoost
from outsample.scoring import tables
from outsample.specs import Preparation

NUMBERS = [Feature(name, name, "past") for name in "abcd"]
CATEGORY = [Feature("kind", "kind", "past", pd.RangeIndex(9))]


def holes(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(50, 4)) * [1, 1000, 0.01, 0] + 5
    values[random.random(values.shape) < 0.15] = np.nan
    return values[:35], values[35:]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("scale", "scaler"), [("zscore", StandardScaler), ("minmax", MinMaxScaler)]
)
@pytest.mark.parametrize("impute", ["mean", "median"])
def test_imputing_and_scaling(impute, scale, scaler, seed):
    train, test = holes(seed)
    imputer = SimpleImputer(strategy=impute).fit(train)
    expected = scaler().fit(imputer.transform(train)).transform(imputer.transform(test))
    found = Preparer(train, NUMBERS, Preparation(impute, scale)).apply(test)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_knn_imputing_measures_distance_in_z_scores():
    # Without the constant column, which alone would leave neighbours tied.
    train, test = (part[:, :3] for part in holes(0))
    units = StandardScaler().fit(train)
    imputer = KNNImputer(weights="distance").fit(units.transform(train))
    expected = units.inverse_transform(imputer.transform(units.transform(test)))
    np.testing.assert_allclose(
        Preparer(train, NUMBERS[:3], Preparation("knn", "none")).apply(test), expected
    )


@pytest.mark.parametrize(
    ("encode", "encoder"),
    [
        ("onehot", OneHotEncoder(handle_unknown="ignore", sparse_output=False)),
        ("ordinal", OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)),
    ],
)
def test_encoding_knows_only_the_folds_categories(encode, encoder):
    train, test = np.array([[5.0], [1], [5], [3]]), np.array([[0.0], [3], [8], [5], [np.nan]])
    found = Preparer(train, CATEGORY, Preparation("none", "none", encode)).apply(test)
    np.testing.assert_array_equal(found, encoder.fit(train).transform(test))


@pytest.mark.parametrize("columns", [1, 4])
def test_the_layout_in_memory_changes_no_digit(columns):
    train = np.random.default_rng(0).normal(5, 1, size=(500, columns))
    by_row, by_column = (
        Preparer(np.array(train, order=order), NUMBERS[:columns], Preparation()).apply(train)
        for order in "CF"
    )
    np.testing.assert_array_equal(by_row, by_column)


def test_a_column_without_a_value_in_the_fold_is_left_out():
    train, test = holes(0)
    train[:, 1] = np.nan
    assert list(Preparer(train, NUMBERS, Preparation()).features) == [0, 2, 3]
    assert np.isfinite(Preparer(train, NUMBERS, Preparation()).apply(test)).all()


@pytest.mark.filterwarnings("ignore:The design matrix")
@pytest.mark.parametrize("shape", [(40, 5), (6, 12)])
def test_linear_models(shape):
    random = np.random.default_rng(0)
    inputs, target, new = (
        random.normal(size=shape),
        random.normal(size=shape[0]),
        random.normal(size=shape),
    )
    expected = Ridge(2.5).fit(inputs, target).predict(new)
    np.testing.assert_allclose(Linear(2.5).fit(inputs, target).predict(new), expected)
    repeated = np.column_stack([inputs, inputs[:, 0]])
    fitted = sm.OLS(target, sm.add_constant(inputs)).fit().fittedvalues
    np.testing.assert_allclose(Linear().fit(repeated, target).predict(repeated), fitted, atol=1e-9)


@pytest.mark.parametrize("rows", [30, 2000])
@pytest.mark.parametrize("stop", [False, True])
def test_xgboost_equals_its_scikit_learn_wrapper(rows, stop):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(rows, 4))
    target = inputs[:, 0] * inputs[:, 1] + random.normal(size=rows)
    inputs[random.random(inputs.shape) < 0.1] = np.nan
    settings = {"n_estimators": 40, "max_depth": 3, "subsample": 0.8, "random_state": 7}
    watch = {"eval_set": [(inputs[:10], -target[:10])]} if stop else {}
    ours = XGBoost(**settings, patience=3)
    ours.fit(inputs, target, **watch)
    theirs = XGBRegressor(**settings, n_jobs=1, early_stopping_rounds=3 if stop else None)
    theirs.fit(inputs, target, verbose=False, **watch)
    np.testing.assert_array_equal(ours.predict(inputs), theirs.predict(inputs))


@pytest.mark.parametrize("method", ["mean", "median"])
def test_an_ensemble_joins_its_members_own_predictions(method):
    members = ["ridge", "ets", "random_forest"]
    keys = {"model.members": members, "model.method": method, "validation.last": 2}
    made = evaluate(monthly(), [*members, "ensemble"], keys=keys).predictions
    wide = made.pivot(index="time", columns="model", values="predicted")
    np.testing.assert_allclose(wide["ensemble"], wide[members].agg(method, axis=1))


def test_a_cross_section_equals_a_scikit_learn_pipeline_on_the_same_folds():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=90), "kind": random.choice(list("abc"), 90)})
    frame = frame.assign(y=frame["x"] + (frame["kind"] == "a"), g=np.arange(90) // 9)
    made = rows_of(evaluate(frame, validation="grouped").predictions, model="ridge")
    assert sorted(made["row"]) == list(range(90))
    for _, fold in made.groupby("fold"):
        train = ~frame["g"].astype(str).isin(fold["group"])
        x = (frame["x"] - frame["x"][train].mean()) / frame["x"][train].std(ddof=0)
        inputs = pd.get_dummies(frame["kind"]).assign(x=x)
        fitted = Ridge().fit(inputs[train], frame["y"][train])
        np.testing.assert_allclose(fold["predicted"], fitted.predict(inputs.iloc[fold["row"]]))


@pytest.mark.parametrize("seed", range(16))
def test_ridge_on_a_growing_gram_matrix_equals_scikit_learn_prepared_in_each_fold(seed):
    random = np.random.default_rng(seed)
    frame = panel(int(random.integers(1, 4)), 50, seed)
    frame["kind"] = random.choice(list("abcd"), len(frame), p=[0.6, 0.36, 0.02, 0.02])
    frame["x"] = (frame["x"] * 1e3 + 1e7).mask(random.random(len(frame)) < random.choice([0, 0.02]))
    keys = {
        "dataset.learn": str(random.choice(["level", "change", "growth"])),
        "model.prepare.scale": str(random.choice(["zscore", "none"])),
        "model.prepare.max_levels": int(random.choice([3, 100])),
        "model.pooled": bool(seed % 3),
        "validation.refit": int(random.integers(1, 4)),
    }
    keys |= {"model.use": ["x", "kind"]} if seed % 5 == 0 else {}
    scheme, steps = ("sliding" if seed % 4 == 0 else "rolling"), 1 + seed % 2
    made = evaluate(
        frame.assign(flat=7.1), ["ridge", Ridge()], scheme, keys, steps=steps
    ).predictions
    ours, theirs = (rows_of(made, model=name)["predicted"] for name in ("ridge", "Ridge"))
    np.testing.assert_allclose(ours, theirs, rtol=1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_gaps_in_the_inputs_are_imputed_in_the_gram_matrix_as_in_each_fold(seed, monkeypatch):
    random = np.random.default_rng(seed)
    frame = panel(3, 60, seed)
    late = frame["t"] > frame["t"].iloc[50]
    frame["kind"] = pd.Series(random.choice(list("ab"), 180)).mask(random.random(180) < 0.2)
    frame["x"] = (frame["x"] + np.tile(np.arange(60), 3) + 1e5).mask(random.random(180) < 0.4)
    frame["begins"] = pd.Series(random.normal(size=180)).where(late)
    frame["breaks"] = pd.Series(random.normal(size=180)).mask(late & (random.random(180) < 0.5))
    frame = frame[random.random(180) > 0.05]
    keys = {"model.use": ["kind", "breaks", "x"]} if seed % 2 else {}
    runs, run = [], growing._run
    monkeypatch.setattr(growing, "_run", lambda *given: runs.append(1) or run(*given))
    made = evaluate(frame, ["ridge", Ridge()], keys=keys | {"dataset.gaps": True}).predictions
    ours, theirs = (rows_of(made, model=name)["predicted"] for name in ("ridge", "Ridge"))
    np.testing.assert_allclose(ours, theirs, rtol=1e-8)
    assert len(runs) <= 5 < made["fold"].nunique() / 3


@pytest.mark.parametrize("size", [7, 12])
def test_working_in_chunks_changes_no_prediction(size, monkeypatch):
    frame = panel(3, 40).assign(weight=lambda rows: rows["g"].str[1].astype(int) ** 2)
    frame.loc[[5, 33, 70], "x"] = np.nan
    asked = {"static": "weight", "keys": {"dataset.rolling": [3], "validation.last": 9}}
    expected = evaluate(frame, ["ridge", "ols"], ["rolling", "sliding"], **asked)
    assert not expected.failed
    whole = expected.predictions
    monkeypatch.setattr(arrays, "CHUNK", size)
    monkeypatch.setattr(tables, "BATCH_ROWS", size)
    found = evaluate(frame, ["ridge", "ols"], ["rolling", "sliding"], **asked)
    pd.testing.assert_frame_equal(found.predictions, whole, rtol=1e-9)


def test_backtest_gives_the_predictions_of_evaluate():
    found = outsample.backtest(panel(), target="y", time="t", group="g", horizon=2)
    expected = rows_of(evaluate(panel(), horizon=2).predictions, model="ridge")
    pd.testing.assert_frame_equal(found, expected.reset_index(drop=True), check_exact=True)
    with pytest.raises(RuntimeError, match="alpha"):
        outsample.backtest(monthly(), target="y", time="t", overrides={"model.alpha": -1})
