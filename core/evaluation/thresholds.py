"""The probability from which a sample is called positive, chosen on inner folds of the training rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from ..arrays import Floats
from ..data.dataset import Dataset
from ..errors import InputError, listing
from ..methods.method import Method, P, Request
from ..spec.run import Threshold
from .splits import Fold
from .tuning import Splitter, Task, Tuned


def check_threshold(data: Dataset) -> None:
    """Refuse a threshold for an outcome that is not two classes."""
    if len(data.classes) != 2:
        found = f"has the classes {listing(data.classes)}" if data.classes else f"is for {data.family.task}"
        raise InputError(
            f"threshold: it is for two classes, and the outcome {found}. Remove the key, or come to two "
            "classes with data.where or data.classes."
        )


def with_threshold(
    wanted: Threshold, method: Method[P, Any], task: Task, tuned: Tuned[P], split: Splitter
) -> Tuned[P]:
    """The fit with its threshold. A fit's own training rows look easier than new ones, so its setting is
    fitted again on each inner fold, and the rows that those hold out decide."""
    if wanted.probability is not None:
        return replace(tuned, threshold=wanted.probability)
    data = tuned.preprocessor.data
    folds = split(task.rows, method.inner_folds(len(task.rows)), task.seed(0))
    log_odds = data.family.ranking_scores(_inner_predictions(method, task, tuned, folds))[:, 1]
    y = data.y[np.concatenate([fold.test for fold in folds])]
    if not np.ptp(y):
        raise InputError("threshold: the training rows of a fold have only one class. Use other folds.")
    cases, controls = log_odds[y == 1], log_odds[y == 0]
    if wanted.sensitivity is not None:
        cut = cut_below(cases, controls, wanted.sensitivity)
    else:
        assert wanted.specificity is not None
        cut = -cut_below(-controls, -cases, wanted.specificity)
    return replace(tuned, threshold=float(expit(cut)))


def cut_below(scores: Floats, others: Floats, share: float) -> float:
    """A cut that this share of new scores is expected to lie above, with as few of the others as may be.

    Of n scores, the kth lowest has k/(n + 1) of the new ones below it. From there the cut moves down to the
    middle of the gap above the next of the others, which costs nothing.
    """
    highest = np.quantile(scores, 1 - share, method="weibull")
    if not (below := others[others < highest]).size:
        # A model without features gives all samples about the same score, so the cut must be well below it.
        return float(highest - 1)
    return float((below.max() + min(scores[scores > below.max()].min(), highest)) / 2)


def _inner_predictions(method: Method[P, Any], task: Task, tuned: Tuned[P], folds: Sequence[Fold]) -> Floats:
    requests = [
        Request(
            tuned.preprocessor(fold.train),
            tuned.setting,
            tuple(task.seed(1, index, member) for member in range(method.members)),
        )
        for index, fold in enumerate(folds)
    ]
    predicted = np.concatenate(
        [
            fit.on(request.design.matrix, torch.as_tensor(fold.test, device=request.design.device))
            for fit, request, fold in zip(
                method.fit(requests, lambda share: None), requests, folds, strict=True
            )
        ]
    )
    return predicted if tuned.calibration is None else tuned.calibration.apply(predicted)
