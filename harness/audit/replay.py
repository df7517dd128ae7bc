"""Replaying a claim's tables under each reading of its protocol. A reading is a set of leaks."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from outsample.answers import Answer
from outsample.audit.claim import Entrant
from outsample.audit.matching import Match, match_rows, match_shap, match_tests, seed_scores
from outsample.audit.setup import Setup, model_name, periods_in, under
from outsample.checks.numbers_printed import PrintedTable, given
from outsample.data_contracts.errors import NotApplicable
from outsample.data_contracts.folds import Leak
from outsample.data_contracts.table import Table
from outsample.explain import mean_abs_shap
from outsample.specs import Cell

SEEDS = 10
LEAKS: tuple[Leak, ...] = ("no_test_set", "selection", "preprocessing", "future_targets")
"""In the order in which the ladder repairs them."""
Reading = tuple[Leak, ...]
HONEST: Reading = ()


@dataclass(frozen=True, eq=False)
class Replay:
    """One printed table beside its replays."""

    name: str
    cells: Sequence[Cell]
    """Those of the honest reading, baselines included."""
    n: int
    scale: str
    """The scale on which the errors were compared."""
    rows: Mapping[Reading, Sequence[Match]]
    """By reading, the fewest leaks first."""
    tests: Mapping[Reading, Sequence[Match]]
    honest: pd.DataFrame
    """The honest reading's scores by model and seed, in the target's units."""
    skipped: Mapping[str, str]
    """The rows that were not replayed, and why."""
    shap: Sequence[Match] = ()
    """Under the closest reading."""

    @property
    def horizon(self) -> int:
        return self.cells[0].question.horizon

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(match.row for match in self.rows[HONEST]))

    def matching(self, row: str | None = None) -> list[Reading]:
        """The readings that give every figure of the table, or of one row."""
        return [
            reading
            for reading, matches in self.rows.items()
            if all(match.matches for match in matches if row in (None, match.row))
        ]

    @property
    def closest(self) -> Reading:
        """The simplest reading among those that give the most rows."""
        return min(self.rows, key=lambda r: len({m.row for m in self.rows[r] if not m.matches}))


def named(reading: Reading) -> str:
    return " + ".join(reading) or "no leak"


def replay_tables(setup: Setup) -> tuple[list[Replay], dict[str, str]]:
    """The tables that can be replayed, and for each other table of scores what it lacks."""
    claim, replays, lacking = setup.claim, [], {}
    runs: dict[object, tuple[Answer, list[Reading]]] = {}
    for name, table in claim.tables.items():
        rows = [row for row, scores in table.rows.items() if given(scores)]
        entrants = {row: e for row, e in claim.protocol.models.items() if row in rows}
        if not rows:
            continue
        if needs := _needs(setup, entrants):
            lacking[name] = needs
            continue
        cells = _claimed_cells(setup, table, entrants)
        try:
            if (key := (cells[0].question, *entrants)) not in runs:
                readings = _readings(setup, cells)
                every = [cell for reading in readings for cell in _read_as(cells, reading)]
                runs[key] = setup.run(every, SEEDS), readings
            replays.append(_compared(setup, name, cells, entrants, *runs[key]))
        except NotApplicable as error:
            lacking[name] = f"a protocol that can run ({error})"
    return replays, lacking


def _needs(setup: Setup, entrants: Mapping[str, Entrant]) -> str:
    claim = setup.claim
    needs = {
        "the data (data.file, or --data)": setup.dataset is None,
        "the scheme (protocol.validation)": not claim.protocol.validation,
        "the models and their settings (protocol.models)": not entrants,
    }
    return ", and ".join(what for what, lacks in needs.items() if lacks)


def _claimed_cells(
    setup: Setup, printed: PrintedTable, entrants: Mapping[str, Entrant]
) -> list[Cell]:
    """The protocol's cells. Unless it says which periods it tests, its sizes do."""
    horizon, sizes = setup.horizon(printed.horizon), setup.claim.samples
    cells, table = setup.cells(entrants, horizon, setup.claimed_scheme()), setup.table(horizon)
    question, last = cells[0].question, None
    if table.calendar is None or question.start or question.last:
        return cells
    periods = periods_in(table)
    if cells[0].validation.kind != "temporal":
        last = periods
    elif tested := printed.n or sizes.test:
        last = round(tested * len(np.unique(table.period)) / len(table.period))
    elif sizes.test_share:
        last = round(sizes.test_share.value * periods)
    last = last if last is not None and 0 < last <= periods else None
    return [replace(cell, question=replace(question, last=last)) for cell in cells]


