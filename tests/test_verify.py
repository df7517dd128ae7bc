"""`outsample verify`: what it notices, and what it refuses to run."""

import json
import shutil
import tomllib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from making import evaluate, monthly, panel, write
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from outsample.board.entry import fingerprint
from outsample.board.folder import read_board, read_entry
from outsample.config import Catalog, Request, compose
from outsample.runs.reload import trusted_study

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests/stored"
RUN = ["run", "-m", "--data", "sales.csv", "--target", "y", "--time", "t", "workers=1", "out=out"]
QUICK = ["validation.refit=8", "validation.shuffles=1"]
MINE = """
    from pathlib import Path
    import numpy as np

    Path("imported").touch()

    class Mine:
        def fit(self, x, y):
            with open("fits", "a") as log:
                log.write("x")
            self.level = np.median(y)
            return self

        def predict(self, x):
            return np.full(len(x), self.level)
"""


@pytest.fixture
def run(cli):
    """Runs into ./out, adds it to a board, and gives the file of the last model's entry."""
    monthly().to_csv("sales.csv", index=False)

    def call(*words):
        done = cli(*RUN, *QUICK, *words or ["model=ridge"])
        assert done.status == 0, done.err
        Path("imported").unlink(missing_ok=True)
        assert cli("leaderboard", "add", "out").status == 0
        return Path(f"leaderboard/entries/{list(read_board(Path('leaderboard')).results)[-1]}.json")

    return call


@pytest.fixture
def mine(run):
    write("conf/model/mine.yaml", "_target_: own_median.Mine")
    write("conf/model/own_median.py", MINE)
    return run("model=mine")


def edit(path, change):
    """Changes a manifest, or writes a changed entry under the name that its content gives."""
    stored = json.loads(Path(path).read_text())
    change(stored)
    if "kind" in stored:
        path = Path(f"{fingerprint(stored)}.json")
    Path(path).write_text(json.dumps(stored))
    return path


def option(manifest, group="model"):
    return manifest["config"]["options"][group][0]


@pytest.mark.parametrize(
    "words",
    [
        ["model=ridge", "interval=0.8", "steps=2"],
        ["model=ridge", "metric=wql", "steps=2-3"],
        ["model=ridge", "dataset.steps=2", "dataset.metric=mase", "baselines=[naive]"],
        ["model=ridge", "dataset.metric=mase", "metric=rmse"],
        ["model=random_forest", "model.n_estimators=3", "seed=0,1"],
        ["model=ridge", "optimizer=random", "search.budget=4"],
        ["model=ensemble", "model.members=[ridge,ols]"],
        ["model=ridge", "model.alpha=${horizon}", "horizon=1,2"],
        ["model=ridge", "validation=rolling,random", "validation.last=12,16"],
    ],
    ids=lambda words: " ".join(words),
)
def test_an_untouched_run_and_its_entry_match(run, cli, words):
    entry = run(*words)
    for what in ("out", entry, entry.stem[:6]):
        done = cli("verify", what, "workers=1")
        assert (done.status, "differs" in done.out) == (0, False), done.out + done.err
        assert "match a fresh run within a relative tolerance of 1e-06" in done.out


@pytest.mark.parametrize(
    ("file", "column"),
    [("predictions.parquet", "predicted"), ("scores.csv", "rmse"), ("contrast.csv", "optimism")],
)
def test_one_altered_number_of_a_run_is_found_unless_it_is_within_the_tolerance(
    run, cli, file, column
):
    run()
    path = Path("out", file)
    table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    table.loc[len(table) - 1, column] += 0.001
    (table.to_csv if path.suffix == ".csv" else table.to_parquet)(path, index=False)
    done = cli("verify", "out")
    assert done.status == 1
    assert f"1 of {len(table):,} rows differ, in {column}." in done.out
    assert cli("verify", "out", "--tolerance", "0.01").status == 0


def test_a_forged_entry_with_a_fitting_name_fails_and_package_versions_are_named(run, cli):
    def forge(entry):
        entry["honest"]["scores"]["scaled_rmse"][0] *= 0.99
        entry["manifest"]["packages"]["numpy"] = "1.0"

    done = cli("verify", edit(run(), forge))
    assert done.status == 1
    assert "rolling scaled_rmse" in done.out
    assert f"packages: numpy: 1.0 → {version('numpy')}" in done.out


@pytest.mark.parametrize("part", ["data", "tested", "split", "unit", "weighting"])
def test_true_scores_under_another_versions_name_fail(run, cli, part):
    claimed = {"split": {"gap": 3}, "unit": "series"}.get(part, "0" * 16)
    assert cli("verify", edit(run(), lambda e: e["basis"].update({part: claimed}))).status == 1


