"""The command line, from an empty folder."""

import csv
import json
import subprocess
import sys

import pandas as pd
import pytest
import yaml
from making import monthly, panel, row_of, write

CELL = ["dataset", "model", "validation", "optimizer", "horizon", "seed"]
QUICK = ["dataset=us_macro", "model=ridge", "validation.last=20", "workers=1"]
OWN = ["--data", "own.csv", "--target", "y", "--time", "t", "workers=1"]


def test_the_default_run_asks_answers_and_writes_its_files(cli, folder):
    done = cli("run")
    assert done.status == 0
    assert done.out.startswith(
        "How well is co2 in mauna_loa forecast 12 months ahead, on 120 forecasts"
    )
    assert "A random split makes the error of xgboost look" in done.out
    (out,) = (folder / "outputs").iterdir()
    further = {
        "predictions.parquet": "fold group origin time row actual predicted scale rmsse_scale loss",
        "scores.csv": "status reason leaky n rmse mae mse r2 mase skill seconds",
        "contrast.csv": "honest n rmse_honest rmse_random optimism low high",
        "tests.csv": "model_a model_b loss statistic p p_holm t p_hln unit",
    }
    for name, columns in further.items():
        table = (pd.read_csv if name.endswith("csv") else pd.read_parquet)(out / name)
        leading = [column for column in CELL if column in table]
        assert list(table.columns[: len(leading)]) == leading
        assert set(columns.split()) <= set(table.columns)
    manifest = json.loads((out / "manifest.json").read_text())
    assert (manifest["format"], manifest["seeds"]) == (3, [0])
    assert len(manifest["data"][0]["sha256"]) == 64
    assert manifest["packages"]["pandas"] == pd.__version__


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("rn", '"run"'),
        ("run --taget y", '"--target"'),
        ("run --horizon 2", "horizon=2"),
        ("run --cfg jobs", '"job"'),
        ("list models", '"model"'),
        ("run model=rigde", '"ridge"'),
        ("run dataset=mauna", '"mauna_loa"'),
        ("run validation=roling", '"rolling"'),
        ("run optimizer=nome", '"none"'),
        ("run experiment=china", '"china_paper"'),
        ("run modle=ridge", '"model"'),
        ("run horizn=2", '"horizon"'),
        ("run learn=level", '"dataset.learn"'),
        ("run modl.alpha=2", "model."),
        ("run model=ridge model.alpah=2", '"alpha"'),
        ("run model=ridge +model.alpah=2", '"alpha"'),
        ("run model=xgboost +model.gama=2", '"gamma"'),
        ("run model=lstm +model.hiden=2", '"hidden"'),
        ("run validation.refti=2", '"refit"'),
        ("run search.budgte=2", '"search.budget"'),
        ("run +dataset.lern=level", '"learn"'),
        ("run dataset.columns.co2.mn=1", '"min"'),
        ("run dataset.learn=levle", '"level"'),
        ("run model.prepare.impute=meen", '"mean"'),
        ("run model=svr model.kernel=rfb", '"rbf"'),
        ("run model=ets model.trend=dampd", '"damped"'),
        ("run validation.leaks=[future_target]", '"future_targets"'),
        ("run validation.folds=lo", '"loo"'),
        ("run dataset.target=c02", '"co2"'),
        ("run dataset.calendar=[mnth]", '"month"'),
        ("run model=ridge model.alpha=big", "number"),
        ("run horizon=-1", "horizon cannot be -1"),
        ("run horizon=soon", "integer"),
        ("run seed=1.5", "seed cannot be 1.5"),
        ("run validation.refit=0", "validation.refit cannot be 0"),
        ("run validation.start=never", "never"),
        ("run validation.start=2050", "ends in 2001-12"),
        ("run optimizer=ga search.over=both search.budget=1", "2 or more"),
        ("run interval=90", "less than 1"),
        ("run horizon=2 steps=3", "not both"),
        ("run horizon=600", "lower the horizon"),
        ("run model=ridge,svr", "Add -m"),
        ("run -m model=glob(zz*)", "sweeps over nothing"),
        ("run -m seed=range(0)", "sweeps over nothing"),
        ("run -m seed=range(1000000000)", "limit"),
        ("run -m out=a,b", "cannot be swept"),
        ("run model=[]", "nothing to run"),
        ("run ridge", "key=value"),
        ("run model=(", "Cannot read"),
        ("run model=ridge model.alpha=${nothing}", "nothing"),
        ("run --config-dir nowhere", "nowhere"),
        ("run --data nothing.csv --target y", "nothing.csv"),
        ("forecast nowhere", "manifest.json"),
        ("check", "model=ridge"),
    ],
)
def test_a_mistake_exits_2_with_the_near_matches(cli, folder, arguments, expected):
    done = cli(*arguments.split())
    assert (done.status, done.out) == (2, "")
    assert expected in done.err
    assert "Traceback" not in done.err
    assert not list(folder.iterdir())


