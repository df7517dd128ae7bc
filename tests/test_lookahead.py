"""No prediction may move when only data from after its origin changes."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from making import as_panel, evaluate, load, monthly, panel, row_of, rows_of, spare_parts, write

from outsample.config import Catalog, Request, compose
from outsample.config.plan import models_of
from outsample.conformance import check_model

MODELS = Catalog.here().names("model")
TEMPORAL = ["rolling", "sliding", "holdout"]
OUTPUTS = ("predicted", "scale", "mase_scale", "rmsse_scale", "low", "high", "q0.25", "q0.6")
UNCERTAINTY = {"interval": 0.6, "quantiles": [0.25, 0.6]}
FEW_TREES = {"model.n_estimators": 5}
# Fewer trees and epochs change nothing about what a model may see.
QUICK = {"random_forest": FEW_TREES} | {
    name: {"model.epochs": 2} for name in MODELS if name.startswith(("lstm", "tft", "nbeats"))
}


def configured(name, *overrides):
    (model,) = models_of(compose(Request([f"model={name}", *overrides]))[0])
    library = getattr(model.factory, "requires", None)
    if library and not find_spec(library):
        pytest.skip(f"needs the {model.factory.extra} extra")
    return model


def corrupted(frame, origin, last_target, seed, sign):
    """Garbage, new categories and holes in all that the origin could not know.

    `origin` and `last_target` have a time for each row. `sign` is that of the garbage.
    """
    random, frame = np.random.default_rng(seed), frame.copy()
    later = frame["t"] > origin
    garbage = sign * random.uniform(500, 1500, (later.sum(), 2))
    frame.loc[later, ["y", "x"]] = (frame.loc[later, ["y", "x"]] + 1) * garbage
    frame.loc[later & (random.random(len(frame)) < 0.3), "x"] = np.nan
    frame.loc[later, "kind"] = "a new one"
    frame.loc[frame["t"] > last_target, "price"] *= 1000
    return frame


def with_inputs(frame, seed):
    random = np.random.default_rng(seed)
    kind, price = random.choice(["m", "n"], len(frame)), random.normal(size=len(frame))
    x = frame["x"] if "x" in frame else pd.Series(random.normal(size=len(frame)), frame.index)
    return frame.assign(kind=kind, price=price, x=x.mask(random.random(len(frame)) < 0.05))


def moved(frame, seed, keys, columns=("predicted",), sign=1, covers=(), **arguments):
    """How many values at or before one origin differ once its future is corrupted.

    With `validation.align=end`, each series has an origin of its own, equally far from its end.
    `covers` names the models that must be among those compared.
    """

    def predictions(frame):
        run = evaluate(frame, keys=keys, known="price", **arguments)
        assert set(run.scores["status"]) == {"ok"}, set(run.scores["reason"])
        return run.predictions

    def clock(rows, group):
        is_aligned = keys.get("validation.align") == "end"
        return rows[group].astype(str) if is_aligned else pd.Series("all", rows.index)

    before = predictions(frame)
    number = before["origin"].groupby(clock(before, "group")).rank(method="dense")
    so_far = before[number <= 1 + np.random.default_rng(seed).choice(int(number.max()) - 1)]
    latest = so_far.groupby(clock(so_far, "group"))[["origin", "time"]].max()
    origin, last_target = (clock(frame, "g").map(latest[name]) for name in latest)
    after = predictions(corrupted(frame, origin, last_target, seed, sign))
    after = after[after["origin"] <= clock(after, "group").map(latest["origin"])]
    assert set(covers) <= set(so_far["model"])
    before, after = (own[list(columns)].reset_index(drop=True) for own in (so_far, after))
    assert before.notna().any().all()
    return len(before.compare(after))


@pytest.mark.parametrize("scheme", TEMPORAL)
@pytest.mark.parametrize("model", MODELS)
def test_corrupting_the_future_changes_no_prediction(model, scheme):
    configured(model)
    seed = MODELS.index(model) * 3 + TEMPORAL.index(scheme)
    horizon = 1 + seed % 3
    keys = {"validation.last": 4, **QUICK.get(model, {})}
    keys |= {} if scheme == "holdout" else {"validation.refit": 2}
    frame = with_inputs(monthly(60, seed), seed)
    assert not moved(frame, seed, keys, models=[model], validation=scheme, horizon=horizon)


@pytest.mark.parametrize("seed", range(12))
def test_nor_on_ragged_panels_with_any_preparation_paths_and_quantiles(seed):
    random = np.random.default_rng(seed)
    frame = with_inputs(panel(3, 60, seed), seed).sample(frac=0.93, random_state=seed)
    keys = {
        "validation.last": 8,
        "validation.gap": int(random.integers(3)),
        "dataset.learn": str(random.choice(["level", "change", "growth"])),
        "dataset.rolling": [3, 6],
        "dataset.delay": {"x": int(random.integers(3)), "y": int(random.integers(2))},
        "model.pooled": bool(seed % 4),
        "model.prepare.impute": str(random.choice(["mean", "median", "knn"])),
        "model.prepare.scale": str(random.choice(["zscore", "minmax"])),
        "model.prepare.encode": str(random.choice(["onehot", "ordinal"])),
    }
    arguments = {"models": ["svr"], "validation": TEMPORAL[seed % 3], "steps": 3}
    assert not moved(frame, seed, keys, OUTPUTS, **UNCERTAINTY, **arguments)


@pytest.fixture(params=TEMPORAL)
def moved_outputs(request):
    """`moved` on every output of ridge and the baselines, under each temporal scheme."""
    seed = TEMPORAL.index(request.param)

    def count(frame, keys, **arguments):
        arguments = {"validation": request.param} | UNCERTAINTY | arguments
        return moved(with_inputs(frame, seed), seed, keys, OUTPUTS, **arguments)

    return count


@pytest.mark.parametrize("source", ["calibrated", "own", "conformal"])
def test_nor_any_of_xgboosts_quantiles(moved_outputs, source):
    keys = {"validation.last": 6, "model.quantile_source": source, **FEW_TREES}
    assert not moved_outputs(panel(3, 60), keys, models=["xgboost"], steps=2)


@pytest.mark.parametrize("model", ["ridge", "xgboost"])
def test_nor_with_a_search_by_a_quantile_loss(moved_outputs, model):
    keys = {"validation.last": 4, "search.budget": 4, "search.every": 2}
    keys |= {"model.space": {"max_depth": [1, 2, 3, 4]}, **FEW_TREES} if model == "xgboost" else {}
    arguments = {"models": [model], "optimizer": "random", "metric": "wql"}
    assert not moved_outputs(monthly(72), keys, horizon=2, **arguments)


@pytest.mark.parametrize("steps", [4, "3-5"])
def test_nor_the_means_and_lags_from_the_target_on_a_path(moved_outputs, steps):
    keys = {"validation.last": 8, "dataset.lags_from_target": [1, 2, 4]}
    arguments = {"models": ["mean", "ridge"], "covers": ["recent_mean"]}
    assert not moved_outputs(monthly(72), keys, steps=steps, **arguments)


@pytest.mark.parametrize("sign", [1, -1])
def test_nor_when_demand_stops_being_intermittent_or_turns_negative(moved_outputs, sign):
    """The floor is at work at every origin, since drift takes a phased-out part below zero."""
    phased_out = np.maximum(40 - np.arange(60), 0)
    frame, keys = as_panel([*spare_parts(6), phased_out]), {"validation.last": 8}
    lifted = evaluate(frame, keys=keys | {"dataset.floor": "none"}, **UNCERTAINTY).predictions
    assert (lifted.groupby("origin")[["predicted", "low"]].min() < 0).all(axis=None)
    assert not moved_outputs(frame, keys, sign=sign, covers=["zero"], steps=2)


@pytest.mark.parametrize(
    ("keys", "ahead"),
    [
        ({"validation.last": 30}, {"horizon": 170}),
        ({"validation.last": 24 * 8, "validation.step": "1D"}, {"steps": "23-26"}),
    ],
)
def test_nor_on_hourly_data_across_a_clock_change(moved_outputs, keys, ahead):
    frame = load(50, zone="Europe/Berlin", start="2024-02-15")
    assert not moved_outputs(frame, keys, covers=["seasonal_naive_168"], **ahead)


@pytest.mark.parametrize("optimizer", ["none", "random"])
@pytest.mark.parametrize("launch", [49, 57])
def test_nor_on_a_panel_with_late_products(moved_outputs, launch, optimizer):
    """One sold a unit long before its launch, and the other has no row before it."""
    late = monthly(60, seed=9)
    trial = late.assign(y=late["y"].where(late.index >= launch, 1.0 * (late.index == 33)))
    products = [trial[30:].assign(g="trial"), late[launch:].assign(g="new")]
    frame = pd.concat([panel(3, 60), *products], ignore_index=True)
    keys = {"validation.last": 12} | ({} if optimizer == "none" else {"search.budget": 4})
    assert not moved_outputs(frame, keys, optimizer=optimizer)


def test_nor_when_each_series_is_corrupted_after_an_origin_of_its_own(moved_outputs):
    series = [monthly(50 + 5 * at, at, f"{2015 + at}-01-01").assign(g=f"s{at}") for at in range(3)]
    frame, keys = pd.concat(series, ignore_index=True), {"validation.align": "end"}
    keys |= {"validation.last": 8}
    assert not moved_outputs(frame, keys, models=["ridge", "theta"], steps=3)


@pytest.mark.parametrize(
    ("model", "optimizer", "over", "every"),
    [
        ("ridge", "gwo", "both", 1),
        ("svr", "tpe", "settings", 2),
        ("xgboost", "random", "features", "once"),
        ("lstm", "fboa", "settings", "once"),
        ("ets", "grid", "settings", 3),
    ],
)
@pytest.mark.parametrize("scheme", TEMPORAL)
def test_nor_with_a_search(model, optimizer, over, every, scheme):
    keys = {"validation.last": 4, "search.budget": 6, "search.over": over, "search.every": every}
    keys |= QUICK.get(model, {})
    frame, seed = with_inputs(monthly(60), 0), TEMPORAL.index(scheme)
    arguments = {"models": [model], "optimizer": optimizer, "validation": scheme}
    assert not moved(frame, seed, keys, ("predicted", "low"), horizon=2, interval=0.8, **arguments)


@pytest.mark.parametrize("metric", ["rmse", "wql"])
def test_a_new_season_length_moves_no_earlier_prediction_interval_or_setting(metric):
    frame, origin = monthly(96), pd.Timestamp("2021-12-01")
    changed = frame.assign(y=frame["y"].where(frame["t"] <= origin, 50 * np.sin(frame.index * 1.3)))
    keys = {"validation.start": "2022-01", "search.budget": 5, "search.every": 6}
    first, second = (
        evaluate(own, ["ridge", "ets"], keys=keys, optimizer="random", metric=metric, interval=0.8)
        for own in (frame, changed)
    )
    for table, labels, columns in [
        ("predictions", {"origin": origin}, ["predicted", "low", "high"]),
        ("choices", {"fold": 0}, ["choice", "inner"]),
    ]:
        a, b = (rows_of(getattr(run, table), **labels)[columns] for run in (first, second))
        assert a.notna().all(axis=None)
        pd.testing.assert_frame_equal(a, b, check_exact=True)


@pytest.mark.parametrize("model", MODELS)
def test_every_built_in_model_passes_the_conformance_suite(model):
    quick = [f"{key}={value}" for key, value in QUICK.get(model, {}).items()]
    checks = list(check_model(configured(model, *quick)))
    assert [(check.name, check.detail) for check in checks if check.status != "passed"] == []
    assert len(checks) == 4


class Peeking:
    """Reads its answer off the next test row, whose newest lag is this row's target."""

    def fit(self, inputs, target):
        pass

    def predict(self, inputs):
        return np.roll(inputs.sum(axis=1), -1)


