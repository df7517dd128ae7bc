"""`outsample report` merges runs into one page, and exports its figures and tables."""

from argparse import Namespace
from pathlib import Path

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import counted, describe_error
from outsample.report.export import export
from outsample.report.results import result_sections, results_page
from outsample.report.terminal import make_console, say
from outsample.runs.files import MANIFEST, REPORT
from outsample.runs.output_folder import OutputFolder
from outsample.runs.store import read_run


def main(arguments: Namespace) -> int:
    paths = [Path(folder).expanduser() for folder in arguments.folders]
    folders = list({path.resolve(): path for path in paths}.values())
    out = Path(arguments.out).expanduser()
    if (out / MANIFEST).exists() and [out.resolve()] != [folder.resolve() for folder in folders]:
        raise InputError(f"{out} holds a run, with a report of its own. Choose another --out.")
    names = [folder.resolve().name for folder in folders]
    names = names if len(set(names)) == len(names) else list(map(str, folders))
    runs = [
        read_run(folder, name if len(folders) > 1 else "")
        for folder, name in zip(folders, names, strict=True)
    ]
    manifests = [manifest for manifest, _ in runs]
    results = [result for _, tasks in runs for result in tasks]
    try:
        sections = result_sections(results, len(results))
        page = results_page(results, manifests, sections)
    except (KeyError, IndexError) as error:
        raise InputError(
            f"A run's files are incomplete ({describe_error(error)}). Run the study again."
        ) from None
    exported = export(sections)
    subject = " ".join(manifest.get("study", "") for manifest in manifests)
    output = OutputFolder(out, "report", subject)
    output.check([REPORT, *exported.texts, *exported.figures])
    with output.writing(despite=(InputError,)) as staging:  # A chart that fails costs no table.
        (staging / REPORT).write_text(page, encoding="utf-8")
        exported.write(staging)
    console = make_console()
    figures = counted(exported.figure_count, "figure")
    tables = counted(exported.table_count, "table")
    say(console, f"Wrote {out / REPORT}")
    say(console, f"Wrote {figures} to {out / 'figures'} (PDF, SVG and PNG)")
    say(console, f"Wrote {tables} to {out / 'tables'} (Markdown and LaTeX)")
    return 0
