"""Experiments with several stages, and the vehicle study's two."""

import json

import pandas as pd
import pytest
from making import monthly, row_of, rows_of, write

STAGED = """
    dataset: own
    validation: holdout
    search: {budget: 6, select: {model: ridge, budget: 40}}
    stages:
      first: {about: Untuned, model: [svr, ets]}
      second: {model: [svr, ets], optimizer: gwo, search: {over: features}}
      third:
        model: svr
        optimizer: [ga, random]
        seed: range(2)
        search: {over: both, select: {optimizer: gwo}}
"""


@pytest.fixture
def staged(folder):
    monthly().to_csv("own.csv", index=False)
    write("conf/dataset/own.yaml", "path: own.csv\ntarget: y\ntime: t")
    write("conf/experiment/staged.yaml", STAGED)


def test_stages_share_their_baselines_and_each_gets_a_table(cli, folder, staged):
    assert cli("run", "experiment=staged", "out=out").status == 0
    scores = pd.read_csv("out/scores.csv")
    assert len(rows_of(scores, model="naive")) == 2
    assert row_of(scores, model="ets", optimizer="gwo(second)")["status"] == "not_applicable"
    first, second, third = (folder / "out/stages.md").read_text().split("## ")[1:]
    assert f"| svr | {row_of(scores, model='svr', optimizer='none')['rmse']:.3f} |" in first
    assert ("svr + gwo" in second, "svr + ga" in third, "svr + ga" in second) == (True, True, False)
    assert cli("forecast", "out", "--model", "svr").status == 0


def test_selection_can_have_its_own_model_optimizer_and_budget(cli, staged):
    cli("run", "experiment=staged", "search.budget=4", "out=out")
    choices = rows_of(pd.read_csv("out/choices.csv"), seed=0)
    assert choices.groupby("stage")["evaluations"].agg(set).to_dict() == {
        "features": {40},
        "settings": {4},
    }
    alone = ["model=ridge", "optimizer=gwo", "search.over=features", "search.budget=40"]
    cli("run", "dataset=own", "validation=holdout", *alone, "out=alone")
    (expected,) = pd.read_csv("alone/choices.csv")["choice"]
    assert set(rows_of(choices, stage="features")["choice"]) == {expected}

    cli(
        "run",
        "dataset=own",
        "validation=holdout",
        "model=svr",
        f"model.use={expected}",
        "out=fixed",
    )
    selected = row_of(pd.read_csv("out/scores.csv"), model="svr", optimizer="gwo(second)")
    assert row_of(pd.read_csv("fixed/scores.csv"), model="svr")["rmse"] == selected["rmse"]


def test_two_stages_may_not_give_one_label_two_meanings(cli, staged):
    clash = "      again: {model: svr, settings: {model: {svr: {C: 9}}}}"
    write("conf/experiment/staged.yaml", STAGED + clash)
    done = cli("run", "experiment=staged")
    assert (done.status, "Two stages differ" in done.err) == (2, True)


@pytest.mark.parametrize(
    ("experiment", "rows"), [("vehicles_paper", {125}), ("vehicles_honest", {833, 1438, 125})]
)
def test_the_vehicle_experiments_run_every_stage_with_a_quick_model(
    cli, folder, data_folder, experiment, rows
):
    quick = ["model=ridge", "seed=0", "search.budget=3", "search.select.budget=20"]
    assert cli("run", f"experiment={experiment}", *quick, "out=out").status == 0
    scores = pd.read_csv("out/scores.csv")
    assert (set(scores["status"]), set(scores["n"])) == ({"ok"}, rows)
    stages = json.loads((folder / "out/manifest.json").read_text())["config"]["stages"]
    tables = (folder / "out/stages.md").read_text().split("## ")[1:]
    assert len(tables) == len(stages) > 4
    assert all("| RMSE | MAE | R² |" in table or "| Best fitness |" in table for table in tables)
