"""`outsample cache` shows the size of the cache of fits, or clears it."""

from argparse import Namespace

from outsample.data_contracts.wording import counted, printable
from outsample.execution.cache import fit_cache


def main(arguments: Namespace) -> int:
    cache = fit_cache()
    sizes = [size for _, size in cache.entries()]
    usage = f"{counted(len(sizes), 'job')}, {sum(sizes) / 1e6:,.1f} MB"
    if arguments.action == "clear":
        cache.shrink(0)
        print(printable(f"Removed {usage}, from {cache.folder}"))
    else:
        print(printable(f"{cache.folder} holds {usage} of at most {cache.limit / 1e6:,.0f} MB."))
    return 0
