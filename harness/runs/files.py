"""Name the files in a run's folder, and list those that a run writes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

MANIFEST = "manifest.json"
PREDICTIONS = "predictions.parquet"
REPORT = "report.html"
STAGES = "stages.md"
SERIES = "series.csv"
ALWAYS = (PREDICTIONS, "scores.csv", "summary.csv", "contrast.csv", "tests.csv", "folds.csv")
OF_SEARCHES = (
    *("trials.parquet", "choices.csv", "stability.csv", "optimizers.csv", "convergence.csv"),
)
WHERE_THEY_APPLY = (SERIES, *OF_SEARCHES)
"""The tables that only some runs write: series.csv for a panel, and the rest if a search ran."""


def expected_files(manifest: Mapping[str, Any], panel: bool) -> list[str]:
    """List the files that a study writes if all goes well, from its manifest's config.

    `panel` says whether any of the study's datasets is a panel, which adds series.csv.
    """
    config = manifest["config"]
    names = [MANIFEST, REPORT, *ALWAYS, *manifest["code"]]
    if panel:
        names.append(SERIES)
    if any(option["values"].get("_target_") for option in config["options"]["optimizer"]):
        names += OF_SEARCHES
    if config["stages"]:
        names.append(STAGES)
    return names


def written_files(folder: Path, manifest: Mapping[str, Any]) -> list[str]:
    """List the files that a finished run wrote, and that are still in its folder.

    A manifest from outsample 0.1.0 does not list its files, so their names are inferred from its
    config. A CSV file then counts only if its first column is `dataset`, or it is blank.
    """
    if "files" in manifest:
        return [name for name in manifest["files"] if (folder / name).is_file()]
    panel = any(question["scaled"] for question in manifest["questions"])
    names = [name for name in expected_files(manifest, panel) if (folder / name).is_file()]
    return [name for name in names if not name.endswith(".csv") or _is_our_table(folder / name)]


def _is_our_table(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(100)
    return start.startswith(b"dataset,") or not start.strip()
