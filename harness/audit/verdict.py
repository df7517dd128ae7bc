"""Reduce an audit's findings to one status per check, and one verdict per claim."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from outsample.audit.checks.finding import Check, Finding, Status
from outsample.audit.replay import HONEST, LEAKS, Replay, named
from outsample.data_contracts.wording import counted, listed

Outcome = Literal[
    "reproduced_and_sound", "reproduced_only_with_a_leak", "not_reproduced", "inconclusive"
]
CHECKS: tuple[Check, ...] = get_args(Check)
SEVERITY: tuple[Status, ...] = ("found", "needs_judgement", "clear", "not_checked")
"""The statuses of a finding, from the most severe down. The first two report a possible problem."""
FLAWS: tuple[Check, ...] = ("non_data_rows", "missing_code", "row_order_as_time")
"""The checks that are not about leakage, but still keep a claim from being called sound."""

# Kapoor and Narayanan 2023, Patterns 4(9), doi:10.1016/j.patter.2023.100804.
LEAKAGE_TYPES: dict[Check, str] = {
    "no_test_set": "L1.1 no test set",
    "preprocessing": "L1.2 preprocessing on training and test set",
    "selection": "L1.3 feature selection on training and test set",
    "duplicates": "L1.4 duplicates in datasets",
    "target_restated": "L2 illegitimate features",
    "temporal": "L3.1 temporal leakage",
    "future_targets": "L3.1 temporal leakage",
    "lookahead": "L3.1 temporal leakage",
    "group_overlap": "L3.2 non-independence between training and test samples",
}
LEFT_TO_JUDGEMENT = (
    "Two of Kapoor and Narayanan's types always need a person's judgement: whether each input "
    "would be known when the model is used (L2), and whether the test rows represent the "
    "population that the claim is about (L3.3)."
)


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reasons: Sequence[str]


def by_check(findings: Sequence[Finding]) -> list[Finding]:
    """Merge the findings into one per check, which has the most severe of their statuses.

    It combines the evidence, assumptions and columns of those that `findings_to_show` selects.
    """
    merged = []
    for check in CHECKS:
        shown = findings_to_show(findings, check)
        columns = dict.fromkeys(column for finding in shown for column in finding.columns)
        evidence = "\n".join(evidence_lines(shown))
        merged.append(Finding(check, shown[0].status, evidence, tuple(columns)))
    return merged


def findings_to_show(findings: Sequence[Finding], check: Check) -> list[Finding]:
    """Select the findings of one check that are worth showing, the most severe first.

    If any is `found` or `needs_judgement`, the `clear` and `not_checked` ones are left out, except
    those about a named forecast from a file of predictions.
    """
    ranked = [finding for finding in findings if finding.check == check]
    ranked.sort(key=lambda finding: SEVERITY.index(finding.status))
    alarms = [finding for finding in ranked if finding.status in SEVERITY[:2]]
    return alarms + [f for f in ranked[len(alarms) :] if not alarms or "name" in f.figures]


def assumptions_of(findings: Sequence[Finding]) -> str:
    """Join the findings' assumptions into sentences, without repeats."""
    distinct = dict.fromkeys(text for finding in findings for text in finding.assumptions)
    return " ".join(f"{text[:1].upper()}{text[1:].removesuffix('.')}." for text in distinct)


def evidence_lines(findings: Sequence[Finding]) -> list[str]:
    """List the findings' evidence without repeats, and then a line with any assumptions."""
    lines = list(dict.fromkeys(finding.evidence for finding in findings))
    if assumed := assumptions_of(findings):
        lines.append(f"Assumed: {assumed}")
    return lines


def table_outcome(replay: Replay) -> Outcome:
    """Decide if a paper's table is reproduced without leaks, only with a leak, or not at all.

    The outcome is `inconclusive` if the reruns in `replay` do not clearly show one of these.
    """
    if not (matching := replay.matching()):
        return "inconclusive" if replay.guessed else "not_reproduced"
    if HONEST not in matching:
        # The honest reading must miss by more than bad luck.
        decisive = any(match.far for match in replay.rows[HONEST])
        return "reproduced_only_with_a_leak" if decisive else "inconclusive"
    return "reproduced_and_sound" if _reproduced(replay) and not replay.hidden else "inconclusive"


