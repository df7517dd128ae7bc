"""Rerun the experiments behind a paper's tables, to find which leaks reproduce its figures.

Each set of leak switches that is tried is called a reading. Each is also scored in the ways that
papers commonly use, such as averaging over folds or reporting errors on a scaled target.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import pandas as pd

from outsample.audit.checks.printed import PrintedTable, given
from outsample.audit.claim import ReplayModel
from outsample.audit.setup import Setup, model_name, periods_in
from outsample.audit.tolerance import Match, match_rows, match_shap, match_tests, seed_scores
from outsample.audit.versions import version_slack, widened, without_stated_seeds
from outsample.data_contracts.arrays import as_array, uniques
from outsample.data_contracts.errors import NotApplicable
from outsample.data_contracts.folds import Leak
from outsample.data_contracts.question import aligned_for
from outsample.data_contracts.table import Table
from outsample.explain.explain import mean_abs_shap
from outsample.scoring.results import CellResult
from outsample.scoring.tables import predictions_frame
from outsample.specs import Cell

NEGLIGIBLE = 0.01
"""A leak is taken to be harmless if it changes no figure by more than this fraction of its size."""
LEAKS: tuple[Leak, ...] = ("no_test_set", "selection", "preprocessing", "future_targets")
"""The leak switches, in the order in which an audit turns them off to measure each one's effect."""
Reading = tuple[Leak, ...]
HONEST: Reading = ()
CHANCE = 0.01
"""How tight a match with a printed figure must be to rule out a coincidence.

The range of values that match must be less than this fraction of the range that other library
versions could produce.
"""
SEEDS = 10
"""How many seeds a model that draws at random is replayed with."""
FOLD_MEANS = "means over folds (lift: pooled)"
UNSCALED = "a target that is not scaled (prepare.scale_target: false)"
OTHER_VERSIONS = "an allowance for other versions of the libraries"
Run = Callable[[Sequence[Cell]], tuple[list[CellResult], list[Reading]]]
"""A function that runs cells under each distinct set of leaks, and returns (results, sets)."""


@dataclass(frozen=True, eq=False)
class Replay:
    """One table of a paper, compared with the figures from rerunning it under each set of leaks."""

    name: str
    cells: Sequence[Cell]
    """The cells that rerun the table with no leak switch on, baselines included."""
    n: int
    scale: str
    """The target's scale on which errors were compared: `original`, `minmax` or `zscore`."""
    rows: Mapping[Reading, Sequence[Match]]
    """For each set of leaks, smallest first, the printed scores compared with replayed ones."""
    tests: Mapping[Reading, Sequence[Match]]
    honest: pd.DataFrame
    """The scores with no leak switch on, by model and seed, in the target's units."""
    skipped: Mapping[str, str]
    """The rows that were not replayed, and why."""
    shap: Sequence[Match] = ()
    """The printed SHAP values, compared with those under the best-fitting set of leaks."""
    pooled: bool = True
    """Whether the figures were compared over all test rows, or else as means over folds."""
    conventions: Sequence[str] = ()
    """What had to be assumed, where the claim is silent, to reproduce the table."""
    also_tried: Sequence[str] = ()
    """The other assumptions that were tried, such as averaging the scores over folds."""
    rivals: Sequence[Leak] = ()
    """Leaks that also reproduce the table, under more usual assumptions than `conventions`."""
    guessed: bool = False
    """Whether the number of test samples was guessed, because the claim does not give it."""
    slack: Mapping[str, float] = field(default_factory=dict)
    """For each printed row, the fraction by which other library versions may move its errors."""

    @property
    def horizon(self) -> int:
        return self.cells[0].question.horizon

    @property
    def labels(self) -> list[str]:
        """The names of the printed rows that were replayed."""
        return list(dict.fromkeys(match.row for match in self.rows[HONEST]))

    def matching(self, row: str | None = None) -> list[Reading]:
        """List the sets of leaks that reproduce every printed score of the table, or of one row."""
        return [
            reading
            for reading, matches in self.rows.items()
            if all(match.matches for match in matches if row in (None, match.row))
        ]

    @property
    def flattering(self) -> list[Leak]:
        """The leaks that help to explain the paper's printed scores.

        A leak is listed if a set of leaks that includes it reproduces the table, and removing it
        from that set changes some score by more than the fraction `NEGLIGIBLE`.
        """

        def moves(reading: Reading, leak: Leak) -> bool:
            rest = tuple(other for other in reading if other != leak)
            pairs = zip(self.rows[reading], self.rows.get(rest, self.rows[HONEST]), strict=True)
            return any(abs(a.mean - b.mean) > NEGLIGIBLE * a.size for a, b in pairs)

        matching = self.matching()
        return [leak for leak in LEAKS if any(leak in r and moves(r, leak) for r in matching)]

    @property
    def varies(self) -> bool:
        """Whether the rerun's scores vary over seeds, or are allowed to vary by library version."""
        return bool(self.slack) or any(match.sd for match in self.rows[HONEST])

    @property
    def hidden(self) -> list[Leak]:
        """The leaks that the paper may have, even if its table is also reproduced without leaks.

        Each changes the scores, yet a rerun with it matches the table too. Either the change is
        within the variation over seeds and library versions, or that rerun matches under more usual
        assumptions about how the paper computed its scores.
        """
        flattering = self.flattering if self.varies else []
        return list(dict.fromkeys([*flattering, *self.rivals]))

    @property
    def closest(self) -> Reading:
        """The set of leaks that reproduces the most printed rows. In a tie, the smallest set."""
        return min(self.rows, key=lambda r: len({m.row for m in self.rows[r] if not m.matches}))


