"""`outsample check` tests that a model behaves as the harness requires.

It checks the shapes of the predictions, that a seed makes them repeatable, that no state is carried
between fits, and that no future data is used. A model's own quantiles are held to the same rules.
"""

from argparse import Namespace

from outsample.config import Request, compose
from outsample.config.plan import models_of
from outsample.conformance import check_model
from outsample.data_contracts.errors import InputError
from outsample.report.terminal import make_console, say

STYLES = {"passed": "", "failed": "bold red", "not_checked": "dim"}


def main(arguments: Namespace) -> int:
    if not any(override.startswith("model=") for override in arguments.overrides):
        raise InputError("Name the model to check, as in `outsample check model=ridge`.")
    study, _ = compose(Request(arguments.overrides, True, arguments.config_dir))
    console, failed = make_console(), False
    for model in models_of(study):
        say(console, model.name, "bold")
        for check in check_model(model):
            detail = f": {check.detail}" if check.detail else ""
            say(console, f"  {check.status:<12}{check.name}{detail}", STYLES[check.status])
            failed |= check.status == "failed"
    return int(failed)
