"""Find the baselines that the `no_skill` check compares with, which are those of a run."""

from dataclasses import replace

from outsample.config import Study, expand
from outsample.data_contracts.table import Table
from outsample.specs import Cell


def baseline_cells(study: Study, table: Table, horizon: int) -> list[Cell]:
    """Return a cell for each baseline that a run of `study` would have on this table.

    They are under the run's first scheme, and on its test periods.
    """
    cells = expand(replace(study.with_options("model", []), horizons=[horizon]), lambda *_: table)
    return [cell for cell in cells if cell.validation is cells[0].validation]


def names_a_baseline(study: Study, name: object) -> bool:
    """Tell whether results use this name for a baseline, such as `seasonal_naive_168`."""
    return study.with_options("model", []).model_option(str(name)) is not None
