"""Entries from a finished run or audit. Both are read as data: nothing in them is imported."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from outsample.board import recipe, scoring
from outsample.board.entry import (
    Basis,
    Claim,
    Entry,
    Optimism,
    Result,
    Scored,
    fingerprint,
    now,
    rounded,
)
from outsample.config import Study
from outsample.config.options import Option
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import describe_error
from outsample.runs import store
from outsample.runs.evaluation import Evaluation
from outsample.runs.files import MANIFEST
from outsample.runs.reload import stored_study
from outsample.runs.store import read_tables
from outsample.specs import BASELINES

Tables = Mapping[str, pd.DataFrame]
GROUPED = "outsample.schemes.Grouped"
AUDIT = "audit.json"


def entries_in(folder: Path) -> list[Entry]:
    """The entries for the folder of a run, or of a claim's audit."""
    try:
        if (folder / AUDIT).is_file() and not (folder / MANIFEST).exists():
            return [claim_entry(json.loads((folder / AUDIT).read_bytes()))]
        manifest = store.read_manifest(folder)
        entries: list[Entry] = list(result_entries(read_tables(folder), manifest))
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


def as_stored(evaluation: Evaluation) -> tuple[Tables, dict[str, Any]]:
    """A run's tables and manifest, as its folder would give them back."""
    manifest = json.loads(json.dumps(evaluation.manifest, default=repr))
    return store.run_tables(evaluation), manifest | {"created": now()}


def result_entries(tables: Tables, manifest: Mapping[str, Any]) -> Iterator[Result]:
    """One per question, honest scheme and model."""
    study = stored_study(manifest)
    for question in manifest["questions"]:
        own = {
            name: _where(tables[name], question)
            for name in ("predictions", "scores", "contrast", "folds")
        }
        if len(own["predictions"]):
            own["predictions"] = scoring.with_times(own["predictions"])
            yield from _Question(own, manifest, study, question).entries()


def claim_entry(audit: Mapping[str, Any]) -> Claim:
    """From `audit.json`."""
    if not audit["verdict"]:
        raise InputError("That audit is of a table. Only a claim's audit has a verdict to show.")
    return Claim(
        title=recipe.without_paths(audit["title"].removeprefix("Audit of ")),
        verdict=audit["verdict"],
        reasons=list(map(recipe.without_paths, audit["reasons"])),
        outsample=audit["outsample"],
    )


def _where(table: pd.DataFrame, question: Mapping[str, Any]) -> pd.DataFrame:
    if not len(table):
        return table
    own = (table["dataset"] == question["dataset"]) & (table["horizon"] == question["horizon"])
    return table[own & table["validation"].isin(question["validations"])]


