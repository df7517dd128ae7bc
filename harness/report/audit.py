"""An audit for people: as sections, which go to the terminal, Markdown or a page."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from outsample.audit.ladder import Ladder
from outsample.audit.leaks import beside
from outsample.audit.matching import Match
from outsample.audit.replay import HONEST, Replay, named
from outsample.audit.result import Audit
from outsample.audit.verdict import (
    CHECKS,
    LEAKAGE_TYPES,
    LEFT_TO_JUDGEMENT,
    SEVERITY,
    assumptions_of,
    evidence_lines,
    telling,
)
from outsample.checks.finding import Finding
from outsample.checks.numbers_printed import LABELS
from outsample.data_contracts.errors import counted, listed, printable
from outsample.report import charts
from outsample.report.charts import Chart
from outsample.report.page import Entry, Listing, Section, figure, listing, render_page
from outsample.report.terminal import plain, say
from outsample.report.verdict import number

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
    lines = [f"# {_escaped(audit.title)}", ""]
    for section in (verdict, *body):
        lines += [f"## {_escaped(section.title)}", ""]
        lines += [line for sentence in section.sentences for line in (_escaped(sentence), "")]
        for block in (block for block in section.blocks if isinstance(block, Listing)):
            lines += _markdown_findings(audit) if block.name == FINDINGS else _markdown_table(block)
            lines.append("")
        lines += [line for note in section.notes for line in (_escaped(note), "")]
    return "\n".join(lines)


def page(audit: Audit) -> str:
    *body, verdict = sections(audit)
    return render_page(audit.title, [verdict, *body], kicker=audit.title)


def _words(name: str) -> str:
    return name.replace("_", " ")


def _verdict(audit: Audit) -> Section:
    named_by = {s: [f.check for f in audit.checks if f.status == s] for s in SEVERITY}
    counts = ", ".join(f"{len(checks)} {_words(s)}" for s, checks in named_by.items() if checks)
    tally = f"Of {len(CHECKS)} checks: {counts}."
    if audit.verdict:
        title = f"Verdict: {_words(audit.verdict.outcome)}"
        return Section(title, [*audit.verdict.reasons, tally], notes=audit.notes)
    title = (
        f"Found: {listed(found, len(CHECKS))}" if (found := named_by["found"]) else "Nothing found"
    )
    return Section(title, [tally], notes=audit.notes)


def _told(audit: Audit) -> list[Finding]:
    checks = sorted(audit.checks, key=lambda finding: SEVERITY.index(finding.status))
    return [finding for check in checks for finding in telling(audit.findings, check.check)]


def _leakage_type(finding: Finding) -> str:
    return LEAKAGE_TYPES.get(finding.check, "") if finding.status in SEVERITY[:2] else ""


def _findings(audit: Audit) -> Section:
    own = _told(audit)
    columns: dict[str, Sequence[Entry | str]] = {
        "Status": [Entry(_words(one.status), alarm=one.status == "found") for one in own],
        "Check": [one.check for one in own],
        "Evidence": [one.evidence for one in own],
        "Assumed": [assumptions_of([one]) for one in own],
        "Leakage type": list(map(_leakage_type, own)),
    }
    return Section("Findings", blocks=[listing(FINDINGS, "", columns)], notes=[LEFT_TO_JUDGEMENT])


def _replay(replay: Replay) -> Section:
    def compared(name: str, by_reading: Sequence[Sequence[Match]]) -> Listing:
        first = by_reading[0]
        columns: dict[str, Sequence[Entry | str]] = {
            "Row": [match.row for match in first],
            "Figure": [LABELS.get(m.figure) or f"DM {m.figure}, {m.loss}" for m in first],
            "Printed": [Entry(m.printed.text, m.printed.value) for m in first],
        }
        for reading, matches in zip(readings, by_reading, strict=True):
            columns[f"Replay, {named(reading)}"] = [
                Entry(beside(m), m.mean, "✓" if m.matches else "✗", alarm=not m.matches)
                for m in matches
            ]
        return listing(name, "", columns)

    readings = list(dict.fromkeys([replay.closest, HONEST]))
    blocks = [compared("rows", [replay.rows[reading] for reading in readings])]
    if replay.tests[HONEST]:
        blocks.append(compared("tests", [replay.tests[reading] for reading in readings]))
    matching = listed([named(reading) for reading in replay.matching()], 16) or "none"
    tried = f"{counted(len(replay.rows), 'reading')} tried on {counted(replay.n, 'sample')}"
    sentence = f"{tried}. Matching: {matching}."
    notes = [f"Tried: {'; '.join(map(named, replay.rows))}."]
    if seeds := max(match.seeds * bool(match.sd) for match in replay.rows[replay.closest]):
        notes.append(f"± is the standard deviation over {seeds} seeds.")
    return Section(f"Replay: {replay.name}, horizon {replay.horizon}", [sentence], blocks, notes)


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
    return Section("Scores from the predictions", blocks=[listing("scores", "", columns)])


def _prose(audit: Audit) -> Iterator[tuple[str, str, list[str]]]:
    """The findings as each status and heading, with the lines under it."""
    for (check, status), group in groupby(_told(audit), lambda one: (one.check, one.status)):
        own = list(group)
        kind = _leakage_type(own[0])
        yield _words(status), check + f" ({kind})" * bool(kind), evidence_lines(own)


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
            f"- **{status}:** {_escaped(heading)}",
            *(f"  - {_escaped(one)}" for one in lines),
        )
    ]


def _markdown_table(block: Listing) -> list[str]:
    rows = [
        [_escaped(heading) for heading in block.headings],
        ["---:" if numeric else "---" for numeric in block.numeric],
        *([_escaped(_text(entry)) for entry in row] for row in block.rows),
    ]
    return [f"| {' | '.join(row)} |" for row in rows]


def _escaped(text: str) -> str:
    """On one line, with nothing that Markdown would take for markup, HTML or a link."""
    text = " ".join(printable(text).split())
    text = re.sub(
        r"[\\`*\[\]<>|~&$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", text
    )
    return re.sub(r"^(\d*)([-+=.)])(?= |[-=]|$)", r"\1\\\2", text)