def test_a_failing_cell_is_a_row_with_its_reason_and_the_rest_finish(cli):
    done = cli("run", "-m", *QUICK, "model.alpha=-1,1", "out=out")
    assert done.status == 1
    scores = pd.read_csv("out/scores.csv")
    failed = scores[scores["status"] == "failed"]
    assert set(failed["model"]) == {"ridge(alpha=-1)"}
    assert failed["reason"].str.contains("alpha must be zero or more").all()
    assert len(scores.query("status == 'ok'")) == 10
    assert "FAILED" in done.out
    assert "alpha must be zero or more" in done.err


def test_a_combination_without_meaning_is_not_a_failure(cli):
    done = cli("run", "-m", *QUICK, "model=ets", "validation=holdout,random,grouped", "out=out")
    assert done.status == 0
    scores = pd.read_csv("out/scores.csv").query("model == 'ets'")
    assert list(scores["status"]) == ["ok", "not_applicable", "not_applicable"]
    assert scores["reason"][1:].notna().all()


def test_a_sweep_uses_hydras_grammar_and_sets_a_key_where_it_applies(cli):
    sweep = ["model=glob(*,exclude=[*e*,*a*,*o*t,*m,tft,chronos])", "model.C=1,2", "seed=range(2)"]
    assert (
        cli("run", "-m", *QUICK, *sweep, "horizon=1,2", "validation.refit=5", "out=out").status == 0
    )
    scores = pd.read_csv("out/scores.csv")
    assert set(scores["model"]) == {
        "naive",
        "seasonal_naive",
        "drift",
        "recent_mean",
        "ols",
        "svr(C=1)",
        "svr(C=2)",
    }
    assert len(scores) == 7 * 2 * 2 * 2
    assert set(scores.query("validation == 'rolling'")["fits"]) == {4}


def test_a_cell_does_not_depend_on_the_rest_of_the_sweep(cli):
    forest = ["model.n_estimators=3", "cache=false", "validation.refit=10"]
    cli("run", *QUICK, *forest, "model=random_forest", "seed=1", "out=alone")
    cli(
        "run",
        "-m",
        *QUICK,
        *forest,
        "model=svr,random_forest",
        "seed=2,1",
        "horizon=2,1",
        "out=among",
    )
    alone, among = (
        pd.read_parquet(f"{name}/predictions.parquet").query("model == 'random_forest'")
        for name in ("alone", "among")
    )
    assert list(alone["predicted"]) == list(among.query("seed == 1 and horizon == 1")["predicted"])
    assert list(alone["predicted"]) != list(among.query("seed == 2 and horizon == 1")["predicted"])


def test_cfg_prints_the_config_without_reading_any_data(cli, folder, monkeypatch):
    monkeypatch.delenv("OUTSAMPLE_DATA", raising=False)
    done = cli("run", "experiment=china_paper", "model=svr", "model.C=3", "--cfg", "job")
    config = yaml.safe_load(done.out)
    assert (config["model"]["C"], config["model"]["gamma"], config["horizon"]) == (3, 1.0, [1, 2])
    assert not list(folder.iterdir())


def test_list_shows_users_options_beside_the_built_in_ones(cli):
    write("elsewhere/model/mine.yaml", "about: A lasso\n_target_: sklearn.linear_model.Lasso")
    out = cli("list", "--config-dir", "elsewhere").out
    assert all(word in out for word in ("mauna_loa", "ridge", "rolling", "gwo", "china_paper"))
    assert "A lasso (yours)" in out


def test_another_studys_results_are_never_silently_replaced(cli, folder):
    assert cli("run", *QUICK, "out=out").status == 0
    assert cli("run", *QUICK, "out=out").status == 0
    before = (folder / "out/scores.csv").read_bytes()
    done = cli("run", *QUICK, "model.alpha=5", "out=out")
    assert (done.status, (folder / "out/scores.csv").read_bytes()) == (2, before)
    assert cli("run", *QUICK, "model.alpha=5", "out=out", "overwrite=true").status == 0
    assert (folder / "out/scores.csv").read_bytes() != before

    write("mine/scores.csv", "a user's own file")
    assert cli("run", *QUICK, "out=mine").status == 2
    assert cli("run", *QUICK, "out=mine/scores.csv").status == 2


