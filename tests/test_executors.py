"""Workers: the same predictions, failures that stay in their cell, and nothing left running."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import active_count, get_ident

import numpy as np
import pandas as pd
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from outsample.config import Request, compose
from outsample.data_contracts.errors import InputError
from outsample.execution import local, worker
from outsample.execution.executor import Serial, executor_for
from outsample.execution.job import cell_jobs, run_job
from outsample.execution.workspace import Workspace
from outsample.fit.threads import lent, side_by_side
from outsample.models.trees import XGBoost
from outsample.runs.run import plan, run_cells
from outsample.specs import RunSettings

posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

# Each fit leaves a line with its name and process in fits.log, and then does as `act` says.
PROBE = """
import ctypes, os, re, signal, subprocess, sys, time
import numpy as np

class Probe:
    def __init__(self, label, act="", shift=0.0):
        self.label, self.act, self.shift = label, act, shift

    def note(self, name, pid):
        with open(f"{FOLDER}/fits.log", "a") as log:
            log.write(f"{name} {pid}\\n")

    def start_child(self):
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
        self.note("child", child.pid)

    def fit(self, inputs, target):
        self.note(self.label, os.getpid())
        if self.act:
            getattr(self, self.act)()
        self.value = target.mean() + self.shift + np.random.normal()

    def predict(self, inputs):
        return np.full(len(inputs), self.value)

    def throw(self): raise ValueError("no luck")
    def leave(self): os._exit(3)
    def segfault(self):
        import faulthandler
        faulthandler.disable()
        ctypes.string_at(0)
    def killed(self):
        self.start_child()
        os.kill(os.getpid(), signal.SIGKILL)
    def hang(self):
        self.start_child()
        re.match("(a+)+$", "a" * 99 + "b")  # Holds the interpreter's lock.
    def must_be_a_fork(self): assert "outsample.cli.run" in sys.modules
    def dawdle(self): time.sleep(0.3)
    def wait(self):
        while os.path.exists(f"{FOLDER}/hold"):
            time.sleep(0.05)
