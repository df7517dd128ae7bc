"""Lay out an audit as sections, and render them as an HTML page or as Markdown."""

import math
from collections.abc import Sequence
from itertools import groupby, pairwise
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
    """Build the report's sections: the findings, the evidence for them, and last the verdict.

    With `as_prose`, the findings are a list instead of a table, which suits plain text.
    """
    return [
        _findings_as_prose(audit) if as_prose else _findings(audit),
        *map(_replay, audit.replays),
        *map(_ladder, audit.ladders, range(1, len(audit.ladders) + 1)),
        *([_predictions(audit)] if audit.predictions else []),
        _verdict(audit),
    ]


def page(audit: Audit) -> str:
    """Render an audit as an HTML page, with the verdict first."""
    *body, verdict = sections(audit)
    return render_page(audit.title, [verdict, *body], kicker=audit.title)


def markdown(audit: Audit) -> str:
    """Render an audit as Markdown, with the verdict first."""
    *body, verdict = sections(audit, as_prose=True)
    return markdown_document(Section(audit.title), [verdict, *body])


def _verdict(audit: Audit) -> Section:
    by_status = {s: [f.check for f in audit.checks if f.status == s] for s in SEVERITY}
    counts = ", ".join(f"{len(checks)} {_words(s)}" for s, checks in by_status.items() if checks)
    tally = f"Of {len(CHECKS)} checks: {counts}."
    if audit.verdict:
        title = f"Verdict: {_words(audit.verdict.outcome)}"
        return Section(title, [*audit.verdict.reasons, tally], notes=audit.notes)
    leaks = listed(by_status["found"], len(CHECKS))
    return Section(f"Found: {leaks}" if leaks else "Nothing found", [tally], notes=audit.notes)


def _findings(audit: Audit) -> Section:
    findings = _shown_findings(audit)
    columns: dict[str, Sequence[Entry | str]] = {
        "Status": [Entry(_words(f.status), alarm=f.status == "found") for f in findings],
        "Check": [f.check for f in findings],
        "Evidence": [f.evidence for f in findings],
        "Assumed": [assumptions_of([f]) for f in findings],
        "Leakage type": list(map(_leakage_type, findings)),
    }
    return Section("Findings", blocks=[listing("findings", "", columns)], notes=[LEFT_TO_JUDGEMENT])


def _findings_as_prose(audit: Audit) -> Section:
    """Build the Findings section as a list by status and check, for output with no wide tables."""
    items = []
    for (check, status), group in groupby(_shown_findings(audit), lambda f: (f.check, f.status)):
        findings = list(group)
        kind = _leakage_type(findings[0])
        label = Entry(
            _words(status),
            strong=status in SEVERITY[:2],
            faint=status == "not_checked",
            alarm=status == "found",
        )
        items.append(Item(label, f"{check} ({kind})" if kind else check, evidence_lines(findings)))
    return Section("Findings", blocks=items, notes=[LEFT_TO_JUDGEMENT])


def _shown_findings(audit: Audit) -> list[Finding]:
    """List the findings to show, with those of the most severe checks first."""
    checks = sorted(audit.checks, key=lambda finding: SEVERITY.index(finding.status))
    return [
        finding for check in checks for finding in findings_to_show(audit.findings, check.check)
    ]


def _leakage_type(finding: Finding) -> str:
    """Return a finding's type of leakage in Kapoor and Narayanan's taxonomy, for the report.

    An example is "L1.1 no test set". Return "" if the finding reports no possible problem, or its
    check is not in the taxonomy.
    """
    return LEAKAGE_TYPES.get(finding.check, "") if finding.status in SEVERITY[:2] else ""


def _replay(replay: Replay) -> Section:
    """Build the section that tabulates a paper's printed figures beside the replayed ones.

    It shows the replay under the set of leaks that fits best, and the replay with no leak.
    """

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
    if seeds := max(match.seeds if match.sd else 0 for match in replay.rows[replay.closest]):
        notes.append(f"± is the standard deviation over {seeds} seeds.")
    return Section(f"Replay: {replay.name}, horizon {replay.horizon}", [sentence], blocks, notes)


def _label(match: Match) -> str:
    if match.feature:
        return f"Mean |SHAP| of {match.feature}"
    return LABELS.get(match.figure) or f"DM {match.figure}, {match.loss}"


def _ladder(ladder: Ladder, count: int) -> Section:
    """Build the section that tabulates and plots each model's RMSE as each leak is repaired.

    `count` is this ladder's position in the report, from 1, and goes into its table's and chart's
    names.
    """
    steps = ladder.steps
    score = "Scaled RMSE" if ladder.scaled else "RMSE"
    columns: dict[str, Sequence[Entry | str]] = {
        "Step": [step.label for step in steps],
        "Trained on": [figure(step.n_train, "{:,.0f}".format) for step in steps],
    }
    for model in steps[0].rmse:
        errors = [step.rmse[model] for step in steps]
        columns[f"{model} "] = [  # The space keeps a model named Step from taking that column.
            _step_error(error, before, model in ladder.baselines)
            for before, error in pairwise([math.nan, *errors])
        ]
    labels = [f"{place}. {step.label}" for place, step in enumerate(steps, 1)]
    points = [
        {"step": label, "place": place, "model": model, "rmse": error}
        for place, (label, step) in enumerate(zip(labels, steps, strict=True))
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


def _step_error(error: float, before: float, is_baseline: bool) -> Entry:
    """Format a model's error at one step of a ladder, with its change in percent.

    `before` is its error at the previous step, or NaN if there is none. No change is shown for a
    baseline.
    """
    if before > 0 and not is_baseline and not math.isnan(error):
        return Entry(f"{number(error)} ({round(100 * (error / before - 1)):+,d}%)", error)
    return figure(error, number)


def _predictions(audit: Audit) -> Section:
    """Tabulate the scores of the forecasts from `--predictions`."""
    rows = audit.predictions
    columns: dict[str, Sequence[Entry | str]] = {
        "Forecast": [row["name"] for row in rows],
        "n": [figure(row["n"], "{:,}".format) for row in rows],
    }
    for name in ("rmse", "mae", "mse", "mbe", "r", "r2"):
        columns[LABELS[name]] = [figure(row[name], number) for row in rows]
    tests = {f.figures.get("name"): f.figures for f in audit.findings if f.check == "no_skill"}
    row_tests = [tests.get(row["name"], {}) for row in rows]
    lowest = [min(test.get("baselines", {}).values(), default=0) for test in row_tests]
    columns["Skill"] = [
        figure(1 - test["rmse"] / best if best else None, percent)
        for test, best in zip(row_tests, lowest, strict=True)
    ]
    columns["p"] = [figure(test.get("p"), p_value) for test in row_tests]
    note = "Skill and p are against the baselines, on the rows that have enough history for them."
    return Section("Scores from the predictions", [], [listing("scores", "", columns)], [note])


def _words(name: str) -> str:
    return name.replace("_", " ")
