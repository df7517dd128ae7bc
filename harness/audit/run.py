"""Run an audit: every check that the given claim, data, predictions and code allow."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from outsample.audit.checks.finding import Finding
from outsample.audit.checks.numbers import check_numbers
from outsample.audit.checks.rows import check_row_count, check_row_order
from outsample.audit.code import audit_code, load_code
from outsample.audit.data import CHECKS as DATA_CHECKS
from outsample.audit.data import audit_data
from outsample.audit.forecasts import read_forecasts
from outsample.audit.ladder import Ladder, build_ladders
from outsample.audit.leaks import leak_findings, skill_findings
from outsample.audit.predictions import against_baselines, against_claim, rescored
from outsample.audit.replay import Replay, replay_tables
from outsample.audit.result import Audit
from outsample.audit.setup import Setup
from outsample.audit.verdict import reach_verdict
from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.columns import choose_features, filter_rows
from outsample.data_contracts.dataset import as_list
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.read import read_table
from outsample.data_contracts.wording import counted

NEEDS_DATA = "the data and its target (--data and --target, or data.file and data.target)"
AIMS = {"temporal": ("new_periods", "temporal"), "group_overlap": ("new_groups", "grouped")}
"""For each check, the claim's `generalises_to` that it bears on, and the split that tests that."""
MANY_LEFT_OUT = 10
"""The fewest columns that a claim must leave unused for its feature selection to be flagged."""
SEQUENCE_MODEL = re.compile(
    r"(?i)(?<![a-z])((bi)?(lstm|gru|rnn)|s?arimax?|ets|tbats|prophet|tft|tcn|n-?beats|n-?hits"
    r"|deepar|autots|holt-winters)(?![a-z])"
)


def run_audit(
    setup: Setup,
    title: str,
    claimed: bool,
    predictions: Path | None = None,
    code: str | None = None,
) -> Audit:
    """Run every check that the given claim, data, predictions and code allow.

    `claimed` says whether the user gave a claim. Without one there is no verdict and no ladder.
    `predictions` is a file of actual and predicted values. `code` names a feature function or model
    to test for look-ahead, as `FILE.py:NAME`.
    """
    claim = setup.claim
    user_code = load_code(code) if code else None
    forecasts = read_forecasts(predictions, setup.request.data) if predictions else []
    horizons = [t.horizon for t in claim.tables.values() if t.horizon is not None]
    horizon = setup.horizon(min(horizons, default=None))

    counted_rows = row_count(setup)
    given_data = setup.dataset
    # Counting rows and --code need no target.
    if given_data and not given_data.target and (claimed or code):
        setup = replace(setup, dataset=None)
    from_data = [
        Finding(c, "not_checked", f"Needs {NEEDS_DATA}.") for c in ("missing_code", *DATA_CHECKS)
    ]
    if setup.dataset:
        from_data = audit_data(setup.dataset, setup.workspace, horizon, setup.seed, setup.study)
        setup = _masked(setup, from_data)
    lookahead = Finding("lookahead", "not_checked", "Needs a feature function or model (--code).")
    if code:
        name = code.rpartition(":")[2]
        dataset = setup.dataset or given_data
        lookahead = audit_code(user_code, name, dataset, setup.workspace, horizon, setup.seed)

    replays, lacking = replay_tables(setup)
    scores = [rescored(forecast) for forecast in forecasts]
    # The source's own models say more about skill than the data audit's probes do.
    skill = [*skill_findings(replays), *against_baselines(setup, forecasts)]
    values = _target_values(setup) if claim.tables else None
    tables = dict(claim.tables)
    for name in (replay.name for replay in replays if not replay.pooled):
        tables[name] = replace(tables[name], lift=(*tables[name].lift, "pooled"))
    findings = [
        *check_numbers(tables, claim.samples, claim.target, values),
        *against_claim(claim, scores),
        counted_rows,
        *(_for_protocol(setup, f) for f in from_data if not (skill and f.check == "no_skill")),
        *leak_findings(claim, replays, lacking),
        *_chosen_features(setup),
        row_order(setup, replays),
        lookahead,
        *skill,
    ]
    if not claimed:
        return Audit(title, findings, None, predictions=scores)
    ladders, notes = _ladders(setup, replays, from_data)
    verdict = reach_verdict(findings, replays, lacking)
    return Audit(title, findings, verdict, replays, ladders, scores, notes)


def row_count(setup: Setup) -> Finding:
    """Check the number of samples that the claim reports against the rows of the published file."""
    sizes, dataset = setup.claim.samples, setup.dataset
    reported = sizes.total or (sizes.train and sizes.test and sizes.parts)
    if dataset is None or not (setup.published or dataset.path):
        needs = "Needs the file as published (data.file) and the reported count (samples.total)."
        return Finding("non_data_rows", "not_checked", needs)
    sheet = read_table(setup.published) if setup.published else setup.workspace.sheet(dataset)
    return check_row_count(sheet, reported or None)


def row_order(setup: Setup, replays: Sequence[Replay] = ()) -> Finding:
    """Check whether a paper gave a sequence model, such as an LSTM, rows not in time order.

    A model counts as a sequence model if the claim lists it as one, or if it reads a series of past
    values when rerun. If the claim lists none, well-known names in its tables count too.
    """
    claim, dataset = setup.claim, setup.dataset
    rows = [row for table in claim.tables.values() for row in table.rows]
    models = list(claim.protocol.sequence_models) or [
        row for row in rows if SEQUENCE_MODEL.search(row)
    ]
    models += [
        cell.model.name
        for replay in replays
        for cell in replay.cells
        if cell.model.input in ("series", "windows")
    ]
    if not models or dataset is None:
        needs = NEEDS_DATA if models else "a claim with a sequence model (protocol.sequence_models)"
        return Finding("row_order_as_time", "not_checked", f"Needs {needs}.")
    sheet = setup.workspace.sheet(dataset)
    frame = sheet.frame[filter_rows(dataset, sheet)]
    return check_row_order(frame, dataset.target[0], dataset.time, list(dict.fromkeys(models)))


