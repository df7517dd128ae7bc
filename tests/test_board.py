"""The leaderboard: what ranks together, what is kept, and what is noticed."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from making import monthly, panel, row_of, rows_of, write
from scipy import stats

from outsample.board import fill, scoring
from outsample.board.build import entries_in
from outsample.board.folder import add_entries, read_board
from outsample.board.overall import overall
from outsample.board.standings import rankings
from outsample.config import Catalog, Request, compose
from outsample.metrics import RMSE
from outsample.scoring.losses import Units

ROOT = Path(__file__).parents[1]
BOARD = Path("leaderboard")
SERIES = ["--data", "sales.csv", "--target", "y", "--time", "t"]
PANEL = [*SERIES, "--group", "g"]
MONTHLY_BASELINES = {"naive", "seasonal_naive", "drift", "recent_mean"}


@pytest.fixture
def add(cli):
    """Runs on sales.csv, adds the run, and gives its folder."""
    monthly().to_csv("sales.csv", index=False)

    def call(*words, data=SERIES, status=0):
        out = Path(f"run{len(list(Path().glob('run*')))}")
        done = cli("run", "-m", *data, "model=ridge", "workers=1", f"out={out}", *words)
        assert done.status == status, done.err
        done = cli("leaderboard", "add", out)
        assert done.status == 0, done.err
        return out

    return call


def boards():
    return rankings(read_board(BOARD))


def places(ranking):
    return {place.entry.label: place for place in ranking.places}


def files(folder=BOARD):
    return {path.name: path.read_bytes() for path in (folder / "entries").iterdir()}


def separate_rows():
    random = np.random.default_rng(0)
    x, group = random.normal(size=240), np.arange(240) % 12
    y = x + group / 4 + random.normal(size=240)
    return pd.DataFrame({"t": 2000 + np.arange(240) // 12, "g": group, "x": x, "y": y})


def uneven(series=4, periods=60):
    """A panel with weights `w`. One series starts late, one ends early and one has a gap."""
    frame = panel(series, periods)
    at = frame.groupby("g").cumcount()
    absent = {"s0": at < periods - 16, "s1": at >= periods - 5, "s2": at == periods - 4}
    kept = ~np.any([rows & (frame["g"] == name) for name, rows in absent.items()], axis=0)
    return frame[kept].assign(w=lambda own: own["g"].str[1:].astype(int) + 1.0)


def with_a_late_product(periods=60):
    frame = panel(5, periods)
    at, is_late = frame.groupby("g").cumcount(), frame["g"] == "s1"
    return frame.assign(y=frame["y"].mask(is_late & (at < periods - 8), 1.0 * (at == 2)))


def hourly(days=23):
    hour = np.arange(24 * days)
    noise = np.random.default_rng(0).normal(size=len(hour))
    y = 50 + 9 * np.sin(hour * np.pi / 12) + 6 * (hour // 24 % 7 > 4) + noise
    return pd.DataFrame({"t": pd.date_range("2020-01-01", periods=len(hour), freq="h"), "y": y})


TIME, BOTH = ["--time", "t"], ["--time", "t", "--group", "g"]
WQL, AT_END = ["metric=wql", "quantiles=[0.25,0.75]"], "validation.align=end"
SHAPES = {
    "series": (monthly(120), TIME, ["horizon=2"], "origin"),
    "spaced origins": (monthly(120), TIME, ["horizon=4", "validation.step=3"], "origin"),
    "delayed path": (monthly(120), TIME, ["steps=2", "dataset.delay.y=1"], "origin"),
    "range of steps": (monthly(120), TIME, ["steps=2-4", *WQL], "origin"),
    "a day ahead": (hourly(), TIME, ["steps=3-6", "validation.step=1D"], "origin"),
    "panel": (panel(3, 80), BOTH, ["seed=0,1", "metric=scaled_rmse"], "origin"),
    "uneven panel": (uneven(), BOTH, ["validation.refit=6"], "origin"),
    "weights": (uneven(), BOTH, ["dataset.weight=w", "metric=rmsse", "steps=2"], "origin"),
    "weighted squares": (uneven(), BOTH, ["dataset.weight=w", "metric=scaled_rmse"], "origin"),
    "own ends": (uneven(), BOTH, [AT_END, "validation.last=8"], "origin"),
    "late product": (with_a_late_product(), BOTH, [], "origin"),
    "many series": (uneven(24, 40), BOTH, ["validation.last=6", "dataset.weight=w"], "series"),
    "many quantiles": (panel(24, 40), BOTH, ["validation.last=4", *WQL], "series"),
    "one origin": (uneven(6), BOTH, [AT_END, "dataset.steps=3", "dataset.last=3"], "series"),
    "groups and years": (separate_rows(), BOTH, ["horizon=0"], "origin"),
    "uneven groups": (separate_rows().drop(columns="t")[:100], BOTH[2:], ["metric=mase"], "group"),
    "unordered": (separate_rows()[["x", "y"]], [], [], "row"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_board_agrees_with_the_run_that_it_was_made_from(add, cli, shape):
    frame, flags, words, unit = SHAPES[shape]
    frame.to_csv("own.csv", index=False)
    data = ["--data", "own.csv", "--target", "y", *flags]
    out = add("model=ridge,ols", "validation.shuffles=2", *words, data=data)
    summary, contrast, tests = (
        pd.read_csv(out / f"{name}.csv") for name in ("summary", "contrast", "tests")
    )
    found = {ranking.first.honest.name: ranking for ranking in boards()}
    assert set(found) == (set(summary["validation"]) - {"random"} or {"random"})
    assert boards()[0].first.basis.unit == unit
    for scheme, ranking in found.items():
        assert len(ranking.places) == len(rows_of(summary, validation=scheme))
        test = rows_of(tests, validation=scheme).iloc[0]
        assert (ranking.first.basis.unit, len(ranking.first.tested_losses)) == (test.unit, test.n)
        for model, place in places(ranking).items():
            row = row_of(summary, model=model, validation=scheme)
            assert (place.standing.rank, place.standing.in_mcs) == (row["rank"], row["in_mcs"])
            assert place.standing.score == pytest.approx(row["score"])
            assert place.standing.skill == pytest.approx(row["skill"], abs=1e-6)
            for name in ("p_baselines", "mcs_p"):
                p = getattr(place.standing, name)
                assert p == pytest.approx(row[name], rel=1e-4, nan_ok=True), name
            if scheme != "random":
                pair = row_of(contrast, model=model, honest=scheme)
                assert place.ranks == (pair["rank_honest"], pair["rank_random"])
                low = np.array(place.entry.optimism.low, float)
                assert low == pytest.approx(pair["low"], nan_ok=True)
    own = places(boards()[0])
    for model in own.keys() & {"ridge", "seasonal_naive_168"}:
        done = cli("verify", own[model].name, "workers=1")
        assert (done.status, "differs" in done.out) == (0, False), done.out + done.err
    assert ("seasonal_naive_168" in own) == (shape == "a day ahead")
    assert "New entries: 0" in cli("leaderboard", "rerun", "workers=1").out


def test_a_models_own_choices_share_a_version_and_are_shown_and_counted(add, cli):
    add()
    add("validation.refit=6", "dataset.lags=[1]", "model.use=x", "validation.shuffles=2")
    add("model.alpha=10,100")
    (ranking,) = boards()
    ridges = [place for place in ranking.places if place.entry.family == "ridge"]
    assert [place.variants for place in ridges] == [4] * 4
    assert [place.entry.model for place in ranking.places].count("drift") == 1
    assert cli("leaderboard", "build").status == 0
    assert r"use=x, lags=\[1\], refit=6, random.shuffles=2" in (BOARD / "README.md").read_text()


@pytest.mark.parametrize(
    "change",
    [
        "horizon=2",
        "steps=2",
        "metric=mae",
        "dataset.season=6",
        "validation.gap=1",
        "validation.last=10",
        "validation=sliding",
        "dataset.known=x",
    ],
)
def test_another_task_or_split_is_another_question(add, change):
    add()
    add(change)
    assert [(len(own.places), own.newer) for own in boards()] == [(5, None)] * 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("steps=3", "steps=2-3"),
        ("metric=mase", "metric=rmsse"),
        ("metric=wql quantiles=[0.25,0.75]", "metric=wql quantiles=[0.5]"),
        ("validation.align=calendar", AT_END),
        ("metric=scaled_rmse", "metric=scaled_rmse dataset.weight=w"),
        ("dataset.flat_series=keep", "dataset.flat_series=set_aside"),
        ("validation.refit=auto", "validation.refit=6"),  # MASE divides by the training data.
    ],
)
def test_scores_that_cannot_be_compared_never_rank_together(add, first, second):
    frame = with_a_late_product().assign(w=lambda own: 1.0 + (own["g"] == "s0"))
    frame.to_csv("sales.csv", index=False)
    for words in (first, second):
        add("validation=rolling", "--feature", "x", *words.split(), data=PANEL)
    assert [(len(own.places), own.newer) for own in boards()] == [(5, None)] * 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("metric=auto", "metric=mase"),
        ("steps=3", "dataset.steps=3"),
        ("dataset.align=end", AT_END),
        ("dataset.season=12", "dataset.season=[12,24]"),
        ("quantiles=[]", "quantiles=[0.5]"),
    ],
)
def test_two_ways_to_ask_the_same_rank_together(add, first, second):
    panel(3).to_csv("sales.csv", index=False)
    add("validation=rolling", first, data=PANEL)
    add("validation=rolling", second, "model=ols", data=PANEL)
    (ranking,) = boards()
    assert {"ridge", "ols"} <= set(places(ranking))


def test_a_default_run_joins_the_ranking_of_the_first_release(add, cli):
    released = read_board(ROOT / "leaderboard").results
    (BOARD / "entries").mkdir(parents=True)
    for name, entry in released.items():
        if entry.basis.dataset == "us_macro" and entry.model in ("ridge", "ols", "naive"):
            shutil.copy(ROOT / f"leaderboard/entries/{name}.json", BOARD / "entries")
    assert "New entries: 0" in cli("leaderboard", "rerun").out
    add(data=["dataset=us_macro"])
    (ranking,) = boards()
    assert ranking.version == "4b9e4ff8"
    ranked = sorted((place.entry.label, place.variants) for place in ranking.places)
    assert ranked == sorted((model, 1) for model in (*MONTHLY_BASELINES, "ridge", "ols"))


def test_rerun_carries_a_released_entry_on_many_series_to_the_tests_across_them(cli, data_folder):
    (BOARD / "entries").mkdir(parents=True)
    for name, entry in read_board(ROOT / "leaderboard").results.items():
        if (entry.basis.dataset, entry.model) == ("world_transport", "ridge"):
            path = shutil.copy(ROOT / f"leaderboard/entries/{name}.json", BOARD / "entries")
    assert cli("verify", path).status == 0
    assert cli("leaderboard", "rerun").status == 0
    assert "New entries: 0" in cli("leaderboard", "rerun").out
    new, old = (places(ranking)["ridge"] for ranking in boards())
    assert [(p.entry.basis.unit, len(p.entry.tested_losses)) for p in (new, old)] == [
        ("series", 205),
        ("origin", 15),
    ]
    assert (new.standing.score, new.variants) == (pytest.approx(old.standing.score), 1)


def test_the_released_losses_of_uneven_units_average_to_the_score():
    for entry in read_board(ROOT / "leaderboard").results.values():
        if entry.losses and len(entry.honest.seeds) == 1:
            assert np.mean(entry.tested_losses) == pytest.approx(entry.honest.error**2)


@pytest.mark.parametrize("what", ["training target", "feature", "metric definitions"])
def test_after_a_change_old_entries_stay_visible_but_do_not_rank_with_new_ones(
    add, cli, monkeypatch, what
):
    add("model=ols")
    if what == "metric definitions":
        monkeypatch.setattr(RMSE, "power", 0.4)
    else:
        frame = monthly()
        frame.loc[3, "x" if what == "feature" else "y"] += 0.01
        frame.to_csv("sales.csv", index=False)
    add()
    new, old = boards()
    assert old.newer is new
    assert ({"ols", "ridge"} & set(places(new)), "ridge" in places(old)) == ({"ridge"}, False)
    shown = cli("leaderboard", "show").out
    assert f"Older: sales, horizon 1, rolling, version {old.version}" in shown
    assert f"which has other {what if 'metric' in what else 'data'}." in shown


def test_leaky_and_failed_results_are_shown_and_never_rank(add, cli):
    write("conf/model/broken.yaml", "_target_: broken.Broken")
    write(
        "conf/model/broken.py",
        """
        class Broken:
            def fit(self, x, y):
                raise OSError(f"no weights beside {__file__}")
            def predict(self, x): ...
        """,
    )
    add("model=ridge,broken", status=1)
    add("model=svr", "validation=rolling", "validation.leaks=[no_test_set]")
    (ranking,) = boards()
    assert set(places(ranking)) == {"ridge", *MONTHLY_BASELINES}
    assert not any(place.entry.leaky for place in ranking.places)
    lines = cli("leaderboard", "show").out.splitlines()
    assert any(line.startswith("LEAKY") and "svr" in line for line in lines)
    assert any(line.startswith("FAILED: broken") and "beside broken.py" in line for line in lines)


def test_a_run_with_only_a_random_split_of_a_series_is_refused(add, cli):
    cli("run", *SERIES, "model=ridge", "validation=random", "out=out")
    done = cli("leaderboard", "add", "out")
    assert (done.status, BOARD.exists()) == (2, False)
    assert "nothing in it can rank" in done.err


def test_an_entry_holds_no_path_of_the_machine_and_no_source_data(add, folder):
    frame = panel(3).assign(g=lambda own: "secret " + own["g"])
    frame.to_csv("sales.csv", index=False)
    write("conf/model/mine.yaml", "_target_: sklearn.linear_model.Ridge")
    add("model=mine", "--group", "g")
    text = b"".join(files().values()).decode()
    assert not [word for word in (str(folder), folder.name, "secret") if word in text]
    assert not [value for value in frame["y"] if f"{value:.5f}"[:-1] in text]


def with_errors(error):
    rows = pd.DataFrame({"row": np.arange(len(error)), "actual": error, "predicted": 0.0})
    return rows.assign(time=rows["row"], group="", step=1, scale=1.0, seed=0, series_weight=1.0)


def test_many_origins_are_pooled_without_changing_the_mean_loss():
    error = np.random.default_rng(0).normal(size=9_001)
    units = Units("origin", np.arange(len(error)), 12)
    losses = scoring.unit_losses(with_errors(error), units, dated=True)
    assert len(losses.squared) <= scoring.MOST_UNITS
    assert np.mean(losses.squared) == pytest.approx((error**2).mean())
    assert (losses.periods[:2], losses.overlap) == ([0, 5], 4)


def test_many_series_are_pooled_without_changing_the_standard_error_though_neighbours_are_alike():
    error = np.repeat(np.random.default_rng(0).normal(size=901), 10)[:9_001]
    losses = scoring.unit_losses(with_errors(error), Units("series", np.arange(len(error))))
    assert (len(losses.absolute) <= scoring.MOST_UNITS, losses.overlap) == (True, 0)
    assert np.mean(losses.absolute) == pytest.approx(np.abs(error).mean())
    assert stats.sem(losses.absolute) == pytest.approx(stats.sem(np.abs(error)), rel=0.06)


def test_adding_a_run_again_changes_nothing(add, cli):
    out, before = add(), files()
    assert cli("leaderboard", "add", out, "--author", "Someone else").out.count("Already") == 5
    add("cache=false")
    assert files() == before


def test_two_peoples_boards_merge_by_copying_files(add, cli):
    add()
    BOARD.rename("theirs")
    add("model=ridge,svr")
    shutil.copytree("theirs", BOARD, dirs_exist_ok=True)
    (ranking,) = boards()
    assert [(place.variants) for place in ranking.places] == [1] * 6


@pytest.mark.parametrize("edit", [('"rmse":[', '"rmse":[-'), ('"note": ""', '"note": "x"'), "cut"])
def test_an_edited_entry_is_detected_and_left_out(add, cli, edit):
    add()
    path = BOARD / "entries" / f"{places(boards()[0])['ridge'].name}.json"
    text = path.read_text()
    path.write_text(text[:900] if edit == "cut" else text.replace(*edit))
    for action in (["show"], ["build"], ["build", "--check"], ["rerun"]):
        done = cli("leaderboard", *action)
        assert (done.status, path.name in done.err, "ridge" in done.out) == (1, True, False)
    assert cli("verify", path).status == (2 if edit == "cut" else 1)


def test_line_ends_and_layout_are_no_edit(add):
    add()
    for path in (BOARD / "entries").iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()), indent=4), newline="\r\n")
    assert read_board(BOARD).faults == []


def test_an_entry_from_a_later_release_asks_for_an_upgrade(cli):
    write(BOARD / "entries/0123456789abcdef.json", '{"format": 4, "kind": "new"}')
    done = cli("leaderboard", "show")
    assert (done.status, "later release" in done.err) == (1, True)


def test_a_killed_write_loses_nothing_and_adding_again_completes_it(add, cli):
    add()
    cli("run", "-m", *SERIES, "model=ols,svr", "out=more")
    before = files()
    script = """if True:
        import os
        from outsample.cli import main
        written, sync = [], os.fsync
        os.fsync = lambda file: os._exit(9) if written else written.append(sync(file))
        main(["leaderboard", "add", "more"])"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert before.items() <= files().items()
    assert (read_board(BOARD).faults, len(boards()[0].places)) == ([], 6)
    assert cli("leaderboard", "add", "more").status == 0
    assert len(boards()[0].places) == 7


