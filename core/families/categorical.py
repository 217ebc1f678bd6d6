"""Classes, fitted by the cross-entropy: two with one logit, or more with a softmax."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array, Flags, Floats, Rows, namespace, softmax
from ..constants import ABSENT_CLASS_PROBABILITY, LEAST_PROBABILITY
from .family import Family, Outcomes, numbers
from .statistics import Predictions, Range, Statistic

if TYPE_CHECKING:
    from torch import Tensor

SHOWN_CLASSES = 12
LARGEST_LOGIT = 700  # whose exponential a float64 still holds


class Categorical(Family):
    """What two classes and many classes share. A prediction is a probability for every class."""

    categorical = True
    numeric = False
    headline = ("accuracy", True)
    squared_error_name = "Brier score"
    ordering = ("auc", 0.5)

    def targets(self, y: Outcomes, standardise: bool) -> tuple[Floats, float, float]:
        return self.perfect(y)[:, -len(self.output_names) :], 0.0, 1.0

    @abstractmethod
    def probabilities(self, out: Tensor, dim: int) -> Tensor:
        """The probability of the class that each output stands for."""

    def gradient(self, out: Tensor, targets: Tensor, dim: int = -1) -> Tensor:
        return self.probabilities(out, dim).sub_(targets)

    def curvature(self, out: Tensor, targets: Tensor, dim: int = -1) -> Tensor:
        probabilities = self.probabilities(out, dim)
        return probabilities.mul_(1 - probabilities)

    def strata(self, y: Outcomes) -> Rows:
        return y

    def perfect(self, y: Outcomes) -> Floats:
        return np.asarray(np.eye(len(self.classes))[y])

    def held_out_losses(self, predicted: Floats, y: Outcomes) -> Floats:
        return -np.log(np.maximum(predicted[..., np.arange(len(y)), y], LEAST_PROBABILITY))

    def scores(self, sets: Sequence[tuple[Outcomes, Floats]]) -> list[dict[str, float]]:
        """The accuracy, balanced accuracy, log loss and AUC of each set. A set of one class has no AUC.

        In the balanced accuracy, a class that a set lacks has its mean recall in the other sets. Otherwise a
        model that never finds a case would be perfect among controls.
        """
        if not sets:
            return []
        count = len(self.classes)
        sizes = np.array([np.bincount(y, minlength=count) for y, _ in sets])
        right = np.array([np.bincount(y, predicted.argmax(1) == y, count) for y, predicted in sets])
        sizes, right = sizes[:, sizes.any(0)], right[:, sizes.any(0)]
        recalls = right / np.maximum(sizes, 1)
        recalls = np.where(sizes > 0, recalls, recalls.sum(0) / (sizes > 0).sum(0))
        result = []
        for (y, predicted), own_recalls in zip(sets, recalls, strict=True):
            scores = {"accuracy": float((predicted.argmax(1) == y).mean())}
            if len(own_recalls) > 1:
                scores["balanced_accuracy"] = float(own_recalls.mean())
            scores["log_loss"] = float(self.held_out_losses(predicted, y).mean())
            if len(present := np.unique(y)) > 1:
                ranked = present[-len(self.output_names) :]
                scores["auc"] = float(np.mean([_auc(y == label, predicted[:, label]) for label in ranked]))
            result.append(scores)
        return result

    def calls(self, predicted: Floats, thresholds: Floats | float = np.nan) -> Rows:
        """Each row's class: the likeliest or, given a threshold, the second from that probability on."""
        return np.where(np.isnan(thresholds), predicted.argmax(1), predicted[:, -1] >= thresholds)

    def statistics(self, held: Predictions) -> dict[str, Statistic]:
        y, called, places = held.y, self.calls(held.predicted, held.thresholds), range(len(self.classes))
        recalls = [_share(called == y, y == place) for place in places]
        aucs = [
            _auc_within(y == at, held.order[:, at], held.sets) for at in places[-len(self.output_names) :]
        ]
        found = {"auc": Statistic.mean_of(aucs)}
        if len(self.classes) == 2:
            found |= {"sensitivity": recalls[1], "specificity": recalls[0]}
            found |= {"ppv": _share(called == y, called == 1), "npv": _share(called == y, called == 0)}
        found["accuracy"] = Statistic.average(called == y, Range.SHARE)
        if np.ptp(y):
            found["balanced_accuracy"] = Statistic.mean_of(recalls)
        found["log_loss"] = Statistic.average(self.held_out_losses(held.predicted, y), Range.LOSS)
        return found | {f"recall:{label}": each for label, each in zip(self.classes, recalls, strict=True)}

    def ranking_scores(self, predicted: Floats) -> Floats:
        """Each class's log odds, which keep their order where probabilities round to 1."""
        others = predicted @ (1 - np.eye(len(self.classes)))
        return np.asarray(np.log(predicted + 1e-300) - np.log(others + 1e-300))

    @property
    def prediction_columns(self) -> list[str]:
        return ["prediction", *(f"p:{label}" for label in self.classes)]

    def prediction_cells(
        self, predicted: Floats, threshold: float | None = None
    ) -> Iterator[list[str | float]]:
        called = self.written(self.calls(predicted, np.nan if threshold is None else threshold))
        return ([label, *row] for label, row in zip(called, predicted.tolist(), strict=True))

    def from_cells(self, rows: Sequence[Mapping[str, str]]) -> tuple[Outcomes, Floats]:
        places = {label: place for place, label in enumerate(self.classes)}
        return np.array([places[row["truth"]] for row in rows]), numbers(rows, self.prediction_columns[1:])

    def outcome_groups(self, y: Outcomes) -> tuple[Rows, list[str]]:
        return y, self.classes

    def written(self, y: Outcomes) -> list[str | float]:
        return [self.classes[place] for place in y]

    def summary(self, y: Outcomes) -> dict[str, str]:
        return {label: f"{(y == place).sum():,}" for place, label in enumerate(self.classes[:SHOWN_CLASSES])}


