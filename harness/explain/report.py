"""Lay out an explanation as sentences, tables and charts, for the terminal and as a page."""

from collections.abc import Sequence

import pandas as pd
from rich.console import Console

from outsample.data_contracts.notes import Note
from outsample.data_contracts.wording import counted, listed
from outsample.explain import charts
from outsample.explain.explanation import Explanation
from outsample.explain.shapley import BACKGROUND
from outsample.report.document import Columns, Entry, Listing, Section, Sentence, figure, listing
from outsample.report.numbers import number, percent
from outsample.report.page import render_page
from outsample.report.terminal import MOST_ROWS, print_sections, say
from outsample.scoring.task_result import entrant_name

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


def explanation_page(explanation: Explanation, notes: Sequence[Sentence]) -> str:
    return render_page(_title(explanation), _sections(explanation, notes), explanation.question)


def print_explanation(
    console: Console, explanation: Explanation, notes: Sequence[Sentence]
) -> None:
    say(console, explanation.question, "bold")
    print_sections(console, _sections(explanation, notes), MOST_ROWS)


def _title(explanation: Explanation) -> str:
    title = f"What {entrant_name(*explanation.cell.entrant)} relies on"
    return f"{title} (LEAKY)" if explanation.cell.validation.leaky else title


def _sections(explanation: Explanation, notes: Sequence[Sentence]) -> list[Section]:
    blocks = [
        charts.importance(explanation),
        charts.beeswarm(explanation),
        *charts.stability(explanation),
    ]
    sections = [
        Section(
            _title(explanation),
            [*_warnings(explanation), *_findings(explanation), f"{CAUTION} {CORRELATED}"],
            [_importance(explanation), *blocks],
            [*_method(explanation), *notes],
        )
    ]
    if explanation.moved:
        how = "One input moves at a time, before preparation, and the models are not refitted."
        sections.append(
            Section(
                "Sensitivity",
                [*_responses(explanation), CAUTION],
                [_sensitivity(explanation), *charts.sensitivity(explanation)],
                [how],
            )
        )
    if len(explanation.weights):
        means = (
            explanation.weights.groupby(["kind", "name"], sort=False)["weight"].mean().reset_index()
        )
        sections.append(
            Section(
                "The network's own weights",
                [f"They show where the network looks, and not in which direction. {CAUTION}"],
                [_weights(means), *charts.weights(means, WEIGHTS)],
            )
        )
    return sections


def _warnings(explanation: Explanation) -> list[Sentence]:
    validation = explanation.cell.validation
    if validation.leaky:
        text = f"LEAKY: these models were fitted with {listed(validation.leaks)} switched on."
        return [Note("leaky", text, "warning")]
    if validation.kind == "random" and {"origin", "group"} & set(explanation.samples):
        return [f"There is no honest scheme here, so this explains {validation.name}."]
    return []


def _findings(explanation: Explanation) -> list[str]:
    """Return sentences that name the feature with the largest mean |SHAP|, and any unused ones."""
    table, units = explanation.importance, explanation.samples[explanation.unit].nunique()
    top = table.iloc[0]
    if not top["mean_abs_shap"]:
        return ["No feature changes any of these predictions."]
    sentences = [
        f'"{top["feature"]}" weighs most, with {percent(top["share"])} of the mean |SHAP|. It '
        f"moves a prediction of {explanation.target} by {number(top['mean_abs_shap'])} on average."
    ]
    if units > 1:
        sentences[0] += (
            f" It comes first in {round(top['first'] * units):,} of {units:,} {explanation.unit}s."
        )
    if unused := [f'"{name}"' for name in table["feature"][table["mean_abs_shap"] == 0]]:
        sentences.append(f"No prediction draws on {listed(unused)}.")
    return sentences


def _method(explanation: Explanation) -> list[str]:
    """Say which samples were explained, and by which kind of SHAP."""
    count, cell = len(explanation.samples), explanation.cell
    which = counted(count, "test sample")
    if count < explanation.tested:
        which = f"A seeded sample of {count:,} of the {explanation.tested:,} test samples (--rows)"
    how = " and ".join(METHODS[method] for method in explanation.methods) or "no fitted model"
    notes = [
        f"{which} under {cell.validation.name}, with seed {cell.seed}. Each is explained by its "
        f"own fold's model: {how}."
    ]
    scaled = "Shares, ranks and charts divide by each series' scale, or the largest would decide."
    return [*notes, scaled] if explanation.scaled else notes


def _importance(explanation: Explanation) -> Listing:
    table = explanation.importance.head(MOST_FEATURES)

    def sizes(name: str) -> list[Entry]:
        return [figure(v, lambda v: number(v, table[name].max())) for v in table[name]]

    columns: Columns = {"Feature": list(table["feature"]), "Mean |SHAP|": sizes("mean_abs_shap")}
    if explanation.scaled:
        columns["Scaled"] = sizes("scaled_mean_abs_shap")
    columns["Share"] = [figure(share, percent) for share in table["share"]]
    if explanation.samples[explanation.unit].nunique() > 1:
        columns[f"First, % of {explanation.unit}s"] = [figure(v, percent) for v in table["first"]]
        for name in ("median", "best", "worst"):
            ranks = table[f"{name}_rank"]
            columns[f"{name.title()} rank"] = [figure(rank, "{:g}".format) for rank in ranks]
    caption = (
        f"In the unit of {explanation.target}. Ranks are taken within each {explanation.unit}."
    )
    if len(table) < len(explanation.importance):
        caption += f" The first {len(table)} of {len(explanation.importance):,} features."
    return listing("importance", "Mean |SHAP| and its stability", columns, caption)


def _responses(explanation: Explanation) -> list[str]:
    """Return a sentence for each input in the sensitivity test.

    It says how many predictions changed when that input was changed, and by how much at most.
    """
    sentences = []
    for name, rows in explanation.sensitivity.groupby("feature", sort=False):
        moves = listed([f"{value:+g}%" for value in rows["percent"]])
        effect = "changes no prediction"
        if most := rows["changed"].max():
            size = number(rows[["low", "high"]].abs().max(axis=None))
            count = len(explanation.samples)
            effect = f"changes up to {most:,} of {count:,} predictions, by at most {size}"
        sentences.append(f'Moving "{name}" by {moves} {effect}.')
    return sentences


def _sensitivity(explanation: Explanation) -> Listing:
    table = explanation.sensitivity
    like = table[["low", "high"]].abs().max(axis=None)
    columns: Columns = {
        "Input": list(table["feature"]),
        "Moved by": [figure(value, "{:+g}%".format) for value in table["percent"]],
        "Predictions changed": [figure(count, "{:,}".format) for count in table["changed"]],
    }
    for name, heading in (("mean", "Mean change"), ("low", "Lowest"), ("high", "Highest")):
        columns[heading] = [figure(v, lambda v: number(v, like)) for v in table[name]]
    predictions = counted(len(explanation.samples), "prediction")
    caption = f"Over {predictions}, in the unit of {explanation.target}."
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
