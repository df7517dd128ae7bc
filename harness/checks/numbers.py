"""`impossible_numbers`: whether printed figures can all be true, allowing for rounding."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from outsample.checks.finding import Finding, Status
from outsample.checks.intervals import Interval
from outsample.checks.numbers_printed import PrintedTable, Sizes, Target, assumed
from outsample.checks.numbers_relations import (
    Relation,
    error_relations,
    fit_relations,
    ratio_relations,
    run_relations,
)
from outsample.checks.numbers_variance import across_rows, against_target
from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.errors import counted, listed

MOST_SHOWN = 12


def check_numbers(
    tables: Mapping[str, PrintedTable],
    sizes: Sizes,
    target: Target,
    values: Floats | None = None,
) -> list[Finding]:
    """A finding per broken relation and table, or else one that says what was tested.

    `values` are the target's in the data, if there is any.
    """
    most = sizes.total or (len(values) if values is not None else sizes.test and sizes.parts)
    tested = [
        *(one for name, table in tables.items() for one in _by_row(name, table, most, sizes.test)),
        *across_rows(tables, sizes.test),
        *against_target(tables, sizes, target, values),
        *_sizes(sizes, tables),
    ]
    if broken := [finding for finding in tested if finding.status != "clear"]:
        return broken
    if not tested:
        needs = "a claim with two related figures, such as RMSE and MAE, or with the split's sizes"
        return [Finding("impossible_numbers", "not_checked", f"Needs {needs}.")]
    evidence = f"The figures pass {counted(len(tested), 'test')} of consistency, within rounding."
    return [Finding("impossible_numbers", "clear", evidence, figures={"tests": len(tested)})]


def _by_row(
    name: str, table: PrintedTable, most: int | None, test: int | None
) -> Iterator[Finding]:
    most, test = (table.n, None) if table.n else (most, test)
    relations = [
        (label, relation)
        for label, row in table.rows.items()
        for relation in (
            *error_relations(row),
            *ratio_relations(row, most, test),
            *fit_relations(row),
        )
    ]
    relations += [
        (label, relation)
        for label, runs in table.runs.items()
        for relation in run_relations(runs, table.n_runs)
    ]
    by_rule: dict[str, list[tuple[str, Relation]]] = defaultdict(list)
    for label, relation in relations:
        if table.holds(*relation.assumes):
            by_rule[relation.rule].append((label, relation))
    for rule, own in by_rule.items():
        broken = [(label, relation) for label, relation in own if relation.broken]
        rows = listed([f"{label} ({relation.shown})" for label, relation in broken], MOST_SHOWN)
        yield Finding(
            "impossible_numbers",
            "clear" if not broken else "found" if broken[0][1].certain else "needs_judgement",
            f"{name}: {rule}. This fails for {rows}.{_percent_hint(table, broken)}",
            assumptions=assumed(*dict.fromkeys(a for _, one in broken for a in one.assumes)),
            figures={"table": name, "relation": rule, "rows": [label for label, _ in broken]},
        )


def _percent_hint(table: PrintedTable, broken: Sequence[tuple[str, Relation]]) -> str:
    for label, relation in (pair for pair in broken if pair[0] in table.rows):
        row = table.rows[label]
        for figure in filter(None, (row.r2, row.nse, row.r)):
            if 1 < figure.low <= 100 and "%" not in figure.text and figure.text in relation.shown:
                return f" If {figure} is a percentage, write {figure}%."
    return ""


def _sizes(sizes: Sizes, tables: Mapping[str, PrintedTable]) -> Iterator[Finding]:
    def tested(broken: bool, evidence: str, *assumptions: str) -> Finding:
        status: Status = "found" if broken else "clear"
        figures = {"relation": "sample sizes"}
        return Finding("impossible_numbers", status, evidence, (), assumptions, figures)

    if not (total := sizes.total):
        return
    if sizes.parts:
        # Lags may use up samples, and validation rows may be counted among the training rows.
        inside = sizes.parts - (sizes.validation or 0) == total
        yield tested(
            sizes.parts > total and not inside,
            f"The parts of the split add up to {sizes.parts:,} samples, and there are {total:,}.",
            "no sample is in two parts",
        )
    if sizes.test and (share := sizes.test_share):
        split = sizes.parts if sizes.train else total
        shares = Interval(
            (sizes.test - 1) / max(total, split), (sizes.test + 1) / min(total, split)
        )
        yield tested(
            not share.meets(shares),
            f"{sizes.test:,} of {total:,} samples are {sizes.test / total:.1%}, not {share}.",
        )
    for name, table in tables.items():
        if table.n:
            yield tested(
                table.n > total,
                f"{name} scores {table.n:,} samples, and there are {total:,}.",
                "each sample is scored once",
            )