def test_datasets_with_years_and_dates_share_one_file(cli):
    pd.DataFrame({"year": range(1950, 2020), "y": monthly(70)["y"]}).to_csv("own.csv", index=False)
    write("conf/dataset/own.yaml", "path: own.csv\ntarget: y\ntime: year")
    assert cli("run", "-m", *QUICK, "dataset=own,us_macro", "out=out").status == 0
    assert {"2019", "2009-07-01"} <= set(pd.read_parquet("out/predictions.parquet")["time"])


def test_a_contract_names_file_column_and_rows_for_all_violations_at_once(cli):
    frame = monthly(30).assign(n=1.0, kind="a").drop(index=20)
    frame.loc[[3, 5], "y"], frame.loc[7, ["x", "n", "kind"]] = -1, [None, 1.5, "z"]
    frame.loc[11, "t"] = frame.loc[10, "t"]
    frame.to_csv("own.csv", index=False)
    write(
        "conf/dataset/own.yaml",
        """
        path: own.csv
        target: y
        time: t
        gaps: false
        columns:
          y: {min: 0}
          x: {nullable: false}
          n: {type: integer}
          kind: {choices: [a, b]}
        """,
    )
    done = cli("run", "dataset=own")
    assert done.status == 2
    for part in [
        "own.csv breaks its contract in 6 ways",
        '"y" must be at least 0, but has -1.0 in rows 5 and 7',
        '"x" is empty in row 9',
        '"n" must hold whole numbers, but has 1.5 in row 9',
        '"kind" must be one of a and b, but has z in row 9',
        '"t" repeats 1 period: 2015-11 (rows 12 and 13)',
        '"t" skips a period before 2016-01 and 2016-10 (rows 14 and 22)',
    ]:
        assert part in done.err


def test_a_stray_word_is_an_error_only_in_a_column_that_is_used(cli):
    frame = monthly().astype({"x": object})
    frame.loc[10, "x"] = "pending"
    frame.to_csv("own.csv", index=False)
    done = cli("run", *OWN, "model=ridge")
    assert (done.status, "pending" in done.err, "12" in done.err) == (2, True, True)
    assert cli("run", *OWN, "model=ridge", "--drop", "x").status == 0


def test_a_missing_value_code_stops_the_run_until_it_is_settled(cli):
    frame = monthly()
    frame.loc[[5, 30, 31], "x"] = -999
    frame.assign(often_zero=frame["y"].where(frame.index % 3 == 0, 0)).to_csv(
        "own.csv", index=False
    )
    done = cli("run", *OWN, "model=ridge")
    assert (done.status, "rows 7, 32 and 33" in done.err, "often_zero" in done.err) == (
        2,
        True,
        False,
    )
    assert cli("run", *OWN, "model=ridge", "dataset.accept=[-999]", "out=real").status == 0
    assert cli("run", *OWN, "model=ridge", "dataset.read.missing=[-999]", "out=coded").status == 0
    pd.read_csv("own.csv").replace(-999, None).to_csv("own.csv", index=False)
    cli("run", *OWN, "model=ridge", "out=blank")
    real, coded, blank = (
        pd.read_csv(f"{name}/scores.csv")["rmse"] for name in ("real", "coded", "blank")
    )
    assert list(coded) == pytest.approx(list(blank))
    assert list(coded) != pytest.approx(list(real))


def test_an_ambiguous_date_asks_for_its_format(cli):
    days = pd.date_range("2020-03-01", periods=12).strftime("%d/%m/%Y")
    pd.DataFrame({"t": days, "y": monthly(12)["y"]}).to_csv("own.csv", index=False)
    done = cli("run", *OWN, "model=ridge")
    assert (done.status, "dataset.date_format" in done.err) == (2, True)
    assert "1 day ahead" in cli("run", *OWN, "model=ridge", "dataset.date_format='%d/%m/%Y'").out


@pytest.mark.parametrize("name", ["CO2 (g/km)", "温度", "2020", "${x}", "a.b", "[bold]"])
@pytest.mark.parametrize("column", ["y", "t", "g"])
def test_any_column_name_can_be_the_target_time_or_group(cli, column, name):
    names = {"y": "y", "t": "t", "g": "g"} | {column: name}
    panel(2, 24).rename(columns=names).to_csv("own.csv", index=False)
    flags = ["--target", names["y"], "--time", names["t"], "--group", names["g"]]
    done = cli("run", "--data", "own.csv", *flags, "model=naive", "validation=holdout", "workers=1")
    assert done.status == 0
    assert f"How well is {names['y']} in own forecast 1 month ahead across 2 series" in done.out


