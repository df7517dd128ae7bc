"""An audit for people: as sections, and as a page."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from outsample.audit.checks.finding import Finding
from outsample.audit.checks.printed import LABELS
from outsample.audit.ladder import Ladder
from outsample.audit.leaks import beside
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
    telling,
)
from outsample.data_contracts.wording import counted, listed
from outsample.report import charts
from outsample.report.charts import Chart
from outsample.report.export import markdown_text
from outsample.report.page import Entry, Listing, Section, figure, listing, render_page
from outsample.report.terminal import plain, say
from outsample.report.verdict import number, p_value, percent

FINDINGS = "findings"
STYLES = {"found": "bold red", "needs judgement": "bold yellow", "not checked": "dim"}


def sections(audit: Audit) -> list[Section]:
    """The findings, their evidence, and last the verdict."""
    return [
        _findings(audit),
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
    return [finding for check in checks for finding in telling(audit.findings, check.check)]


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
    return Section("Findings", blocks=[listing(FINDINGS, "", columns)], notes=[LEFT_TO_JUDGEMENT])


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
                Entry(beside(m), m.mean, "✓" if m.matches else "✗", alarm=not m.matches)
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


def print_audit(console: Console, audit: Audit) -> None:
    say(console, audit.title, "bold")
    for section in sections(audit):
        console.print()
        say(console, section.title, "bold underline")
        for sentence in section.sentences:
            say(console, sentence)
        for block in (block for block in section.blocks if isinstance(block, Listing)):
            if block.name == FINDINGS:
                _print_findings(console, audit)
            else:
                console.print(_rich_table(block))
        for note in section.notes:
            say(console, note, "dim")


def markdown(audit: Audit) -> str:
    *body, verdict = sections(audit)
    lines = [f"# {markdown_text(audit.title)}", ""]
    for section in (verdict, *body):
        lines += [f"## {markdown_text(section.title)}", ""]
        lines += [line for sentence in section.sentences for line in (markdown_text(sentence), "")]
        for block in (block for block in section.blocks if isinstance(block, Listing)):
            lines += _markdown_findings(audit) if block.name == FINDINGS else _markdown_table(block)
            lines.append("")
        lines += [line for note in section.notes for line in (markdown_text(note), "")]
    return "\n".join(lines)


def _prose(audit: Audit) -> Iterator[tuple[str, str, list[str]]]:
    """The findings as each status and heading, with the lines under it."""
    for (check, status), group in groupby(told(audit), lambda one: (one.check, one.status)):
        own = list(group)
        kind = leakage_type(own[0])
        yield words(status), check + f" ({kind})" * bool(kind), evidence_lines(own)


def _print_findings(console: Console, audit: Audit) -> None:
    for status, heading, lines in _prose(audit):
        say(console, f"{status}: {heading}", STYLES.get(status, "green"))
        for line in lines:
            if console.is_terminal:
                console.print(Padding(plain(line), (0, 0, 0, 2), expand=False))
            else:
                say(console, f"  {line}")


def _text(entry: Entry) -> str:
    return f"{entry.text} {entry.mark}".strip()


def _rich_table(block: Listing) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading, numeric in zip(block.headings, block.numeric, strict=True):
        table.add_column(
            plain(heading.strip()), justify="right" if numeric else "left", overflow="fold"
        )
    for row in block.rows:
        table.add_row(*(plain(_text(entry), "red" * entry.alarm) for entry in row))
    return table


def _markdown_findings(audit: Audit) -> list[str]:
    return [
        line
        for status, heading, lines in _prose(audit)
        for line in (
            f"- **{status}:** {markdown_text(heading)}",
            *(f"  - {markdown_text(one)}" for one in lines),
        )
    ]


def _markdown_table(block: Listing) -> list[str]:
    rows = [
        [markdown_text(heading) for heading in block.headings],
        ["---:" if numeric else "---" for numeric in block.numeric],
        *([markdown_text(_text(entry)) for entry in row] for row in block.rows),
    ]
    return [f"| {' | '.join(row)} |" for row in rows]
