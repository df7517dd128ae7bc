"""Searches nested in the folds."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from making import evaluate, monthly, row_of, rows_of, write
from scipy.stats import wilcoxon
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from statsmodels.stats.multitest import multipletests
from xgboost import XGBRegressor

from outsample import InputError
from outsample.config import Catalog, Request, compose
from outsample.config.plan import models_of
from outsample.optimizers.space import Space
from outsample.scoring.searches import _without_noise

OPTIMIZERS = [name for name in Catalog.here().names("optimizer") if name != "none"]


def timed_rows(rows=100, columns=4, seed=0):
    """Separate rows, one a period, of which the first two columns matter."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    return frame.assign(y=frame["x0"] - frame["x1"] + 0.3 * random.normal(size=rows), t=range(rows))


# With 30 of 130 rows tested, the inner folds test the last 30 of the other 100, ten at a time.
HOLDOUT = {"validation.last": 30, "model.prepare.scale": "none"}
INNER = [(np.arange(end), np.arange(end, end + 10)) for end in (70, 80, 90)]


def test_every_xgboost_candidate_scores_as_in_grid_search_cv():
    frame = timed_rows(130)
    grid = {"n_estimators": [5, 10, 20], "max_depth": [1, 3], "subsample": [0.8, 1.0]}
    grid["max_bin"] = [8, 256]
    keys = HOLDOUT | {"model.space": grid, "model.random_state": 3, "search.budget": 24}
    run = evaluate(frame, ["xgboost"], "holdout", keys, horizon=0, optimizer="grid")
    inputs = frame.filter(like="x")
    oracle = GridSearchCV(
        XGBRegressor(random_state=3, n_jobs=1), grid, cv=INNER, scoring="neg_mean_squared_error"
    )
    oracle.fit(inputs[:100], frame["y"][:100])
    found = {
        frozenset(json.loads(c).items()): loss
        for c, loss in run.trials[["candidate", "loss"]].to_numpy()
    }
    results = oracle.cv_results_
    expected = dict(
        zip(
            (frozenset(p.items()) for p in results["params"]),
            (-results["mean_test_score"]) ** 0.5,
            strict=True,
        )
    )
    assert found == pytest.approx(expected, rel=1e-6)
    made = rows_of(run.predictions, model="xgboost")
    np.testing.assert_allclose(made["predicted"], oracle.predict(inputs[100:]), rtol=1e-6)


def test_every_subset_scores_as_in_scikit_learn_and_a_category_is_one_feature():
    frame = timed_rows(130, 3).assign(kind=np.random.default_rng(1).choice(list("abc"), 130))
    keys = HOLDOUT | {"search.over": "features", "search.budget": 15}
    run = evaluate(frame, validation="holdout", keys=keys, horizon=0, optimizer="grid")
    expected = {}
    for subset in (
        c for size in range(1, 5) for c in combinations(["x0", "x1", "x2", "kind"], size)
    ):
        inputs, y = pd.get_dummies(frame[list(subset)]).to_numpy(float), frame["y"].to_numpy()
        errors = [Ridge().fit(inputs[a], y[a]).predict(inputs[b]) - y[b] for a, b in INNER]
        expected[json.dumps(subset)] = np.sqrt(np.mean(np.square(errors)))
    assert dict(run.trials[["candidate", "loss"]].to_numpy()) == pytest.approx(expected)
    (choice,) = run.choices.itertuples()
    assert choice.choice == min(expected, key=expected.get)
    assert choice.distance == 0
    assert choice.gap == pytest.approx(row_of(run.scores, model="ridge")["rmse"] - choice.inner)


@pytest.mark.parametrize("over", ["settings", "features", "both"])
def test_every_optimizer_spends_exactly_the_budget(over):
    keys = {"search.over": over, "search.budget": 37}
    run = evaluate(timed_rows(), validation="holdout", keys=keys, horizon=0, optimizer=OPTIMIZERS)
    spent = run.trials.groupby("optimizer")["asked"].sum()
    assert spent.to_dict() == dict.fromkeys(OPTIMIZERS, 37)
    assert not run.trials.duplicated(["optimizer", "stage", "candidate"]).any()
    assert "[]" not in set(run.trials["candidate"])
    for _, curve in run.convergence.groupby(["optimizer", "stage"]):
        assert curve["best"].is_monotonic_decreasing
    assert list(rows_of(run.scores, model="mean")["optimizer"]) == ["none"]


class Logged:
    """Writes down each fit, and fails for a negative shift."""

    def __init__(self, shift=0):
        self.shift = shift

    def get_params(self, deep=True):
        return {"shift": self.shift}

    def set_params(self, shift):
        self.shift = shift

    def fit(self, inputs, target):
        write(f"fits/{self.shift}-{len(target)}-{id(self)}-{np.random.default_rng().random()}", "")
        if self.shift < 0:
            raise ValueError("no negative shifts")

    def predict(self, inputs):
        return np.full(len(inputs), self.shift)


