"""`outsample forecast` forecasts the next periods with one of a finished run's models."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import describe_error, listed, printable, suggest
from outsample.execution.workspace import Workspace
from outsample.report.charts import save_charts
from outsample.report.terminal import make_console, print_frame, say
from outsample.runs import store
from outsample.runs.forecast import forecast_study
from outsample.runs.forecast_chart import forecast_chart
from outsample.runs.manifest import edited_files, input_files, read_manifest
from outsample.runs.output_folder import OutputFolder
from outsample.runs.reload import own_study

TABLE, CHART = "forecast.csv", "forecast.png"


def main(arguments: Namespace) -> int:
    folder = Path(arguments.folder).expanduser()
    manifest = read_manifest(folder)
    study = own_study(manifest, arguments.allow, arguments.allow_all)
    questions = manifest["questions"]
    if arguments.dataset:
        names = [question["dataset"] for question in questions]
        if arguments.dataset not in names:
            raise InputError(
                f'The run has no dataset "{arguments.dataset}". {suggest(arguments.dataset, names)}'
            )
        questions = [question for question in questions if question["dataset"] == arguments.dataset]
    if arguments.data:
        datasets = [
            replace(o, literal=o.literal | {"path": arguments.data})
            for o in study.options["dataset"]
        ]
        study = study.with_options("dataset", datasets)
    inputs = [arguments.data, *input_files(manifest)]
    output = OutputFolder(arguments.out or folder, "forecast", manifest["study"], inputs)
    output.check([TABLE, CHART])
    workspace = Workspace()
    try:
        forecast = forecast_study(
            study,
            questions,
            workspace,
            arguments.model,
            arguments.steps,
            arguments.level,
            arguments.quantiles,
        )
    except InputError:
        raise
    except Exception as error:
        print(f"The model failed. {printable(describe_error(error))}", file=sys.stderr)
        return 1

    with output.writing(despite=(InputError,)) as staging:  # A chart that fails costs no table.
        store.write_csv(forecast.table, staging / TABLE)
        save_charts({staging / CHART: forecast_chart(forecast)}, titled=True)
    console = make_console()
    say(console, forecast.notes[0], "bold")
    print_frame(console, forecast.table)
    (table,) = workspace.tables.values()
    if table.checksum not in (data["sha256"] for data in manifest["data"]):
        say(console, "The data has changed since the run. The forecast uses it as it is now.")
    if edited := edited_files(manifest):
        say(console, f"Changed since the run, and used as it is now: {listed(edited)}.")
    for note in forecast.notes[1:]:
        say(console, note)
    say(console, f"Wrote {output.path / TABLE} and {output.path / CHART}")
    return 0