def test_hostile_names_stay_text_in_every_csv(cli, folder):
    names = {"s0": "=1+1", "s1": "<script>", "s2": "@cmd", "s3": "-5", "s4": "NA"}
    panel(5, 30).replace({"g": names}).to_csv("=own.csv", index=False)
    assert (
        cli("run", *OWN, "--data", "=own.csv", "--group", "g", "model=ridge", "out=out").status == 0
    )
    assert cli("forecast", "out").status == 0
    for path in folder.glob("out/*.csv"):
        cells = {cell for row in csv.reader(path.read_text().splitlines()) for cell in row}
        assert not {cell for cell in cells if cell.startswith(("=", "@", "+"))}
        if path.stem in ("series", "forecast"):
            assert {"'=1+1", "<script>", "'@cmd", "-5", "NA"} <= cells
    assert set(pd.read_parquet("out/predictions.parquet")["group"]) == set(names.values())


def test_a_dataset_can_filter_rows_and_keep_complete_series(cli):
    frame = panel(4)
    frame.loc[60, "x"] = None
    frame.to_csv("own.csv", index=False)
    keys = ["dataset.filter={g:{not:[s3]},t:{max:2017}}", "dataset.complete=true", "model=ridge"]
    done = cli("run", *OWN, "--group", "g", *keys, "out=out")
    made = pd.read_parquet("out/predictions.parquet")
    assert (set(made["group"]), made["time"].max()) == ({"s0", "s2"}, pd.Timestamp("2017-12-01"))
    assert list(made["actual"]) == pytest.approx(list(frame["y"][made["row"]]))
    assert "Left out 1 incomplete series" in done.out
    assert '"s1"' in cli("run", *OWN, "--group", "g", "dataset.filter.g=S1").err


def test_without_time_or_groups_only_the_random_split_runs(cli):
    monthly().drop(columns="t").to_csv("own.csv", index=False)
    assert cli("run", "--data", "own.csv", "--target", "y", "model=ridge", "out=out").status == 0
    scores = pd.read_csv("out/scores.csv")
    assert row_of(scores, model="mean")[["validation", "horizon", "n"]].tolist() == [
        "random",
        0,
        72,
    ]
    assert pd.read_csv("out/contrast.csv").empty


def test_a_typo_that_implies_an_absurd_calendar_is_refused_under_a_memory_cap(folder):
    times = pd.date_range("2020-01-01", periods=500, freq="min").astype(str).tolist()
    pd.DataFrame({"t": [*times, "9020-01-01 08:20:00"], "y": range(501)}).to_csv(
        "own.csv", index=False
    )
    done = capped("run", *OWN, "model=ridge")
    assert (done.returncode, "9020" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


@pytest.mark.parametrize(
    "keys", [["steps=20000"], ["dataset.lags=50000"], ["validation=random", "validation.folds=loo"]]
)
def test_a_task_past_a_size_limit_is_refused_under_a_memory_cap(folder, keys):
    pd.DataFrame({"t": range(80_000), "y": range(80_000)}).to_parquet("own.parquet")
    done = capped("run", *OWN, "--data", "own.parquet", "model=ridge", *keys)
    assert (done.returncode, "limit" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def capped(*arguments):
    resource = pytest.importorskip("resource")
    return subprocess.run(
        [sys.executable, "-m", "outsample", *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30)),
    )


def test_help_and_cheap_models_import_no_heavy_library(folder):
    script = (
        "import sys, outsample.cli as cli; cli.parse(['run']); assert 'pandas' not in sys.modules;"
        f"cli.main(['run', *{QUICK}]); assert not {{'torch', 'xgboost', 'shap'}} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_results_are_written_even_if_the_reader_of_the_output_leaves(folder):
    command = [sys.executable, "-m", "outsample", "run", *QUICK, "out=out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert len(pd.read_csv("out/scores.csv")) == 10


def test_a_sweep_too_large_for_one_batch_or_for_all_pairs_gives_the_same_numbers(cli, monkeypatch):
    sweep = ["run", "-m", *QUICK, "model.alpha=1,10,100,1000"]
    cli(*sweep, "out=whole")
    monkeypatch.setattr("outsample.scoring.tables.BATCH_ROWS", 1)
    monkeypatch.setattr("outsample.scoring.standings.MOST_PAIRED", 3)
    cli(*sweep, "out=pieces")
    for name, read in (("predictions.parquet", pd.read_parquet), ("contrast.csv", pd.read_csv)):
        pd.testing.assert_frame_equal(read(f"whole/{name}"), read(f"pieces/{name}"))
    whole, pieces = (
        {
            frozenset([row.model_a, row.model_b]): row.p
            for row in pd.read_csv(f"{out}/tests.csv").itertuples()
            if (row.validation, row.loss) == ("rolling", "squared")
        }
        for out in ("whole", "pieces")
    )
    assert pieces.items() < whole.items()
    assert {pair for pair in whole if "drift" in pair} <= pieces.keys()