def test_a_repeated_candidate_is_not_refitted_and_a_failing_one_is_recorded(folder):
    keys = HOLDOUT | {"model.space": {"shift": [-1, 0, 5]}, "search.budget": 40}
    run = evaluate(timed_rows(130), [Logged()], "holdout", keys, horizon=0, optimizer="random")
    fits = [path.name.rsplit("-", 3)[0] for path in folder.glob("fits/*")]
    assert (fits.count("5"), fits.count("0")) == (3, 4)
    failed = row_of(run.trials, candidate='{"shift": -1}')
    assert (np.isnan(failed["loss"]), failed["reason"]) == (True, "ValueError: no negative shifts")
    assert row_of(run.choices, failed=1)["choice"] == '{"shift": 0}'


def test_if_every_candidate_fails_so_does_the_cell(folder):
    keys = {"model.space": {"shift": [-1, -2]}}
    run = evaluate(timed_rows(), [Logged()], "holdout", keys, horizon=0, optimizer="random")
    assert "every candidate failed" in row_of(run.scores, status="failed")["reason"]


@pytest.mark.parametrize(
    ("scheme", "every", "folds"),
    [
        ("rolling", 1, range(6)),
        ("rolling", 4, [0, 4]),
        ("rolling", "once", [0]),
        ("random", "once", range(3)),
    ],
)
def test_when_a_search_runs(scheme, every, folds):
    keys = {"search.every": every, "search.budget": 3}
    keys |= (
        {"validation.last": 6}
        if scheme == "rolling"
        else {"validation.folds": 3, "validation.shuffles": 1}
    )
    assert list(
        evaluate(monthly(), validation=scheme, keys=keys, optimizer="random").choices["fold"]
    ) == list(folds)


@pytest.mark.parametrize("scheme", ["random", "grouped", "random_holdout"])
def test_a_search_owes_nothing_to_its_folds_test_targets(scheme):
    frame = timed_rows().drop(columns="t").assign(g=np.arange(100) // 10)
    keys = {"search.over": "both", "search.budget": 10, "validation.shuffles": 1}

    def first_fold(frame):
        run = evaluate(frame, validation=scheme, keys=keys, optimizer="ga")
        return rows_of(run.trials, fold=0), rows_of(run.predictions, model="ridge", fold=0)

    trials, made = first_fold(frame)
    frame.loc[made["row"], "y"] *= 1000
    again, remade = first_fold(frame)
    assert list(again["loss"]) == list(trials["loss"])
    assert list(remade["predicted"]) == list(made["predicted"])


def test_on_noise_nested_selection_shows_no_skill_and_selection_on_all_rows_does():
    skill = {(): [], ("selection",): []}
    for seed in range(4):
        noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(50, 201))).rename(
            columns={0: "y"}
        )
        for leaks, found in skill.items():
            keys = {"search.over": "features", "search.budget": 1500, "search.folds": 5}
            keys |= {"validation.shuffles": 1, "validation.leaks": list(leaks), "model.alpha": 30}
            row = row_of(
                evaluate(noise, ["ridge"], "random", keys, optimizer="ga").scores, model="ridge"
            )
            assert row["leaky"] == bool(leaks)
            found.append(row["skill"])
    print(skill)
    assert np.mean(skill[()]) < 0
    assert min(skill["selection",]) > 0.1


def test_optimizers_are_ranked_and_tested_against_random_search_over_seeds():
    keys = {"search.over": "features", "search.budget": 25, "search.optimum": True}
    run = evaluate(
        timed_rows(80, 9),
        validation="holdout",
        keys=keys,
        horizon=0,
        optimizer=["random", "ga", "gwo"],
        seed=range(12),
    )
    inner = run.choices.pivot(index="seed", columns="optimizer", values="inner")
    table = run.optimizers.set_index("optimizer").loc[inner.columns]
    np.testing.assert_allclose(table["rank_inner"], inner.rank(axis=1).mean())
    p = [wilcoxon(inner[name], inner["random"]).pvalue for name in ("ga", "gwo")]
    np.testing.assert_allclose(table["p_inner"][:2], multipletests(p, method="holm")[1])
    measures = [inner.min(), inner.max(), inner.mean(), inner.std(ddof=0)]
    np.testing.assert_allclose(
        table[["best_fitness", "worst_fitness", "average_fitness", "sd_fitness"]].T, measures
    )
    np.testing.assert_allclose(table["distance"], inner.mean() - run.choices["optimum"][0])
    assert run.choices["optimum"][0] <= run.trials["loss"].min()
    kept = rows_of(run.choices, optimizer="ga")["choice"].map(json.loads)
    assert table["average_size"]["ga"] == pytest.approx(kept.map(len).mean())
    share = row_of(run.stability, optimizer="ga", name="x5")["share"]
    assert share == pytest.approx(kept.map(lambda names: "x5" in names).mean())


