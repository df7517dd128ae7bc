"""`outsample cache`."""

from argparse import Namespace

from outsample.data_contracts.wording import counted, printable
from outsample.execution.cache import fit_cache


def main(arguments: Namespace) -> int:
    cache = fit_cache()
    sizes = [size for _, size in cache.entries()]
    held, folder = f"{counted(len(sizes), 'job')}, {sum(sizes) / 1e6:,.1f} MB", cache.folder
    if arguments.action == "clear":
        cache.shrink(0)
        print(printable(f"Removed {held}, from {folder}"))
    else:
        print(printable(f"{folder} holds {held} of at most {cache.limit / 1e6:,.0f} MB."))
    return 0
