"""Scores of held-out predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from ..data.dataset import Dataset, Rows
from ..models.method import Floats

LEAST_PROBABILITY = 1e-15


def row_losses(predicted: Floats, y: NDArray[Any]) -> Floats:
    """Each row's squared error or log loss. `predicted` is [..., rows, 1 or classes]."""
    if predicted.shape[-1] == 1:
        errors: Floats = (predicted[..., 0] - y) ** 2
        return errors
    return -np.log(np.maximum(predicted[..., np.arange(len(y)), y], LEAST_PROBABILITY))


def squared_errors(predicted: Floats, y: NDArray[Any]) -> Floats:
    """For classes this is the Brier score.

    It is bounded, so one confident error cannot swamp a comparison.
    """
    truth = y[:, None] if predicted.shape[1] == 1 else np.eye(predicted.shape[1])[y]
    errors: Floats = ((predicted - truth) ** 2).sum(1)
    return errors


def scores(data: Dataset, sets: Sequence[tuple[Rows, Floats]]) -> list[dict[str, float]]:
    """The scores of each of some sets of rows, such as folds, from their predictions.

    A score that a set cannot give, such as the AUC of one class, is left out. In the balanced accuracy, a
    class that a set lacks has its mean recall in the other sets. A model that never finds a case would
    otherwise be perfect wherever there are only controls.
    """
    result = [_scores(data, rows, predicted) for rows, predicted in sets]
    if data.classes and sets:
        count = len(data.classes)
        sizes = np.array([np.bincount(data.y[rows], minlength=count) for rows, _ in sets])
        right = np.array(
            [np.bincount(data.y[rows], each.argmax(1) == data.y[rows], count) for rows, each in sets]
        )
        sizes, right = sizes[:, sizes.any(0)], right[:, sizes.any(0)]
        recalls = right / np.maximum(sizes, 1)
        recalls = np.where(sizes > 0, recalls, recalls.sum(0) / (sizes > 0).sum(0))
        if recalls.shape[1] > 1:
            result = [
                {"accuracy": own["accuracy"], "balanced_accuracy": float(each.mean())} | own
                for own, each in zip(result, recalls, strict=True)
            ]
    return result


def _scores(data: Dataset, rows: Rows, predicted: Floats) -> dict[str, float]:
    y = data.y[rows]
    loss = float(row_losses(predicted, y).mean())
    if not data.classes:
        result = {"mse": loss} | ({"r2": 1 - loss / float(y.var())} if np.ptp(y) else {})
        if data.truth is not None and data.truth.signal is not None:
            result["signal_mse"] = float(row_losses(predicted, data.truth.signal[rows]).mean())
        return result
    present = np.unique(y)
    result = {"accuracy": float((predicted.argmax(1) == y).mean()), "log_loss": loss}
    if len(present) > 1:
        ranked = present[1:] if len(data.classes) == 2 else present
        result["auc"] = float(np.mean([_auc(y == label, predicted[:, label]) for label in ranked]))
    return result


def _auc(positive: NDArray[np.bool_], score: Floats) -> float:
    """The chance that a positive row outscores a negative one, a tie counting half."""
    negatives, positives = np.sort(score[~positive]), np.sort(score[positive])
    beaten = sum(np.searchsorted(negatives, positives, side).mean() for side in ("left", "right"))
    return float(beaten / 2 / len(negatives))


def entropy(probabilities: Floats) -> float:
    return float(entr(probabilities).sum(1).mean())


def support_scores(data: Dataset, support: NDArray[np.int64]) -> dict[str, float]:
    result = {"n_selected": float(len(data.whole(support)))}
    if data.truth is not None:
        found = int(np.isin(support, data.truth.support).sum())
        result |= {"support_precision": found / len(support)} if len(support) else {}
        result["support_recall"] = found / len(data.truth.support)
        if data.grid is not None:
            result["support_dice"] = 2 * found / (len(support) + len(data.truth.support))
    return result


def chance(data: Dataset, train: Rows, count: int, weights: Floats | None = None) -> Floats:
    """What is predicted without features: the training rows' class frequencies, or their mean."""
    y = data.y[train]
    row = np.bincount(y, weights, len(data.classes)) / len(y) if data.classes else np.array([y.mean()])
    return np.tile(row, (count, 1))
