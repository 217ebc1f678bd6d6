"""A number, fitted by the squared error (without ½)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array, Floats
from .family import Family, Outcomes
from .statistics import Predictions, Range, Statistic, set_means

if TYPE_CHECKING:
    from torch import Tensor


class Gaussian(Family):
    """Regression: one output, which is the predicted number."""

    task = "regression"
    quadratic = True
    headline = ("mse", False)
    squared_error_name = "MSE"
    ordering = ("spearman", 0.0)

    def targets(self, y: Outcomes, standardise: bool) -> tuple[Floats, float, float]:
        # Centring only moves the unpenalised intercept, and saves float32's digits for what varies.
        centre = float(y.mean())
        scale = float(y.std()) if standardise and y.std() else 1.0
        return (y[:, None] - centre) / scale, centre, scale

    def loss(self, out: Tensor, targets: Tensor, dim: int = -1) -> Tensor:
        return (out - targets).square().sum(dim)

    def gradient(self, out: Tensor, targets: Tensor, dim: int = -1) -> Tensor:
        return (out - targets).mul_(2)

    def curvature(self, out: Tensor, targets: Tensor, dim: int = -1) -> Tensor:
        return out.new_full(out.shape, 2)

    def mean(self, out: Array) -> Array:
        return out

    def null_output(self, mean_target: Tensor) -> Tensor:
        return mean_target

    def perfect(self, y: Outcomes) -> Floats:
        return y[:, None]

    def held_out_losses(self, predicted: Floats, y: Outcomes) -> Floats:
        return self.squared_errors(predicted, y)

    def scores(self, sets: Sequence[tuple[Outcomes, Floats]]) -> list[dict[str, float]]:
        result = [{"mse": float(self.squared_errors(predicted, y).mean())} for y, predicted in sets]
        for scores, (y, _) in zip(result, sets, strict=True):
            if np.ptp(y):
                scores["r2"] = 1 - scores["mse"] / float(y.var())
        return result

    def statistics(self, held: Predictions) -> dict[str, Statistic]:
        errors = self.squared_errors(held.predicted, held.y)
        # A set's own mean takes 1/size of its variance. Small sets are made to lose no more than one set of
        # all.
        sizes = np.bincount(held.sets)[held.sets]
        remaining = np.maximum(sizes - 1, 1) / sizes / (max(len(sizes) - 1, 1) / len(sizes))
        left = Statistic.ratio(errors, (held.y - set_means(held.y, held.sets)) ** 2 / remaining, Range.LOSS)
        mse = Statistic.average(errors, Range.LOSS)
        return {
            "r2": Statistic(1 - left.value, -left.influence, mse.weights, Range.EXPLAINED),
            "mse": mse,
            "spearman": Statistic.rank_correlation(held.y, held.order[:, 0], held.sets),
        }

    def summary(self, y: Outcomes) -> dict[str, str]:
        return {"mean": f"{y.mean():.4g}", "sd": f"{y.std():.4g}"}
