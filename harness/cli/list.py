"""`outsample list` prints the options of each config group, with a line about each."""

from argparse import Namespace

from outsample.config.catalog import BUILT_IN, Catalog
from outsample.data_contracts.wording import printable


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
            print(printable(f"  {name:<{width}}  {about}"))
    return 0
