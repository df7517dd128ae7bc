"""One metric decides a run's ranks, its searches and the leaderboard."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from making import evaluate, monthly, numbered, panel, row_of, rows_of, write
from scipy import stats
from sklearn import metrics

from outsample import InputError
from outsample.board.folder import read_board
from outsample.board.standings import rankings

CODE = """
    from pathlib import Path
    import numpy as np
    from outsample import Metric

    Path("imported").touch()

    class Pinball(Metric):
        def __init__(self, level):
            self.level = level

        def losses(self, rows):
            error = rows["actual"] - rows["predicted"]
            return np.maximum(self.level * error, (self.level - 1) * error)

    class Median(Metric):
        def score(self, rows):
            return np.median(np.abs(rows["actual"] - rows["predicted"]))

    class Logarithmic(Metric):
        def losses(self, rows):
            return np.log(rows["predicted"] / rows["actual"]) ** 2

    class Meddling(Metric):
        def losses(self, rows):
            rows["predicted"][:] = rows["actual"]
            return np.zeros(len(rows["actual"]))

    class Choosy(Metric):
        def score(self, rows):
            is_part_of_a_backtest = rows["fold"].any() and len(rows["actual"]) < 60
            return 1 / (not is_part_of_a_backtest)

    class Plain: ...
"""
SHIFTED = """
    import numpy as np

    class Shifted:
        def __init__(self, shift):
            self.shift = shift

        def fit(self, inputs, target):
            self.mean = target.mean()

        def predict(self, inputs):
            return np.full(len(inputs), self.mean + self.shift)
"""
DATA = ["--data", "noise.csv", "--target", "y", "--time", "t"]


@pytest.fixture
def project(folder, monkeypatch):
    """White noise, a model whose bias is a setting, and some metrics of a user's own."""
    monkeypatch.setenv("OUTSAMPLE_CACHE", str(folder / "cache"))
    numbered(10 + np.random.default_rng(0).normal(size=200)).to_csv("noise.csv", index=False)
    write("conf/metric/mine.py", CODE)
    write("conf/metric/pinball.yaml", "_target_: mine.Pinball\ntitle: Pinball loss\nlevel: 0.9")
    for name in ("Median", "Logarithmic", "Meddling", "Choosy", "Plain"):
        write(f"conf/metric/{name.lower()}.yaml", f"_target_: mine.{name}")
    write("conf/model/shifted.py", SHIFTED)
    settings = "learn: level\nshift: 0.0\nspace: {shift: [0.0, 1.3, 4.0]}"
    write("conf/model/shifted.yaml", f"_target_: shifted.Shifted\n{settings}")


@pytest.fixture
def run(project, cli):
    def call(*words, out="out", status=0):
        done = cli("run", "-m", *DATA, "validation.refit=20", "workers=1", f"out={out}", *words)
        assert done.status == status, done.err
        return done

    return call


def pinball(rows):
    return metrics.mean_pinball_loss(rows["actual"], rows["predicted"], alpha=0.9)


def board_places():
    return [
        {place.entry.label: place for place in ranking.places}
        for ranking in rankings(read_board(Path("leaderboard")))
    ]


