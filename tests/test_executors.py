"""Workers: the same predictions, failures that stay in their cell, and nothing left running."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import active_count
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
from making import panel
from threadpoolctl import threadpool_info, threadpool_limits

from outsample.config import Request, compose
from outsample.data_contracts.errors import InputError, NotApplicable
from outsample.execution import local
from outsample.execution.dispatch import check_settings, run_jobs
from outsample.execution.job import Job, cell_jobs, run_job
from outsample.execution.ticket import CellClock, Ticket
from outsample.execution.workspace import Workspace
from outsample.fit.predict import require_applicable
from outsample.runs.evaluation import run_study
from outsample.runs.run import plan, run_tasks
from outsample.scoring.results import join_outcomes
from outsample.scoring.tables import predictions_frame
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
    def chatter(self):
        print("from Python")
        os.write(1, b"from C\\n")
        assert sys.stdin.read() == ""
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


def composed(*overrides, path="data.csv", validation="rolling"):
    asked = [f"validation={validation}", "validation.last=4", *overrides]
    data = {"name": Path(path).stem, "path": path, "target": ["y"], "time": ["t"]}
    return compose(Request(asked, multirun=True, data=data))


def planned(*overrides, **where):
    study, settings = composed(*overrides, **where)
    workspace = Workspace()
    return plan(study, workspace), workspace, settings


def run(*overrides, **where):
    study, settings = composed(*overrides, **where)
    return run_study(study, settings, Workspace(), save=False)


def run_plainly(*overrides, **where):
    """Each cell's folds in one go in this process, with no jobs, cache or shared fits."""
    cells, workspace, _ = planned(*overrides, **where)
    results = []
    for cell in cells:
        task, folds = workspace.task(cell), workspace.folds(cell)
        job = Job(cell, range(len(folds.folds)))
        try:
            require_applicable(task, cell.model, cell.validation)
            cell_jobs(cell, task, folds.folds)
        except NotApplicable:
            continue
        results.append(join_outcomes(cell, task, folds, {job: run_job(job, workspace)}))
    return SimpleNamespace(predictions=predictions_frame(task, results))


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
    expected = run_plainly(*sweep, **where)
    assert set(expected.predictions["model"]) >= {"ridge", "xgboost", "noisy"}
    assert_same(run(*sweep, "workers=1", **where), expected)
    (project / "fits.log").unlink()
    monkeypatch.setattr(local, "is_safe", lambda _: False)
    assert_same(run(*sweep, "workers=2", **where), expected)
    assert len(set(logged(project)) - {os.getpid()}) == 2


@pytest.mark.parametrize("model", ["theta", "ridge", "xgboost"])
@pytest.mark.parametrize("scheme", ["holdout", "rolling"])
def test_a_panel_is_cut_by_series_and_predicts_the_same(project, model, scheme):
    panel(7, 40).drop(index=range(80, 90)).drop(index=[278, 279]).to_csv("data.csv", index=False)
    asked = [f"model={model}", "model.pooled=false", "dataset.group=g", "steps=2", "interval=0.5"]
    asked += ["model.n_estimators=3"] if model == "xgboost" else []
    cells, workspace, _ = planned(*asked, validation=scheme)
    assert len({job.series for job in jobs_of(cells[-1:], workspace)}) > 1
    assert_same(run(*asked, validation=scheme), run_plainly(*asked, validation=scheme))


def test_a_search_has_a_job_for_each_fold_that_it_runs_on(project):
    cells, workspace, _ = planned("model=ridge", "optimizer=random", "search.every=2")
    assert [job.folds for job in jobs_of(cells[-1:], workspace)] == [range(2), range(2, 4)]


def test_this_process_and_a_worker_share_the_jobs_of_built_in_models(project, monkeypatch):
    here, sent, run_in_worker = [], [], local.LocalPool._run_in_worker

    def counted(pool, number, ticket, job):
        sent.extend(job.folds)
        return run_in_worker(pool, number, ticket, job)

    def patient(job, workspace):
        until(lambda: sent)
        here.append(job)
        return run_job(job, workspace)

    monkeypatch.setattr(local.LocalPool, "_run_in_worker", counted)
    monkeypatch.setattr(local, "run_job", patient)
    asked = ["model=xgboost", "model.n_estimators=3", "workers=2", "cache=false"]
    assert_same(run(*asked), run_plainly(*asked))
    assert here


