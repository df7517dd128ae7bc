"""`outsample cache`."""

from argparse import Namespace

from outsample.cache import fit_cache
from outsample.data_contracts.errors import counted, printable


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
