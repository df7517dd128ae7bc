"""Choose the metric that suits a task's data."""

from functools import cache

import yaml

from outsample.config.catalog import BUILT_IN
from outsample.config.options import Option
from outsample.config.validate import defaults
from outsample.data_contracts.past import Past
from outsample.data_contracts.table import Table
from outsample.specs import MetricSpec

DECILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
"""The quantiles that a metric gets, if it needs some and the run names none."""


def default_metric(table: Table, past: Past) -> Option:
    """Give the metric of a run that chooses none: the dataset's own, or else one that suits it.

    That is RMSE, and on a panel MASE, or RMSSE if the series are intermittent. `past` describes the
    target before the test period. If that is too short for those two, a scaled MAE or RMSE is used.
    """
    name: str
    if table.dataset.metric:
        name = table.dataset.metric
    elif not table.panel:
        name = "rmse"
    elif past.intermittent:
        name = "rmsse" if past.spans_a_season else "scaled_rmse"
    else:
        name = "mase" if past.spans_a_season else "scaled_mae"
    return built_in_metric(name if table.panel else name.removeprefix("scaled_"))


@cache
def built_in_metric(name: str) -> Option:
    """Read the config of one of outsample's own metrics, such as "mase"."""
    values = defaults(MetricSpec) | yaml.safe_load(
        (BUILT_IN / "metric" / f"{name}.yaml").read_bytes()
    )
    return Option(name, values, group="metric")