def test_the_property_catches_a_leaky_model():
    frame = with_inputs(monthly(60), 0)
    assert moved(frame, 0, {"validation.last": 4}, models=[Peeking()], validation="holdout")


@pytest.mark.parametrize("leak", ["future_targets", "preprocessing", "no_test_set"])
def test_the_property_catches_each_leak_switch(leak):
    keys = {"validation.last": 4, "validation.leaks": [leak]}
    assert moved(with_inputs(monthly(60), 0), 0, keys, horizon=2)


@pytest.mark.parametrize(
    ("kind", "train", "breach"),
    [
        ("temporal", "np.flatnonzero(layout.time < layout.time[at])", "future_targets"),
        ("temporal", "np.arange(at + 1)", "no_test_set"),
        ("grouped", "np.delete(np.arange(len(layout)), at)", "group_overlap"),
        ("random", "np.arange(len(layout))", "no_test_set"),
    ],
)
def test_the_fold_contract_catches_a_leaky_scheme(folder, monkeypatch, kind, train, breach):
    monkeypatch.setenv("PANDERA_VALIDATION_ENABLED", "False")
    write("conf/validation/leaky.yaml", "_target_: leaky.Leaky")
    write(
        "conf/validation/leaky.py",
        f"""
        import numpy as np
        from outsample import Split

        class Leaky:
            kind = "{kind}"

            def split(self, layout, seed):
                for at in layout.test:
                    yield Split({train}, np.array([at]))
        """,
    )
    run = evaluate(panel(2), validation=["leaky", "rolling"], horizon=2)
    row = row_of(run.scores, model="ridge", validation="leaky")
    assert row["status"] == "failed"
    assert breach in row["reason"]
    assert set(run.predictions["validation"]) == {"rolling"}


@pytest.mark.parametrize(
    ("body", "check"),
    [
        ("return np.full(len(inputs) + 1, 1.0)", "shapes"),
        ("return np.random.default_rng().random(len(inputs))", "same seed, same result"),
        ("return np.full(len(inputs), float(np.mean(self.seen)))", "no state between folds"),
        ("return inputs[:, 0] - inputs[:, 0].mean()", "no look-ahead"),
    ],
)
def test_check_names_what_a_faulty_model_does_wrong(cli, body, check):
    write("conf/model/faulty.yaml", "_target_: faulty.Faulty")
    write(
        "conf/model/faulty.py",
        f"""
        import numpy as np

        class Faulty:
            seen = []

            def fit(self, inputs, target):
                self.seen.append(target[-1])

            def predict(self, inputs):
                {body}
        """,
    )
    done = cli("check", "model=faulty")
    assert done.status == 1
    assert f"failed      {check}" in done.out
    assert cli("check", "model=ridge").status == 0