@dataclass(frozen=True, eq=False)
class _Question:
    tables: Tables
    manifest: Mapping[str, Any]
    study: Study
    asked: Mapping[str, Any]

    def entries(self) -> Iterator[Result]:
        for scheme in self._judges():
            made = [rows for key, rows in self.predictions.items() if key[0] == scheme]
            tested = scoring.tested_fingerprint(made[0], self.kinds[scheme] == "temporal")
            times = made[0]["time"].dropna()
            last = scoring.as_periods(pd.Index([times.max()]))[0] if len(times) else None
            for key in (key for key in self.cells if key[0] == scheme):
                yield self._entry(key, tested, last)

    @cached_property
    def cells(self) -> dict[Any, pd.DataFrame]:
        """Rows of `scores.csv`, by scheme, model and optimizer."""
        return self._by_entrant("scores")

    @cached_property
    def predictions(self) -> dict[Any, pd.DataFrame]:
        return self._by_entrant("predictions")

    @cached_property
    def schemes(self) -> dict[str, Option]:
        return {key[0]: self._options(key)["validation"] for key in self.predictions}

    @cached_property
    def kinds(self) -> dict[str, str]:
        """From what the run recorded, since a user's scheme must not be imported to ask it."""
        folds = self.tables["folds"]
        temporal = set(folds.loc[folds["cutoff"] != "", "validation"])
        grouped = {self.asked["leading"], *self.tables["contrast"]["honest"]}
        grouped |= {n for n, own in self.schemes.items() if own.values["_target_"] == GROUPED}
        return {
            name: "temporal" if name in temporal else "grouped" if name in grouped else "random"
            for name in self.schemes
        }

    @cached_property
    def data(self) -> Mapping[str, Any]:
        """A dataset has a table for horizon 0 and one for the rest, or else one per horizon."""
        name, horizon = self.asked["dataset"], self.asked["horizon"]
        tables = [own for own in self.manifest["data"] if own["dataset"] == name]
        asked = list({q["horizon"]: 0 for q in self.manifest["questions"] if q["dataset"] == name})
        if len(tables) == len(asked):
            return tables[asked.index(horizon)]
        return tables[(horizon == 0) != (asked[0] == 0)]

    def _by_entrant(self, table: str) -> dict[Any, pd.DataFrame]:
        groups = self.tables[table].groupby(["validation", "model", "optimizer"], sort=False)
        return dict(iter(groups))

    def _judges(self) -> list[str]:
        """The schemes that rank, and those that would but for a leak switch."""
        temporal, grouped, random = (
            [name for name, own in self.kinds.items() if own == kind]
            for kind in ("temporal", "grouped", "random")
        )
        if self.tables["predictions"][["time", "group"]].isna().all(axis=None):
            return random
        return (temporal or grouped) if self.asked["horizon"] else temporal + grouped

    def _options(self, key: tuple[str, str, str]) -> dict[str, Option]:
        names = dict(zip(("validation", "model", "optimizer"), key, strict=True))
        return recipe.find_options(self.study, names | {"dataset": self.asked["dataset"]})

    def _scored(self, key: tuple[str, str, str]) -> Scored:
        """One seed that failed fails them all, since the survivors would flatter the model."""
        cells = self.cells[key].sort_values("seed")
        name, seconds = key[0].partition(" beside ")[0], round(float(cells["seconds"].sum()), 2)
        seeds, unrun = cells["seed"].tolist(), cells[cells["status"] != "ok"]
        if len(unrun):
            status, reason = unrun.iloc[0][["status", "reason"]]
            return Scored(name, status, recipe.without_paths(reason), seconds, seeds)
        n, fits = map(int, cells.iloc[0][["n", "fits"]])
        return Scored(
            name, "ok", "", seconds, seeds, scoring.seed_scores(self.predictions[key]), n, fits
        )

    def _beside(self, key: tuple[str, str, str]) -> tuple[str, str, str] | None:
        """The same model's cells under the first random scheme that has no leak."""
        for scheme, kind in self.kinds.items():
            cells = self.cells.get(other := (scheme, *key[1:]))
            if kind == "random" != self.kinds[key[0]] and cells is not None:
                same_seeds = set(cells["seed"]) == set(self.cells[key]["seed"])
                if same_seeds and not cells["leaky"].any():
                    return other
        return None

    def _optimism(self, honest: str, key: tuple[str, str, str]) -> Optimism | None:
        rows = self.tables["contrast"]
        rows = rows[
            (rows[["honest", "validation", "model", "optimizer"]] == [honest, *key]).all(axis=1)
        ]
        if not len(rows):
            return None
        row = rows.iloc[0]
        return Optimism(int(row["n"]), *(rounded(row[k]) for k in ("optimism", "low", "high")))

    def _entry(self, key: tuple[str, str, str], tested: str, last: Any) -> Result:
        (scheme, model, optimizer), horizon = key, self.asked["horizon"]
        options, beside, honest = self._options(key), self._beside(key), self._scored(key)
        random = self._options(beside)["validation"] if beside else None
        dataset, kind = options["dataset"], self.kinds[scheme]
        periods = recipe.periods_of(dataset, list(self.schemes.values()))
        own = {group: [option] for group, option in options.items()}
        own["validation"] = [
            replace(o, values=o.values | periods) for o in (options["validation"], random) if o
        ]
        study = Study(own, False, [horizon], self.study.path, honest.seeds, self.study.interval)
        task = recipe.task_of(dataset, horizon, self.study.path)
        split = recipe.split_of(options["validation"], kind, honest.seeds)
        metrics, losses = scoring.metrics_fingerprint(), None
        if honest.status == "ok":
            delay = max(int(task["delay"].get(name, 0)) for name in task["target"])
            by = {"temporal": "time", "grouped": "group", "random": "row"}[kind]
            losses = scoring.unit_losses(self.predictions[key], by, max(horizon + delay, 1))
        columns = {k: recipe.settings(dataset).get(k) for k in ("features", "drop", "filter")}
        baseline = model in BASELINES and (model == "mean") == (horizon == 0)
        leaky = bool(self.cells[key]["leaky"].any())
        manifest = recipe.own_manifest(self.manifest, study, self.data)
        variant = recipe.variant_of(study, manifest["code"])
        if baseline:  # Every run repeats them, so settings count only where they change the score.
            variant = fingerprint([model, leaky, honest.scores.get("scaled_rmse", [])[:1]])
        ran = datetime.fromisoformat(self.manifest["created"]).astimezone(UTC)
        return Result(
            model=model,
            optimizer=optimizer,
            variant=variant,
            ran=ran.isoformat(timespec="seconds"),
            baseline=baseline,
            leaky=leaky,
            marks=self.cells[key]["marks"].iloc[0].split(),
            choices=recipe.choices_of(options, random),
            question=self.asked["question"],
            warnings=[note for note in self.asked["notes"] if "restates the target" in note],
            scaled=self.asked["scaled"],
            last=last,
            basis=Basis(dataset.name, self.data["sha256"], task, split, tested, metrics),
            asked=periods | columns,
            honest=honest,
            random=self._scored(beside) if beside else None,
            optimism=self._optimism(scheme, beside) if beside else None,
            losses=losses,
            manifest=manifest,
        )
