"""Print the versions of outsample's core dependencies as they are installed here, and of theirs.

To move the lock, upgrade packages in .venv with pip, run the tests, and then:

.venv/bin/python -m scripts.lock > requirements.lock
"""

import platform
from importlib.metadata import distribution

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bootstrap import requirements


def pins() -> dict[str, str]:
    """The build tools are among them, so that nothing is fetched without a pin."""
    first = requirements(extras=(), cpu_xgboost=True)
    wanted, seen, found = [(line, "") for line in first], set[tuple[str, str]](), {}
    for line, extra in wanted:
        needed = Requirement(line)
        if needed.marker and not needed.marker.evaluate({"extra": extra}):
            continue
        name, installed = canonicalize_name(needed.name), distribution(needed.name)
        found[str(name)] = installed.version
        for own in {(name, own) for own in ("", *needed.extras)} - seen:
            seen.add(own)
            wanted += [(line, own[1]) for line in installed.requires or ()]
    return found


if __name__ == "__main__":
    python = ".".join(platform.python_version_tuple()[:2])
    print(f"# Written by scripts/lock.py, for Python {python} on {platform.system()}.")
    for name, version in sorted(pins().items()):
        print(f"{name}=={version}")