def test_a_new_metric_drives_the_ranks_the_tests_and_the_leaderboard(run, cli):
    sweep = ["model=shifted", "model.shift=0.0,1.3", "validation.shuffles=2"]
    run(*sweep, out="usual")
    shown = run(*sweep, "metric=pinball").out
    assert "Pinball loss" in shown
    assert "Pinball loss, rolling" in Path("out/report.html").read_text()

    winners = {}
    for out in ("usual", "out"):
        summary = rows_of(pd.read_csv(f"{out}/summary.csv"), validation="rolling")
        winners[out] = summary.sort_values("rank")["model"].iloc[0]
    assert winners == {"usual": "shifted(shift=0.0)", "out": "shifted(shift=1.3)"}

    predictions = pd.read_parquet("out/predictions.parquet")
    expected = {key: pinball(rows) for key, rows in predictions.groupby(["validation", "model"])}
    best_baseline = min(expected["rolling", name] for name in ("naive", "drift", "recent_mean"))
    contrast, scores = pd.read_csv("out/contrast.csv"), pd.read_csv("out/scores.csv")
    for row in summary.itertuples():
        assert (row.metric, row.score) == ("pinball", pytest.approx(expected["rolling", row.model]))
        assert row.skill == pytest.approx(1 - row.score / best_baseline)
        assert row_of(scores, validation="rolling", model=row.model)["pinball"] == pytest.approx(
            row.score
        )
        optimism = 1 - expected["random", row.model] / row.score
        assert row_of(contrast, model=row.model)["optimism"] == pytest.approx(optimism)

    # One step ahead, the corrected Diebold–Mariano test is the paired t-test.
    rolling = rows_of(predictions, validation="rolling")
    a, b = (rows_of(rolling, model=model)["loss"] for model in ("naive", winners["out"]))
    pair = {"validation": "rolling", "model_a": "naive", "model_b": winners["out"]}
    test = row_of(pd.read_csv("out/tests.csv"), loss="pinball", **pair)
    assert test["p_hln"] == pytest.approx(stats.ttest_rel(a, b).pvalue)

    Path("imported").unlink()
    assert cli("leaderboard", "add", "usual", "out").status == 0
    assert cli("leaderboard", "build").status == 0
    assert not Path("imported").exists()
    assert "rolling, by Pinball loss" in Path("leaderboard/README.md").read_text()
    by_winner = {next(iter(places)): places for places in board_places()}
    assert set(by_winner) == set(winners.values())
    for row in summary.itertuples():
        standing = by_winner[winners["out"]][row.model].standing
        assert (standing.rank, standing.in_mcs) == (row.rank, row.in_mcs)
        figures = [standing.score, standing.skill, standing.p_baselines]
        assert figures == pytest.approx(
            [row.score, row.skill, row.p_baselines], rel=1e-4, abs=1e-7, nan_ok=True
        )

    entry = by_winner[winners["out"]][winners["out"]].name
    assert "mine.Pinball" in cli("verify", entry).err
    for what in (entry, "out"):
        done = cli("verify", what, "--allow", "mine.Pinball", "--allow", "shifted.Shifted")
        assert done.status == 0, done.out + done.err


@pytest.mark.parametrize(
    ("words", "shift"),
    [([], 0), (["metric=pinball"], 1.3), (["metric=pinball", "search.loss=rmse"], 0)],
)
def test_a_search_lowers_the_metric(run, words, shift):
    run("model=shifted", "optimizer=grid", "validation=rolling", *words)
    choices = pd.read_csv("out/choices.csv")["choice"]
    assert {json.loads(choice)["shift"] for choice in choices} == {shift}


def test_a_run_and_the_board_agree_on_a_model_whose_seeds_differ(run, cli):
    """The steady model is ahead of the erratic one by the errors of all seeds together, and behind
    it by the mean of each seed's score."""
    for name, shift in (("steady", 2.6), ("erratic", "${seed}")):
        write(f"conf/model/{name}.yaml", f"_target_: shifted.Shifted\nlearn: level\nshift: {shift}")
    run("model=steady,erratic", "validation=rolling", "seed=0,4")

    errors = rows_of(pd.read_csv("out/scores.csv"), model="erratic")["rmse"]
    mean, pooled = errors.mean(), np.sqrt((errors**2).mean())
    summary = pd.read_csv("out/summary.csv").set_index("model")
    assert mean < summary.loc["steady", "score"] < pooled
    assert summary.loc["erratic", "score"] == pytest.approx(mean)
    assert summary.loc["erratic", "rank"] < summary.loc["steady", "rank"]
    assert cli("leaderboard", "add", "out").status == 0
    (places,) = board_places()
    assert {name: place.standing.rank for name, place in places.items()} == dict(summary["rank"])
    skills = {name: place.standing.skill for name, place in places.items()}
    assert skills == pytest.approx(dict(summary["skill"]), abs=1e-6)


def test_a_metric_without_losses_ranks_but_is_not_tested(run, cli):
    assert "median has no loss per sample" in run("model=shifted", "metric=median").out
    rows = rows_of(
        pd.read_parquet("out/predictions.parquet"), model="shifted", validation="rolling"
    )
    row = row_of(pd.read_csv("out/summary.csv"), model="shifted", validation="rolling")
    expected = metrics.median_absolute_error(rows["actual"], rows["predicted"])
    assert (row["rank"], row["score"]) == (1, pytest.approx(expected))
    assert row[["p_baselines", "mcs_p"]].isna().all()
    assert cli("leaderboard", "add", "out").status == 0
    standing = board_places()[0]["shifted"].standing
    assert (standing.score, standing.in_mcs) == (pytest.approx(expected), None)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_metric_that_is_undefined_for_a_model_fails_that_model_alone(run):
    run("model=shifted", "model.shift=0.0,-20.0", "metric=logarithmic", status=1)
    scores = pd.read_csv("out/scores.csv")
    failed = rows_of(scores, status="failed")
    assert set(failed["model"]) == {"shifted(shift=-20.0)"}
    assert failed["reason"].str.startswith("The metric logarithmic failed").all()


