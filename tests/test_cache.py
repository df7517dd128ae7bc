"""The cache: what is refitted, what is not, and what a bad disk can do."""

import errno
import os
import subprocess
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVR
from test_executors import (  # noqa: F401
    assert_same,
    command,
    logged,
    planned,
    posix,
    project,
    run,
    run_plainly,
    until,
    write_data,
    write_probes,
)

import outsample
from outsample.cli import cache as cache_command
from outsample.data_contracts.errors import InputError
from outsample.execution import fingerprint, local
from outsample.execution.cache import BLOCK, Cache, decode, encode, fit_cache
from outsample.execution.job import Job, Outcome
from outsample.execution.reuse import JobCache
from outsample.fit.prediction import Prediction

pytestmark = pytest.mark.usefixtures("project")
KEYS = [f"{number:064x}" for number in range(40)]


@pytest.fixture(autouse=True)
def fitted(monkeypatch):
    """The model and seed of each job that is really run. All run in this process."""
    ran, run_job = [], local.run_job

    def counted(job, workspace):
        ran.append((job.cell.model.name, job.cell.seed))
        return run_job(job, workspace)

    monkeypatch.setattr(local, "run_job", counted)
    monkeypatch.setattr(local, "is_safe", lambda _: True)
    monkeypatch.setattr(local, "START_INTERVAL", 3600)
    # Our source may be edited as the tests run.
    monkeypatch.setattr(fingerprint, "IMPORTED", float("inf"))
    monkeypatch.setattr(fingerprint, "our_digest", lambda: "unedited")
    return ran


def key(*overrides, change=lambda cell: cell, **where):
    """The key of the last cell's first fold, if it has one."""
    cells, workspace, _ = planned(*overrides, "model.depends_on=[]", **where)
    found = JobCache(workspace, fit_cache()).key(Job(change(cells[-1]), range(1)))
    return found and found.digest


def test_a_second_run_fits_nothing_and_keeps_the_first_ones_results_and_seconds(fitted):
    sweep = ["model=ridge,svr", "optimizer=none,random", "search.budget=3", "interval=0.5"]
    first = run(*sweep)
    assert fitted
    assert not first.failed
    fitted.clear()
    second = run(*sweep)
    assert fitted == []
    assert_same(second, run_plainly(*sweep))
    for table in ("scores", "trials", "choices"):
        pd.testing.assert_frame_equal(getattr(first, table), getattr(second, table))


def test_a_changed_setting_data_or_model_code_under_the_same_name_is_refitted(folder, fitted):
    def refits(*overrides):
        fitted.clear()
        asked = ["model=mine", "model.depends_on=[]", *overrides]
        assert_same(run(*asked), run_plainly(*asked))
        return ("mine", 0) in fitted

    write_probes(folder, mine="")
    assert [refits(), refits(), refits("model.shift=1"), refits()] == [True, False, True, False]
    frame = write_data(folder)
    frame.loc[3, "x"] += 0.001
    frame.to_csv("data.csv", index=False)
    assert [refits(), refits()] == [True, False]
    source = folder / "conf" / "model" / "probe.py"
    source.write_text(source.read_text().replace("target.mean()", "target.max()"))
    assert [refits(), refits()] == [True, False]


def test_the_key_has_the_datas_content_but_not_its_name_or_path(folder):
    frame = write_data(folder, "copy.csv").assign(kind=list("ab") * 20)
    assert key("model=ridge") == key("model=ridge", "model.about=other", path="copy.csv")
    variants = [
        frame,
        frame.assign(kind=list("ac") * 20),
        frame.assign(t=frame["t"] + 1),
        frame.assign(t=pd.date_range("2000-01-01", periods=40, freq="MS")),
        frame.assign(t=pd.date_range("2000-02-01", periods=40, freq="MS")),
    ]
    keys = []
    for variant in variants:
        variant.to_csv("data.csv", index=False)
        keys.append(key("model=ridge"))
    changes = ["dataset.lags=2", "dataset.learn=level", "horizon=2", "validation.gap=1"]
    keys += [key("model=ridge", change) for change in [*changes, "interval=0.5"]]
    assert len(set(keys) - {None}) == len(keys)


def test_the_key_has_a_column_that_only_the_split_uses(folder):
    keys = set()
    for kinds in (list("ab") * 20, list("aabb") * 10):
        write_data(folder).assign(kind=kinds).to_csv("data.csv", index=False)
        asked = ["model=ridge", "dataset.drop=kind", "validation.stratify=[kind]"]
        keys.add(key(*asked, validation="random_holdout"))
    assert len(keys - {None}) == 2


