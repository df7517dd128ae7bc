"""Users' models read files and the environment. No fit is reused once those may have changed."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from making import row_of, rows_of, write
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from test_cache import fitted  # noqa: F401
from test_executors import command, planned, project, run  # noqa: F401

import outsample
from outsample.data_contracts.errors import InputError
from outsample.execution import inputs, local
from outsample.execution.cache import fit_cache
from outsample.execution.job import run_job
from outsample.execution.resume import Attempt
from outsample.runs.run import run_tasks

pytestmark = pytest.mark.usefixtures("project")

MODEL = """
import json, os
from pathlib import Path
import numpy as np

HERE = Path(__file__).parent
{on_load}

class Constant:
    def __init__(self, checkpoint=None):
        self.checkpoint = checkpoint

    def fit(self, inputs, target):
        self.value = float({value})

    def predict(self, inputs):
        return np.full(len(inputs), self.value)
"""
# How the model gets its value, what it runs as it loads, and the `depends_on` that covers it.
READERS = {
    "checkpoint": ("Path(self.checkpoint, 'last', 'w').read_text()", "", "[]"),
    "__file__": ("(HERE / 'weights').read_text()", "", "[weights]"),
    "on load": ("VALUE", "VALUE = (HERE / 'weights').read_text()", "[weights]"),
    "json": ("Path(json.load(open('c.json'))['file']).read_text()", "", "[c.json, w.txt]"),
    "environment": ("os.environ['WEIGHT']", "", "['${oc.env:WEIGHT}']"),
}


def write_model(reader, declared):
    value, on_load, depends_on = READERS[reader]
    write("conf/model/constant.py", MODEL.format(value=value, on_load=on_load))
    lines = ["_target_: constant.Constant", "learn: level"]
    lines += ["checkpoint: ./ckpt"] if reader == "checkpoint" else []
    lines += [f"depends_on: {depends_on}"] if declared else []
    write("conf/model/mine.yaml", "\n".join(lines))


def save_weights(value, monkeypatch):
    """Everywhere that a reader looks, with sizes and times that do not give the change away."""
    write("c.json", '{"file": "w.txt"}')
    for name in ("ckpt/last/w", "conf/model/weights", "w.txt"):
        os.utime(write(name, str(value)), (1e9, 1e9))
    monkeypatch.setenv("WEIGHT", str(value))


def prediction_and_source():
    ((_, results),) = run_tasks(*planned("model=mine", validation="holdout"))
    (result,) = (result for result in results if result.cell.model.name == "mine")
    (value,) = set(result.rows["predicted"])
    return value, "cached" if result.reused else "fitted"


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("reader", READERS)
def test_a_model_is_refitted_when_what_it_reads_changes(reader, declared, monkeypatch):
    write_model(reader, declared)
    save_weights(1, monkeypatch)
    assert prediction_and_source() == (1, "fitted")
    assert prediction_and_source() == (1, "cached" if declared else "fitted")
    save_weights(2, monkeypatch)
    assert prediction_and_source() == (2, "fitted")


def test_a_package_that_is_reinstalled_at_the_same_version_is_refitted(folder):
    write("conf/model/mine.yaml", "_target_: inhouse.Constant\nlearn: level\ndepends_on: []")
    write("source/pyproject.toml", '[project]\nname = "inhouse"\nversion = "1.0"')
    site = folder / "site-packages"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation"]
    for value in (1, 22):
        write("source/inhouse.py", MODEL.format(value=value, on_load=""))
        subprocess.run([*pip, "--upgrade", "--target", site, "./source"], check=True)
        environment = os.environ | {"PYTHONPATH": str(site)}
        subprocess.run(command("model=mine", "out=out"), check=True, env=environment)
        predictions = rows_of(pd.read_parquet("out/predictions.parquet"), model="mine")
        assert set(predictions["predicted"]) == {value}


def test_a_path_among_the_settings_of_a_librarys_estimator_is_keyed_by_content(folder):
    def reuse_note():
        model = make_pipeline(FunctionTransformer(inv_kw_args={"table": Path("lookup")}), Ridge())
        asked = {"target": "y", "time": "t", "validation": "holdout"}
        return outsample.evaluate("data.csv", models=[model], **asked).reuse_note

    write("lookup", "1")
    assert [reuse_note(), reuse_note()] == ["", "Reused 4 of 4 fits from the cache."]
    write("lookup", "2")
    assert reuse_note() == "Reused 3 of 4 fits from the cache."


@pytest.mark.parametrize(
    ("files", "overrides", "declared"),
    [
        ({}, ["model=xgboost", "optimizer=random"], True),
        ({"model/m": "_target_: sklearn.linear_model.Lasso"}, ["model=m"], True),
        ({"model/m": "_target_: sklearn.svm.SVR\nC: {_target_: os.getpid}"}, ["model=m"], False),
        ({}, ["model=chronos"], False),
        ({}, ["model=ensemble", "model.members=[ridge,mine]"], False),
        ({}, ["model=ensemble", "model.members=[ridge,mine]", "model.depends_on=[]"], False),
        ({}, ["model=ridge", "optimizer=random", "search.select.model=mine"], False),
        ({"validation/v": "_target_: own.Scheme"}, ["model=ridge", "validation=v"], False),
        ({"validation/v": "_target_: own.Scheme\ndepends_on: []"}, ["validation=v"], True),
    ],
)
def test_all_outside_code_of_a_cell_needs_its_own_depends_on(files, overrides, declared):
    write_model("environment", declared=False)
    write("conf/validation/own.py", "from outsample.schemes import Holdout as Scheme")
    for name, text in files.items():
        write(f"conf/{name}.yaml", text)
    assert inputs.are_declared(planned(*overrides)[0][-1]) == declared


def test_a_file_that_changes_while_the_model_runs_is_not_cached(monkeypatch):
    save_weights(1, monkeypatch)
    write_model("checkpoint", declared=True)
    write("conf/model/constant.py", MODEL.format(value="Path('ckpt/x').write_text('')", on_load=""))
    assert prediction_and_source() == (0, "fitted")
    Path("ckpt/x").unlink()
    assert prediction_and_source() == (0, "fitted")


def test_a_setting_that_names_a_huge_folder_only_turns_the_cache_off(monkeypatch):
    save_weights(1, monkeypatch)
    write_model("checkpoint", declared=True)
    monkeypatch.setattr(inputs, "MAX_FILES", 3)
    assert [prediction_and_source(), prediction_and_source()] == [(1, "fitted")] * 2


def test_a_mistyped_dependency_is_refused():
    write_model("environment", declared=False)
    with pytest.raises(InputError, match=r'"wieghts.pt" in depends_on.*oc\.env'):
        planned("model=mine", "model.depends_on=[wieghts.pt]")


def test_only_an_interrupted_attempt_is_resumed_and_only_by_one_run_of_the_same_cells():
    def interrupt():
        with Attempt(cells) as attempt:
            tokens.append(attempt.token)
            raise KeyboardInterrupt

    cells, tokens = planned("model=ridge")[0], []
    with pytest.raises(KeyboardInterrupt):
        interrupt()
    with Attempt(planned("model=svr")[0]) as other:
        assert other.token != tokens[0]
    with Attempt(cells) as resumed, Attempt(cells) as meanwhile:
        assert (resumed.token, meanwhile.token) == (tokens[0], None)
    with Attempt(cells) as afresh:
        assert afresh.token not in (tokens[0], None)
    assert not list((fit_cache().folder.parent / "unfinished").iterdir())


@pytest.mark.parametrize("finish", ["resumed", "without the cache"])
def test_a_backtest_says_that_it_resumes_and_any_finished_one_ends_that(finish, monkeypatch, capfd):
    def predictions(weight, *overrides):
        monkeypatch.setenv("WEIGHT", str(weight))
        asked = {"target": "y", "time": "t", "overrides": ["validation.last=3", *overrides]}
        return list(outsample.backtest("data.csv", model="mine", **asked)["predicted"])

    def interrupted(job, workspace):
        if job.folds.start:
            raise KeyboardInterrupt
        return run_job(job, workspace)

    write_model("environment", declared=False)
    with monkeypatch.context() as patch:
        patch.setattr(local, "run_job", interrupted)
        with pytest.raises(KeyboardInterrupt):
            predictions(1)
    if finish == "resumed":
        assert predictions(2) == [1, 2, 2]
        assert "Resuming an interrupted run" in capfd.readouterr().err
    else:
        assert predictions(2, "cache=false") == [2, 2, 2]
    assert predictions(3) == [3, 3, 3]


def test_a_run_says_how_many_fits_it_reused(cli):
    asked = command("model=ridge", "out=out")[3:]
    assert "Reused" not in cli(*asked).out
    assert "Reused 16 of 20 fits from the cache." in cli(*asked[:-1], "model=ridge,svr").out
    assert row_of(pd.read_csv("out/scores.csv"), model="ridge")["fits"] == 4
