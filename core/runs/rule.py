"""rule.csv: a linear model's terms, with a made-up sample to work through."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Floats
from ..models.portable import Inputs, PortableModel
from ..preprocess.logarithm import Logarithm
from .csv_files import Record

MOST_TERMS = 200  # beyond which nobody would work a rule through by hand
EXAMPLE_DIGITS = 3  # of a feature's sd


def _input_kinds(inputs: Inputs) -> list[str]:
    """For each column of a model, what is done to its value before it meets its coefficient."""
    pipeline, count = inputs.pipeline, len(inputs.features)
    kinds = []
    for place, (normalised, logged) in enumerate(
        zip(pipeline.normalised(count), pipeline.logged(count), strict=True)
    ):
        steps = []
        if normalised:
            steps.append("rank" if inputs.normalize == "panel" else inputs.normalize)
        if logged:
            steps.append("log")
        if place not in pipeline.spared and inputs.transform == "rank":
            steps.append("environment rank")
        if place not in pipeline.spared and inputs.scale == "per_environment":
            steps.append("environment z-score")
        kinds.append("indicator" if place in inputs.levels else ", ".join(steps) or "value")
    return kinds


def rule_rows(model: PortableModel, x: Floats) -> Iterator[Record]:
    """A row for each column of a linear model. `x` holds training rows as `PortableModel.predict` takes
    them."""
    inputs, scaling = model.inputs, model.fit.scaling
    if (found := model.fit.coefficients()) is None or not 0 < len(inputs.features) <= MOST_TERMS:
        return
    coefficients, fills = found[0].tolist(), scaling.fill.tolist()
    floors = [step.floor.tolist() for step in scaling.earlier if isinstance(step, Logarithm)]
    example = seen = np.full(len(fills), np.nan)
    if not inputs.pipeline.by_environment:  # which needs a whole cohort, so that one sample is no example
        example = _example(model, x)
        seen = model.seen(example[None].copy())[0]
    for place, kind in enumerate(_input_kinds(inputs)):
        yield {
            "feature": inputs.features[place],
            "level": inputs.levels.get(place),
            "input": kind,
            "block": inputs.pools[place] if kind.startswith("rank") else None,
            "floor": floors[0][place] if floors else None,
            "if_missing": fills[place],
            "example": float(example[place]),
            "example_input": float(seen[place]),
            **dict(zip(model.fit.family.coefficient_columns, coefficients[place], strict=True)),
        }


def _example(model: PortableModel, x: Floats) -> Floats:
    """The rounded mean of the quarter of these rows with the highest predictions, so it is nobody's own."""
    highest = np.argsort(model.predict(x.copy())[:, -1])[-max(len(x) // 4, 2) :]
    known = np.ma.masked_invalid(x)
    means = known[highest].mean(0).filled(known.mean(0).filled(0))
    sds = known.std(0).filled(0)
    decimals = EXAMPLE_DIGITS - 1 - np.floor(np.log10(np.where(sds > 0, sds, 1))).astype(int)
    example = np.array(
        [round(mean, count) for mean, count in zip(means.tolist(), decimals.tolist(), strict=True)]
    )
    for name in model.inputs.categories:
        own = [place for place in model.inputs.levels if model.inputs.features[place] == name]
        commonest = np.argmax([*means[own], 1 - means[own].sum()])  # the last is any other value
        example[own] = np.arange(len(own)) == commonest
    return example
