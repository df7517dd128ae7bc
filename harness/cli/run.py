"""`outsample run`."""

import sys
from argparse import Namespace
from contextlib import closing

import yaml

from outsample import store
from outsample.cli.arguments import dataset_keys
from outsample.config import Request, compose
from outsample.executors import Serial
from outsample.report.terminal import TerminalWatcher, say
from outsample.run import plan, run_cells
from outsample.workspace import Workspace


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
    workspace = Workspace()
    cells = plan(study, workspace)
    manifest = store.describe_study(study, cells, workspace)
    folder = store.claim_folder(settings, manifest["study"])
    with closing(TerminalWatcher(len(cells))) as watcher:
        run = run_cells(cells, workspace, Serial(), watcher)
    store.write_run(folder, run, manifest)
    say(watcher.out, f"Results are in {folder}")
    return int(run.failed)