def test_a_search_does_not_depend_on_the_other_optimizers_or_seeds():
    keys = {
        "search.budget": 12,
        "validation.last": 3,
        "model.space": {"min_samples_leaf": [1, 3, 9]},
    }
    keys |= {"model.n_estimators": 3}
    alone = evaluate(monthly(), ["random_forest"], keys=keys, optimizer="gwo", seed=1)
    among = evaluate(
        monthly(), ["random_forest"], keys=keys, optimizer=["grid", "gwo"], seed=[0, 1]
    )
    assert list(alone.trials["loss"]) == list(
        rows_of(among.trials, optimizer="gwo", seed=1)["loss"]
    )


def test_early_stopping_in_a_search_fixes_the_best_round_for_the_outer_fit():
    frame = timed_rows(130)
    keys = HOLDOUT | {
        "model.space": {"max_depth": [2]},
        "model.stop_early": True,
        "model.patience": 3,
    }
    run = evaluate(frame, ["xgboost"], "holdout", keys, horizon=0, optimizer="grid")
    inputs, y = frame.filter(like="x").to_numpy(), frame["y"].to_numpy()
    stopping = XGBRegressor(max_depth=2, early_stopping_rounds=3, n_jobs=1)
    rounds = [
        stopping.fit(inputs[a], y[a], eval_set=[(inputs[b], y[b])], verbose=False).best_iteration
        + 1
        for a, b in INNER
    ]
    assert json.loads(run.choices["choice"][0])["n_estimators"] == np.median(rounds)
    final = XGBRegressor(max_depth=2, n_estimators=int(np.median(rounds)), n_jobs=1).fit(
        inputs[:100], y[:100]
    )
    np.testing.assert_allclose(
        rows_of(run.predictions, model="xgboost")["predicted"], final.predict(inputs[100:])
    )


@pytest.mark.parametrize(("model", "over"), [("ols", "settings"), ("ets", "features")])
def test_a_search_with_nothing_to_search_is_not_applicable(model, over):
    run = evaluate(monthly(), [model], keys={"search.over": over}, optimizer="random")
    assert row_of(run.scores, model=model)["status"] == "not_applicable"


@pytest.mark.parametrize(
    ("space", "near"), [({"alhpa": [1, 2]}, '"alpha"'), ({"alpha": {"low": 1, "hgh": 2}}, '"high"')]
)
def test_a_mistyped_space_gets_near_matches(space, near):
    with pytest.raises(InputError, match=near):
        evaluate(monthly(), keys={"model.space": space}, optimizer="random")


def test_every_tunable_built_in_model_ships_a_space():
    models = models_of(compose(Request(["model=glob(*)"], multirun=True))[0])
    fixed = {model.name for model in models if not model.space}
    assert fixed <= {
        "naive",
        "seasonal_naive",
        "drift",
        "recent_mean",
        "zero",
        "mean",
        "ols",
        "ensemble",
        "chronos",
        "autots",
        "pycaret",
    }
    assert all(Space.of_settings(model.space).dimensions for model in models if model.space)


def test_a_users_optimizer_is_one_yaml_file_and_a_class(folder):
    write("conf/optimizer/corner.yaml", "_target_: corner.Corner\nat: 0.0")
    write(
        "conf/optimizer/corner.py",
        """
        class Corner:
            def __init__(self, space, budget, seed, at):
                self.point = [[at] * space.dimensions]

            def ask(self):
                return self.point

            def tell(self, losses):
                pass
        """,
    )
    run = evaluate(monthly(), validation="holdout", keys={"optimizer.at": 1.0}, optimizer="corner")
    assert json.loads(run.choices["choice"][0]) == pytest.approx({"alpha": 1000})


def test_choices_that_differ_only_by_a_constant_column_tie():
    frame = timed_rows(200, 4).assign(**{f"flat{at}": 0.1 * at for at in range(3)})
    keys = {"search.over": "features", "search.budget": 1500, "model.prepare.scale": "none"}
    optimizers = ["random", "grid"]
    run = evaluate(
        frame, ["ridge"], "holdout", keys, horizon=0, optimizer=optimizers, seed=range(8)
    )
    nudged = np.array([[1.0, 1 + 1e-15], [2.0, 2 - 1e-15], [3.0, 3.1]])
    assert (np.diff(_without_noise(nudged)).ravel() == 0).tolist() == [True, True, False]
    assert list(run.optimizers["rank_inner"]) == list(run.optimizers["rank_outer"]) == [1.5, 1.5]
    assert row_of(run.optimizers, optimizer="grid")["p_inner"] == 1


def test_a_search_on_idle_cores_gives_the_same_trials():
    keys = {"search.budget": 12, "model.space.n_estimators": [5, 10]}
    one, three = (
        evaluate(
            timed_rows(), ["xgboost"], "holdout", keys | {"workers": workers}, optimizer="random"
        )
        for workers in (1, 3)
    )
    pd.testing.assert_frame_equal(one.trials, three.trials, check_exact=True)
