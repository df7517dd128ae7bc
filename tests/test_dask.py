"""A real Dask scheduler and two worker processes, on loopback."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest
from test_executors import (  # noqa: F401
    assert_same,
    gone,
    jobs_of,
    logged,
    planned,
    posix,
    project,
    run,
    run_plainly,
    until,
    write_probes,
)

from outsample.data_contracts.errors import InputError
from outsample.execution.dispatch import run_jobs

distributed = pytest.importorskip("distributed")
pytestmark = [posix, pytest.mark.usefixtures("project")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The workers have a working folder of their own, so they cannot import the user's files."""
    home = tmp_path_factory.mktemp("cluster")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with distributed.LocalCluster(n_workers=0, protocol="tcp", **local) as scheduler:
        address = scheduler.scheduler_address
        start = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads=1"]
        start += ["--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        start += ["--dashboard-address=127.0.0.1:0", f"--local-directory={home}"]
        workers = [subprocess.Popen(start, cwd=home) for _ in range(2)]
        try:
            until(lambda: len(scheduler.scheduler.workers) == 2)
            asked = ["executor=dask", f"scheduler='{address}'", "cache=false"]
            yield SimpleNamespace(asked=asked, workers=workers)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_crash_and_a_hang_fail_only_their_cells_and_spare_the_workers(folder, cluster):
    write_probes(folder, dies="killed", hangs="hang", fine="")
    asked = ["model=dies,hangs,fine", "timeout=1.5", *cluster.asked]
    scores = run(*asked, validation="holdout").scores.set_index("model")
    assert "signal 9" in scores.loc["dies", "reason"]
    assert "timeout=1.5" in scores.loc["hangs", "reason"]
    assert scores.loc["fine", "status"] == "ok"
    until(lambda: all(map(gone, logged(folder))), 10)
    assert [worker.poll() for worker in cluster.workers] == [None, None]


def test_closing_early_ends_a_job_that_hangs(folder, cluster):
    write_probes(folder, hangs="hang")
    cells, workspace, settings = planned("model=hangs", *cluster.asked, validation="holdout")

    def interrupted():
        yield from jobs_of(cells[-1:], workspace)
        until(lambda: logged(folder, "child"), 60)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(run_jobs(interrupted(), workspace, settings))
    until(lambda: all(map(gone, logged(folder))), 10)


def test_predictions_are_identical_on_dask_though_a_worker_is_killed_mid_run(folder, cluster):
    write_probes(folder, slow="dawdle")
    source = folder / "conf" / "model" / "probe.py"
    helped = "self.shift + helper()"
    helper = "def helper():\n    from dask_test_helper import SHIFT\n    return SHIFT\n"
    source.write_text(source.read_text().replace("self.shift +", f"{helped} +") + helper)
    (folder / "dask_test_helper.py").write_text("SHIFT = 5")
    sweep = ["model=ridge,slow,xgboost", "model.n_estimators=5", "seed=0,1"]

    def kill_a_busy_worker():
        until(lambda: logged(folder), 60)
        psutil.Process(logged(folder)[0]).parent().kill()

    with ThreadPoolExecutor(1) as pool:
        killing = pool.submit(kill_a_busy_worker)
        remote = run(*sweep, *cluster.asked)
        killing.result()
    assert not remote.failed, remote.scores["reason"].tolist()
    assert sum(worker.poll() is None for worker in cluster.workers) == 1
    until(lambda: all(map(gone, logged(folder))), 10)
    assert_same(remote, run_plainly(*sweep))


def test_a_worker_with_other_versions_is_refused(cluster, monkeypatch):
    from outsample.execution import remote

    versions = remote.versions() | {"numpy-99.0"}
    monkeypatch.setattr(remote, "versions", lambda: versions)
    assert run("model=ridge", *cluster.asked).scores["reason"].str.contains("numpy-99.0").all()


def test_a_missing_or_silent_scheduler_is_an_input_error(monkeypatch):
    with pytest.raises(InputError, match="needs an address"):
        run("model=ridge", "executor=dask")
    monkeypatch.setattr("outsample.execution.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match=f"No Dask scheduler answers at {address}"):
            run("model=ridge", "executor=dask", f"scheduler='{address}'")
