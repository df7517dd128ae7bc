"""Print the versions of outsample's core dependencies as they are installed here, and of theirs.

python bootstrap.py install && .venv/bin/python scripts/lock.py > requirements.lock
"""

import platform
import tomllib
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())


def pins() -> dict[str, str]:
    """The build tools are among them, so that nothing is fetched without a pin."""
    first = [*PROJECT["project"]["dependencies"], *PROJECT["build-system"]["requires"]]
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
