"""Gather every model's losses under one scheme, on the samples that all of them were tested on."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy as np

from outsample.data_contracts.arrays import Bools, Floats
from outsample.data_contracts.task import Task
from outsample.fit.actuals import TRAINING_SCALES
from outsample.metrics import ABSOLUTE, SQUARED
from outsample.scoring.losses import Units, ranked_rows, sample_losses
from outsample.scoring.results import CellResult, checked_score
from outsample.specs import MetricSpec, Validation

Entrant = tuple[str, str]
"""What is ranked: a model, and the optimizer that tuned it."""


@dataclass(frozen=True, eq=False)
class SchemeLosses:
    """The per-sample losses of every entrant (a model with its optimizer) under one scheme.

    An entrant is left out if any of its seeds failed, since scoring only the successful seeds could
    make it look too good.
    """

    task: Task
    validation: Validation
    metric: MetricSpec
    seeds: Mapping[Entrant, Sequence[CellResult]]
    losses: Mapping[str, Floats]
    """By the name of the loss: entrant × test sample, averaged over seeds and shuffles."""
    tested: Bools
    """The task's test samples that this scheme tested for every entrant, and that are ranked."""

    @property
    def is_baseline(self) -> Bools:
        return np.array([results[0].cell.is_baseline for results in self.seeds.values()])

    @cached_property
    def scores(self) -> Floats:
        """Each model's score on the samples that this scheme tested, averaged over seeds."""

        def score(result: CellResult) -> float:
            if self.tested.all():
                return result.score
            kept = self.tested[np.searchsorted(self.task.test, result.rows["sample"])]
            rows = ranked_rows({name: values[kept] for name, values in result.rows.items()})
            return self.metric.metric.score(rows) if kept.any() else math.nan

        return np.array([np.nanmean(list(map(score, results))) for results in self.seeds.values()])

    def rescore(
        self, entrant: Entrant, samples: Bools, scales: Mapping[str, Floats]
    ) -> tuple[float, Floats | None]:
        """Score one model and optimizer (`entrant`) on the test samples in the mask `samples`.

        Returns the score averaged over seeds, and each sample's loss, or None if the metric has no
        losses. `scales` has the MASE and RMSSE divisor to use for each test sample, from
        `training_scales`, so that two schemes can be compared with the same divisors.
        """
        test, metric, seeds = self.task.test, self.metric.metric, []
        for result in self.seeds[entrant]:
            position = np.searchsorted(test, result.rows["sample"])
            rows = {**result.rows, **{name: scale[position] for name, scale in scales.items()}}
            if (kept := samples[position]).any():
                seeds.append(ranked_rows({name: values[kept] for name, values in rows.items()}))
        score = fmean(checked_score(metric, rows)[0] for rows in seeds)
        return score, sample_losses(seeds, metric, test[samples])

    def training_scales(self) -> dict[str, Floats]:
        """Give each test sample's MASE and RMSSE divisor in this scheme, or NaN if untested."""
        rows, test = next(iter(self.seeds.values()))[0].rows, self.task.test
        scales = {name: np.full(len(test), np.nan) for name in TRAINING_SCALES}
        for name, scale in scales.items():
            scale[np.searchsorted(test, rows["sample"])] = rows[name]
        return scales

    def units(self, samples: Bools) -> Units:
        """Group the test samples in the mask `samples` into observations for significance tests."""
        task, sample = self.task, self.task.test[samples]
        origin = task.samples.origin[sample] if self._is_in_time else None
        series = task.samples.series[sample]
        return Units.choose(origin, series, task.table.panel, task.overlap, task.spacing)

    def classic_units(self) -> Units:
        """Group the tested samples as the classic Diebold–Mariano test does: by target period."""
        task = self.task
        if not self._is_in_time:
            return replace(self.units(self.tested), overlap=1)
        return Units.of("origin", task.samples.time[task.test[self.tested]], task.overlap)

    @property
    def _is_in_time(self) -> bool:
        return self.task.table.calendar is not None and self.validation.kind != "grouped"


def losses_by_scheme(task: Task, results: Sequence[CellResult]) -> dict[str, SchemeLosses]:
    """Collect every model's per-sample losses under each scheme, keyed by the scheme's name.

    A model is included only if all its seeds ran successfully. A scheme with no such model is left
    out.
    """
    by_scheme: dict[str, dict[Entrant, list[CellResult]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        by_scheme[result.cell.validation.name][result.cell.entrant].append(result)
    spec = results[0].cell.metric
    metrics = {
        spec.loss_name(task.table.panel): spec.metric,
        "squared": SQUARED,
        "absolute": ABSOLUTE,
    }
    schemes = {}
    for name, entrants in by_scheme.items():
        complete = {
            entrant: seeds
            for entrant, seeds in entrants.items()
            if all(result.status == "ok" for result in seeds)
        }
        if not complete:
            continue
        rows = [[ranked_rows(result.rows) for result in seeds] for seeds in complete.values()]
        losses = {}
        for loss in dict.fromkeys(["squared", "absolute", *metrics]):
            by_entrant = [sample_losses(seeds, metrics[loss], task.test) for seeds in rows]
            if all(values is not None for values in by_entrant):
                losses[loss] = np.array(by_entrant)
        tested = np.atleast_1d(~np.isnan(losses["squared"]).any(axis=0))
        validation = next(iter(complete.values()))[0].cell.validation
        schemes[name] = SchemeLosses(task, validation, spec, complete, losses, tested)
    return schemes