"""


def write_data(folder, name="data.csv", rows=40):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"t": np.arange(rows) + 1950, "x": rng.normal(size=rows).round(3)})
    frame["y"] = (rng.normal(size=rows).cumsum() + frame["x"]).round(3)
    frame.to_csv(folder / name, index=False)
    return frame


def write_probes(folder, **acts):
    models = folder / "conf" / "model"
    models.mkdir(parents=True, exist_ok=True)
    (models / "probe.py").write_text(f"FOLDER = {str(folder)!r}{PROBE}")
    for name, act in acts.items():
        settings = f"label: {name}\nact: '{act}'\nshift: 0.0\n"
        (models / f"{name}.yaml").write_text("_target_: probe.Probe\n" + settings)


def logged(folder, name=None):
    """The process of each fit so far."""
    log = folder / "fits.log"
    lines = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
    return [int(pid) for own, pid in lines if name in (None, own)]


def planned(*overrides, path="data.csv", validation="rolling"):
    asked = [f"validation={validation}", "validation.last=4", *overrides]
    data = {"name": Path(path).stem, "path": path, "target": ["y"], "time": ["t"]}
    study, settings = compose(Request(asked, multirun=True, data=data))
    workspace = Workspace()
    return plan(study, workspace), workspace, settings


def run(*overrides, executor=None, watcher=None, **where):
    cells, workspace, settings = planned(*overrides, **where)
    return run_cells(cells, workspace, executor or executor_for(settings), watcher)


def jobs_of(cells, workspace):
    for cell in cells:
        yield from cell_jobs(cell, workspace.task(cell), workspace.folds(cell).folds)


def command(*overrides):
    data = ["--data", "data.csv", "--target", "y", "--time", "t"]
    asked = ["validation=rolling", "validation.last=4", *overrides]
    return [sys.executable, "-m", "outsample", "run", "-m", *data, *asked]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.predictions, second.predictions, check_exact=True)


@pytest.fixture
def project(folder, monkeypatch):
    monkeypatch.setenv("OUTSAMPLE_CACHE", str(folder / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_data(folder)
    return folder


@pytest.fixture
def no_workers(monkeypatch):
    monkeypatch.setattr(local, "Worker", lambda *_: pytest.fail("a worker was started"))


def test_one_worker_or_two_give_identical_predictions(project, monkeypatch):
    write_probes(project, noisy="")
    sweep = ["model=ridge,xgboost,noisy", "model.subsample=0.7", "seed=0,1", "interval=0.5"]
    sweep += ["model.n_estimators=5", "cache=false"]
    where = {"validation": "rolling,random"}
    expected = run(*sweep, executor=Serial(), **where)
    assert not expected.failed
    assert_same(run(*sweep, "workers=1", **where), expected)
    (project / "fits.log").unlink()
    monkeypatch.setattr(local, "is_quick", lambda *_: False)
    assert_same(run(*sweep, "workers=2", **where), expected)
    assert len(set(logged(project)) - {os.getpid()}) == 2


@pytest.mark.parametrize("search", [[], ["optimizer=random", "search.budget=4"]])
def test_xgboost_on_lent_threads_predicts_the_same(project, no_workers, monkeypatch, search):
    asked = ["model=xgboost", "model.subsample=0.7", "cache=false", *search]
    where = {"validation": "holdout" if search else "rolling"}
    expected, threads, fit = run(*asked, executor=Serial(), **where), set(), XGBoost.fit
    monkeypatch.setattr(XGBoost, "fit", lambda *given: threads.add(get_ident()) or fit(*given))
    before = active_count()
    assert_same(run(*asked, "workers=3", **where), expected)
    assert len(threads) > 1
    assert active_count() == before


@pytest.mark.parametrize("watched", [False, True])
def test_ctrl_c_ends_the_fits_on_lent_threads(project, watched):
    def interrupted():
        yield XGBoost(10**8, patience=10**8, max_depth=1)
        raise KeyboardInterrupt

    def fit(endless):
        endless.fit(*rows, eval_set=[rows] * watched)

    rows, model = (np.eye(5), np.arange(5.0)), planned("model=xgboost")[0][-1].model
    before = active_count()
    with lent(2), pytest.raises(KeyboardInterrupt):
        list(side_by_side(model, fit, interrupted()))
    assert active_count() == before


def test_xgboost_on_a_wide_table_is_no_small_job(project):
    frame = pd.DataFrame(np.random.default_rng(0).random((40, 600))).add_prefix("x")
    write_data(project).join(frame).to_csv("wide.csv", index=False)
    for path, jobs in (("data.csv", 1), ("wide.csv", 4)):
        cells, workspace, _ = planned("model=xgboost", path=path)
        assert len(list(jobs_of(cells[-1:], workspace))) == jobs


def test_a_fit_that_fails_on_a_lent_thread_fails_its_cell(project, no_workers):
    scores = run("model=xgboost", "model.subsample=7", "workers=3").scores.set_index("model")
    assert list(scores.index[scores["status"] == "failed"]) == ["xgboost"]
    assert "subsample" in scores.loc["xgboost", "reason"]


@pytest.mark.parametrize("setting", ["model.max_depth=0", "model.n_estimators=100000"])
def test_xgboost_that_could_run_long_is_cut_into_jobs_for_workers(project, setting):
    cells, workspace, _ = planned("model=xgboost", setting)
    task, folds = workspace.task(cells[-1]), workspace.folds(cells[-1]).folds
    assert len(list(jobs_of(cells[-1:], workspace))) == len(folds)
    assert not local.is_quick(task, cells[-1], folds[:1])


def test_the_callers_thread_limits_come_back_after_workers(project):
    write_probes(project, fine="")
    with threadpool_limits(2, "blas"):
        assert not run("model=fine", "workers=2").failed
        assert {
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        } == {2}


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_reading_a_file_does_not_rule_out_forks(project, name):
    write_data(project).to_parquet("data.parquet")
    write_probes(project, forked="must_be_a_fork")
    asked = [word.replace("data.csv", name) for word in command("model=forked")]
    done = subprocess.run(asked, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_jobs_that_are_not_worth_sending_start_no_process(project, no_workers, monkeypatch):
    def brief(job, workspace):
        return replace(run_job(job, workspace), seconds=0.001)

    monkeypatch.setattr(local, "run_job", brief)
    assert not run(
        "model=ridge", "seed=range(120)", "workers=8", validation="random_holdout"
    ).failed


def test_a_tiny_run_of_built_in_models_starts_no_process(project, no_workers):
    assert not run("model=ridge", "workers=8").failed


@posix
def test_an_exception_a_hang_and_a_killed_process_are_each_reported_as_they_happen(project):
    write_probes(project, throws="throw", hangs="hang", dies="killed", last="dawdle")
    asked = command("model=throws,hangs,dies,last", "timeout=2", "workers=1", "out=out")
    heard = {}
    with subprocess.Popen(
        asked, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as process:
        for line in process.stderr:
            for word in ("no luck", "timeout=2", "signal 9"):
                if word in line:
                    heard.setdefault(word, len(logged(project, "last")) == 4)
    assert process.returncode == 1
    assert heard == {"no luck": False, "timeout=2": False, "signal 9": False}
    scores = pd.read_csv(project / "out" / "scores.csv").set_index("model")["status"]
    assert set(scores.index[scores == "failed"]) == {"throws", "hangs", "dies"}
    assert set(scores.index[scores == "ok"]) >= {"last", "naive"}
    assert len(logged(project, "child")) == 2
    until(lambda: all(map(gone, logged(project))), 10)


@posix
def test_with_default_settings_a_crash_fails_only_its_cell(project):
    write_probes(project, leaves="leave", faults="segfault", fine="")
    scores = run("model=leaves,faults,fine").scores.set_index("model")
    assert "status 3" in scores.loc["leaves", "reason"]
    assert f"signal {signal.SIGSEGV.value}" in scores.loc["faults", "reason"]
    assert scores.loc["fine", "status"] == "ok"


def test_the_timeout_is_summed_over_a_cells_jobs(project):
    write_probes(project, slow="dawdle", fine="")
    scores = run("model=slow,fine", "timeout=1", "workers=1").scores.set_index("model")
    assert "timeout=1" in scores.loc["slow", "reason"]  # Four jobs of 0.3 s each.
    assert scores.loc["fine", "status"] == "ok"


@posix
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_workers_and_their_children_end_with_the_run(project, how):
    write_probes(project, hangs="hang")
    # A shell that starts the tests in the background tells them to ignore Ctrl-C.
    process = subprocess.Popen(
        command("model=hangs", "workers=2"),
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        until(lambda: len(logged(project, "child")) == 2)
        family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
        process.send_signal(getattr(signal, how))
        assert process.wait(30) == {"SIGKILL": -9, "SIGINT": 130}[how]
    finally:
        process.kill()
    assert set(logged(project)) <= set(family)
    until(lambda: all(map(gone, family)), 10)


def test_jobs_are_drawn_lazily_and_closing_early_ends_the_workers(project):
    write_probes(project, fine="")
    cells, workspace, settings = planned("model=fine", "seed=range(50)", "workers=2")
    drawn = []
    jobs = jobs_of([cell for cell in cells if cell.model.name == "fine"], workspace)
    arriving = executor_for(settings).run((drawn.append(job) or job for job in jobs), workspace)
    returned = [next(arriving)[0] for _ in range(10)]
    arriving.close()
    assert len(drawn) <= 12
    assert len({id(job) for job in returned} & {id(job) for job in drawn}) == 10
    assert all(map(gone, logged(project)))


def test_a_table_goes_to_a_worker_once(project, monkeypatch):
    write_probes(project, fine="")
    packed, pack = [], local.pack
    monkeypatch.setattr(worker, "may_fork", lambda: False)
    monkeypatch.setattr(local, "pack", lambda value: packed.append(value) or pack(value))
    assert not run("model=fine", "horizon=1,2", "workers=1").failed
    assert [type(value).__name__ for value in packed if not hasattr(value, "cell")] == ["Table"]


SCRIPT = """
import numpy as np, pandas as pd, xgboost, outsample

