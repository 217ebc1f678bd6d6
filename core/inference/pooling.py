"""The held-out predictions of all folds, put together for their intervals."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, Rows
from ..data.dataset import Dataset
from ..evaluation.metrics import chance
from ..evaluation.splits import Fold
from ..families.family import Outcomes
from ..families.statistics import Predictions


def pooled(
    data: Dataset,
    folds: Sequence[Fold],
    predicted: Sequence[Floats],
    thresholds: Sequence[float | None] | None = None,
) -> Predictions:
    """From each fold's predictions for its held-out rows, and the threshold of its fit if it has one."""
    family, sizes = data.family, [len(fold.test) for fold in folds]
    rows, sets = np.concatenate([fold.test for fold in folds]), np.repeat(np.arange(len(folds)), sizes)
    y, together = data.y[rows], np.concatenate(predicted)
    order = family.ranking_scores(together)
    if len(folds) > 1 and 2 * _comparable(y, sets) <= len(y):
        # The folds are too small, as when one sample is left out at a time. Scores from different folds are
        # then compared, each less what its fold's training rows predict without features.
        expected = np.concatenate([chance(data, fold.train, len(fold.test)) for fold in folds])
        order, sets = (order - family.ranking_scores(expected)).round(4), np.zeros_like(sets)
    return Predictions(
        y=y,
        predicted=together,
        order=order,
        sets=sets,
        units=np.unique(rows if data.units is None else data.units[rows], return_inverse=True)[1],
        environments=np.full(len(rows), "") if data.environments is None else data.environments[rows],
        thresholds=np.repeat(np.array(thresholds or [None] * len(folds), np.float64), sizes),
    )


def _comparable(y: Outcomes, sets: Rows) -> int:
    """The number of rows in sets whose outcome varies."""
    firsts = np.unique(sets, return_index=True)[1]
    return int((np.bincount(sets, y != y[firsts][sets]) > 0)[sets].sum())
