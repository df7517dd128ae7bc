"""`outsample audit` checks a claim, a table, predictions or code for leakage."""

import sys
from argparse import Namespace
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from pathlib import Path

from outsample.audit.claim import Claim, find_claim, read_claim, write_template
from outsample.audit.report import markdown, page, sections
from outsample.audit.run import run_audit
from outsample.audit.setup import make_setup
from outsample.cli.arguments import dataset_keys
from outsample.cli.progress import ProgressWatcher
from outsample.config import Catalog, Request
from outsample.data_contracts.errors import InputError
from outsample.execution.workspace import Workspace
from outsample.report.terminal import make_console, print_sections, say
from outsample.runs.output_folder import AUDIT_FILES, OutputFolder


def main(arguments: Namespace) -> int:
    name, overrides = arguments.claim, arguments.overrides
    if arguments.template:
        write_template(Path(arguments.template).expanduser())
        say(make_console(), f"Fill in {arguments.template}, then give it to `outsample audit`.")
        return 0
    if name and "=" in name and not Path(name).is_file():
        name, overrides = None, [name, *overrides]
    claim, claim_file, folder = None, None, Path()
    if name:
        claim_file = find_claim(name, Catalog.here(arguments.config_dir))
        claim, folder = read_claim(claim_file), claim_file.parent
    request = Request(overrides, False, arguments.config_dir, dataset_keys(arguments))
    setup = replace(
        make_setup(claim or Claim(), folder, request, Workspace()), watcher=ProgressWatcher()
    )
    if not (claim or setup.dataset or arguments.predictions or arguments.code):
        raise InputError(
            "Give a claim, as in `outsample audit china_paper`, or a table, as in "
            "`outsample audit --data paper.csv --target y`. See `outsample audit --help`."
        )
    subject = setup.dataset.name if setup.dataset else arguments.predictions or arguments.code
    title = f"Audit of {(claim and claim.source) or name or subject}"
    predictions = Path(arguments.predictions) if arguments.predictions else None
    data_file = setup.dataset.path if setup.dataset else None
    inputs = [claim_file, predictions, setup.published, data_file]
    output = OutputFolder(setup.settings.out, "audit", title, inputs, setup.settings.overwrite)
    with nullcontext() if output.out is None else output.reserved(AUDIT_FILES):
        with redirect_stdout(sys.stderr):
            audit = run_audit(setup, title, claim is not None, predictions, arguments.code)
        as_json, as_markdown = audit.to_json(), markdown(audit)
        if arguments.json or arguments.markdown:
            print(as_json if arguments.json else as_markdown, flush=True)
        else:
            say(make_console(), audit.title, "bold")
            print_sections(make_console(), sections(audit, as_prose=True))
        with output.writing() as staging:
            for file, text in zip(AUDIT_FILES, (as_json, as_markdown, page(audit)), strict=True):
                (staging / file).write_text(text, encoding="utf-8")
    say(make_console(stderr=arguments.json or arguments.markdown), f"Results are in {output.path}")
    return int(audit.found)
