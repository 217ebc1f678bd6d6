"""Scores of held-out predictions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from ..arrays import Floats, Rows
from ..data.dataset import Dataset


def scores(data: Dataset, sets: Sequence[tuple[Rows, Floats]]) -> list[dict[str, float]]:
    """The scores of each of some sets of rows, such as folds. One that a set cannot give is left out."""
    result = data.family.scores([(data.y[rows], predicted) for rows, predicted in sets])
    if data.truth is not None and (signal := data.truth.signal) is not None and data.family.numeric:
        for own, (rows, predicted) in zip(result, sets, strict=True):
            own["signal_mse"] = float(data.family.squared_errors(predicted, signal[rows]).mean())
    return result


def entropy(probabilities: Floats) -> float:
    """How uncertain these probabilities are: the mean entropy of their rows."""
    return float(entr(probabilities).sum(1).mean())


def support_scores(data: Dataset, support: NDArray[np.int64]) -> dict[str, float]:
    """The number of selected features and, for generated data, how well they match the true ones."""
    result = {"n_selected": float(len(data.whole(support)))}
    if data.truth is not None:
        found = int(np.isin(support, data.truth.support).sum())
        if len(support):
            result["support_precision"] = found / len(support)
        result["support_recall"] = found / len(data.truth.support)
        if data.grid is not None:
            result["support_dice"] = 2 * found / (len(support) + len(data.truth.support))
    return result


def chance(data: Dataset, train: Rows, count: int, weights: Floats | None = None) -> Floats:
    """What is predicted without features: the training rows' class frequencies, or their mean."""
    return np.tile(data.family.chance(data.y[train], weights), (count, 1))