def named(reading: Reading) -> str:
    """Join a set of leaks into a label such as "selection + preprocessing", or "no leak"."""
    return " + ".join(reading) or "no leak"


def replay_tables(setup: Setup) -> tuple[list[Replay], dict[str, str]]:
    """Rerun each of the claim's tables of scores, and compare the results with the printed ones.

    Return the replays, and a dict that says, for each table that cannot be rerun, what it needs.
    """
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
        if needs := _needs(setup, table, entrants):
            lacking[name] = needs
            continue
        try:
            replays.append(_replay(setup, name, entrants, run))
        except NotApplicable as error:
            lacking[name] = f"a protocol that can run ({error})"
    return replays, lacking


def _needs(setup: Setup, printed: PrintedTable, entrants: Mapping[str, ReplayModel]) -> str:
    """Name what a claim lacks to rerun a paper's table: the data, scheme, models or horizon.

    `entrants` maps the table's row labels to their models. Return "" if nothing is missing.
    """
    claim, steps = setup.claim, setup.dataset and setup.dataset.steps
    needs = {
        "the data (data.file, or --data)": setup.dataset is None,
        "the scheme (protocol.validation)": not claim.protocol.validation,
        "the models and their settings (protocol.models)": not entrants,
        f"the table's one horizon, since the dataset's path of {steps} steps cannot be replayed": (
            bool(steps and steps > 1) and setup.horizon(printed.horizon) is None
        ),
    }
    return ", and ".join(what for what, lacks in needs.items() if lacks)


