"""No prediction may move when only data from after its origin changes."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from making import evaluate, monthly, panel, row_of, rows_of, write

from outsample.config import Catalog, Request, compose
from outsample.config.plan import models_of
from outsample.conformance import check_model

MODELS = Catalog.here().names("model")
TEMPORAL = ["rolling", "sliding", "holdout"]
# Fewer trees and epochs change nothing about what a model may see.
QUICK = {"random_forest": {"model.n_estimators": 5}} | {
    name: {"model.epochs": 2} for name in MODELS if name.startswith(("lstm", "tft", "nbeats"))
}


def configured(name, *overrides):
    (model,) = models_of(compose(Request([f"model={name}", *overrides]))[0])
    library = getattr(model.factory, "requires", None)
    if library and not find_spec(library):
        pytest.skip(f"needs the {model.factory.extra} extra")
    return model


def corrupted(frame, origin, horizon, seed):
    """Garbage, new categories and holes in all that the origin could not know."""
    random, frame = np.random.default_rng(seed), frame.copy()
    later = frame["t"] > origin
    frame.loc[later, ["y", "x"]] *= random.uniform(500, 1500, (later.sum(), 2))
    frame.loc[later & (random.random(len(frame)) < 0.3), "x"] = np.nan
    frame.loc[later, "kind"] = "a new one"
    frame.loc[frame["t"] > origin + pd.DateOffset(months=horizon), "price"] *= 1000
    return frame


def with_inputs(frame, seed):
    random = np.random.default_rng(seed)
    kind, price = random.choice(["m", "n"], len(frame)), random.normal(size=len(frame))
    return frame.assign(kind=kind, price=price, x=frame["x"].mask(random.random(len(frame)) < 0.05))


def moved(frame, seed, keys, columns=("predicted",), **arguments):
    """How many values at or before one origin differ once its future is corrupted."""

    def predictions(frame):
        run = evaluate(frame, keys=keys, known="price", **arguments)
        assert set(run.scores["status"]) == {"ok"}, set(run.scores["reason"])
        return run.predictions

    before = predictions(frame)
    origins = np.sort(before["origin"].unique())
    origin = np.random.default_rng(seed).choice(origins[:-1])
    after = predictions(corrupted(frame, origin, int(before["step"].max()), seed))
    before, after = (own.loc[own["origin"] <= origin, list(columns)] for own in (before, after))
    assert len(before)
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
def test_nor_on_ragged_panels_with_any_preparation_paths_and_intervals(seed):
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
    columns = ("predicted", "scale", "mase_scale", "low", "high")
    scheme = TEMPORAL[seed % 3]
    assert not moved(
        frame, seed, keys, columns, models=["svr"], validation=scheme, steps=3, interval=0.8
    )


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


def test_a_new_season_length_moves_no_earlier_prediction_interval_or_setting():
    frame, origin = monthly(96), pd.Timestamp("2021-12-01")
    changed = frame.assign(y=frame["y"].where(frame["t"] <= origin, 50 * np.sin(frame.index * 1.3)))
    keys = {"validation.start": "2022-01", "search.budget": 5, "search.every": 6}
    first, second = (
        evaluate(own, ["ridge", "ets"], keys=keys, optimizer="random", interval=0.8)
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