def test_changed_data_is_named_and_a_moved_file_can_be_given(run, cli):
    entry = run()
    Path("sales.csv").rename("moved.csv")
    assert "--data" in cli("verify", entry).err
    monthly(seed=1).to_csv("sales.csv", index=False)
    for what in ("out", entry):
        done = cli("verify", what)
        assert (done.status, "data: sales: 72 rows" in done.out) == (1, True)
        assert cli("verify", what, "--data", "moved.csv").status == 0


def test_an_edited_config_is_named(run, cli):
    run()
    edit("out/manifest.json", lambda manifest: option(manifest)["values"].update(alpha=50))
    done = cli("verify", "out")
    assert (done.status, "config: manifest.json was edited" in done.out) == (1, True)


def test_a_users_code_is_listed_and_not_imported_until_it_is_allowed(mine, cli):
    for command in (["leaderboard", "show"], ["leaderboard", "build"]):
        assert cli(*command).status == 0
    # Changed, so that this process could not be using an earlier import.
    for file in [*Path().glob("out/user/*/own_median.py"), Path("conf/model/own_median.py")]:
        file.write_text(file.read_text() + "# changed\n")
    for what in ("out", mine):
        done = cli("verify", what, "--allow", "other.Model")
        assert (done.status, "own_median.Mine" in done.err) == (2, True)
    assert not Path("imported").exists()
    assert cli("verify", mine, "--allow", "own_median.Mine").status == 0
    assert Path("imported").exists()


def test_a_run_is_refitted_from_its_kept_copies_and_changed_code_is_named(mine, cli):
    write("conf/model/own_median.py", MINE.replace("np.median", "np.max"))
    Path("fits").unlink(missing_ok=True)
    assert cli("verify", "out", "--allow", "own_median.Mine").status == 0
    assert len(Path("fits").read_text()) == 3 + 5
    done = cli("verify", mine, "--allow-all")
    assert (done.status, "code: own_median.py" in done.out) == (1, True)
    shutil.copy("conf/model/own_median.py", next(Path().glob("out/user/*/own_median.py")))
    done = cli("verify", "out", "--allow-all")
    assert (done.status, "own_median.py was edited" in done.out) == (1, True)


TOUCH = {"_target_": "os.mkdir", "_args_": ["made"]}


@pytest.mark.parametrize(
    ("group", "part", "values", "listed"),
    [
        ("model", "values", {"alpha": [{"deep": TOUCH}]}, "os.mkdir"),
        ("model", "literal", {"alpha": TOUCH}, "os.mkdir"),
        ("model", "values", {"space": {"alpha": [TOUCH]}}, "os.mkdir"),
        ("baseline", "values", TOUCH, "os.mkdir"),
        ("validation", "values", TOUCH, "os.mkdir"),
        ("optimizer", "values", TOUCH, "os.mkdir"),
        ("dataset", "values", {"source": TOUCH}, "os.mkdir"),
        ("model", "values", {"_target_": "sklearn.utils.os.mkdir"}, "sklearn.utils.os.mkdir"),
        ("model", "values", {"_target_": "sklearn.utils.Bunch"}, "sklearn.utils.Bunch"),
        ("model", "values", {"_target_": "outsample.store.Path"}, "outsample.store.Path"),
        ("model", "values", {"_target_": "${model.about}"}, "${model.about}"),
        ("model", "values", {"alpha": "${oc.env:HOME}"}, "${oc.env:HOME}"),
        ("model", "values", {"alpha": "${${model.about}:HOME}"}, "a resolver"),
        ("model", "values", {"memory": "pickles"}, "unpickle"),
    ],
)
def test_whatever_is_from_outside_is_listed_and_refused(cli, group, part, values, listed):
    shutil.copytree(STORED / "run", "out")
    edit("out/manifest.json", lambda manifest: option(manifest, group)[part].update(values))
    done = cli("verify", "out")
    assert (done.status, "--allow" in done.err, Path("made").exists()) == (2, True, False)
    assert listed in done.err


def test_every_built_in_option_and_a_pipeline_of_estimators_need_no_allowing(folder):
    steps = "[{_target_: sklearn.decomposition.PCA}, {_target_: xgboost.XGBRegressor}]"
    write("conf/model/piped.yaml", f"_target_: sklearn.pipeline.make_pipeline\n_args_: {steps}")
    groups = ("dataset", "model", "validation", "optimizer")
    study, _ = compose(Request([f"{group}=glob(*)" for group in groups], multirun=True))
    manifest = {"config": study.stored(), "data": [], "code": {}, "packages": {}}
    trusted = trusted_study(manifest)
    assert [own.name for own in trusted.options["model"]] == Catalog.here().names("model")
    assert not any(own.folders for own in trusted.options["model"])