def test_writers_at_the_same_time_lose_nothing(add):
    (entry,) = (own for own in entries_in(add()) if own.model == "ridge")

    def writer(number):
        for at in range(5):
            add_entries(BOARD, [replace(entry, model=f"{number} {at}", variant=f"{number} {at}")])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(writer, [0, 1, 2, 2]))
    assert (read_board(BOARD).faults, len(boards()[0].places)) == ([], 5 + 15)


def test_a_retracted_entry_stays_visible_and_still_counts_as_a_variant(add, cli):
    add("model.alpha=1,2")
    name, before = places(boards()[0])["ridge(alpha=2)"].name, files()
    assert cli("leaderboard", "retract", name[:8]).status == 2
    assert cli("leaderboard", "retract", name[:8], "--note", "Tuned on the test").status == 0
    assert before.items() < files().items()
    assert "ridge(alpha=2)" not in places(boards()[0])
    assert places(boards()[0])["ridge(alpha=1)"].variants == 2
    assert f"ridge(alpha=2) ({name[:8]}" in cli("leaderboard", "show").out
    assert "Tuned on the test" in cli("leaderboard", "show").out


def test_rerun_carries_entries_to_grown_data_and_scores_the_later_periods(add, cli):
    whole = monthly(96)
    whole[:72].to_csv("sales.csv", index=False)
    add("model=ridge,ols,svr")
    first = places(boards()[0])
    cli("leaderboard", "retract", first["svr"].name, "--note", "Wrong")
    assert "New entries: 0" in cli("leaderboard", "rerun").out
    for length in (84, 96):
        whole[:length].to_csv("sales.csv", index=False)
        if length == 96:  # Adding it anew must not reset the periods that it had not seen.
            out = add()
        assert cli("leaderboard", "rerun", "workers=1").status == 0
    assert "New entries: 0" in cli("leaderboard", "rerun").out

    new = boards()[0]
    assert [own.newer and own.newer.version for own in boards()] == [None, *[new.version] * 2]
    assert {"ridge", "ols", "svr"} & set(places(new)) == {"ridge", "ols"}
    later = pd.read_parquet(out / "predictions.parquet").query(
        "validation == 'rolling' & row >= 72"
    )
    rmse = ((later["actual"] - later["predicted"]) ** 2).groupby(later["model"]).mean() ** 0.5
    ridge = places(new)["ridge"]
    assert (ridge.entry.since.first, ridge.entry.since.n) == (first["ridge"].name, 24)
    assert ridge.entry.since.error == pytest.approx(rmse["ridge"])
    assert ridge.entry.since.skill == pytest.approx(1 - rmse["ridge"] / rmse.drop("ridge").min())
    assert ridge.variants == 1
    assert "On later periods" in (BOARD / "README.md").read_text()

    moved = cli("leaderboard", "diff", boards()[2].version, new.version).out
    assert "not comparable" in moved
    assert "72 rows" in moved


