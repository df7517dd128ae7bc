"""Turn the replays of a paper's tables into findings on each leak, and on beating baselines.

A reading is a set of leak switches under which a table was replayed.
"""

from collections.abc import Iterator, Mapping, Sequence

from outsample.audit.checks.finding import Finding, Status
from outsample.audit.checks.printed import LABELS
from outsample.audit.checks.skill import LEAST_SKILL
from outsample.audit.claim import Claim
from outsample.audit.replay import HONEST, LEAKS, NEGLIGIBLE, Reading, Replay, named
from outsample.audit.tolerance import Match
from outsample.data_contracts.folds import Leak
from outsample.data_contracts.wording import counted, listed

MEANING: dict[Leak, str] = {
    "future_targets": "training uses targets that were not yet known at the origin",
    "preprocessing": "scaling, imputing and encoding are fitted on all rows",
    "selection": "features or settings are chosen with the test rows in view",
    "no_test_set": "the scored rows are also trained on",
}
REPLAYED = "the data, models and settings of the replay are the source's"


def leak_findings(
    claim: Claim, replays: Sequence[Replay], lacking: Mapping[str, str]
) -> Iterator[Finding]:
    """Yield findings on whether a paper has each kind of leak.

    The evidence is the protocol that the paper states, and the reruns of its tables in `replays`.
    `lacking` maps each table that could not be rerun to the information that is missing.
    """
    for leak in LEAKS:
        if stated := getattr(claim.protocol.leaks, leak):
            yield Finding(leak, "found", f"In the protocol as described, {MEANING[leak]}.")
        elif not replays:
            needs = next(iter(lacking.values()), "a claim with a table of scores and its protocol")
            said = " The source states that there is no such leak." if stated is False else ""
            yield Finding(leak, "not_checked", f"Needs a replay, and so {needs}.{said}")
        yield from (_leak_finding(replay, leak, stated) for replay in replays)


def skill_findings(replays: Sequence[Replay]) -> Iterator[Finding]:
    """Yield a finding per table of a paper on whether its best model beats the best baseline.

    Both are scored by their RMSE when rerun without leaks. Only the tables whose printed scores
    were reproduced in full are checked.
    """
    for replay in (replay for replay in replays if replay.matching() and not replay.skipped):
        errors = replay.honest["rmse"].groupby(level=0).mean()
        trivial = [cell.model.name for cell in replay.cells if cell.model.input == "baseline"]
        models, baselines = errors.drop(trivial), errors[trivial]
        if models.empty or baselines.empty:
            continue
        model, baseline = models.idxmin(), baselines.idxmin()
        as_good = models.min() >= (1 - LEAST_SKILL) * baselines.min()
        evidence = (
            f"{replay.name}, horizon {replay.horizon}: without leaks the best model, {model}, has "
            f"RMSE {models.min():.5g}, and the {baseline} baseline has {baselines.min():.5g}"
        )
        figures = {"table": replay.name, "horizon": replay.horizon, "rmse": errors.to_dict()}
        printed = [m for m in replay.rows[HONEST] if m.figure == "rmse"]
        lowest = min(printed, key=lambda match: match.printed.value, default=None)
        evidence += f", so {baseline} does as well." if as_good else "."
        if lowest and replay.scale == "original":
            evidence += f" The lowest printed RMSE is {lowest.printed}, for {lowest.row}."
        yield Finding(
            "no_skill",
            "found" if as_good else "clear",
            evidence,
            figures=figures | {"baseline": baseline, "model": model},
        )


def format_replayed(match: Match) -> str:
    """Format a figure from rerunning a paper's model, with as many decimals as the paper prints.

    The text is `mean ± sd` if the figure varies over seeds, and otherwise only the mean.
    """
    mean = at_precision(match, match.mean)
    return f"{mean} ± {at_precision(match, match.sd)}" if match.sd else mean


def at_precision(match: Match, value: float) -> str:
    """Format a value with as many decimals as the printed figure, or else to four digits."""
    text = match.printed.text
    decimals = text.partition(".")[2]
    return f"{value:.{len(decimals)}f}" if decimals.isdecimal() else f"{value:.4g}"


