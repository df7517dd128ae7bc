"""An audit as a document for people, and that document as a page and as Markdown."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from outsample.audit.checks.finding import Finding
from outsample.audit.checks.printed import LABELS
from outsample.audit.ladder import Ladder
from outsample.audit.leaks import format_replayed
from outsample.audit.replay import HONEST, Replay, named
from outsample.audit.result import Audit
from outsample.audit.tolerance import Match
from outsample.audit.verdict import (
    CHECKS,
    LEAKAGE_TYPES,
    LEFT_TO_JUDGEMENT,
    SEVERITY,
    assumptions_of,
    evidence_lines,
    findings_to_show,
)
from outsample.data_contracts.wording import counted, listed
from outsample.report import charts
from outsample.report.charts import Chart
from outsample.report.document import Entry, Item, Listing, Section, figure, listing
from outsample.report.markdown import markdown_document
from outsample.report.numbers import number, p_value, percent
from outsample.report.page import render_page


def sections(audit: Audit, as_prose: bool = False) -> list[Section]:
    """Lay out the findings, their evidence, and last the verdict. `as_prose` suits plain text."""
    return [
        _findings_as_prose(audit) if as_prose else _findings(audit),
        *map(_replay, audit.replays),
        *map(_ladder, audit.ladders, range(1, len(audit.ladders) + 1)),
        *([_predictions(audit)] if audit.predictions else []),
        _verdict(audit),
    ]


def page(audit: Audit) -> str:
    *body, verdict = sections(audit)
    return render_page(audit.title, [verdict, *body], kicker=audit.title)


def words(name: str) -> str:
    return name.replace("_", " ")


def _verdict(audit: Audit) -> Section:
    named_by = {s: [f.check for f in audit.checks if f.status == s] for s in SEVERITY}
    counts = ", ".join(f"{len(checks)} {words(s)}" for s, checks in named_by.items() if checks)
    tally = f"Of {len(CHECKS)} checks: {counts}."
    if audit.verdict:
        title = f"Verdict: {words(audit.verdict.outcome)}"
        return Section(title, [*audit.verdict.reasons, tally], notes=audit.notes)
    title = (
        f"Found: {listed(found, len(CHECKS))}" if (found := named_by["found"]) else "Nothing found"
    )
    return Section(title, [tally], notes=audit.notes)


def told(audit: Audit) -> list[Finding]:
    checks = sorted(audit.checks, key=lambda finding: SEVERITY.index(finding.status))
    return [
        finding for check in checks for finding in findings_to_show(audit.findings, check.check)
    ]


def leakage_type(finding: Finding) -> str:
    return LEAKAGE_TYPES.get(finding.check, "") if finding.status in SEVERITY[:2] else ""


def _findings(audit: Audit) -> Section:
    own = told(audit)
    columns: dict[str, Sequence[Entry | str]] = {
        "Status": [Entry(words(one.status), alarm=one.status == "found") for one in own],
        "Check": [one.check for one in own],
        "Evidence": [one.evidence for one in own],
        "Assumed": [assumptions_of([one]) for one in own],
        "Leakage type": list(map(leakage_type, own)),
    }
    return Section("Findings", blocks=[listing("findings", "", columns)], notes=[LEFT_TO_JUDGEMENT])


def _replay(replay: Replay) -> Section:
    def compared(name: str, by_reading: Sequence[Sequence[Match]]) -> Listing:
        first = by_reading[0]
        columns: dict[str, Sequence[Entry | str]] = {
            "Row": [match.row for match in first],
            "Figure": list(map(_label, first)),
            "Printed": [Entry(m.printed.text, m.printed.value) for m in first],
        }
        for reading, matches in zip(readings, by_reading, strict=False):
            columns[f"Replay, {named(reading)}"] = [
                Entry(format_replayed(m), m.mean, "✓" if m.matches else "✗", alarm=not m.matches)
                for m in matches
            ]
        return listing(name, "", columns)

    readings = list(dict.fromkeys([replay.closest, HONEST]))
    blocks = [compared("rows", [replay.rows[reading] for reading in readings])]
    if replay.tests[HONEST]:
        blocks.append(compared("tests", [replay.tests[reading] for reading in readings]))
    if replay.shap:
        blocks.append(compared("shap", [replay.shap]))
    matching = listed([named(reading) for reading in replay.matching()], 16) or "none"
    tried = f"{counted(len(replay.rows), 'reading')} tried on {counted(replay.n, 'sample')}"
    sentence = f"{tried}. Matching: {matching}."
    notes = [f"Tried: {'; '.join(map(named, replay.rows))}."]
    if seeds := max(match.seeds * bool(match.sd) for match in replay.rows[replay.closest]):
        notes.append(f"± is the standard deviation over {seeds} seeds.")
    return Section(f"Replay: {replay.name}, horizon {replay.horizon}", [sentence], blocks, notes)


def _label(match: Match) -> str:
    if match.feature:
        return f"Mean |SHAP| of {match.feature}"
    return LABELS.get(match.figure) or f"DM {match.figure}, {match.loss}"


def _ladder(ladder: Ladder, count: int) -> Section:
    steps, score = ladder.steps, f"{'Scaled ' * ladder.scaled}RMSE"
    columns: dict[str, Sequence[Entry | str]] = {
        "Step": [step.label for step in steps],
        "Trained on": [figure(step.n_train, "{:,.0f}".format) for step in steps],
    }
    for model in steps[0].rmse:
        errors = [step.rmse[model] for step in steps]
        costs = [
            _cost(before, after) for before, after in zip([math.nan, *errors], errors, strict=False)
        ]
        columns[f"{model} "] = [  # The space keeps a model named Step from taking that column.
            Entry("")
            if math.isnan(error)
            else Entry(number(error) + cost * (model not in ladder.baselines), error)
            for error, cost in zip(errors, costs, strict=True)
        ]
    labels = [f"{at}. {step.label.partition(':')[0]}" for at, step in enumerate(steps, 1)]
    points = [
        {"step": label, "place": at, "model": model, "rmse": error}
        for at, (label, step) in enumerate(zip(labels, steps, strict=True))
        for model, error in step.rmse.items()
    ]
    channels: dict[str, Any] = {
        "x": charts.amount("rmse", score),
        "y": charts.category("step", labels, axis={"labelLimit": 280}),
        "color": charts.category("model", steps[0].rmse),
    }
    spec = charts.plot(
        points,
        charts.layer("line", order="place", **channels),
        charts.layer(
            "circle",
            {"size": 70, "opacity": 1},
            tooltip=charts.tooltip("model", "step", "rmse"),
            **channels,
        ),
        width=420,
        height=44 * len(steps),
    )
    blocks: list[Chart | Listing] = [
        listing(f"ladder-{count}", "", columns),
        Chart(f"ladder-{count}", f"{score} at each step", spec),
    ]
    sentence = f"{score} as each leak is repaired in turn, and what each step adds to it."
    return Section(
        f"Ladder: {ladder.title}, horizon {ladder.horizon}", [sentence], blocks, ladder.notes
    )


def _cost(before: float, after: float) -> str:
    return (
        f" ({round(100 * (after / before - 1)):+,d}%)"
        if before > 0 and not math.isnan(after)
        else ""
    )


def _predictions(audit: Audit) -> Section:
    rows = audit.predictions
    columns: dict[str, Sequence[Entry | str]] = {
        "Forecast": [row["name"] for row in rows],
        "n": [figure(row["n"], "{:,}".format) for row in rows],
    }
    for name in ("rmse", "mae", "mse", "mbe", "r", "r2"):
        columns[LABELS[name]] = [figure(row[name], number) for row in rows]
    tests = {
        one.figures.get("name"): one.figures for one in audit.findings if one.check == "no_skill"
    }
    own = [tests.get(row["name"], {}) for row in rows]
    lowest = [min(test.get("baselines", {}).values(), default=0) for test in own]
    columns["Skill"] = [
        figure(1 - test["rmse"] / best if best else None, percent)
        for test, best in zip(own, lowest, strict=True)
    ]
    columns["p"] = [figure(test.get("p"), p_value) for test in own]
    note = "Skill and p are against the baselines, on the rows that have enough history for them."
    return Section("Scores from the predictions", [], [listing("scores", "", columns)], [note])


def markdown(audit: Audit) -> str:
    *body, verdict = sections(audit, as_prose=True)
    return markdown_document(Section(audit.title), [verdict, *body])


def _findings_as_prose(audit: Audit) -> Section:
    """List the findings by status and check, since a table of long sentences needs a page."""
    items = []
    for (check, status), group in groupby(told(audit), lambda one: (one.check, one.status)):
        findings = list(group)
        kind = leakage_type(findings[0])
        label = Entry(
            words(status),
            strong=status in SEVERITY[:2],
            faint=status == "not_checked",
            alarm=status == "found",
        )
        items.append(Item(label, f"{check} ({kind})" if kind else check, evidence_lines(findings)))
    return Section("Findings", blocks=items, notes=[LEFT_TO_JUDGEMENT])
