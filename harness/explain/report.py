"""An explanation in words and tables, for the terminal and as a page."""

from collections.abc import Sequence

import pandas as pd
from rich.console import Console

from outsample.data_contracts.wording import counted, listed
from outsample.explain import charts
from outsample.explain.explanation import Explanation
from outsample.explain.shapley import BACKGROUND
from outsample.report.page import (
    ALARMS,
    Columns,
    Entry,
    Listing,
    Section,
    figure,
    listing,
    render_page,
)
from outsample.report.terminal import print_frame, say
from outsample.report.verdict import number, percent

CAUTION = "These figures describe the fitted model. They are not causal effects."
CORRELATED = "Of features that move together, one may take the credit for all."
METHODS = {
    "tree": "tree SHAP, without background data",
    "linear": "linear SHAP, against the fold's training samples",
    "kernel": f"kernel SHAP, against up to {BACKGROUND} of the fold's training samples",
}
WEIGHTS = {
    "selection": "Variable selection",
    "static_selection": "Static variable selection",
    "attention": "Attention",
}
MOST_FEATURES = 200


def explanation_page(made: Explanation, notes: Sequence[str]) -> str:
    return render_page(_title(made), _sections(made, notes), made.question)


def print_explanation(console: Console, made: Explanation, notes: Sequence[str]) -> None:
    say(console, made.question, "bold")
    for section in _sections(made, notes):
        say(console, section.title, "bold")
        for table in (block for block in section.blocks if isinstance(block, Listing)):
            rows = [[entry.text for entry in row] for row in table.rows]
            print_frame(console, pd.DataFrame(rows, columns=list(table.headings)))
        for style, sentences in (("", section.sentences), ("dim", section.notes)):
            for sentence in sentences:
                say(console, sentence, "bold red" if sentence.startswith(ALARMS) else style)
        console.print()


def _title(made: Explanation) -> str:
    name = " + ".join(part for part in made.cell.entrant if part != "none")
    return f"What {name} relies on{' (LEAKY)' * made.cell.validation.leaky}"


def _sections(made: Explanation, notes: Sequence[str]) -> list[Section]:
    blocks = [charts.importance(made), charts.beeswarm(made), *charts.stability(made)]
    sections = [
        Section(
            _title(made),
            [*_warnings(made), *_findings(made), f"{CAUTION} {CORRELATED}"],
            [_importance(made), *blocks],
            [*_method(made), *notes],
        )
    ]
    if made.moved:
        how = "One input moves at a time, before preparation, and the models are not refitted."
        sections.append(
            Section(
                "Sensitivity",
                [*_responses(made), CAUTION],
                [_sensitivity(made), *charts.sensitivity(made)],
                [how],
            )
        )
    if len(made.weights):
        means = made.weights.groupby(["kind", "name"], sort=False)["weight"].mean().reset_index()
        sections.append(
            Section(
                "The network's own weights",
                [f"They show where the network looks, and not in which direction. {CAUTION}"],
                [_weights(means), *charts.weights(means, WEIGHTS)],
            )
        )
    return sections


def _warnings(made: Explanation) -> list[str]:
    validation = made.cell.validation
    if validation.leaky:
        return [f"LEAKY: these models were fitted with {listed(validation.leaks)} switched on."]
    if validation.kind == "random" and {"origin", "group"} & set(made.samples):
        return [f"There is no honest scheme here, so this explains {validation.name}."]
    return []


def _findings(made: Explanation) -> list[str]:
    table, units = made.importance, made.samples[made.unit].nunique()
    top = table.iloc[0]
    if not top["mean_abs_shap"]:
        return ["No feature changes any of these predictions."]
    found = [
        f'"{top["feature"]}" weighs most, with {percent(top["share"])} of the mean |SHAP|. It '
        f"moves a prediction of {made.target} by {number(top['mean_abs_shap'])} on average."
    ]
    if units > 1:
        found[0] += f" It comes first in {round(top['first'] * units):,} of {units:,} {made.unit}s."
    if unused := [f'"{name}"' for name in table["feature"][table["mean_abs_shap"] == 0]]:
        found.append(f"No prediction draws on {listed(unused)}.")
    return found