def _leak_finding(replay: Replay, leak: Leak, stated: bool | None) -> Finding:
    """Return the finding on whether a paper's table can be reproduced only with this leak.

    It is decided from which sets of leaks reproduce the table. `stated` is whether the paper says
    that it has the leak, or None if it does not say.
    """
    matching = replay.matching()
    tried = f"{counted(len(replay.rows), 'reading')} tried"
    figures = {
        "table": replay.name,
        "readings_tried": [list(reading) for reading in replay.rows],
        "readings_matching": [list(reading) for reading in matching],
    }

    def finding(status: Status, text: str) -> Finding:
        assumptions = (REPLAYED,) if status in ("found", "needs_judgement") else ()
        return Finding(leak, status, f"{replay.name}{text}", (), assumptions, figures)

    if not any(leak in reading for reading in replay.rows):
        if leak == "selection":
            return finding(
                "not_checked", ": needs a model with the search that tuned it (optimizer)."
            )
        if leak == "future_targets" and replay.cells[0].validation.kind != "temporal":
            return finding("not_checked", ": needs a split in time. For any other, see temporal.")
        return finding("clear", ": this leak would change no fold of the protocol.")
    if not matching:
        rows = [row for row in replay.labels if _all_have(replay.matching(row), leak)]
        if not rows:
            return finding("not_checked", f" is not reproduced by any of the {tried}.")
        return finding(
            "needs_judgement",
            f" is not reproduced by any one of the {tried}. {listed(rows)} alone can be, but only "
            f"if {MEANING[leak]}. With so many tries, that may be chance.",
        )
    which = f"Of {tried}, {len(matching)} {'matches' if len(matching) == 1 else 'match'}: "
    which += listed([named(reading) for reading in matching], 16) + "."
    if _all_have(matching, leak):
        others = [matches for reading, matches in replay.rows.items() if leak not in reading]
        decisive = all(any(match.far for match in matches) for matches in others)
        said = " The source states otherwise." if stated is False else ""
        how = "is reproduced only" if decisive else "is matched"
        close = "" if decisive else " A reading without it comes close, so this may be chance."
        return finding(
            "found" if decisive else "needs_judgement",
            f" {how} if {MEANING[leak]}. {which} {_honest_scores(replay)}{said}{close}",
        )
    if HONEST not in matching and any(leak in reading for reading in _simplest(matching)):
        return finding(
            "needs_judgement",
            f" is reproduced only with a leak, and it may be that {MEANING[leak]}. {which}",
        )
    if leak in replay.rivals and replay.slack:
        return finding(
            "needs_judgement",
            f" comes out as printed if {MEANING[leak]}. Without that, it is no further off than "
            "other versions of the libraries could make it.",
        )
    if leak in replay.hidden:
        if leak in replay.rivals:
            how = "under another convention"
        else:
            how = f"within the spread over {'versions' if replay.slack else 'seeds'}"
        return finding(
            "not_checked",
            f" is reproduced both without this leak and, {how}, with it. "
            "Telling them apart needs the source's predictions or code.",
        )
    if not any(leak in reading for reading in matching):
        return finding("clear", f" is reproduced without this leak, and not with it. {which}")
    negligible = f"moves no figure by {NEGLIGIBLE:.0%}"
    effect = negligible if replay.varies else "changes no printed figure"
    return finding("clear", f" is reproduced without this leak, which {effect}.")


def _all_have(readings: Sequence[Reading], leak: Leak) -> bool:
    """Test whether at least one set of leaks is given, and every set includes `leak`."""
    return bool(readings) and all(leak in reading for reading in readings)


def _simplest(readings: Sequence[Reading]) -> list[Reading]:
    """Keep the minimal sets of leaks: drop each set that strictly contains another in the list."""
    return [leaks for leaks in readings if not any(set(other) < set(leaks) for other in readings)]


def _honest_scores(replay: Replay) -> str:
    """Write a sentence that compares a paper's printed scores with those rerun without leaks.

    It reports one score that failed to match, which is RMSE if RMSE is among them.
    """
    honest = replay.rows[HONEST]
    moved = [match.figure for match in honest if not match.matches]
    figure = "rmse" if "rmse" in moved else moved[0]
    rows = [
        f"{format_replayed(match)} for {match.row} (printed {match.printed})"
        for match in honest
        if match.figure == figure and (match.sd or not match.matches)
    ]
    return f"Without leaks, {LABELS[figure]} is {listed(rows, 12)}."