def test_the_key_has_our_source_and_the_libraries_versions(folder, monkeypatch):
    write_probes(folder, mine="")
    (folder / "site").mkdir()
    sys.path.append(str(folder / "site"))
    ours, mine = key("model=ridge"), key("model=mine")
    (folder / "site" / "other-2.0.dist-info").mkdir()
    assert (key("model=ridge") == ours, key("model=mine") == mine) == (True, False)
    (folder / "site" / "numpy-99.0.dist-info").mkdir()
    upgraded = key("model=ridge")
    monkeypatch.setattr(fingerprint, "our_digest", lambda: "edited")
    assert len({ours, upgraded, key("model=ridge")}) == 3
    monkeypatch.setattr(fingerprint, "IMPORTED", 0.0)  # All of it changed after it was imported.
    assert key("model=ridge") is None


def test_our_source_is_every_module_of_the_package():
    ours = [module for name, module in sys.modules.items() if name.startswith("outsample.")]
    files = {Path(module.__file__) for module in ours if module.__name__ != "outsample.conf"}
    assert files <= set(fingerprint.our_files())


def test_the_key_follows_imports_even_inside_functions(folder, monkeypatch):
    write_probes(folder, mine="")
    with (folder / "conf" / "model" / "probe.py").open("a") as source:
        source.write("    def later(self):\n        import cache_test_helper\n")
    (folder / "conf" / "model" / "cache_test_helper.py").write_text("import cache_test_deep.part")
    (deep := folder / "cache_test_deep").mkdir()
    (deep / "part.py").write_text("FACTOR = 1")
    monkeypatch.setattr(fingerprint, "process_start", lambda: float("inf"))
    first = key("model=mine")
    (folder / "unrelated.py").write_text("")
    assert key("model=mine") == first
    (deep / "part.py").write_text("FACTOR = 2")
    assert key("model=mine") not in (first, None)
    # An edit after this process began: what is in memory may be the older code.
    monkeypatch.setattr(fingerprint, "process_start", lambda: 0.0)
    assert key("model=mine") is None


def test_code_that_loads_other_code_by_name_is_not_cached(folder):
    write_probes(folder, mine="")
    with (folder / "conf" / "model" / "probe.py").open("a") as source:
        source.write("from importlib import import_module\n")
    assert key("model=mine") is None


def test_a_changed_file_that_a_setting_names_is_refitted(folder, fitted):
    write_probes(folder, mine="")
    counts = []
    for content in ("1", None, "22"):
        if content:
            Path("weights.bin").write_text(content)
        fitted.clear()
        run("model=mine", "model.label=weights.bin", "model.depends_on=[]")
        counts.append(fitted.count(("mine", 0)))
    assert counts == [4, 0, 4]


def test_a_librarys_estimator_is_cached_by_its_settings_and_ones_own_is_not(fitted):
    class Own(SVR): ...

    def jobs(model):
        fitted.clear()
        outsample.evaluate(
            "data.csv", target="y", time="t", models={"m": model}, validation="holdout"
        )
        return fitted.count(("m", 0))

    models = [SVR(C=1), SVR(C=1), SVR(C=2), Own(), Own()]
    models += [SVR(kernel=lambda a, b: a @ b.T)] * 2
    assert list(map(jobs, models)) == [1, 0, 1, 1, 1, 1, 1]


def test_a_failure_is_not_cached(folder):
    write_probes(folder, throws="throw")
    assert [run("model=throws", "model.depends_on=[]").failed for _ in range(2)] == [True, True]
    assert len(logged(folder)) == 2


@pytest.mark.parametrize("cache", ["true", "false"])
def test_seeds_share_a_fit_only_where_the_seed_cannot_matter(folder, fitted, cache):
    write_probes(folder, noisy="")
    sweep = ["model=ridge,svr,xgboost,random_forest,noisy", "model.n_estimators=3", "seed=0,1"]
    sweep += ["model.subsample=1,0.7", f"cache={cache}"]
    assert_same(run(*sweep), run_plainly(*sweep))
    again = {model for model, seed in fitted if seed == 1}
    assert again == {"xgboost(subsample=0.7)", "random_forest", "noisy"}
    run("model=ridge", "seed=0,1", sweep[-1], validation="random")
    assert ("ridge", 1) in fitted