def _read_as(cells: Sequence[Cell], reading: Reading) -> list[Cell]:
    validation = cells[0].validation
    return under(cells, replace(validation, name=_scheme_name(cells, reading), leaks=reading))


def _scheme_name(cells: Sequence[Cell], reading: Reading) -> str:
    return " + ".join([cells[0].validation.name, *reading])


def _readings(setup: Setup, cells: Sequence[Cell]) -> list[Reading]:
    """Every set of leaks that gives other folds than a smaller set does."""
    selects = any(cell.optimizer.component or cell.model.stop_early for cell in cells)
    leaks = [leak for leak in LEAKS if selects or leak != "selection"]
    distinct: dict[bytes, Reading] = {}
    for reading in (r for size in range(len(leaks) + 1) for r in combinations(leaks, size)):
        digest = hashlib.sha256(b"selection" * ("selection" in reading))
        for fold in setup.workspace.folds(_read_as(cells[:1], reading)[0]).folds:
            for positions in (fold.train, fold.prepare):
                digest.update(np.sort(positions).tobytes() + b"/")
        distinct.setdefault(digest.digest(), reading)
    return list(distinct.values())


def _compared(
    setup: Setup,
    name: str,
    cells: Sequence[Cell],
    entrants: Mapping[str, Entrant],
    answer: Answer,
    readings: Sequence[Reading],
) -> Replay:
    printed, task = setup.claim.tables[name], setup.workspace.task(cells[0])
    # A model counts only if all its cells ran, so that every reading is judged on the same rows.
    failures = [row for row in answer.comparison.scores if row["status"] != "ok"]
    broken = {row["model"]: row["reason"] for row in reversed(failures)}
    models = {row: model_name(row, entrant) for row, entrant in entrants.items()}
    skipped = {
        row: broken[models[row]] if row in models else "it is not under protocol.models"
        for row, scores in printed.rows.items()
        if given(scores) and (row not in models or models[row] in broken)
    }
    if not (models := {row: model for row, model in models.items() if row not in skipped}):
        raise NotApplicable("; ".join(f"{row}: {skipped[row]}" for row in entrants))
    made = answer.predictions[~answer.predictions["model"].isin(list(broken))]
    predictions = {r: made[made["validation"] == _scheme_name(cells, r)] for r in readings}
    scores = {r: seed_scores(own, printed.holds("pooled")) for r, own in predictions.items()}
    units = _units(task.table, setup.claim.target.scale)
    by_scale = {
        scale: {reading: match_rows(printed, scores[reading], models, unit) for reading in readings}
        for scale, unit in units.items()
    }
    # Another scale than the first is taken only if it gives a whole table.
    scale = next(
        (
            s
            for s, rows in by_scale.items()
            if any(all(m.matches for m in r) for r in rows.values())
        ),
        next(iter(units)),
    )
    tests = {r: match_tests(printed, own, models, task.overlap) for r, own in predictions.items()}
    n = int(predictions[HONEST].groupby(["model", "seed", "shuffle"]).size().max())
    cells = [cell for cell in cells if cell.model.name not in broken]
    replay = Replay(name, cells, n, scale, by_scale[scale], tests, scores[HONEST], skipped)
    shap: list[Match] = []
    closest = {cell.model.name: cell for cell in _read_as(cells, replay.closest)}
    for row in (row for row in printed.shap if row in models):
        seeds = scores[replay.closest].loc[models[row]].index
        seeded = (replace(closest[models[row]], seed=int(seed)) for seed in seeds)
        means = pd.DataFrame([mean_abs_shap(cell, setup.workspace) for cell in seeded]).fillna(0)
        shap += match_shap(row, printed.shap[row], means / units[scale])
    return replace(replay, shap=shap)


def _units(table: Table, stated: str | None) -> dict[str, float]:
    """What the errors may have been divided by."""
    if stated == "log":
        raise NotApplicable("the errors are of logarithms, so give the target as logarithms")
    values = table.target[~np.isnan(table.target)]
    units = {"original": 1.0, "minmax": float(np.ptp(values)) or 1.0, "zscore": values.std() or 1.0}
    return {stated: units[stated]} if stated else units
