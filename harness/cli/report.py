"""`outsample report`."""

from argparse import Namespace
from pathlib import Path

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import counted, describe_error
from outsample.report.asked import questions
from outsample.report.export import export
from outsample.report.html import report_page, result_sections, sources
from outsample.report.terminal import make_console, say
from outsample.runs import store
from outsample.runs.files import MANIFEST, REPORT
from outsample.runs.output_folder import OutputFolder
from outsample.runs.store import read_tables


def main(arguments: Namespace) -> int:
    paths = [Path(folder).expanduser() for folder in arguments.folders]
    folders = list({path.resolve(): path for path in paths}.values())
    manifests = [store.read_manifest(folder) for folder in folders]
    out = Path(arguments.out).expanduser()
    if (out / MANIFEST).exists() and [out.resolve()] != [own.resolve() for own in folders]:
        raise InputError(f"{out} holds a run, with a report of its own. Choose another --out.")
    names = [folder.resolve().name for folder in folders]
    names = names if len(set(names)) == len(names) else list(map(str, folders))
    try:
        asked = [
            own
            for folder, manifest, name in zip(folders, manifests, names, strict=True)
            for own in questions(read_tables(folder), manifest, name * (len(folders) > 1))
        ]
        sections = result_sections(asked, len(asked))
        page = report_page(asked, [*sections, sources(manifests)])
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