def test_a_metric_cannot_change_the_predictions(run):
    assert "read-only" in run("model=ridge", "metric=meddling", status=1).err


def test_another_metric_or_an_edit_to_it_refits_only_searches(run, cli):
    asked = ["model=ridge", "validation=rolling", "optimizer=none,random", "search.budget=3"]
    assert "Reused" not in run(*asked, "metric=mae", out="first").out
    assert "Reused 12 of 15 fits" in run(*asked, "metric=pinball", out="second").out
    write("conf/metric/mine.py", CODE.replace("return np.maximum", "return 2 * np.maximum"))
    run(*asked, "metric=pinball", out="third")
    assert cli("leaderboard", "add", "second", "third").status == 0
    assert len(board_places()) == 2


@pytest.mark.parametrize(
    "name", ["rmse", "mae", "mase", "rmsse", "wape", "smape", "mape", "scaled_rmse", "scaled_mae"]
)
def test_each_built_in_metric_is_the_score_of_its_name(name):
    result = evaluate(panel(3), validation=["rolling", "random"], keys={"metric": name})
    assert list(result.scores["score"]) == pytest.approx(list(result.scores[name]))
    for _, rows in result.summary.groupby("validation"):
        assert list(rows["rank"]) == list(stats.rankdata(rows["score"].round(12), "min"))


def test_naming_the_default_metric_changes_no_table():
    usual, named = (
        evaluate(monthly(), validation=None, keys=keys) for keys in ({}, {"metric": "rmse"})
    )
    for table in ("summary", "contrast", "tests"):
        pd.testing.assert_frame_equal(getattr(usual, table), getattr(named, table))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"metric": "mape2"}, 'no metric "mape2"'),
        ({"metric": ["mae", "rmse"]}, "cannot be swept"),
        ({"metric": "plain"}, "subclass of outsample.Metric"),
        ({"metric": "pinball", "metric.levle": 0.5}, 'Did you mean "level"'),
    ],
)
def test_a_mistaken_metric_is_refused(project, overrides, message):
    with pytest.raises(InputError, match=message):
        evaluate(monthly(), keys=overrides)


def test_equal_predictions_have_no_optimism_in_mase():
    """The changes grow, so the two schemes' training data give different scales."""
    changes = np.random.default_rng(0).normal(size=200) * np.arange(1, 201)
    keys = {"metric": "mase"}
    result = evaluate(numbered(changes.cumsum()), validation=["holdout", "random"], keys=keys)
    naive = row_of(result.contrast, model="naive")
    assert naive["score_random"] == pytest.approx(naive["score_honest"])
    assert [naive["optimism"], naive["low"], naive["high"]] == pytest.approx([0, 0, 0], abs=1e-12)


def test_mase_on_the_shared_rows_is_the_mean_of_each_series_own_mean():
    frame = panel(series=6, periods=60)
    starts_late = frame["g"].isin(["s0", "s1"]) & (frame.groupby("g").cumcount() < 52)
    schemes, keys = ["holdout", "random_holdout"], {"metric": "mase"}
    result = evaluate(frame[~starts_late], validation=schemes, keys=keys)
    honest, control = (rows_of(result.predictions, model="naive", validation=v) for v in schemes)
    shared = honest[honest["row"].isin(control["row"])]
    scaled_errors = (shared["actual"] - shared["predicted"]).abs() / shared["mase_scale"]
    assert 0 < scaled_errors.isna().sum() < len(shared)
    score = row_of(result.contrast, model="naive")["score_honest"]
    assert score == pytest.approx(scaled_errors.groupby(shared["group"]).mean().mean())


def test_a_metric_that_fails_only_on_the_shared_rows_costs_only_the_optimism(run):
    done = run("model=ridge", "metric=choosy", "validation=rolling,random_holdout")
    assert "There is no optimism for random_holdout against rolling" in done.out
    assert set(pd.read_csv("out/scores.csv")["status"]) == {"ok"}
