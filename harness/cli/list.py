"""`outsample list` prints the options of each config group, with a line about each."""

import shutil
import sys
import textwrap
from argparse import Namespace

from outsample.config.catalog import BUILT_IN, Catalog
from outsample.data_contracts.wording import printable

NARROWEST = 60


def main(arguments: Namespace) -> int:
    catalog = Catalog.here(arguments.config_dir)
    for group in [arguments.group] if arguments.group else arguments.groups:
        names = catalog.names(group)
        width = max(map(len, names))
        print(f"{group}=")
        options = catalog.options([(group, name) for name in names])
        for name, option in zip(names, options, strict=True):
            suffix = "" if catalog.file(group, name).parents[1] == BUILT_IN else " (yours)"
            about = f"{option.get('about', '')}{suffix}".strip()
            print(_wrapped(printable(f"  {name:<{width}}  {about}"), indent=width + 4))
    return 0


def _wrapped(line: str, indent: int) -> str:
    """Wrap a line to the terminal's width, indenting the rest. In a file or pipe it stays whole."""
    if not sys.stdout.isatty():
        return line
    columns = max(shutil.get_terminal_size().columns, NARROWEST, 2 * indent)
    return textwrap.fill(line, columns, subsequent_indent=" " * indent, break_on_hyphens=False)
