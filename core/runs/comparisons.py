"""What run.json says of the model beside chance and the baselines."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ..arrays import Floats
from ..evaluation import metrics
from ..families.family import Outcomes
from ..inference.verdicts import difference, discrimination, verdict
from ..spec.run import COVARIATES
from .read import CHANCE
from .scoring import Scoring


def comparisons(
    scoring: Scoring, weights: Callable[[Outcomes], Floats] = lambda y: np.ones(len(y))
) -> dict[str, Any]:
    """The model beside chance and each baseline: its `differences`, its `discrimination` and the `verdicts`.

    A difference is in held-out squared error, which for classes is the Brier score. Rows have the `weights`
    of training, or a fit with balanced classes would lose for doing what it was asked.
    """
    data, folds = scoring.data, scoring.folds
    if not folds:
        return {"differences": {}, "verdicts": {}}

    def errors(predictions: Sequence[Floats]) -> list[Floats]:
        return [
            data.family.squared_errors(predicted, data.y[fold.test]) * weights(data.y[fold.test])
            for fold, predicted in zip(folds, predictions, strict=True)
        ]

    own = scoring.entries[scoring.model].predicted
    rivals: dict[str, Sequence[Floats]] = {
        CHANCE: [
            metrics.chance(data, fold.train, len(fold.test), weights(data.y[fold.train])) for fold in folds
        ]
    }
    rivals |= {name.removeprefix("baseline:"): scoring.entries[name].predicted for name in scoring.gains}
    differences, verdicts = {}, {}
    for name, predictions in rivals.items():
        theirs = errors(predictions)
        gap = difference(data, folds, [a - b for a, b in zip(errors(own), theirs, strict=True)])
        differences[name] = asdict(gap)
        verdicts[name] = gap.verdict(float(np.concatenate(theirs).mean()))
    if gains := scoring.gains.get(f"baseline:{COVARIATES}"):
        gain = next(iter(gains.values()))
        verdicts[COVARIATES] = verdict(gain.low, gain.high)
    ordering = discrimination(data, folds, own)
    verdicts[CHANCE] = "unclear" if ordering is None else ordering.verdict
    return {"differences": differences, "discrimination": ordering and asdict(ordering), "verdicts": verdicts}
