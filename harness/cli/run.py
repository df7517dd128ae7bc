"""`outsample run` runs a study, or prints its config."""

import sys
from argparse import Namespace

import yaml

from outsample.cli.arguments import dataset_keys
from outsample.cli.progress import ResultsWatcher
from outsample.config import Request, compose
from outsample.execution.workspace import Workspace
from outsample.report.terminal import make_console, say
from outsample.runs.evaluation import run_study


def main(arguments: Namespace) -> int:
    request = Request(
        arguments.overrides, arguments.multirun, arguments.config_dir, dataset_keys(arguments)
    )
    study, settings = compose(request)
    if arguments.cfg:
        yaml.safe_dump(
            study.shown() | vars(settings), sys.stdout, sort_keys=False, allow_unicode=True
        )
        return 0
    evaluation = run_study(
        study, settings, Workspace(), watcher=ResultsWatcher(), keep_predictions=False
    )
    if note := evaluation.reuse_note:
        say(make_console(), note)
    say(make_console(), f"Results are in {evaluation.folder}")
    return int(evaluation.failed)