def test_the_score_on_later_periods_is_the_entrys_own_metric_with_its_weights(add, cli):
    whole = panel(3, 60).assign(w=lambda own: own["g"].map({"s0": 1.0, "s1": 3.0, "s2": 0.0}))
    whole[whole["t"] < "2019"].to_csv("sales.csv", index=False)
    add("validation=rolling", "dataset.weight=w", data=PANEL)
    whole.to_csv("sales.csv", index=False)
    assert cli("leaderboard", "rerun", "workers=1").status == 0
    out = add("validation=rolling", "dataset.weight=w", data=PANEL)
    later = pd.read_parquet(out / "predictions.parquet").query("time >= '2019'")
    scaled = (later["actual"] - later["predicted"]).abs() / later["mase_scale"]
    by_series = scaled.groupby([later["model"], later["group"]]).mean().unstack()
    mase = (by_series["s0"] + 3 * by_series["s1"]) / 4
    since = places(boards()[0])["ridge"].entry.since
    assert (since.n, since.error) == (24, pytest.approx(mase["ridge"]))
    assert since.skill == pytest.approx(1 - mase["ridge"] / mase.drop("ridge").min())


def test_rerun_refuses_outside_code_and_gives_edited_code_no_later_score(add, cli):
    write("conf/model/mine.yaml", "_target_: own_ridge.Ridge")
    code = write("conf/model/own_ridge.py", "from sklearn.linear_model import Ridge\n")
    add("model=mine")
    monthly(84).to_csv("sales.csv", index=False)
    done = cli("leaderboard", "rerun")
    assert (done.status, "own_ridge.Ridge" in done.err, len(boards())) == (2, True, 1)
    code.write_text("from sklearn.linear_model import HuberRegressor as Ridge\n")
    assert cli("leaderboard", "rerun", "--allow", "own_ridge.Ridge").status == 0
    mine = places(boards()[0])["mine"]
    assert (mine.entry.since, mine.variants) == (None, 2)


