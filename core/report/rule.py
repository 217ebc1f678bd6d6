"""A linear model as a rule to work through by hand, which gives what `predict` gives."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..runs.read import Run
from .blocks import Block, Formula, Sheet, Steps, Text
from .cells import INPUTS
from .wording import wording

DIGITS = 5  # of a coefficient, unless large terms cancel
FORMULA_TERMS = 12
HOW = {
    "rank": (
        "A rank input comes from the sample's own values, in any unit. Sort its known values of the ranked "
        "features from low to high, and number them from 1; equal values share the mean of their numbers. "
        "The input is (number − 0.5) / (how many values were sorted)."
    ),
    "cpm": "A log CPM input is log₂(1 + counts per million), of the sample's total over all features.",
    "clr": (
        "A log-ratio input is the value's natural logarithm, less the mean of those of all the sample's "
        "features. A zero counts as half of the sample's least positive value."
    ),
    "log": "A log input is the natural logarithm of the value, or of its floor if that is higher.",
    "environment rank": (
        "A rank within the site is the share of the site's samples with a lower value. An equal "
        "one, such as the sample's own, counts half."
    ),
    "environment z-score": (
        "A z-score within the site is the value less the mean of the site's samples, "
        "divided by their standard deviation."
    ),
    "indicator": "A category's input is 1 if the sample has that value, and 0 if it has another.",
    "value": "A plain value is used as it is, in the units of the training data.",
}


def scoring_rule(run: Run) -> Iterator[Block]:
    """The steps, the formula, and the table of terms with a worked example."""
    about, words = run.about, wording(run)
    if not about.n_selected:
        return
    outputs = about.family.output_names
    columns = about.family.coefficient_columns
    numbers = ["floor", "if_missing", "example", "example_input", *columns]
    rows = run.optional("rule.csv", ["feature", "level", "input", "block"], numbers)
    if not rows or about.intercept is None:
        linear = (
            "The model is linear, and its coefficients are in support.csv, with the intercept in run.json."
        )
        kind = (
            "The model is a neural network, which has no short formula."
            if about.intercept is None
            else linear
        )
        yield Text(f"{kind} To score new samples, use sparsinv predict.")
        return
    weights, intercept = (
        np.array([[row[name] for name in columns] for row in rows]),
        np.array(about.intercept),
    )
    yield Steps(list(_steps(run, rows)))
    # Where large terms cancel, as with a date among the features, more digits are needed.
    typical = np.array([row["if_missing"] for row in rows])[:, None] * weights
    largest = np.abs(typical).max() / max(np.abs(typical.sum(0) + intercept).max(), 1)
    form = f"{{:.{DIGITS + int(np.log10(max(largest, 1)))}g}}".format
    if len(rows) <= FORMULA_TERMS and not outputs[1:]:
        terms = [
            f"{'−' if weight < 0 else '+'} {form(abs(weight))} × {_term(run, row)}"
            for row, weight in zip(rows, weights[:, 0], strict=True)
            if weight
        ]
        yield Formula(f"{words.score} = {form(intercept[0])}".replace("-", "−", 1), terms)

    names = [f"coefficient, {name}" for name in outputs] if outputs[1:] else ["coefficient"]
    table = {
        "feature": [*(_name(run, row) for row in rows), "intercept"],
        "input": [*(_input(row, rows) for row in rows), ""],
        **{
            name: [*map(form, own), form(first)]
            for name, own, first in zip(names, weights.T, intercept, strict=True)
        },
    }
    if has_example := rows[0]["example"] is not None:
        inputs = np.array([row["example_input"] for row in rows])
        table["example: value"] = [*(f"{row['example']:.15g}" for row in rows), ""]
        table["its input"] = [*map(form, inputs), ""]
        if not outputs[1:]:
            table["its points"] = [*map(form, inputs * weights[:, 0] + 0), form(intercept[0])]
    if any(row["floor"] for row in rows):
        table["floor"] = [*(form(row["floor"]) if row["floor"] else "" for row in rows), ""]
    table["input if missing"] = [*(form(row["if_missing"]) for row in rows), ""]
    yield Sheet(
        "The terms of the rule", list(table), [list(row) for row in zip(*table.values(), strict=True)], 2
    )
    if has_example:
        scores = (inputs @ weights + intercept).tolist()
        sums = ", ".join(
            f"{each:.5g} for {name}" if outputs[1:] else f"{each:.5g}"
            for each, name in zip(scores, outputs, strict=True)
        )
        yield Text(f"The example is a made-up sample, whose terms add up to {sums}. {words.result(scores)}")
    yield Text(
        "sparsinv predict does the same. It also checks the units, caps a value that lies far outside the "
        "training range, and does not score a sample that lacks over half of the features. rule.csv has "
        "all digits."
    )


def _steps(run: Run, rows: list[dict[str, Any]]) -> Iterator[str]:
    words, kinds = wording(run), dict.fromkeys(kind for row in rows for kind in row["input"].split(", "))
    sentences = [HOW[kind] for kind in kinds]
    if any(
        row["input"] == "rank" and not any(map(row.get, run.about.family.coefficient_columns)) for row in rows
    ):
        sentences.append("The features of the table whose coefficient is 0 are sorted too.")
    if _has_blocks(rows):
        sentences.append("Each block is sorted by itself.")
    if kinds.keys() & {"cpm", "clr"}:
        sentences.append("The example's values have had this done already.")
    yield " ".join(["Turn each feature's value into its input.", *sentences])
    each = " for each class" if len(run.about.classes) > 2 else ""
    yield (
        "Multiply each input by its coefficient, and add these to the intercept. That is the "
        f"{words.score}{each}."
    )
    yield from words.link()


def _has_blocks(rows: list[dict[str, Any]]) -> bool:
    return len({row["block"] for row in rows} - {""}) > 1


def _name(run: Run, row: dict[str, Any]) -> str:
    return run.label(row["feature"]) + (f" = {row['level']}" if row["level"] else "")


def _input(row: dict[str, Any], rows: list[dict[str, Any]]) -> str:
    block = f", block {int(row['block']) + 1}" if row["block"] and _has_blocks(rows) else ""
    return ", ".join(INPUTS[kind] for kind in row["input"].split(", ")) + block


def _term(run: Run, row: dict[str, Any]) -> str:
    term = f"[{_name(run, row)}]"
    for kind in row["input"].split(", "):
        if kind not in ("value", "indicator"):
            term = f"{INPUTS[kind]} of {term}"
    return term
