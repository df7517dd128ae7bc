"""Users' files: no command replaces or deletes one, whatever its name."""

import json
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from making import monthly, panel, write
from test_executors import command, logged, posix, until, write_data, write_probes

from outsample.cli import main
from outsample.data_contracts.errors import InputError
from outsample.runs import output_folder
from outsample.runs.output_folder import OutputFolder

STORED_RUN = Path(__file__).parent / "stored" / "run"
STORED_STUDY = [
    *("dataset=mauna_loa", "model=ols", "horizon=1", "dataset.last=24", "dataset.lags=[1,12]"),
    *("dataset.calendar=[month,time]", "validation.refit=6", "validation.shuffles=1"),
]
COLUMNS = ["--target", "y", "--time", "t"]
SINGLE = ["run", "--data", "own.csv", *COLUMNS, "model=ridge", "validation=holdout"]
MINE = b"month,budget\n1,2\n"
EXPERIMENT = """
    model: mine
    validation: holdout
    optimizer: random
    search: {budget: 2}
    stages: {tuned: {about: One stage}}
"""
COMMANDS = {
    "run": "run --data panel.csv --target y --time t --group g experiment=full out={out}",
    "audit": "audit --data own.csv --target y --time t out={out}",
    "explain a study": "explain --data own.csv --target y --time t model=ridge "
    "validation=holdout --move x=5 out={out}",
    "explain": "explain run --move x=5 --out {out}",
    "forecast": "forecast run --out {out}",
    "report": "report run --out {out}",
    "inspect": "inspect own.csv --out {out}",
    "template": "audit --template {out}/claim.yaml",
    "leaderboard add": "leaderboard add run --board {out}",
    "leaderboard build": "leaderboard build --board {out}",
}


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def seed(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(MINE)


def run_command(name, home, out, *more):
    """Give whether the command did its job. An audit that finds something has done it too."""
    out.mkdir(exist_ok=True)
    with chdir(home):
        status = main([*(word.format(out=out) for word in COMMANDS[name].split()), *more])
    return status in ((0, 1) if name == "audit" else (0,))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Inputs for every command, and in `clean` what each writes into an empty folder."""
    home = tmp_path_factory.mktemp("home")
    monthly().to_csv(home / "own.csv", index=False)
    panel().to_csv(home / "panel.csv", index=False)
    write(home / "conf/experiment/full.yaml", EXPERIMENT)
    write(home / "conf/model/mine.yaml", "defaults: [ridge, _self_]")
    assert main([*SINGLE, "--data", str(home / "own.csv"), f"out={home / 'run'}"]) == 0
    (home / "clean").mkdir()
    for name in COMMANDS:
        assert run_command(name, home, home / "clean" / name)
    return home


@pytest.fixture(scope="module")
def every_name(home):
    names = {name for command in COMMANDS for name in contents(home / "clean" / command)}
    assert {"series.csv", "choices.csv", "stages.md", "user/1/mine.yaml", "index.html"} <= names
    return names


@pytest.fixture
def series(folder):
    monthly().to_csv("own.csv", index=False)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_users_file_under_any_name_survives_every_command(name, home, every_name, folder):
    visible = {file for file in every_name if not file.startswith(".")}
    # `report` and the board also keep out of what looks like a run, or like a damaged entry.
    harmless = visible - {*contents(home / "clean" / name), "manifest.json"}
    harmless = {file for file in harmless if not file.startswith("entries/")}
    for at, names in enumerate([every_name, visible, harmless]):
        seed(out := folder / f"out{at}", names)
        for more in [[], ["overwrite=true"]] if "out=" in COMMANDS[name] else [[]]:
            done = run_command(name, home, out, *more)
            assert {file: (out / file).read_bytes() for file in names} == dict.fromkeys(names, MINE)
            assert done or names is not harmless


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "leaderboard build"])
def test_a_file_that_was_edited_by_hand_survives_the_same_command(name, home, folder):
    files = [file for file in contents(home / "clean" / name) if not file.startswith(".")]
    # The figures and tables of a report all go one way.
    files = {Path(file).suffix if "/" in file else file: file for file in files}.values()
    for at, file in enumerate(files):
        shutil.copytree(home / "clean" / name, out := folder / f"out{at}")
        (out / file).write_bytes(MINE)
        run_command(name, home, out, *["overwrite=true"] * ("out=" in COMMANDS[name]))
        assert (out / file).read_bytes() == MINE


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "template"])
def test_a_command_can_be_repeated_on_its_own_files(name, home, folder):
    shutil.copytree(home / "clean" / name, out := folder / "out")
    assert run_command(name, home, out)
    assert set(contents(out)) == set(contents(home / "clean" / name))


def test_a_page_of_the_users_own_stops_inspect_and_fill_before_they_write(home, cli, folder):
    seed(folder, ["own_profile.html", "leaderboard/README.md"])
    write("leaderboard/plan.yaml", "datasets: {us_macro: {}}\nmodels: [ridge]")
    before = contents(folder)
    assert cli("inspect", home / "own.csv").status == cli("leaderboard", "fill").status == 2
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("name", "kept"), [("forecast", "forecast.csv"), ("report", "report.html")]
)
def test_a_chart_that_cannot_be_drawn_costs_no_other_file(name, kept, home, folder, monkeypatch):
    def fail(*_):
        raise InputError("Cannot draw the charts")

    monkeypatch.setattr("outsample.report.vega.export", fail)
    assert not run_command(name, home, folder)
    assert contents(folder)[kept] == contents(home / "clean" / name)[kept]


def test_a_refusal_comes_before_any_fit_and_leaves_nothing_behind(cli, folder):
    write_data(folder)
    write_probes(folder, mine="")
    seed(folder / "out", ["scores.csv"])
    done = cli(*command("model=mine", "out=out")[3:])
    assert (done.status, logged(folder)) == (2, [])
    assert [path.name for path in Path("out").iterdir()] == ["scores.csv"]
    assert "scores.csv" in done.err
    assert "overwrite" not in done.err


def test_an_input_named_like_a_result_is_never_replaced_or_read_as_one(cli, folder):
    monthly().to_csv("series.csv", index=False)
    seed(folder, ["choices.csv", "stages.md"])
    before, asked = contents(folder), [*SINGLE, "--data", "series.csv", "out=."]
    for more in ([], [], ["model.alpha=5", "overwrite=true"]):
        assert cli(*asked, *more).status == 0
    assert contents(folder).items() >= before.items()
    assert cli("report", ".").status == cli("verify", ".").status == 0

    panel().to_csv("series.csv", index=False)
    done = cli(*asked, "--group", "g", "overwrite=true")
    assert (done.status, "is an input" in done.err) == (2, True)


@pytest.mark.usefixtures("series")
def test_overwrite_spares_a_result_that_is_now_the_input(cli, folder):
    assert cli(*SINGLE, "out=out").status == cli("forecast", "out", "--steps", 40).status == 0
    before = contents("out")
    again = ["run", "--target", "predicted", "model=ridge", "out=out", "overwrite=true"]
    done = cli(*again, "--data", "out/predictions.parquet", "--feature", "actual", "horizon=0")
    assert (done.status, "is an input" in done.err, contents("out")) == (2, True, before)
    assert cli(*again, "--data", "out/forecast.csv", "--time", "time").status == 0
    assert contents("out")["forecast.csv"] == before["forecast.csv"]
    assert not (folder / "out/forecast.png").exists()


@pytest.mark.usefixtures("series")
def test_overwrite_removes_a_replaced_runs_forecast_unless_it_was_edited(cli, folder):
    assert cli(*SINGLE, "out=out").status == cli("forecast", "out").status == 0
    assert cli("explain", "out").status == cli(*SINGLE, "out=out").status == 0
    assert list(folder.glob("out/explanations/*/explanation.html"))
    assert len(list(folder.glob("out/forecast.*"))) == 2
    seed(folder / "out", ["forecast.csv", "explanation_notes.csv"])
    assert "changed since" in cli("forecast", "out").err
    assert cli(*SINGLE, "model.alpha=5", "out=out", "overwrite=true").status == 0
    left = {name: text for name, text in contents("out").items() if name.startswith(("fore", "ex"))}
    assert left == {"forecast.csv": MINE, "explanation_notes.csv": MINE}


@pytest.mark.usefixtures("series")
def test_a_forecast_from_another_run_leaves_the_folders_own_run_whole(cli):
    assert cli(*SINGLE, "out=a").status == cli(*SINGLE, "model.alpha=5", "out=b").status == 0
    before = {name: text for name, text in contents("a").items() if not name.startswith(".")}
    assert cli("forecast", "a").status == cli("forecast", "b", "--out", "a").status == 0
    assert contents("a").items() >= before.items()


@pytest.mark.parametrize("forecast_first", [False, True])
def test_a_run_of_the_first_release_is_replaced_only_when_asked(cli, folder, forecast_first):
    shutil.copytree(STORED_RUN, "out")
    seed(folder / "out", ["series.csv", "choices.csv", "stages.md"])
    write(folder / "out/folds.csv", "")  # As after a run in which no cell applied.
    assert not forecast_first or cli("forecast", "out").status == 0
    # The same command now has other defaults, such as a further baseline.
    again = ["run", *STORED_STUDY, "out=out"]
    assert "overwrite=true" in cli(*again).err
    assert cli(*again, "overwrite=true").status == 0
    assert "recent_mean" in set(pd.read_csv("out/scores.csv")["model"])
    assert list(contents("out").values()).count(MINE) == 3


def test_an_audit_of_the_first_release_is_repeated(home, folder):
    out = folder / "out"
    shutil.copytree(home / "clean" / "audit", out, ignore=shutil.ignore_patterns(".outsample"))
    assert not run_command("audit", home, out)
    report = json.loads((out / "audit.json").read_bytes())
    (out / "audit.json").write_text(json.dumps(report | {"outsample": "0.1.0"}))
    assert run_command("audit", home, out)


@posix
def test_a_second_run_on_the_same_folder_is_refused_while_the_first_works(cli, folder, monkeypatch):
    monkeypatch.setattr(output_folder, "LOCK_SECONDS", 0)
    write_data(folder)
    write_probes(folder, slow="wait")
    (folder / "hold").touch()
    with subprocess.Popen(command("model=slow", "out=out")) as first:
        try:
            until(lambda: logged(folder))
            second = cli(*command("model=ridge", "out=out", "overwrite=true")[3:])
        finally:
            (folder / "hold").unlink()
    assert (first.returncode, second.status) == (0, 2)
    assert "Another outsample command" in second.err
    assert "slow" in set(pd.read_csv("out/scores.csv")["model"])


def test_a_file_that_appears_during_the_work_is_kept_and_so_are_the_results(folder):
    def work():
        with output.reserved(["scores.csv"]), output.writing() as staging:
            seed(folder, ["scores.csv"])
            (staging / "scores.csv").write_text("new")

    output = OutputFolder(folder, "run")
    with pytest.raises(InputError, match="The new files are in"):
        work()
    (rescued,) = folder.glob("new-results-*/scores.csv")
    assert ((folder / "scores.csv").read_bytes(), rescued.read_text()) == (MINE, "new")


@posix
def test_links_and_a_forged_record_reach_nothing_outside_the_folder(folder):
    def save(name):
        output.check([name])
        with output.writing() as staging:
            (staging / name).write_bytes(MINE)

    output = OutputFolder(folder / "out", "report")
    save("page")
    seed(folder, ["thesis"])
    record = json.loads((folder / "out" / output_folder.RECORD).read_text())
    record["files"] |= dict.fromkeys(["../thesis", str(folder / "thesis")], record["files"]["page"])
    (folder / "out" / output_folder.RECORD).write_text(json.dumps(record))
    save("other")
    (folder / "out/other").unlink()
    (folder / "out/other").symlink_to(folder / "thesis")
    with pytest.raises(InputError, match="changed since"):
        save("other")
    (folder / "out" / output_folder.LOCK).unlink(missing_ok=True)
    (folder / "out" / output_folder.LOCK).symlink_to(folder / "thesis")
    with pytest.raises(InputError, match="in the way"):
        save("third")
    assert (folder / "thesis").read_bytes() == MINE
