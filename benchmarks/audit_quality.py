"""How often the audit finds a planted leak, and how often it flags a clean task.

    python benchmarks/audit_quality.py [--tasks 50] [--first 1000] [--check NAME ...]

Exits 1 if under 95% of the leaks are found, over 5% of the clean tasks get any finding, or series
that only trend together are said to restate the target.
"""

import argparse
import sys

import audit_tasks
import claim_tasks

FLAGGED = ("found", "needs_judgement")
FAMILIES = audit_tasks.FAMILIES | claim_tasks.FAMILIES


def flagged(findings, check=None):
    return [one for one in findings if one.status in FLAGGED and check in (None, one.check)]


def measure(check, seeds):
    """How many leaks are `found`, how many only need judgement, and how many clean tasks are
    flagged by any check. Each miss and false alarm goes to standard error."""
    found = doubted = alarms = 0
    for seed in seeds:
        own = [one for one in FAMILIES[check](seed, True) if one.check == check]
        statuses = {one.status for one in own}
        found += "found" in statuses
        doubted += "found" not in statuses and "needs_judgement" in statuses
        wrong = flagged(FAMILIES[check](seed, False))
        alarms += bool(wrong)
        for label, one in [("missed", one) for one in own if "found" not in statuses] + [
            ("false alarm", one) for one in wrong
        ]:
            print(f"{check} {seed}, {label}: {one.status}: {one.evidence}", file=sys.stderr)
    return found, doubted, alarms


def trends_called_restated(seeds):
    return [s for s in seeds if flagged(audit_tasks.trending(s).audit(), "target_restated")]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", type=int, default=50, help="of each kind, per check")
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--check", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    options = parser.parse_args()
    seeds, counts = range(options.first, options.first + options.tasks), []
    print("| Check | Planted | Found | Only needs judgement | Clean | Clean with any finding |")
    print("|---|---:|---:|---:|---:|---:|")
    for check in options.check:
        counts.append(measure(check, seeds))
        found, doubted, alarms = counts[-1]
        print(f"| `{check}` | {len(seeds)} | {found} | {doubted} | {len(seeds)} | {alarms} |")
    total = len(seeds) * len(counts)
    found, doubted, alarms = (sum(column) for column in zip(*counts, strict=True))
    print(
        f"| All | {total} | {found} ({found / total:.1%}) | {doubted} | {total} "
        f"| {alarms} ({alarms / total:.1%}) |"
    )
    trends = []
    if "target_restated" in options.check:
        seeds = range(options.first, options.first + 4 * options.tasks)
        trends = trends_called_restated(seeds)
        print(f"\nTrending tables called restated: {len(trends)} of {len(seeds)}", *trends)
    return int(found < 0.95 * total or alarms > 0.05 * total or bool(trends))


if __name__ == "__main__":
    sys.exit(main())