def _chosen_features(setup: Setup) -> Iterator[Finding]:
    """Flag a claim that uses few of the table's columns, without saying how they were chosen.

    They may have been selected with the test rows in view, which rerunning the models cannot
    reveal.
    """
    claim, dataset = setup.claim, setup.dataset
    if dataset is None or claim.protocol.leaks.selection is not None:
        return
    sheet = setup.workspace.sheet(dataset)
    choices = [
        as_list(e.settings["use"]) for e in claim.protocol.models.values() if e.settings.get("use")
    ]
    if claim.data.features or claim.data.drop:
        choices.append(choose_features(dataset, sheet))
    offered = len(set(sheet.frame) - {*dataset.target, *dataset.time, *dataset.group})
    used = min(map(len, choices), default=offered)
    if used and offered - used >= max(used, MANY_LEFT_OUT):
        yield Finding(
            "selection",
            "needs_judgement",
            f"The claim uses {used:,} of {counted(offered, 'column')}. If they were chosen on all "
            "rows, the scores are flattered, and a replay with the same columns cannot show it. "
            "If they were not, state `selection: false` under protocol.leaks.",
        )


def _masked(setup: Setup, findings: Sequence[Finding]) -> Setup:
    """Copy the setup, so that placeholder numbers such as -999 in its data are read as missing.

    The numbers are those that the `missing_code` check reported in `findings`.
    """
    assert setup.dataset is not None
    codes = [
        code for f in findings if f.check == "missing_code" for code in f.figures.get("codes", ())
    ]
    read = replace(setup.dataset.read, missing=(*setup.dataset.read.missing, *dict.fromkeys(codes)))
    return replace(setup, dataset=replace(setup.dataset, read=read))


def _target_values(setup: Setup) -> Floats | None:
    """Return the target's finite values. None if there are none, or there is no single target."""
    if setup.dataset is None or len(setup.dataset.target) > 1:
        return None
    sheet = setup.workspace.sheet(setup.dataset)
    column = sheet.frame.loc[filter_rows(setup.dataset, sheet), setup.dataset.target[0]]
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    return values[np.isfinite(values)] if np.isfinite(values).any() else None


def _for_protocol(setup: Setup, finding: Finding) -> Finding:
    """Revise a finding about the data, to take account of how the paper split that data.

    The data checks assume a random split. A reported leak becomes `clear` if the paper's split
    avoids it, and `needs_judgement` if it may not affect the paper's claim. A check that could not
    run becomes `needs_judgement` if the paper claims to generalise to later periods or unseen
    groups, but its split does not test that.
    """
    protocol, check = setup.claim.protocol, finding.check
    aim = setup.claim.generalises_to
    if finding.status == "not_checked" and check in AIMS and protocol.validation:
        if aim != AIMS[check][0] or setup.scheme_kind() == AIMS[check][1]:
            return finding
        evidence = (
            f"The claim is about {str(aim).replace('_', ' ')}, which its {protocol.validation} "
            f"split does not test. {finding.evidence}"
        )
        return replace(finding, status="needs_judgement", evidence=evidence)
    split = check in ("temporal", "group_overlap", "duplicates")
    if not split or finding.status not in ("found", "needs_judgement") or not setup.dataset:
        return finding
    kind = setup.scheme_kind() if protocol.validation else "random"
    declared = set(finding.columns) <= {*setup.dataset.time, *setup.dataset.group}
    if declared and check in AIMS and kind == AIMS[check][1]:
        evidence = f"The protocol's {protocol.validation} split avoids this. {finding.evidence}"
        return replace(finding, status="clear", evidence=evidence)
    if check == "duplicates" and kind != "random":
        remark = f"The protocol's {protocol.validation} split may keep the twins together."
    elif check in AIMS and aim not in (None, AIMS[check][0]):
        wider = "later periods" if check == "temporal" else "unseen groups"
        about = str(aim).replace("_", " ")
        remark = f"The claim is about {about}: this matters if those include {wider}."
    else:
        return finding
    return replace(finding, status="needs_judgement", evidence=f"{finding.evidence} {remark}")


def _ladders(
    setup: Setup, replays: Sequence[Replay], from_data: Sequence[Finding]
) -> tuple[list[Ladder], list[str]]:
    """Score a paper's protocol as its leaks are repaired in turn, and return (ladders, notes).

    `from_data` holds the findings of the checks on the data. They name the columns that give the
    target away, and any undeclared time or group column to split by. If the scoring cannot run,
    there are no ladders and a note says why, so that the audit still reports its findings. Without
    data, both lists are empty.
    """
    if setup.dataset is None:
        return [], []

    def found(check: str) -> Iterator[Finding]:
        return (f for f in from_data if f.check == check and f.status == "found")

    restating = [name for f in found("target_restated") for name in f.figures["drop"]]
    keys = {
        key: next((f.columns for f in found(check)), ())
        for key, check in (("time", "temporal"), ("group", "group_overlap"))
        if not getattr(setup.dataset, key)
    }
    try:
        return list(build_ladders(setup.keyed(keys), replays, list(dict.fromkeys(restating)))), []
    except InputError as error:
        return [], [f"There is no ladder. {error}"]
