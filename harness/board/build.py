"""Build leaderboard entries from a finished run or audit, without importing the code it names."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from outsample.board import recipe, scoring
from outsample.board.entry import (
    ClaimEntry,
    Entry,
    Optimism,
    ResultEntry,
    Scored,
    UnitLosses,
    VersionKey,
    fingerprint,
    now,
    rounded,
)
from outsample.config import Study
from outsample.config.options import Option
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import describe_error
from outsample.metrics import quantiles_in
from outsample.runs import migrate
from outsample.runs.evaluation import Evaluation
from outsample.runs.files import MANIFEST
from outsample.runs.reload import stored_study
from outsample.runs.store import read_run
from outsample.scoring.losses import Units
from outsample.scoring.task_result import Row, TaskResult, entrant

AUDIT = "audit.json"


def entries_in(folder: Path) -> list[Entry]:
    """Build the entries for the folder of a run, or of a claim's audit."""
    try:
        if (folder / AUDIT).is_file() and not (folder / MANIFEST).exists():
            return [claim_entry(json.loads((folder / AUDIT).read_bytes()))]
        entries: list[Entry] = list(result_entries(*read_run(folder)))
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"The files in {folder} are incomplete ({describe_error(error)}). Run it again."
        ) from None
    if not entries:
        raise InputError(
            f"{folder} has no results under a temporal or grouped scheme, so nothing in it can "
            "rank. Run it again without validation=, which adds the honest scheme."
        )
    return entries


def stored_manifest(evaluation: Evaluation) -> dict[str, Any]:
    """Return an unsaved run's manifest as it would be after saving and reading it."""
    return json.loads(json.dumps(evaluation.manifest, default=repr)) | {"created": now()}


def result_entries(
    manifest: Mapping[str, Any], tasks: Sequence[TaskResult]
) -> Iterator[ResultEntry]:
    """Yield a run's leaderboard entries: one per task, model and scheme that may rank the models.

    A random split that was run only for comparison with an honest scheme gets no entry of its own.
    """
    study = stored_study(manifest)
    for task in tasks:
        yield from _TaskEntries(task, manifest, study).entries()


def claim_entry(audit: Mapping[str, Any]) -> ClaimEntry:
    """Build the leaderboard entry for a paper's audit, from the content of its `audit.json`."""
    if not audit["verdict"]:
        raise InputError("That audit is of a table. Only a claim's audit has a verdict to show.")
    return ClaimEntry(
        title=recipe.without_paths(audit["title"].removeprefix("Audit of ")),
        verdict=audit["verdict"],
        reasons=list(map(recipe.without_paths, audit["reasons"])),
        outsample=audit["outsample"],
    )