def test_diff_tests_two_entries_and_lists_what_differs(add, cli):
    add("model.alpha=1", "steps=3")
    shutil.copytree(BOARD, "before")
    out = add("model.alpha=1,300", "steps=3")
    own = places(boards()[0])
    done = cli("leaderboard", "diff", own["ridge"].name, own["ridge(alpha=300)"].name)
    test = row_of(
        pd.read_csv(out / "tests.csv"),
        model_a="ridge(alpha=1)",
        model_b="ridge(alpha=300)",
        validation="rolling",
        loss="squared",
    )
    assert f"tested by origin, p: {test['p']:.3f}" in done.out
    assert "config: model.alpha: 1 → 300" in done.out
    done = cli("leaderboard", "diff", "before")
    assert f"Added {own['ridge(alpha=300)'].name[:8]}" in done.out
    assert "Rank before" in done.out


def test_across_datasets_each_counts_once_and_the_interval_is_students(add):
    summaries = []
    for seed in range(4):
        monthly(48, seed).to_csv(f"d{seed}.csv", index=False)
        horizons = "horizon=1,2" if seed == 0 else "horizon=1"
        out = add("validation=rolling", horizons, data=["--data", f"d{seed}.csv", *SERIES[2:]])
        summaries.append(rows_of(pd.read_csv(out / "summary.csv"), model="ridge"))
    (ridge,) = (row for row in overall(boards()) if row.model == "ridge")
    skills = [own["skill"].mean() for own in summaries]
    assert ridge.wins.mean == pytest.approx(
        np.mean([(5 - s["rank"].mean()) / 4 for s in summaries])
    )
    assert ridge.skill.mean == pytest.approx(np.mean(skills))
    low, high = stats.ttest_1samp(skills, 0).confidence_interval()
    assert ridge.skill.high - ridge.skill.low == pytest.approx(high - low, rel=0.05)


