"""bootstrap.py, with a stand-in for pip: what it asks for, and what it says when that fails."""

import importlib.util
import json
import re
import subprocess
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[1]
NO_WHEEL = "ERROR: (from versions: none). No matching distribution found"


@pytest.fixture
def bootstrap(tmp_path, monkeypatch):
    """The script on Linux. `fault` gives a command's error text, and `commands` lists them all."""
    spec = importlib.util.spec_from_file_location("bootstrap", ROOT / "bootstrap.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    script.commands, script.installed, script.fault = [], [], lambda command: ""

    def run(command, **_):
        script.commands.append(" ".join(command))
        error = script.fault(script.commands[-1])
        return SimpleNamespace(returncode=int(bool(error)), stderr=error)

    script.subprocess = SimpleNamespace(
        run=run, check_output=lambda _: json.dumps(script.installed), PIPE=subprocess.PIPE
    )
    script.sys = SimpleNamespace(**vars(script.sys) | {"platform": "linux"})
    script.VENV, script.STAMP = tmp_path / ".venv", tmp_path / ".venv" / "stamp"
    script.venv = SimpleNamespace(create=lambda folder, **_: folder.mkdir(exist_ok=True))
    return script


def test_it_installs_the_cpu_builds_at_the_locked_versions(bootstrap):
    bootstrap.install({"dev"})
    torch, libraries, project = bootstrap.commands
    constraints = Path(re.search(r"--constraint (\S+)", libraries)[1]).read_text().split()
    lock = (ROOT / "requirements.lock").read_text().splitlines()[1:]
    assert {line.removesuffix("+cpu") for line in lock} <= set(constraints)
    assert torch.split()[-1] in lock
    assert re.findall(r"xgboost[\w-]*", libraries) == ["xgboost-cpu"]
    assert all(name in libraries for name in ("ruff", "pytest-xdist", "prophet"))
    assert "outsample[" not in libraries
    assert "--no-deps" in project


def test_an_installed_xgboost_is_never_overwritten_by_xgboost_cpu(bootstrap):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert "xgboost-cpu" not in str(project)
    bootstrap.installed = [{"name": "xgboost", "version": "3.2.0"}]
    bootstrap.install(set())
    assert "xgboost-cpu" not in str(bootstrap.commands)


def test_a_broken_download_is_tried_again_and_does_not_lead_to_the_cuda_build(bootstrap):
    faults = ["Read timed out", NO_WHEEL]
    bootstrap.fault = lambda command: faults.pop() if faults else ""
    bootstrap.install(set())
    assert [command.endswith("+cpu") for command in bootstrap.commands] == [True] * 3 + [False] * 2


@pytest.mark.parametrize(
    ("lacking", "message"),
    [("torch==", r"^There is no wheel of torch [\d.]+ for Python 3\.\d+"), ("", "^ERROR")],
)
def test_a_missing_torch_wheel_is_told_from_an_index_that_is_down(bootstrap, lacking, message):
    bootstrap.fault = lambda command: NO_WHEEL if lacking in command else ""
    with pytest.raises(SystemExit, match=message):
        bootstrap.install(set())
    assert not bootstrap.VENV.exists()


def test_a_failure_leaves_an_earlier_environment_alone(bootstrap):
    bootstrap.VENV.mkdir()
    bootstrap.fault = lambda command: "No space left on device"
    with pytest.raises(SystemExit, match="No space left"):
        bootstrap.install(set())
    assert bootstrap.VENV.exists()


def test_macos_is_told_to_install_libomp(bootstrap):
    bootstrap.sys.platform = "darwin"
    bootstrap.fault = lambda command: "libomp.dylib not loaded" if "import" in command else ""
    with pytest.raises(SystemExit, match="brew install libomp"):
        bootstrap.install(set())
    assert not re.search(r"[+-]cpu", str(bootstrap.commands))