@dataclass(frozen=True, eq=False)
class _TaskEntries:
    """Builds one task's entries. A `row` here is a row of its summary: a model under a scheme."""

    task: TaskResult
    manifest: Mapping[str, Any]
    study: Study

    def entries(self) -> Iterator[ResultEntry]:
        for scheme in self.task.outline.judges:
            rows = self.task.rows("summary", scheme)
            predictions = self._predictions(next(row for row in rows if row["status"] == "ok"))
            times = predictions["time"].dropna()
            last = scoring.as_periods(pd.Index([times.max()]))[0] if len(times) else None
            tested = self._tested(predictions, scheme)
            yield from (self._entry(row, tested, last) for row in rows)

    def _tested(self, predictions: pd.DataFrame, scheme: str) -> dict[str, Any]:
        """Return the `tested`, `unit` and `weighting` fields of an entry's `VersionKey`.

        They identify the test samples, what a significance test counts as one observation, and the
        errors' weights. `predictions` may be those of any model under the scheme named `scheme`.
        """
        outline = self.task.outline
        temporal = outline.schemes[scheme].kind == "temporal"
        weighting = ""
        if not migrate.is_earlier(self.manifest):  # An earlier run ranks with its time's entries.
            weighting = scoring.weighting_fingerprint(predictions, outline.metric.name)
        return {
            "tested": scoring.tested_fingerprint(predictions, temporal),
            "unit": self._units(predictions, scheme).kind,
            "weighting": weighting,
        }

    @cached_property
    def _scheme_options(self) -> list[dict[str, Option]]:
        """For each of the task's schemes, the options of a cell that ran under it, by group."""
        return [
            self._options(next(r for r in self.task.rows("summary", s) if r["status"] == "ok"))
            for s in self.task.outline.schemes
        ]

    @cached_property
    def _periods(self) -> dict[str, Any]:
        schemes = [options["validation"] for options in self._scheme_options]
        return recipe.periods_of(self._scheme_options[0]["dataset"], schemes)

    @cached_property
    def _task_settings(self) -> dict[str, Any]:
        dataset = self._scheme_options[0]["dataset"]
        return recipe.task_of(dataset, self.task.outline, self._periods["align"])

    def _units(self, predictions: pd.DataFrame, scheme: str) -> Units:
        outline, at_end = self.task.outline, "align" in self._task_settings
        return scoring.choose_units(predictions, outline, outline.schemes[scheme].kind, at_end)

    def _losses(self, row: Row) -> UnitLosses:
        predictions = self._predictions(row)
        units = self._units(predictions, row["validation"])
        dated = units.kind == "origin" and "align" not in self._task_settings
        own_metric = self.task.outline.metric.loss != "squared"
        return scoring.unit_losses(predictions, units, own_metric, dated)

    @cached_property
    def _all_predictions(self) -> dict[Any, pd.DataFrame]:
        predictions = scoring.with_times(self.task.predictions())
        return dict(iter(predictions.groupby(["validation", "model", "optimizer"], sort=False)))

    def _predictions(self, row: Row) -> pd.DataFrame:
        return self._all_predictions[row["validation"], row["model"], row["optimizer"]]

    def _same_entrant(self, table: str, row: Row, scheme: str) -> list[Row]:
        """List the rows of a results table that are for `scheme` and `row`'s model and optimizer.

        `table` names one of the task's results tables, such as `scores` or `summary`.
        """
        return [other for other in self.task.rows(table, scheme) if entrant(other) == entrant(row)]

    def _options(self, row: Row) -> dict[str, Option]:
        names = {group: row[group] for group in ("dataset", "model", "optimizer")}
        scheme = self.task.outline.schemes[row["validation"]].option
        return recipe.find_options(self.study, names | {"validation": scheme})

    def _scored(self, row: Row) -> Scored:
        """Collect the scores by seed for one summary row, which is a model under a scheme.

        If any seed failed, the result has no scores, since the other seeds alone would flatter the
        model.
        """
        cells = sorted(
            self._same_entrant("scores", row, row["validation"]), key=lambda c: c["seed"]
        )
        name = self.task.outline.schemes[row["validation"]].option
        seeds = [cell["seed"] for cell in cells]
        seconds = round(sum(cell["seconds"] for cell in cells), 2)
        if row["status"] != "ok":
            return Scored(name, row["status"], recipe.without_paths(row["reason"]), seconds, seeds)
        predictions = self._predictions(row)
        scores = scoring.seed_scores(predictions)
        if self.task.outline.metric.loss != "squared" or (predictions["series_weight"] != 1).any():
            scores["score"] = [rounded(cell["score"]) for cell in cells]
        return Scored(name, "ok", "", seconds, seeds, scores, int(row["n"]), int(row["fits"]))

    def _random_row(self, row: Row) -> Row | None:
        """Find the summary row of the same model and seeds under a random split, or return None.

        It takes the first random scheme that has no leak switch on.
        """

        def seeds(scheme: str) -> set[int]:
            return {cell["seed"] for cell in self._same_entrant("scores", row, scheme)}

        schemes, honest = self.task.outline.schemes, row["validation"]
        for name, scheme in schemes.items():
            if scheme.kind == "random" != schemes[honest].kind and seeds(name) == seeds(honest):
                (other,) = self._same_entrant("summary", row, name)
                if not other["leaky"]:
                    return other
        return None

    def _optimism(self, row: Row, random: Row) -> Optimism | None:
        for pair in self._same_entrant("contrast", row, random["validation"]):
            if pair["honest"] == row["validation"]:
                figures = (rounded(pair[key]) for key in ("optimism", "low", "high"))
                return Optimism(int(pair["n"]), *figures)
        return None

    def _study(self, row: Row, random: Row | None, seeds: list[int]) -> Study:
        """Build the study that reproduces one entry, whatever the defaults may become.

        `row` and `random` are the model's rows in the run's summary table, under the honest and the
        random scheme.
        """
        outline = self.task.outline
        schemes = [self._options(scheme)["validation"] for scheme in (row, random) if scheme]
        groups = {group: [option] for group, option in self._options(row).items()}
        groups["validation"] = [
            replace(option, values=option.values | self._periods) for option in schemes
        ]
        groups["metric"] = [recipe.metric_option(self.study, outline.metric)]
        path = outline.first_step < outline.horizon
        return Study(
            groups,
            automatic_validation=False,
            horizons=[outline.horizon],
            path=path,
            seeds=seeds,
            interval=self.study.interval,
            quantiles=sorted(quantiles_in(dict(next(iter(self._all_predictions.values()))))),
            first_steps=[outline.first_step] if path else [],
        )

    def _entry(self, row: Row, tested: Mapping[str, Any], last: Any) -> ResultEntry:
        """Build the leaderboard entry for one summary row, which is a model under a scheme.

        `tested` holds the fields of `VersionKey` that describe the scheme's test samples, and
        `last` is the last period tested.
        """
        outline, options = self.task.outline, self._options(row)
        random, honest = self._random_row(row), self._scored(row)
        kind = outline.schemes[row["validation"]].kind
        study = self._study(row, random, honest.seeds)
        data = next(
            table
            for table in self.manifest["data"]
            if (table["dataset"], table["sha256"]) == (outline.dataset, outline.data)
        )
        manifest = recipe.entry_manifest(self.manifest, study, data)
        basis = VersionKey(
            dataset=options["dataset"].name,
            data=outline.data,
            task=self._task_settings,
            split=recipe.split_of(options["validation"], kind, honest.seeds),
            metrics=recipe.metrics_version(study, self.manifest, outline.metric),
            **tested,
        )
        scores_quantiles = bool(recipe.scored_levels(study))
        is_baseline, leaky = row["model"] in outline.baselines, bool(row["leaky"])
        variant = recipe.variant_of(study, manifest["code"])
        # Every run repeats the baselines, so their settings count only where they change the score.
        if is_baseline:
            errors = honest.scores.get("score" if scores_quantiles else "scaled_rmse", [])
            variant = fingerprint([row["model"], leaky, errors[:1]])
        ran = datetime.fromisoformat(self.manifest["created"]).astimezone(UTC)
        return ResultEntry(
            model=row["model"],
            family=options["model"].base_name,
            optimizer=row["optimizer"],
            variant=variant,
            ran=ran.isoformat(timespec="seconds"),
            baseline=is_baseline,
            leaky=leaky,
            marks=row["marks"].split(),
            choices=recipe.choices_of(
                options, self._options(random)["validation"] if random else None, scores_quantiles
            ),
            question=outline.question,
            warnings=[note.text for note in outline.notes if note.code == "target_restated"],
            scaled=outline.scaled,
            metric=outline.metric,
            scheme=options["validation"].base_name,
            last=last,
            basis=basis,
            asked=recipe.asked_of(study, outline),
            honest=honest,
            random=self._scored(random) if random else None,
            optimism=self._optimism(row, random) if random else None,
            losses=self._losses(row) if honest.status == "ok" else None,
            manifest=manifest,
        )