def test_build_check_fails_until_the_pages_are_rebuilt(add, cli):
    for model in ("ridge", "ols"):
        add(f"model={model}")
        assert cli("leaderboard", "build", "--check").status == 1
        assert cli("leaderboard", "build").status == 0
        assert cli("leaderboard", "build", "--check").status == 0


def test_build_keeps_a_readme_that_it_did_not_write(cli):
    readme = write("README.md", "# Our project")
    assert cli("leaderboard", "build", "--board", ".").status == 2
    assert readme.read_text() == "# Our project"


def test_fill_follows_the_plan_resumes_and_says_what_is_left_out(cli, monkeypatch):
    write(
        BOARD / "plan.yaml",
        """
        models: [ridge, ols, svr, prophet]
        datasets:
          us_macro:
            caution: The figures were revised.
            overrides: validation.last=12
            choices: [{models: ols, overrides: validation.refit=6}]
            left_out: [{models: svr, why: It is too slow here.}]
        """,
    )
    assert cli("leaderboard", "fill", "--model", "ridge").status == 0
    before = files()
    monkeypatch.setattr(fill, "find_spec", lambda name: None)
    done = cli("leaderboard", "fill")
    assert (done.status, "New entries: 1." in done.out) == (1, True)
    assert "prophet is not installed" in done.err
    assert before.items() < files().items()
    own = places(boards()[0])
    assert (own["ridge"].entry.honest.fits, own["ols"].entry.honest.fits) == (12, 2)
    readme = (BOARD / "README.md").read_text()
    assert "Left out: svr. It is too slow here." in readme
    assert readme.count("The figures were revised.") == 2


