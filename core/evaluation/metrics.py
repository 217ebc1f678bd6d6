"""Scores of held-out predictions, and how a difference between two models compares with its noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, stdtrit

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


def scores(data: Dataset, rows: Rows, predicted: Floats) -> dict[str, float]:
    """A score that these rows cannot give, such as the AUC of one class, is left out."""
    y = data.y[rows]
    loss = float(row_losses(predicted, y).mean())
    if not data.classes:
        result = {"mse": loss} | ({"r2": 1 - loss / float(y.var())} if np.ptp(y) else {})
        if data.truth is not None and data.truth.signal is not None:
            result["signal_mse"] = float(row_losses(predicted, data.truth.signal[rows]).mean())
        return result
    right, present = predicted.argmax(1) == y, np.unique(y)
    result = {
        "accuracy": float(right.mean()),
        "balanced_accuracy": float(np.mean([right[y == label].mean() for label in present])),
        "log_loss": loss,
    }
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


@dataclass(frozen=True)
class Difference:
    """One model's mean loss less another's, with half the width of its 95% interval."""

    mean: float
    margin: float


def difference(by_fold: Sequence[Floats], overlap: float) -> Difference:
    """From each fold's row-by-row differences. `overlap` is a fold's held-out rows over its training rows.

    Folds share training rows, so their variance is widened as by Nadeau and Bengio (2003). With a single
    fold the rows are the units.
    """
    single = len(by_fold) == 1
    units = by_fold[0] if single else np.array([each.mean() for each in by_fold])
    if len(units) < 2:
        return Difference(float(units.mean()), float("inf"))
    variance = units.var(ddof=1) * (1 / len(units) + (0 if single else overlap))
    return Difference(float(units.mean()), float(stdtrit(len(units) - 1, 0.975) * np.sqrt(variance)))
