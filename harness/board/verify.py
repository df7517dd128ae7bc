"""Run a stored entry or run again, and compare the results with the stored ones."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outsample.board import build, scoring
from outsample.board.differences import environment_changes
from outsample.board.entry import ResultEntry
from outsample.board.replay import Replayer
from outsample.config.study import SPECS
from outsample.config.validate import defaults
from outsample.data_contracts.arrays import Bools
from outsample.data_contracts.wording import listed
from outsample.runs import manifest as manifests
from outsample.runs import migrate
from outsample.runs.files import MANIFEST, PREDICTIONS
from outsample.runs.reload import stored_study
from outsample.runs.store import read_predictions, read_run, read_tables
from outsample.scoring.task_result import Outline, TaskResult
from outsample.specs import CELL_COLUMNS

COMPARED = ("predictions", "scores", "summary", "contrast", "tests")
UNCOMPARED = ("seconds", "reason")
INTERVAL = "the interval around optimism"


@dataclass(frozen=True)
class Verification:
    """The outcome of comparing stored results with a fresh run."""

    numbers: int
    """How many stored numbers were compared."""
    largest: float
    """The largest relative difference among them."""
    mismatches: list[str]
    changes: list[str]
    """What differs in the data, the config, the code and the packages."""
    skipped: list[str]
    """The stored figures that were not compared, because their definitions have changed."""


@dataclass
class _Tally:
    """Compares arrays, and keeps count of the numbers compared and their largest difference."""

    tolerance: float
    numbers: int = 0
    largest: float = 0.0

    def off(self, stored: Any, fresh: Any, unit: float = 0.0) -> np.ndarray:
        """Return a boolean array that is True where `fresh` differs from `stored` beyond tolerance.

        Each difference is divided by the largest of three: the stored number's magnitude, the mean
        magnitude of all stored numbers, and `unit`. This keeps rounding noise in a number near zero
        from counting as a mismatch. The tally's count and largest difference are updated.
        """
        old, new = np.asarray(stored, dtype=float), np.asarray(fresh, dtype=float)
        both = np.isfinite(old) & np.isfinite(new)
        size = np.maximum(
            np.abs(old[both]), max(np.abs(old[both]).mean() if both.any() else 0, unit)
        )
        gaps = np.where((old == new) | (np.isnan(old) & np.isnan(new)), 0, np.inf)
        gaps[both] = np.abs(old[both] - new[both]) / np.maximum(size, np.finfo(float).tiny ** 0.5)
        self.numbers += int(both.sum())
        self.largest = max(self.largest, gaps.max(initial=0))
        return gaps > self.tolerance


def verify_entry(entry: ResultEntry, replayer: Replayer, tolerance: float) -> Verification:
    """Rerun a leaderboard entry, and check its stored scores and losses against the new ones.

    `tolerance` is the largest relative difference that still counts as a match.
    """
    fresh, _, evaluation = replayer.again(entry)
    (task,) = (task for task in evaluation.tasks if entry.honest.name in task.outline.schemes)
    if migrate.is_earlier(entry.manifest):
        fresh = _in_earlier_terms(fresh, entry, task)
    tally, mismatches = _Tally(tolerance), []
    old, new = _figures(entry), _figures(fresh)
    skipped = []
    for change in migrate.redefined(entry.manifest, task.outline):
        for name in old.keys() & _figure_names(entry, change):
            del old[name]
            skipped.append(change.what)
    unitless = {"optimism", INTERVAL, *(f"{s.name} r2" for s in (entry.honest, entry.random) if s)}
    for name, stored in old.items():
        if isinstance(stored, str) or len(stored) != len(new.get(name, ())):
            if stored != new.get(name):
                mismatches.append(f"{name}: {_brief(stored)} stored, {_brief(new.get(name))} now")
        elif (off := tally.off(stored, new[name], float(name in unitless))).any():
            first = int(off.argmax())
            count = f"{off.sum():,} of {len(off):,} differ, such as " if len(off) > 1 else ""
            mismatches.append(f"{name}: {count}{stored[first]} stored, {new[name][first]} now")
    # The run may have had other models, whose files this one does not use.
    code = {
        file: checksum
        for file, checksum in entry.manifest["code"].items()
        if file in fresh.manifest["code"]
    }
    changes = environment_changes(entry.manifest | {"code": code}, fresh.manifest)
    if entry.basis.data not in (table["sha256"] for table in entry.manifest["data"]):
        mismatches.append("its version names other data than its manifest does")
    if entry.basis.metrics != fresh.basis.metrics:
        changes.append("code: the metric definitions")
    changes += _new_settings(entry.manifest)
    return Verification(tally.numbers, tally.largest, mismatches, changes, sorted(set(skipped)))


def verify_run(folder: Path, replayer: Replayer, tolerance: float) -> Verification:
    """Run a stored run again, and compare its tables with the fresh ones."""
    manifest, tasks = read_run(folder)
    stored = read_tables(folder, manifest) | {"predictions": read_predictions(folder / PREDICTIONS)}
    if migrate.is_earlier(manifest):
        stored["tests"] = migrate.upgraded_tests(stored["tests"])
    study = replayer.study(manifest, folder)
    edits = list(_edits(folder, manifest))
    evaluation = replayer.run(study)
    now = build.stored_manifest(evaluation)
    redefined = [(t.outline, c) for t in tasks for c in migrate.redefined(manifest, t.outline)]
    tally, mismatches, skipped = _Tally(tolerance), [], []
    for name in COMPARED:
        ignored: dict[str, Bools] = {}
        for outline, change in redefined:
            for column, rows in _cells_of(stored[name], name, outline, change):
                ignored[column] = ignored.get(column, False) | rows
                skipped.append(change.what)
        differences = _table_mismatches(stored[name], getattr(evaluation, name), ignored, tally)
        mismatches += [f"{name}: {difference}" for difference in differences]
    # The code is that of the kept copies, which `_edits` has checked.
    changes = environment_changes(manifest | {"code": {}}, now | {"code": {}})
    changes += [*edits, *_new_settings(manifest)]
    return Verification(tally.numbers, tally.largest, mismatches, changes, sorted(set(skipped)))


def _cells_of(
    table: pd.DataFrame, name: str, task: Outline, change: migrate.Redefined
) -> Iterator[tuple[str, Bools]]:
    """Yield the columns of a stored results table that outsample now computes differently.

    Each comes with a mask of the affected rows of `task`. `name` is the table's name, such as
    "scores", and `change` describes a definition that has changed since the run.
    """
    if name not in change.columns or not len(table):
        return
    labels = {"dataset": [task.dataset], "horizon": [task.horizon], "validation": task.validations}
    conditions = [*labels.items(), *change.where.items()]
    rows = np.all([table[column].isin(values) for column, values in conditions], axis=0)
    for column in table.columns if rows.any() else ():
        if change.covers(name, column):
            yield column, rows


def _figure_names(entry: ResultEntry, change: migrate.Redefined) -> Iterator[str]:
    """Yield the names of an entry's stored figures that outsample now computes differently.

    `change` describes a definition that has changed since the run. The names are keys of the dict
    that `_figures` returns.
    """

    def covers(table: str, column: str, scheme: str) -> bool:
        labels = {"model": entry.model, "validation": scheme}
        applies = all(labels.get(key) in values for key, values in change.where.items())
        return applies and change.covers(table, column)

    for scheme in filter(None, [entry.honest, entry.random]):
        yield from (f"{scheme.name} {s}" for s in scheme.scores if covers("scores", s, scheme.name))
    sources = {
        "optimism": ("contrast", "optimism"),
        INTERVAL: ("contrast", "low"),
        "squared losses": ("predictions", "predicted"),
        "absolute losses": ("predictions", "predicted"),
        "the metric's losses": ("predictions", "loss"),
    }
    yield from (name for name, source in sources.items() if covers(*source, entry.honest.name))


def _in_earlier_terms(fresh: ResultEntry, entry: ResultEntry, task: TaskResult) -> ResultEntry:
    """Make `fresh`, the rerun of an earlier release's `entry`, comparable with that entry.

    If the entry has an older format, the new losses are grouped as its own were, such as by period.
    The hash of the weights is cleared, since such an entry has none. `task` is the rerun's result.
    """
    basis, losses = replace(fresh.basis, weighting=""), fresh.losses
    if entry.format < fresh.format and entry.losses and losses:
        labels = {"model": entry.model, "optimizer": entry.optimizer}
        rows = scoring.with_times(task.predictions(validation=entry.honest.name, **labels))
        units = scoring.units_by(rows, migrate.UNIT_COLUMN[entry.basis.unit], "origin")
        losses = scoring.unit_losses(rows, units, bool(losses.metric))
        losses = replace(losses, overlap=entry.losses.overlap)
    if entry.format < fresh.format:
        basis = replace(basis, unit=entry.basis.unit)
    return replace(fresh, basis=basis, losses=losses)


def _figures(entry: ResultEntry) -> dict[str, Any]:
    """Collect the values of an entry that verification compares, as text or lists of numbers."""
    figures: dict[str, Any] = {
        key: str(getattr(entry, key)) for key in ("leaky", "baseline", "marks", "scaled")
    }
    basis = entry.basis
    figures["test samples and folds"] = basis.tested
    figures |= {"the tests' unit": basis.unit, "weights and divisors": basis.weighting or "none"}
    figures["task's keys"] = str(sorted(basis.task))
    figures |= {f"task's {key}": str(value) for key, value in basis.task.items()}
    figures |= {f"split's {key}": str(value) for key, value in basis.split.items()}
    for scheme in filter(None, [entry.honest, entry.random]):
        figures[f"{scheme.name} status"] = scheme.status
        figures[f"{scheme.name} samples, fits and seeds"] = str(
            [scheme.n, scheme.fits, scheme.seeds]
        )
        figures |= {f"{scheme.name} {name}": by_seed for name, by_seed in scheme.scores.items()}
    if optimism := entry.optimism:
        figures |= {"optimism": [optimism.optimism], INTERVAL: [optimism.low, optimism.high]}
    if losses := entry.losses:
        figures |= {"squared losses": losses.squared, "absolute losses": losses.absolute}
        figures["the metric's losses"] = losses.metric
        figures["overlap"] = str(losses.overlap)
    return figures


def _brief(figure: Any) -> str:
    if figure is None:
        return "none"
    return figure if isinstance(figure, str) else f"{len(figure):,} values"


def _table_mismatches(
    stored: pd.DataFrame, fresh: pd.DataFrame, ignored: Mapping[str, Bools], tally: _Tally
) -> Iterator[str]:
    """Describe how a run's stored results table differs from that of its rerun.

    `tally` compares the numbers within its tolerance, and counts them. A column that the stored
    table lacks is not compared, nor are the rows that `ignored` marks for a column.
    """
    if len(stored) != len(fresh):
        yield f"{len(stored):,} rows stored, {len(fresh):,} now"
        return
    columns = [name for name in stored if name not in UNCOMPARED and len(stored)]
    labels = [name for name in (*CELL_COLUMNS, "model_a", "model_b") if name in stored]
    # Each cell by itself, so that one with large numbers does not excuse another.
    cells = stored.groupby([n for n in labels if n != "seed"]).indices if len(stored) else {}
    differing: dict[str, np.ndarray] = {}
    for name in columns:
        old, new = stored[name], fresh.get(name, pd.Series(None, fresh.index, dtype=float))
        compared = ~ignored.get(name, np.zeros(len(old), dtype=bool))
        if old.dtype.kind in "fiu" and new.dtype.kind in "fiu":
            old_values = old.to_numpy(float, na_value=np.nan)
            new_values = new.to_numpy(float, na_value=np.nan)
            off = np.zeros(len(old), dtype=bool)
            for cell in cells.values():
                rows = cell[compared[cell]]
                off[rows] = tally.off(old_values[rows], new_values[rows], _unit(stored, name, cell))
        elif old.equals(new):
            continue
        else:
            old_text, new_text = old.astype("str").fillna(""), new.astype("str").fillna("")
            off = compared & (old_text.to_numpy() != new_text.to_numpy())
        if off.any():
            differing[name] = off
    if differing:
        name, off = next(iter(differing.items()))
        first = int(off.argmax())
        rows = np.any(list(differing.values()), axis=0).sum()
        place = " ".join(f"{label}={stored[label].iloc[first]}" for label in labels)
        now = fresh[name].iloc[first] if name in fresh else "none"
        yield (
            f"{rows:,} of {len(stored):,} rows differ, in {listed(list(differing))}. "
            f"At {place}, {name} is {stored[name].iloc[first]} stored and {now} now"
        )


def _unit(table: pd.DataFrame, column: str, rows: np.ndarray) -> float:
    """Return a floor for the denominator when stored and rerun values are compared relatively.

    Without it, rounding noise in a value near zero would look like a mismatch. If `column` holds
    the bias or the standard deviation of an error, the floor is the table's RMSE at `rows`. It is 0
    for other columns in the target's units, and 1 for the rest.
    """
    if column in ("mbe", "rmse_sd", "mae_sd", "winkler_sd", "score_sd"):
        return float(np.nan_to_num(table["rmse"].iloc[rows[0]]))
    in_target_units = (
        column.startswith(("rmse", "mae", "mse", "scaled_", "score")) or "actual" in table
    )
    return 0.0 if in_target_units and not column.endswith("_sd") else 1.0


def _edits(folder: Path, manifest: Mapping[str, Any]) -> Iterator[str]:
    """Yield a message if a run's manifest, or a file copied into its folder, was later changed."""
    described = {
        key: manifest[key] for key in ("config", "data", "code", "kept") if key in manifest
    }
    if manifests.fingerprint(described) != manifest.get("study"):
        yield f"config: {MANIFEST} was edited after the run"
    for name, checksum in manifest.get("code", {}).items():
        file = folder / name
        if not file.is_file() or hashlib.sha256(file.read_bytes()).hexdigest() != checksum:
            yield f"code: the kept file {name} was edited or removed after the run"


def _new_settings(manifest: Mapping[str, Any]) -> Iterator[str]:
    """Yield a message per config group with settings that were added to outsample after the run.

    The stored manifest has no values for them, so a rerun uses their current defaults.
    """
    for group, options in stored_study(manifest).options.items():
        known = defaults(SPECS.get(group, SPECS["model"]))
        if new := sorted({key for option in options for key in known if key not in option.values}):
            yield f"config: {listed(new)} of {group} did not exist then, and took today's defaults"