print("started")
xgboost.XGBRegressor(n_jobs=2, n_estimators=2).fit(np.random.rand(2000, 5), np.random.rand(2000))
SHIFT = 2.0

class Threaded:
    def fit(self, inputs, target):
        from threadpoolctl import threadpool_limits
        with threadpool_limits(2):
            xgboost.XGBRegressor(n_jobs=2, n_estimators=2).fit(inputs, target)

    def predict(self, inputs):
        return np.full(len(inputs), SHIFT)

def predicted():
    settings = {"validation.last": 4, "workers": 1, "timeout": 30}
    result = outsample.evaluate(
        pd.read_csv("data.csv"), target="y", time="t", models=[Threaded()],
        validation="rolling", overrides=settings,
    )
    assert not result.failed, result.scores.reason.tolist()
    return result.predictions.query("model == 'Threaded'").predicted.to_numpy()

first = predicted()
SHIFT = 3.0
assert (predicted() > first).all()
"""


def test_a_script_without_a_main_guard_may_define_its_model_and_use_openmp_first(project):
    (project / "script.py").write_text(SCRIPT)
    threads = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, env=threads, timeout=180
    )
    assert (done.returncode, done.stdout) == (0, "started\n"), done.stderr


def test_a_model_that_cannot_be_sent_fails_only_its_cell(project):
    class Unsendable:
        def __reduce__(self):
            raise TypeError("holds a connection")

        def predict(self, inputs): ...

    cells, workspace, settings = planned("model=ridge")
    component = replace(cells[-1].model.component, instance=Unsendable(), settings={})
    cells[-1] = replace(cells[-1], model=replace(cells[-1].model, component=component))
    scores = run_cells(cells, workspace, executor_for(settings)).scores
    assert scores.loc[scores["status"] != "ok", "reason"].tolist() == [
        "TypeError: holds a connection"
    ]


def test_a_scheduler_without_the_dask_executor_is_refused():
    with pytest.raises(InputError, match="executor=dask"):
        executor_for(RunSettings(scheduler="tcp://127.0.0.1:8786"))


def test_a_missing_dask_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r'pip install "\.\[dask\]"'):
        executor_for(RunSettings(executor="dask"))