def _method(made: Explanation) -> list[str]:
    count, cell = len(made.samples), made.cell
    which = counted(count, "test sample")
    if count < made.tested:
        which = f"A seeded sample of {count:,} of the {made.tested:,} test samples (--rows)"
    how = " and ".join(METHODS[method] for method in made.methods) or "no fitted model"
    notes = [
        f"{which} under {cell.validation.name}, with seed {cell.seed}. Each is explained by its "
        f"own fold's model: {how}."
    ]
    scaled = "Shares, ranks and charts divide by each series' scale, or the largest would decide."
    return notes + [scaled] * made.scaled


def _importance(made: Explanation) -> Listing:
    table = made.importance.head(MOST_FEATURES)

    def sizes(name: str) -> list[Entry]:
        return [figure(v, lambda v: number(v, table[name].max())) for v in table[name]]

    columns: Columns = {"Feature": list(table["feature"]), "Mean |SHAP|": sizes("mean_abs_shap")}
    if made.scaled:
        columns["Scaled"] = sizes("scaled_mean_abs_shap")
    columns["Share"] = [figure(share, percent) for share in table["share"]]
    if made.samples[made.unit].nunique() > 1:
        columns[f"First, % of {made.unit}s"] = [figure(v, percent) for v in table["first"]]
        for name in ("median", "best", "worst"):
            ranks = table[f"{name}_rank"]
            columns[f"{name.title()} rank"] = [figure(rank, "{:g}".format) for rank in ranks]
    caption = f"In the unit of {made.target}. Ranks are taken within each {made.unit}."
    if len(table) < len(made.importance):
        caption += f" The first {len(table)} of {len(made.importance):,} features."
    return listing("importance", "Mean |SHAP| and its stability", columns, caption)


def _responses(made: Explanation) -> list[str]:
    sentences = []
    for name, own in made.sensitivity.groupby("feature", sort=False):
        moves = listed([f"{value:+g}%" for value in own["percent"]])
        effect = "changes no prediction"
        if most := own["changed"].max():
            size = number(own[["low", "high"]].abs().max(axis=None))
            effect = (
                f"changes up to {most:,} of {len(made.samples):,} predictions, by at most {size}"
            )
        sentences.append(f'Moving "{name}" by {moves} {effect}.')
    return sentences


def _sensitivity(made: Explanation) -> Listing:
    table = made.sensitivity
    like = table[["low", "high"]].abs().max(axis=None)
    columns: Columns = {
        "Input": list(table["feature"]),
        "Moved by": [figure(value, "{:+g}%".format) for value in table["percent"]],
        "Predictions changed": [figure(count, "{:,}".format) for count in table["changed"]],
    }
    for name, heading in (("mean", "Mean change"), ("low", "Lowest"), ("high", "Highest")):
        columns[heading] = [figure(v, lambda v: number(v, like)) for v in table[name]]
    caption = f"Over {counted(len(made.samples), 'prediction')}, in the unit of {made.target}."
    return listing("sensitivity", "How the predictions respond", columns, caption)


def _weights(means: pd.DataFrame) -> Listing:
    means = means.sort_values(["kind", "weight"], ascending=False)
    names = means["name"].mask(means["kind"] == "attention", "step " + means["name"])
    columns: Columns = {
        "Weight": [WEIGHTS[kind] for kind in means["kind"]],
        "On": list(names),
        "Mean": [figure(value, "{:.3f}".format) for value in means["weight"]],
    }
    caption = "Each kind adds up to 1. Step 0 is the last of the window."
    return listing("weights", "Mean weights over the explained samples", columns, caption)