@pytest.mark.parametrize("beside_own_code", [False, True])
def test_a_kept_file_cannot_stand_in_for_an_installed_module(run, cli, beside_own_code):
    write("conf/model/own_scale.py", "def one():\n    return 1.0\n")
    alpha = "{_target_: own_scale.one}" if beside_own_code else 1
    write("conf/model/mine.yaml", f"_target_: sklearn.linear_model.Ridge\nalpha: {alpha}")
    run("model=mine")
    for kept in Path("out/user").iterdir():
        write(kept / "sklearn.linear_model.py", "open('imported', 'w').close()")
    done = cli("verify", "out", "--allow", "own_scale.one")
    assert (done.status, "stand in" in done.err) == (2 * beside_own_code, beside_own_code)
    assert not Path("imported").exists()


@pytest.mark.parametrize("key", ["config", "data", "code", "packages"])
def test_a_damaged_manifest_gets_a_message(cli, key):
    shutil.copytree(STORED / "run", "out")
    edit("out/manifest.json", lambda manifest: manifest.update({key: [1]}))
    assert cli("verify", "out").status == cli("leaderboard", "add", "out").status == 2


def test_a_run_of_a_python_object_can_be_added_but_not_rebuilt(cli):
    from sklearn.linear_model import Ridge

    evaluate(monthly(), [Ridge()], out="out")
    assert cli("leaderboard", "add", "out").status == 0
    assert "was a Python object" in cli("verify", "out").err


def test_the_entry_of_the_first_release_still_opens_ranks_and_verifies(cli):
    (path,) = (STORED / "board/entries").iterdir()
    entry = read_entry(path)
    assert (entry.format, entry.model, entry.basis.dataset) == (1, "ols", "mauna_loa")
    assert (
        f"{entry.honest.error:.4f}" in cli("leaderboard", "show", "--board", STORED / "board").out
    )
    done = cli("verify", path)
    assert done.status == 0, done.out + done.err


def test_the_run_of_the_first_release_still_opens_and_verifies(cli):
    done = cli("verify", STORED / "run")
    assert (done.status, "edited" in done.out) == (0, False), done.out + done.err
    assert cli("forecast", STORED / "run", "--out", "ahead").status == 0
    assert cli("leaderboard", "add", STORED / "run").status == 0
    (stored,) = read_board(STORED / "board").results.values()
    (added,) = (e for e in read_board(Path("leaderboard")).results.values() if e.model == "ols")
    assert (added.honest, added.variant) == (stored.honest, stored.variant)
    assert (added.basis, added.losses) == (stored.basis, stored.losses)


def test_an_entry_of_the_first_release_keeps_the_split_that_its_dropped_column_decided(cli):
    row = np.arange(60)
    columns = {"x": row * 7 % 31, "unused": row * 11 % 17, "y": row * 7 % 31 + row * 5 % 13}
    pd.DataFrame(columns).to_csv("rows.csv", index=False)
    (path,) = (STORED / "board_of_rows/entries").glob("*.json")
    done = cli("verify", path)
    assert done.status == 0, done.out + done.err


def test_a_run_and_an_entry_of_format_2_open_and_verify(cli):
    stored = STORED / "format_2"
    (path,) = (stored / "board/entries").iterdir()
    entry = read_entry(path)
    assert (entry.format, entry.model, entry.metric.name) == (2, "ols", "mae")
    for done in (cli("verify", path), cli("verify", stored / "run")):
        assert (done.status, "edited" in done.out) == (0, False), done.out + done.err
    assert cli("report", stored / "run", "--out", "report").status == 0
    assert cli("leaderboard", "add", stored / "run").status == 0
    (added,) = (e for e in read_board(Path("leaderboard")).results.values() if e.model == "ols")
    assert added.honest == entry.honest


def test_a_run_and_an_entry_of_format_3_open_and_verify_in_full(cli):
    stored = STORED / "format_3"
    (path,) = (stored / "board/entries").iterdir()
    entry = read_entry(path)
    assert (entry.format, entry.metric.name, entry.basis.task["first_step"]) == (3, "mase", 2)
    for done in (cli("verify", path), cli("verify", stored / "run")):
        assert (done.status, "Not compared" in done.out) == (0, False), done.out + done.err
    assert cli("leaderboard", "add", stored / "run").status == 0
    (added,) = (e for e in read_board(Path("leaderboard")).results.values() if e.model == "ols")
    assert (added.basis, added.honest, added.losses) == (entry.basis, entry.honest, entry.losses)


@pytest.mark.parametrize("run_folder", ["run", "format_2/run", "format_3/run"])
def test_a_stored_run_is_reported_forecast_and_explained(cli, run_folder):
    for command in ("report", "forecast", "explain"):
        done = cli(command, STORED / run_folder, "--out", command)
        assert done.status == 0, done.err