@posix
def test_a_killed_sweep_does_only_the_rest_and_equals_a_clean_run(folder):
    write_probes(folder, first="", second="wait")
    asked = command("model=first,second", "workers=1", "out=out")
    (folder / "hold").touch()
    process = subprocess.Popen(asked)
    try:
        until(lambda: logged(folder, "second"))
    finally:
        process.kill()
        process.wait()
    (folder / "hold").unlink()
    done = subprocess.run(asked, check=True, capture_output=True, text=True)
    assert (len(logged(folder, "first")), len(logged(folder, "second"))) == (4, 5)
    assert done.stderr.count("Resuming an interrupted run") == 1
    assert "Reused 16 of 20 fits" in done.stdout
    resumed = pd.read_parquet(folder / "out" / "predictions.parquet")
    clean = run_plainly("model=first,second").predictions
    assert resumed["predicted"].tolist() == clean["predicted"].tolist()
    (folder / "fits.log").unlink()
    subprocess.run(asked, check=True)
    assert len(logged(folder)) == 8


@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: old[:-5], lambda old: old[:-1] + bytes([old[-1] ^ 1])]
)
def test_a_damaged_entry_is_recomputed(fitted, damage):
    first = run("model=ridge")
    jobs = len(fitted)
    for path, _ in fit_cache().entries():
        path.write_bytes(damage(path.read_bytes()))
    assert_same(run("model=ridge"), first)
    run("model=ridge")
    assert len(fitted) == 2 * jobs


def test_a_full_or_unwritable_disk_does_not_fail_the_run(folder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "replace", full)
    assert not run("model=ridge").failed
    assert list(fit_cache().folder.iterdir()) == []
    monkeypatch.setenv("OUTSAMPLE_CACHE", str(folder / "data.csv" / "cache"))
    assert not run("model=ridge").failed


def test_plain_data_comes_back_as_it_was():
    errors = Prediction.of_points(np.arange(6, dtype=np.int32).reshape(2, 3).T, np.array([]))
    value = {(1, "a"): [None, True, 2**70, 0.1, "\n温度", np.float32(2), (), errors]}
    back = decode(encode(replace(Outcome("ok"), predictions=value))).predictions
    assert repr(back) == repr(value)
    assert back[1, "a"][-1].sample.flags.writeable


def test_an_entry_cannot_hold_or_build_other_objects():
    with pytest.raises(TypeError):
        encode(np.array([object()]))
    with pytest.raises(TypeError):
        decode(b'["dataclass","subprocess","Popen",{}]\n')


def test_the_least_recently_used_entries_go_first(folder):
    cache = Cache(folder / "fits", limit=10 * BLOCK)
    for age, name in enumerate(KEYS[:10]):
        cache.write(name, b"fit")
        os.utime(cache.folder / f"{name}.fit", (age, age))
    assert cache.read(KEYS[0]) == b"fit"
    cache.write(KEYS[10], b"fit")
    assert [name for name in KEYS[:11] if cache.read(name) is None] == KEYS[1:3]
    for name in KEYS:
        cache.write(name, bytes(BLOCK))
        assert sum(size for _, size in cache.entries()) <= cache.limit


def test_writers_that_share_a_cache_never_read_half_an_entry(folder):
    cache = Cache(folder / "fits", limit=30 * BLOCK)

    def churn(writer):
        seen = set()
        for name in KEYS[:8] * 10:
            cache.write(name, bytes([writer]) * 20_000)
            seen.add(cache.read(name))
        return seen

    with ThreadPoolExecutor(3) as pool:
        seen = set().union(*pool.map(churn, range(3)))
    assert seen - {None} == {bytes([writer]) * 20_000 for writer in range(3)}


@posix
def test_the_cache_is_private_to_its_user():
    run("model=ridge")
    folder = fit_cache().folder
    assert {path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()]} == {0}


def test_clearing_removes_the_fits_and_nothing_else(capsys):
    cache = fit_cache()
    cache.write(KEYS[0], b"fit")
    others = [cache.folder / "notes.fit", cache.folder.parent / "download.csv"]
    for path in others:
        path.write_text("kept")
    assert cache_command.main(Namespace(action=None)) == 0
    assert f"{cache.folder} holds 1 job" in capsys.readouterr().out
    assert cache_command.main(Namespace(action="clear")) == 0
    assert cache.read(KEYS[0]) is None
    assert all(path.exists() for path in others)


def test_a_bad_size_bound_is_refused(monkeypatch):
    monkeypatch.setenv("OUTSAMPLE_CACHE_MB", "2GB")
    with pytest.raises(InputError, match="OUTSAMPLE_CACHE_MB"):
        fit_cache()