def test_fill_runs_only_the_baselines_that_suit_each_dataset(cli):
    zeros = np.random.default_rng(0).poisson(0.5, 72)
    tables = {"sparse": monthly().assign(y=zeros), "hours": hourly(), "rows": separate_rows()}
    for name, frame in tables.items():
        frame.to_csv(f"{name}.csv", index=False)
        time = "" if name == "rows" else "time: t"
        write(f"conf/dataset/{name}.yaml", f"path: {name}.csv\ntarget: y\n{time}")
    write(BOARD / "plan.yaml", "models: [mean]\ndatasets: {sparse: {}, hours: {}, rows: {}}")
    done = cli("leaderboard", "fill")
    assert done.status == 0, done.err
    assert {r.first.basis.dataset: {e.model for e in r.entries.values()} for r in boards()} == {
        "sparse": {*MONTHLY_BASELINES, "zero"},
        "hours": {*MONTHLY_BASELINES, "seasonal_naive_168"},
        "rows": {"mean"},
    }


def test_a_claim_appears_with_its_verdict_and_does_not_rank(cli):
    claim = "source: A made-up study\ntables: {T: {rows: {A: {rmse: 1.000, mae: 2.000}}}}"
    write("conf/claim/wrong.yaml", claim)
    write(BOARD / "plan.yaml", "claims: wrong")
    assert cli("leaderboard", "fill").status == 0
    cli("audit", "wrong", "out=audit")
    assert cli("leaderboard", "add", "audit", "--board", "other").status == 0
    assert "not reproduced" in cli("leaderboard", "show", "--board", "other").out
    readme = (BOARD / "README.md").read_text()
    assert "| A made-up study | T: A, RMSE 1.000 | **not reproduced** |" in readme
    assert boards() == []


@pytest.mark.parametrize(
    "words",
    ["show", "add", "add nowhere", "build --note x", "diff a b", "fill", "rerun model=svr", "shw"],
)
def test_bad_usage_gets_a_message(cli, words):
    done = cli("leaderboard", *words.split())
    assert (done.status, done.err.startswith("Error: ")) == (2, True)


def test_the_repositorys_pages_are_up_to_date(cli):
    done = cli("leaderboard", "build", "--check", "--board", ROOT / "leaderboard")
    assert done.status == 0, done.out + done.err


def test_the_repositorys_plan_covers_every_dataset_but_the_competitions_and_composes(folder):
    plan, catalog = fill.read_plan(ROOT / "leaderboard"), Catalog.here()
    competitions = ("m1_", "m3_", "tourism_")
    datasets = [name for name in catalog.names("dataset") if not name.startswith(competitions)]
    assert (sorted(plan.datasets), plan.models) == (datasets, None)
    assert sorted(plan.claims) == catalog.names("claim")
    for model, *overrides in {(s.model, *s.overrides) for s in fill.steps(plan, [], []) if s.model}:
        compose(Request([f"model={model}", *overrides], multirun=True))