@pytest.mark.parametrize(
    ("asked", "rows", "safe"),
    [
        (["model=ensemble", "optimizer=random"], 6000, True),
        (["model=lstm"], 40, True),
        (["model=lstm"], 6000, False),
        (["model=svr"], 40, True),
        (["model=svr"], 6000, False),
        (["model=mine"], 40, False),
        (["model=ensemble", "model.members=[ridge,mine]"], 40, False),
        (["model=ridge", "timeout=5"], 40, False),
    ],
)
def test_only_jobs_that_cannot_hang_or_crash_may_run_in_this_process(project, asked, rows, safe):
    write_probes(project, mine="")
    write_data(project, rows=rows)
    cells, workspace, settings = planned(*asked)
    table, clock = workspace.task(cells[-1]).table, CellClock(settings.timeout)
    assert local.is_safe(Ticket(Job(cells[-1], range(1)), table, clock, print)) == safe


def test_a_job_with_its_own_work_runs_here_and_is_never_cached(project):
    write_probes(project, mine="")
    cells, workspace, settings = planned("model=mine", "+model.depends_on=[]", "workers=1")
    ((_, fitted),) = run_jobs([Job(cells[-1], range(2))], workspace, settings)
    job = Job(cells[-1], range(2), work=lambda cell, folds, _: (os.getpid(), list(folds)))
    ((_, worked),) = run_jobs([job], workspace, settings)
    assert (fitted.status, worked.reused, worked.value) == ("ok", False, (os.getpid(), [0, 1]))


def test_what_a_model_prints_or_reads_cannot_disturb_its_worker(project, capfd):
    write_probes(project, chatty="chatter")
    assert not run("model=chatty", validation="holdout").failed
    assert capfd.readouterr() == ("", "from Python\nfrom C\n")


def test_the_callers_thread_limits_come_back_after_workers(project):
    write_probes(project, fine="")
    with threadpool_limits(2, "blas"):
        assert not run("model=fine", "workers=2").failed
        assert {
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        } == {2}


def test_with_one_worker_built_in_models_start_no_process(project, no_workers):
    assert not run("model=ridge,xgboost,lstm", "model.epochs=1", "workers=1").failed


def test_a_run_leaves_no_thread_behind(project):
    write_probes(project, fine="")
    before = active_count()
    assert not run("model=ridge,fine", "workers=3").failed
    until(lambda: active_count() <= before, 10)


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
    arriving = run_jobs((drawn.append(job) or job for job in jobs), workspace, settings)
    returned = [next(arriving)[0] for _ in range(10)]
    arriving.close()
    assert len(drawn) <= 10 + 2 * local.QUEUED_PER_WORKER
    assert len({id(job) for job in returned} & {id(job) for job in drawn}) == 10
    assert all(map(gone, logged(project)))


def test_a_table_goes_to_a_worker_once(project, monkeypatch):
    write_probes(project, fine="")
    packed, pack = [], local.pack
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
    ((_, results),) = run_tasks(cells, workspace, settings)
    assert [r.reason for r in results if r.status != "ok"] == ["TypeError: holds a connection"]


def test_a_scheduler_without_the_dask_executor_is_refused():
    with pytest.raises(InputError, match="executor=dask"):
        check_settings(RunSettings(scheduler="tcp://127.0.0.1:8786"))


def test_a_missing_dask_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r'pip install "\.\[dask\]"'):
        check_settings(RunSettings(executor="dask"))


@posix
def test_a_worker_that_dies_while_idle_is_replaced(project):
    write_probes(project, mine="")
    cells, workspace, _ = planned("model=mine")
    pool, table = local.LocalPool(1, workspace), workspace.task(cells[-1]).table
    try:
        for _ in range(2):
            pool.submit(Ticket(Job(cells[-1], range(1)), table, CellClock(None), lambda _: None))
            assert pool.next_finished()[1].status == "ok"
            worker = logged(project)[-1]
            os.kill(worker, signal.SIGKILL)
            os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
    finally:
        pool.close()


def test_a_fit_that_cannot_be_cached_still_counts(project, monkeypatch):
    def out_of_memory(*_):
        raise MemoryError

    write_probes(project, mine="")
    monkeypatch.setattr("outsample.execution.cache.Cache.write", out_of_memory)
    assert set(run("model=mine,ridge").scores["status"]) == {"ok"}


def test_tables_that_are_freed_and_read_again_give_the_same_results(project, monkeypatch):
    asked = ["model=ridge", "dataset.lags=1,2,3", "cache=false"]
    kept = run(*asked)
    monkeypatch.setattr("outsample.execution.workspace.KEPT_VALUES", 1)
    assert len(planned(*asked)[1].tables) == 1
    pd.testing.assert_frame_equal(run(*asked).predictions, kept.predictions)