def reach_verdict(
    findings: Sequence[Finding], replays: Sequence[Replay], lacking: Mapping[str, str]
) -> Verdict:
    """Decide the outcome for the whole claim, and give the reasons as sentences.

    `lacking` maps each of the paper's tables that could not be rerun to what is missing.
    """
    status = {finding.check: finding.status for finding in by_check(findings)}

    def having(wanted: Status) -> list[Check]:
        return [check for check in (*LEAKAGE_TYPES, *FLAWS) if status[check] == wanted]

    impossible = status["impossible_numbers"] == "found"
    outcomes = [table_outcome(replay) for replay in replays]
    complete = bool(replays) and not lacking and all(map(_reproduced, replays))
    # A replay without the switches still has any leak that lies in the data or the scheme.
    inherent = [c for c in having("found") if c in LEAKAGE_TYPES and c not in (*LEAKS, "lookahead")]
    outcome: Outcome = "inconclusive"
    if "not_reproduced" in outcomes or (impossible and not complete):
        outcome = "not_reproduced"
    elif "reproduced_only_with_a_leak" in outcomes or (complete and inherent):
        outcome = "reproduced_only_with_a_leak"
    elif complete and set(outcomes) == {"reproduced_and_sound"}:
        faults = impossible or having("found") or having("needs_judgement")
        outcome = "inconclusive" if faults else "reproduced_and_sound"

    reasons = ["The printed figures cannot all be true."] if impossible else []
    reasons += [sentence for replay in replays for sentence in _sentences(replay)]
    for needs in dict.fromkeys(lacking.values()):
        tables = listed([name for name in lacking if lacking[name] == needs])
        reasons.append(f"Replaying {tables} needs {needs}.")
    if not replays and not lacking:
        reasons.append("The claim has no scores to replay.")
    lists = {"Found": having("found"), "Left to judgement": having("needs_judgement")}
    if outcome == "reproduced_and_sound":
        lists["Not checked"] = having("not_checked")
    reasons += [f"{what}: {listed(names, len(CHECKS))}." for what, names in lists.items() if names]
    if status["no_skill"] == "found":
        reasons.append("A trivial baseline does as well (no_skill).")
    return Verdict(outcome, reasons)


def _reproduced(replay: Replay) -> bool:
    """Test whether some set of leaks, possibly the empty one, convincingly reproduces the table.

    No row may be skipped, or vary so much over seeds that a match says little. Any printed
    significance tests and SHAP values must match too.
    """
    firm = not any(match.loose for match in replay.rows[HONEST])
    tests = all(match.matches for match in (*replay.tests[replay.closest], *replay.shap))
    return bool(replay.matching()) and firm and tests and not replay.skipped


def _sentences(replay: Replay) -> list[str]:
    """Write the verdict's sentences on how far a rerun reproduced one of a paper's tables."""
    matching, closest = replay.matching(), replay.closest
    matches = replay.rows[closest]
    tried = counted(len(replay.rows), "reading")
    missed = list(dict.fromkeys(match.row for match in matches if not match.matches))
    varying = list(dict.fromkeys(match.row for match in matches if match.sd))
    if matching:
        how = "is reproduced without a leak"
        if closest != HONEST:
            sure = table_outcome(replay) == "reproduced_only_with_a_leak"
            how = "is reproduced only" if sure else "is narrowly missed without a leak, and matched"
            how += f" with a leak, {named(closest)}"
        sentence = f"{replay.name} {how} ({len(matching)} of {tried} tried)"
        sentence += f", {listed(varying)} within the spread over seeds." if varying else "."
    else:
        sentence = f"{replay.name} is not reproduced ({tried} tried). "
        sentence += f"The closest, {named(closest)}, misses {listed(missed)}."
    sentences = [sentence]
    if replay.conventions:
        sentences.append(f"That takes {listed(replay.conventions)}.")
    if replay.also_tried:
        sentences.append(f"Also tried: {listed(replay.also_tried)}.")
    if not matching and replay.guessed:
        sentences.append(
            f"The {replay.n:,} test samples are a guess: give the table's n, or samples.test."
        )
    if HONEST in matching and replay.hidden:
        sentences.append(f"It also matches with {listed(replay.hidden)}, so that is not ruled out.")
    if matching and (tests := replay.tests[closest]):
        off = list(dict.fromkeys(test.row for test in tests if not test.matches))
        sentences.append(
            f"Its Diebold–Mariano figures are not reproduced for {listed(off)}."
            if off
            else f"Its {len(tests)} Diebold–Mariano figures are reproduced too."
        )
    if matching and replay.shap:
        off = [f"{match.feature} in {match.row}" for match in replay.shap if not match.matches]
        sentences.append(
            f"Its mean |SHAP| is not reproduced for {listed(off)}."
            if off
            else f"Its mean |SHAP| is reproduced ({counted(len(replay.shap), 'figure')})."
        )
    if matching and (loose := list(dict.fromkeys(match.row for match in matches if match.loose))):
        sentences.append(f"The spread is so wide for {listed(loose)} that a match says little.")
    if replay.scale != "original":
        sentences.append(f"Its errors are compared on the {replay.scale} scale.")
    return sentences + [f"{row} is not replayed: {why}." for row, why in replay.skipped.items()]
