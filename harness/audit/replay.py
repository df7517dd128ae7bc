"""Replay a claim's printed tables under each reading of its protocol.

A reading is a set of leaks. Each is also tried under the usual conventions of scoring.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import pandas as pd

from outsample.audit.checks.printed import PrintedTable, given
from outsample.audit.claim import ReplayModel
from outsample.audit.setup import Setup, model_name, periods_in, under
from outsample.audit.tolerance import Match, match_rows, match_shap, match_tests, seed_scores
from outsample.audit.versions import version_slack, widened, without_stated_seeds
from outsample.data_contracts.arrays import as_array, uniques
from outsample.data_contracts.errors import NotApplicable
from outsample.data_contracts.folds import Leak
from outsample.data_contracts.table import Table
from outsample.explain.explain import mean_abs_shap
from outsample.scoring.results import CellResult
from outsample.scoring.tables import predictions_frame
from outsample.specs import Cell

NEGLIGIBLE = 0.01
"""A leak that moves no figure by this share of its size cannot have flattered the table."""
LEAKS: tuple[Leak, ...] = ("no_test_set", "selection", "preprocessing", "future_targets")
"""The leak switches, in the order in which the ladder repairs them."""
Reading = tuple[Leak, ...]
HONEST: Reading = ()
CHANCE = 0.01
"""A match is no coincidence if this share of the allowance holds all the values that match."""
SEEDS = 10
"""How many seeds a model that draws at random is replayed with."""
FOLD_MEANS = "means over folds (lift: pooled)"
UNSCALED = "a target that is not scaled (prepare.scale_target: false)"
OTHER_VERSIONS = "an allowance for other versions of the libraries"
Run = Callable[[Sequence[Cell]], tuple[list[CellResult], list[Reading]]]
"""Runs cells under each distinct reading, and returns the results and those readings."""


@dataclass(frozen=True, eq=False)
class Replay:
    """One printed table, compared with its replay under each reading."""

    name: str
    cells: Sequence[Cell]
    """The cells of the honest reading, baselines included."""
    n: int
    scale: str
    """The scale on which the errors were compared."""
    rows: Mapping[Reading, Sequence[Match]]
    """The comparisons of the printed scores, by reading, with the fewest leaks first."""
    tests: Mapping[Reading, Sequence[Match]]
    honest: pd.DataFrame
    """The honest reading's scores by model and seed, in the target's units."""
    skipped: Mapping[str, str]
    """The rows that were not replayed, and why."""
    shap: Sequence[Match] = ()
    """The comparisons of the printed SHAP values, under the closest reading."""
    pooled: bool = True
    """Whether the figures were compared over all test rows, or else as means over folds."""
    conventions: Sequence[str] = ()
    """What had to be assumed, where the claim is silent, to reproduce the table."""
    also_tried: Sequence[str] = ()
    """The other conventions under which every reading was compared."""
    rivals: Sequence[Leak] = ()
    """Leaks that give the table under a more usual convention."""
    guessed: bool = False
    """Whether the claim leaves the number of test samples open."""
    slack: Mapping[str, float] = field(default_factory=dict)
    """By row, the share of its errors that is allowed for other versions of the libraries."""

    @property
    def horizon(self) -> int:
        return self.cells[0].question.horizon

    @property
    def labels(self) -> list[str]:
        """The names of the printed rows that were replayed."""
        return list(dict.fromkeys(match.row for match in self.rows[HONEST]))

    def matching(self, row: str | None = None) -> list[Reading]:
        """List the readings that reproduce every figure of the table, or of one row."""
        return [
            reading
            for reading, matches in self.rows.items()
            if all(match.matches for match in matches if row in (None, match.row))
        ]

    @property
    def flattering(self) -> list[Leak]:
        """The leaks that move a figure in some reading that gives the table."""

        def moves(reading: Reading, leak: Leak) -> bool:
            rest = tuple(other for other in reading if other != leak)
            pairs = zip(self.rows[reading], self.rows.get(rest, self.rows[HONEST]), strict=True)
            return any(abs(a.mean - b.mean) > NEGLIGIBLE * a.size for a, b in pairs)

        matching = self.matching()
        return [leak for leak in LEAKS if any(leak in r and moves(r, leak) for r in matching)]

    @property
    def varies(self) -> bool:
        """Whether seeds or versions leave room for the figures to differ from the printed ones."""
        return bool(self.slack) or any(match.sd for match in self.rows[HONEST])

    @property
    def hidden(self) -> list[Leak]:
        """The leaks that would matter, and that give the table as well as no leak does."""
        flattering = self.flattering if self.varies else []
        return list(dict.fromkeys([*flattering, *self.rivals]))

    @property
    def closest(self) -> Reading:
        """The simplest reading among those that give the most rows."""
        return min(self.rows, key=lambda r: len({m.row for m in self.rows[r] if not m.matches}))


def named(reading: Reading) -> str:
    """Put a reading into words."""
    return " + ".join(reading) or "no leak"


def replay_tables(setup: Setup) -> tuple[list[Replay], dict[str, str]]:
    """Replay each printed table of scores. Also return what each that cannot be replayed lacks."""
    claim, replays, lacking = setup.claim, [], {}
    runs: dict[str, tuple[list[CellResult], list[Reading]]] = {}

    def run(cells: Sequence[Cell]) -> tuple[list[CellResult], list[Reading]]:
        if (key := repr(cells)) not in runs:
            readings = _readings(setup, cells)
            to_run = [cell for reading in readings for cell in _read_as(cells, reading)]
            runs[key] = setup.run(to_run, SEEDS)[1], readings
        return runs[key]

    for name, table in claim.tables.items():
        rows = [row for row, scores in table.rows.items() if given(scores)]
        entrants = {row: e for row, e in claim.protocol.models.items() if row in rows}
        if not rows:
            continue
        if needs := _needs(setup, entrants):
            lacking[name] = needs
            continue
        try:
            replays.append(_replay(setup, name, entrants, run))
        except NotApplicable as error:
            lacking[name] = f"a protocol that can run ({error})"
    return replays, lacking


def _needs(setup: Setup, entrants: Mapping[str, ReplayModel]) -> str:
    """Say what the claim lacks for a replay. The text is empty if it lacks nothing."""
    claim = setup.claim
    needs = {
        "the data (data.file, or --data)": setup.dataset is None,
        "the scheme (protocol.validation)": not claim.protocol.validation,
        "the models and their settings (protocol.models)": not entrants,
    }
    return ", and ".join(what for what, lacks in needs.items() if lacks)


def _replay(setup: Setup, name: str, entrants: Mapping[str, ReplayModel], run: Run) -> Replay:
    """Replay a table under the first convention that reproduces it, if possible without a leak."""
    cells, guessed = _claimed_cells(setup, setup.claim.tables[name], entrants)
    tried: list[Replay] = []
    for variant, conventions in ((cells, ()), (_unscaled(cells, entrants), (UNSCALED,))):
        if not variant or any(replay.matching() for replay in tried):
            break
        for replay in _compared(setup, name, variant, entrants, *run(variant)):
            tried.append(replace(replay, conventions=(*conventions, *replay.conventions)))
            if HONEST in replay.matching():
                break
    if not any(HONEST in replay.matching() for replay in tried):
        tried += _with_other_versions(setup, tuple(tried), entrants, run)
    best = min(tried, key=lambda replay: (HONEST not in replay.matching(), not replay.matching()))
    others = dict.fromkeys(convention for replay in tried for convention in replay.conventions)
    return replace(
        best,
        shap=_shap(setup, best, entrants),
        also_tried=[convention for convention in others if convention not in best.conventions],
        rivals=[leak for replay in tried[: tried.index(best)] for leak in replay.flattering],
        guessed=guessed,
    )


def _claimed_cells(
    setup: Setup, printed: PrintedTable, entrants: Mapping[str, ReplayModel]
) -> tuple[list[Cell], bool]:
    """Build the protocol's cells, and tell whether their test size is a guess.

    Unless the protocol says what it tests, that follows from the claim's sample sizes.
    """
    horizon, sizes = setup.horizon(printed.horizon), setup.claim.samples
    scheme, table = setup.claimed_scheme(), setup.table(horizon)
    guessed = "test" in scheme.values and "test" not in scheme.literal
    if guessed and printed.n and (share := printed.n / len(table.target)) < 1:
        implied = {"test": share} | ({"validation": 0} if "validation" in scheme.values else {})
        scheme, guessed = replace(scheme, literal=implied | scheme.literal), False
    cells = setup.cells(entrants, horizon, scheme)
    question, last = cells[0].question, None
    if table.calendar is None or question.start or question.last:
        return cells, guessed
    periods = periods_in(table)
    if cells[0].validation.kind != "temporal":
        last = periods
    elif tested := printed.n or sizes.test:
        last = round(tested * len(uniques(table.period)) / len(table.period))
    elif sizes.test_share:
        last = round(sizes.test_share.value * periods)
    else:
        guessed = True
    last = last if last is not None and 0 < last <= periods else None
    return [replace(cell, question=replace(question, last=last)) for cell in cells], guessed


def _unscaled(cells: Sequence[Cell], entrants: Mapping[str, ReplayModel]) -> list[Cell]:
    """Turn off target scaling where only our defaults turn it on. Return [] if they nowhere do."""
    unstated = [
        model_name(row, entrant)
        for row, entrant in entrants.items()
        if "scale_target" not in entrant.settings.get("prepare", {})
    ]

    def changed(cell: Cell) -> Cell:
        model, prepare = cell.model, cell.model.prepare
        is_network = model.input == "windows"
        scaled = is_network if prepare.scale_target == "auto" else prepare.scale_target
        if not scaled or model.name not in unstated:
            return cell
        return replace(cell, model=replace(model, prepare=replace(prepare, scale_target=False)))

    unscaled = list(map(changed, cells))
    return [] if unscaled == list(cells) else unscaled


def _readings(setup: Setup, cells: Sequence[Cell]) -> list[Reading]:
    """List each set of leaks that gives other folds than any smaller set does."""
    selects = any(cell.optimizer.component or cell.model.stop_early for cell in cells)
    leaks = [leak for leak in LEAKS if selects or leak != "selection"]
    distinct: dict[bytes, Reading] = {}
    for reading in (r for size in range(len(leaks) + 1) for r in combinations(leaks, size)):
        digest = hashlib.sha256(b"selection" if "selection" in reading else b"")
        for fold in setup.workspace.folds(_read_as(cells[:1], reading)[0]).folds:
            for positions in (fold.train, fold.prepare):
                digest.update(np.sort(as_array(positions)).tobytes() + b"/")
        distinct.setdefault(digest.digest(), reading)
    return list(distinct.values())


def _read_as(cells: Sequence[Cell], reading: Reading) -> list[Cell]:
    """Switch on a reading's leaks in the cells' scheme."""
    validation = cells[0].validation
    return under(cells, replace(validation, name=_scheme_name(cells, reading), leaks=reading))


def _scheme_name(cells: Sequence[Cell], reading: Reading) -> str:
    return " + ".join([cells[0].validation.name, *reading])


def _compared(
    setup: Setup,
    name: str,
    cells: Sequence[Cell],
    entrants: Mapping[str, ReplayModel],
    results: Sequence[CellResult],
    readings: Sequence[Reading],
) -> Iterator[Replay]:
    """Yield a replay for each way that the figures may have been computed, the most usual first."""
    printed, task = setup.claim.tables[name], setup.workspace.task(cells[0])
    # A model counts only if all its cells ran, so that every reading is judged on the same rows.
    broken = {r.cell.model.name: r.reason for r in reversed(results) if r.status != "ok"}
    models = {row: model_name(row, entrant) for row, entrant in entrants.items()}
    skipped = {
        row: broken[models[row]] if row in models else "it is not under protocol.models"
        for row, scores in printed.rows.items()
        if given(scores) and (row not in models or models[row] in broken)
    }
    if not (models := {row: model for row, model in models.items() if row not in skipped}):
        raise NotApplicable("; ".join(f"{row}: {skipped[row]}" for row in entrants))
    frame = predictions_frame(task, [r for r in results if r.cell.model.name not in broken])
    predictions = {r: frame[frame["validation"] == _scheme_name(cells, r)] for r in readings}
    tests = {r: match_tests(printed, predictions[r], models, task.overlap) for r in readings}
    n = int(predictions[HONEST].groupby(["model", "seed", "shuffle"]).size().max())
    cells = [cell for cell in cells if cell.model.name not in broken]
    stated = printed.holds("pooled")
    for pooled in (True, False) if stated and frame["fold"].nunique() > 1 else (stated,):
        scores = {r: seed_scores(predictions[r], pooled) for r in readings}
        for scale, unit in _units(task.table, setup.claim.target.scale).items():
            rows = {r: match_rows(printed, scores[r], models, unit) for r in readings}
            replay = Replay(name, cells, n, scale, rows, tests, scores[HONEST], skipped)
            conventions = () if pooled == stated else (FOLD_MEANS,)
            yield replace(replay, pooled=pooled, conventions=conventions)


def _units(table: Table, stated: str | None) -> dict[str, float]:
    """Return what the printed errors may have been divided by, for each possible scale."""
    if stated == "log":
        raise NotApplicable("the errors are of logarithms, so give the target as logarithms")
    values = table.target[~np.isnan(table.target)]
    units = {"original": 1.0, "minmax": float(np.ptp(values)) or 1.0, "zscore": values.std() or 1.0}
    return {stated: units[stated]} if stated else units


def _with_other_versions(
    setup: Setup, tried: Sequence[Replay], entrants: Mapping[str, ReplayModel], run: Run
) -> Iterator[Replay]:
    """Compare the table again, allowing for the source's libraries being of other versions.

    That is done only where it can change the verdict: the rows that no version moves must match.
    """
    readings = list(tried[0].rows) if not any(replay.matching() for replay in tried) else [HONEST]
    models = {cell.model.name: cell.model for cell in tried[0].cells}
    shares = {row: version_slack(models[model_name(row, entrants[row])]) for row in tried[0].labels}
    slack = {row: share for row, share in shares.items() if share}
    if not slack or any(_versions_agree(replay, slack) for replay in tried):
        return
    for exact in tried:
        steady = [row for row in exact.labels if row not in slack]
        if not any(all(r in exact.matching(row) for row in steady) for r in readings):
            continue
        cells = without_stated_seeds(exact.cells)
        for replay in _compared(setup, exact.name, cells, entrants, *run(cells)):
            if (replay.pooled, replay.scale) == (exact.pooled, exact.scale):
                yield replace(
                    replay,
                    rows={r: widened(matches, slack) for r, matches in replay.rows.items()},
                    tests={r: widened(matches, slack) for r, matches in replay.tests.items()},
                    conventions=(*exact.conventions, OTHER_VERSIONS),
                    slack=slack,
                )


def _versions_agree(replay: Replay, slack: Mapping[str, float]) -> bool:
    """Tell whether the source's libraries must compute what ours do.

    They must if a reading reproduces the table, and a figure that other versions would move matches
    to too many digits for chance.
    """
    return any(
        match.printed.high - match.printed.low + 2 * match.allowed
        < CHANCE * 2 * slack.get(match.row, 0.0) * match.sensitivity
        for reading in replay.matching()
        for match in replay.rows[reading]
    )


def _shap(setup: Setup, replay: Replay, entrants: Mapping[str, ReplayModel]) -> list[Match]:
    """Compare the printed mean |SHAP| values with those of the closest reading."""
    printed, shap = setup.claim.tables[replay.name].shap, list[Match]()
    closest = {cell.model.name: cell for cell in _read_as(replay.cells, replay.closest)}
    unit = _units(setup.workspace.task(replay.cells[0]).table, replay.scale)[replay.scale]
    for row in (row for row in printed if row in replay.labels):
        model = model_name(row, entrants[row])
        seeded = (replace(closest[model], seed=int(s)) for s in replay.honest.loc[model].index)
        means = pd.DataFrame([mean_abs_shap(cell, setup.workspace) for cell in seeded]).fillna(0)
        shap += match_shap(row, printed[row], means / unit)
    return widened(shap, replay.slack)