class Binomial(Categorical):
    """Two classes. The one output is the log odds of the second."""

    task = "classification"

    @classmethod
    def accepts(cls, classes: Sequence[str]) -> bool:
        return len(classes) == 2

    @property
    def output_names(self) -> list[str]:
        return self.classes[1:]

    def probabilities(self, out: Tensor, dim: int) -> Tensor:
        return out.sigmoid()

    def loss(self, out: Tensor, targets: Tensor, dim: int = -1) -> Tensor:
        return (out * (1 - 2 * targets)).logaddexp(out.new_zeros(())).sum(dim)

    def mean(self, out: Array) -> Array:
        xp = namespace(out)
        odds_against = xp.exp(xp.clip(xp.concatenate([out, -out], axis=-1), None, LARGEST_LOGIT))
        return xp.reciprocal(1 + odds_against)

    def null_output(self, mean_target: Tensor) -> Tensor:
        return mean_target.logit(eps=ABSENT_CLASS_PROBABILITY)


class Multinomial(Categorical):
    """Three or more classes, with an output for each."""

    task = "classification"

    @classmethod
    def accepts(cls, classes: Sequence[str]) -> bool:
        return len(classes) != 2

    @property
    def output_names(self) -> list[str]:
        return self.classes

    def probabilities(self, out: Tensor, dim: int) -> Tensor:
        return out.softmax(dim)

    def loss(self, out: Tensor, targets: Tensor, dim: int = -1) -> Tensor:
        return -(out.log_softmax(dim) * targets).sum(dim)

    def coupling(self, out: Tensor, dim: int = -1) -> Tensor:
        return out.softmax(dim)

    def mean(self, out: Array) -> Array:
        return softmax(out)

    def null_output(self, mean_target: Tensor) -> Tensor:
        return mean_target.clamp_min(ABSENT_CLASS_PROBABILITY).log()


def _auc(positive: Flags, score: Floats) -> float:
    """The chance that a positive row outscores a negative one, a tie counting half."""
    negatives, positives = np.sort(score[~positive]), np.sort(score[positive])
    beaten = sum(np.searchsorted(negatives, positives, side).mean() for side in ("left", "right"))
    return float(beaten / 2 / len(negatives))


def _share(right: Flags, among: Flags) -> Statistic:
    return Statistic.ratio(right & among, among, Range.SHARE)


def _auc_within(positive: Flags, score: Floats, sets: Rows) -> Statistic:
    """The AUC of the pairs that share a set. A set's pairs together count in proportion to its size."""
    # One key orders the rows by their set, and then by their score.
    starts = sets * len(score)
    keys = starts + np.unique(score, return_inverse=True)[1]
    concordant, compared = np.zeros((2, len(score)))
    for own in (positive, ~positive):
        others = np.sort(keys[~own])
        first, last = np.searchsorted(others, [starts[own], starts[own] + len(score)])
        middle = (
            np.searchsorted(others, keys[own], "left") + np.searchsorted(others, keys[own], "right")
        ) / 2
        concordant[own] = np.where(positive[own], middle - first, last - middle)
        compared[own] = last - first
    sizes = np.bincount(sets)[sets]
    return Statistic.concordance(concordant / sizes, compared / sizes)
