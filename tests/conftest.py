import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_folder():
    """The folder with the studies' data, which may not be redistributed with the project."""
    folder = os.environ.get("OUTSAMPLE_DATA")
    if not folder:
        pytest.skip("needs the studies' data: set OUTSAMPLE_DATA to its folder")
    return Path(folder)
