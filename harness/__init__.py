"""How well a model does on unseen data, and how much a random split flatters it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from outsample.api import backtest, evaluate, splitter
    from outsample.data_contracts.errors import InputError
    from outsample.metrics import Metric
    from outsample.models.protocols import History
    from outsample.runs.evaluation import Evaluation
    from outsample.schemes import Layout, Split

__version__ = "0.2.0"
__all__ = [
    "Evaluation",
    "History",
    "InputError",
    "Layout",
    "Metric",
    "Split",
    "backtest",
    "evaluate",
    "splitter",
]

# Imported on first use, so that `outsample --help` does not wait for pandas.
_HOMES = {
    "Evaluation": "runs.evaluation",
    "History": "models.protocols",
    "InputError": "data_contracts.errors",
    "Layout": "schemes",
    "Metric": "metrics",
    "Split": "schemes",
    "backtest": "api",
    "evaluate": "api",
    "splitter": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'outsample' has no attribute {name!r}")
    return getattr(import_module(f"outsample.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
