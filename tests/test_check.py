"""`outsample check` on a model's own quantiles, and the layout of `outsample list`."""

import sys

import pytest
from making import write

RIGHT = "np.add.outer(inputs[:, 0], levels)"


def write_model(quantiles, settings=""):
    write("conf/model/mine.yaml", f"_target_: mine.Mine\n{settings}")
    write(
        "conf/model/mine.py",
        f"""
        import numpy as np

        class Mine:
            gives_quantiles = True

            def fit(self, inputs, target): ...

            def predict(self, inputs):
                return inputs[:, 0]

            def predict_quantiles(self, inputs, levels):
                return {quantiles}
        """,
    )


@pytest.mark.parametrize(
    ("quantiles", "failure"),
    [
        (f"{RIGHT}.T", "shapes: "),
        (f"{RIGHT} * np.nan", "shapes: "),
        (f"{RIGHT} + np.random.default_rng().random()", "same seed, same result: "),
        (f"{RIGHT} * inputs[:, 0].std()", "no look-ahead: a quantile moved"),
    ],
)
def test_check_finds_a_fault_that_is_only_in_the_quantiles(cli, quantiles, failure):
    write_model(quantiles)
    done = cli("check", "model=mine")
    assert done.status == 1
    assert f"failed      {failure}" in done.out


@pytest.mark.parametrize(
    ("quantiles", "settings"), [(RIGHT, ""), (None, "quantile_source: conformal")]
)
def test_check_passes_quantiles_that_are_right_or_unused(cli, quantiles, settings):
    write_model(quantiles, settings)
    done = cli("check", "model=mine")
    assert (done.status, done.out.count("passed")) == (0, 4)


def test_list_wraps_in_a_terminal_and_keeps_a_line_per_option_in_a_pipe(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    piped = cli("list", "dataset").out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    wrapped = cli("list", "dataset").out
    assert max(map(len, wrapped.splitlines())) <= 80 < max(map(len, piped.splitlines()))
    assert wrapped.split() == piped.split()