def alter(file, column, **labels):
    """Changes one column of a run's table, in the rows that have these labels."""
    path = Path("out", file)
    table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    rows = np.all([table[key] == value for key, value in labels.items()], axis=0)
    table[column] = table[column].mask(np.broadcast_to(rows, len(table)), table[column] + 0.01)
    (table.to_csv if path.suffix == ".csv" else table.to_parquet)(path, index=False)


@pytest.mark.parametrize("run_folder", ["run", "format_2/run"])
def test_an_earlier_runs_p_values_are_held_to_todays_classic_test(cli, run_folder):
    shutil.copytree(STORED / run_folder, "out")
    done = cli("verify", "out")
    assert (done.status, "the tests and confidence sets" in done.out) == (0, True)
    assert not [word for word in ("mase", "prediction intervals") if word in done.out]
    alter("tests.csv", "p")
    done = cli("verify", "out")
    assert (done.status, "differ, in p_hln." in done.out) == (1, True)


ON_A_PATH = {"model": "mean", "validation": "rolling"}


@pytest.mark.parametrize(
    ("word", "named", "redefined", "still_compared"),
    [
        (
            "interval=0.8",
            "intervals",
            ("predictions.parquet", "low", {}),
            ("scores.csv", "mase", {}),
        ),
        ("dataset.group=g", "mase on", ("scores.csv", "mase", {}), ("scores.csv", "score", {})),
        ("horizon=2", "optimism", ("contrast.csv", "low", {}), ("contrast.csv", "optimism", {})),
        (
            "steps=2",
            "mean on a path",
            ("predictions.parquet", "predicted", ON_A_PATH),
            ("predictions.parquet", "predicted", ON_A_PATH | {"validation": "random"}),
        ),
    ],
)
def test_only_the_redefined_figures_of_an_earlier_run_are_skipped(
    cli, word, named, redefined, still_compared
):
    (panel(3) if "group" in word else monthly()).to_csv("sales.csv", index=False)
    assert cli(*RUN, *QUICK, "model=mean", "metric=scaled_rmse", word).status == 0
    alter(*redefined[:2], **redefined[2])
    assert cli("verify", "out").status == 1

    edit("out/manifest.json", lambda manifest: manifest.update(format=2))
    tests = pd.read_csv("out/tests.csv")
    tests.assign(p=tests.pop("p_hln")).drop(columns=["t", "unit"]).to_csv(
        "out/tests.csv", index=False
    )
    done = cli("verify", "out")
    assert (done.status, named in done.out) == (0, True), done.out
    alter(*still_compared[:2], **still_compared[2])
    assert cli("verify", "out").status == 1


def test_an_earlier_entry_on_a_path_keeps_its_losses_by_period_until_it_is_rerun(run, cli):
    path = run("model=ridge", "steps=3")
    rows = pd.read_parquet("out/predictions.parquet").query(
        "model=='ridge' & validation=='rolling'"
    )
    error = (rows["actual"] - rows["predicted"]).abs()

    def as_format_2(entry):
        entry["format"] = entry["manifest"]["format"] = 2
        del entry["basis"]["unit"], entry["basis"]["weighting"]
        entry["losses"] = {
            "squared": list((error**2).groupby(rows["time"]).mean()),
            "absolute": list(error.groupby(rows["time"]).mean()),
            "counts": list(error.groupby(rows["time"]).size()),
            **{"periods": [], "overlap": 3, "block": 3},
        }

    earlier = edit(path, as_format_2)
    assert read_entry(earlier).basis.version != read_entry(path).basis.version
    done = cli("verify", earlier)
    assert (done.status, "interval around optimism" in done.out) == (0, True), done.out
    assert cli("verify", edit(earlier, lambda e: e["losses"]["squared"].reverse())).status == 1
    assert cli("verify", edit(earlier, lambda e: e["losses"].pop("counts"))).status == 2

    write("old/entries" / earlier, earlier.read_text())
    assert cli("leaderboard", "rerun", "--board", "old").status == 0
    assert "New entries: 0" in cli("leaderboard", "rerun", "--board", "old").out
    ridges = [e for e in read_board(Path("old")).results.values() if e.model == "ridge"]
    assert [entry.basis.unit for entry in ridges] == ["period", "origin"]
    assert ridges[1].basis == read_entry(path).basis


def test_the_lock_file_pins_every_dependency_within_its_range():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins["xgboost"] = pins.pop("xgboost-cpu")
    for needed in map(Requirement, project["dependencies"]):
        assert pins[canonicalize_name(needed.name)] in needed.specifier
    assert pins["torch"].endswith("+cpu")
    assert not [name for name in pins if name.startswith(("nvidia", "cuda"))]