def _replay(setup: Setup, name: str, entrants: Mapping[str, ReplayModel], run: Run) -> Replay:
    """Rerun the printed table `name` under each set of leaks, and return the best comparison.

    Assumptions on what the paper leaves unsaid (target scaling, averaging over folds, library
    versions) are tried from the most usual on. The result uses the first that reproduces the table
    without a leak, else the first that does so with one, else the most usual. `entrants` maps each
    printed row to its model. `run` runs cells under each set of leaks.
    """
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
    """Build the cells that rerun a printed table, and tell whether their test size is a guess.

    `entrants` maps the table's row labels to their models. If the claim's protocol does not set the
    size of the test set, it is worked out from the sample counts that the paper reports.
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
    table = aligned_for(table, question)
    periods = periods_in(table)
    if cells[0].validation.kind != "temporal":
        last = periods
    elif tested := printed.n or sizes.test:
        per_period = len(table.period) / len(uniques(table.period))
        last = round(tested / (per_period if table.shift is None else len(table.series_names)))
    elif sizes.test_share:
        last = round(sizes.test_share.value * periods)
    else:
        guessed = True
    last = last if last is not None and 0 < last <= periods else None
    return [replace(cell, question=replace(question, last=last)) for cell in cells], guessed


def _unscaled(cells: Sequence[Cell], entrants: Mapping[str, ReplayModel]) -> list[Cell]:
    """Copy the cells with target scaling turned off, in case the paper did not scale its target.

    `entrants` maps the paper's row labels to their models. A model whose settings there include
    `scale_target` is left as it is. Return [] if no cell changes.
    """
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
    """List the combinations of leak switches to try on `cells`, from none to the most.

    A combination is skipped if it would repeat an earlier one's results: both train and preprocess
    on the same samples, and both or neither have the `selection` leak (tuning on the test set).
    That leak is tried only if some model is tuned or stops early.
    """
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
    """Copy the cells, with the leak switches in `reading` turned on in their validation scheme.

    The names of the leaks are also added to the scheme's name.
    """
    validation = replace(cells[0].validation, name=_scheme_name(cells, reading), leaks=reading)
    return [replace(cell, validation=validation) for cell in cells]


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
    """Compare a paper's table `name` with its rerun, once for each way of scoring the rerun.

    `results` come from running `cells` under each set of leaks in `readings`, and `entrants` maps
    the table's row labels to their models. Scores may be pooled over all test rows or averaged over
    folds, and errors may be on the original, min-max or z-score scale. Yield a `Replay` for each,
    the most usual first.
    """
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
    """Map each scale that the printed errors may be on to its divisor, in the target's units.

    That is 1 for `original`, the target's range for `minmax` and its standard deviation for
    `zscore`. If the paper's scale is `stated`, return only that one.
    """
    if stated == "log":
        raise NotApplicable("the errors are of logarithms, so give the target as logarithms")
    values = table.target[~np.isnan(table.target)]
    units = {"original": 1.0, "minmax": float(np.ptp(values)) or 1.0, "zscore": values.std() or 1.0}
    return {stated: units[stated]} if stated else units


def _with_other_versions(
    setup: Setup, tried: Sequence[Replay], entrants: Mapping[str, ReplayModel], run: Run
) -> Iterator[Replay]:
    """Compare a paper's table with a rerun again, allowing for other library versions.

    `tried` holds the comparisons so far, `entrants` maps the table's row labels to their models,
    and `run` runs cells under each set of leaks. The models are rerun without the paper's seeds,
    and those that depend on library versions get wider tolerances. A comparison is repeated only if
    the other models already match. Nothing is yielded if the versions evidently agree.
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
    """Tell whether the paper's library versions evidently give the same results as ours.

    They do if some set of leaks reproduces the table, and a figure that other versions would change
    matches to too many digits for chance. `slack` gives the fraction by which other versions may
    change each row's errors.
    """
    return any(
        match.printed.high - match.printed.low + 2 * match.allowed
        < CHANCE * 2 * slack.get(match.row, 0.0) * match.sensitivity
        for reading in replay.matching()
        for match in replay.rows[reading]
    )


def _shap(setup: Setup, replay: Replay, entrants: Mapping[str, ReplayModel]) -> list[Match]:
    """Compare a paper's feature importances (mean |SHAP|) with those of its rerun models.

    The models are refitted under the set of leaks that reproduces the most rows of the table.
    `entrants` maps the table's row labels to their models.
    """
    printed, shap = setup.claim.tables[replay.name].shap, list[Match]()
    closest = {cell.model.name: cell for cell in _read_as(replay.cells, replay.closest)}
    unit = _units(setup.workspace.task(replay.cells[0]).table, replay.scale)[replay.scale]
    for row in (row for row in printed if row in replay.labels):
        model = model_name(row, entrants[row])
        seeded = (replace(closest[model], seed=int(s)) for s in replay.honest.loc[model].index)
        means = pd.DataFrame([mean_abs_shap(cell, setup.workspace) for cell in seeded]).fillna(0)
        shap += match_shap(row, printed[row], means / unit)
    return widened(shap, replay.slack)
