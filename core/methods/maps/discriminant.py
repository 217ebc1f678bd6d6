"""Linear discriminant analysis with shrunken centroids and a ridge, for regions and for the strongest voxels.

    weights = (S + ridge·I)⁻¹·M

S is the covariance within classes. Neighbouring voxels share much of their noise, and S learns that from
every row, where a logistic fit has only the rows near its boundary. M holds the classes' means. Those of
selected features are soft-thresholded, as an ℓ₁ penalty would do, so that the weakest count for little.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...constants import DISCRIMINANT_RIDGES, LEAST_RIDGE, SHRINKING_RANK
from ...grouping import grouped
from ...models.linear import LinearModel
from ...preprocess.design import Design
from ...solvers.linear.problem import Optimum
from ...solvers.results import Advance, HistoryPoint, Stop
from ..method import Method, Request, Setting

SIZES = (1, 3, 10, 30, 60, 120, 250, 500)
ALL = 0  # in place of a size


@dataclass(frozen=True, order=True)
class Shrunk(Setting):
    """A fit on a design's first `level` features, with this ridge."""

    ridge: float = 0.0

    def path_name(self) -> list[str]:
        return [f"ridge {self.ridge:g}"]


class Discriminant(Method[LinearModel, Shrunk]):
    """It takes all features or, if it `selects`, as many of the first as the inner folds choose."""

    depths = (251, 501, math.inf)

    def __init__(self, selects: bool, most: int | None = None) -> None:
        self.selects, self.most = selects, most

    def calibrates(self, design: Design) -> bool:
        return True

    def grid(self, design: Design) -> list[Shrunk]:
        sizes = [ALL]
        if self.selects:
            largest = min(len(design.sd), self.most or len(design.sd))
            sizes = [*(size for size in SIZES if len(design.kept) <= size < largest), largest]
        return [Shrunk(size, ridge) for ridge in DISCRIMINANT_RIDGES for size in sizes]

    def fit(self, requests: Sequence[Request[Shrunk]], advance: Advance) -> list[LinearModel]:
        fits = {}
        for design, alike in grouped(requests, lambda each: each.design).items():
            sizes = [min(int(each.setting.level), len(design.sd)) or len(design.sd) for each in alike]
            moments = _ClassMoments(design, max(sizes))
            for request, size in zip(alike, sizes, strict=True):
                ridge = request.setting.ridge
                fits[request] = LinearModel.of(design, moments.optimum(size, ridge), {"ridge": ridge})
            advance(len(alike) / len(requests))
        return [fits[each] for each in requests]


class _ClassMoments:
    """The classes' means of a design's features, and the covariance within classes of the first `count`."""

    def __init__(self, design: Design, count: int) -> None:
        self.design, self.x, y = design, design.features(), design.y
        members = torch.cat([1 - y, y], 1) if y.shape[1] == 1 else y
        self.means = self.x.T @ members / members.sum(0).clamp_min(1)
        deviations = self.x[:, :count] - members @ self.means[:count].T
        self.covariance = deviations.T @ deviations / len(design)
        #: Each feature's correlation with the classes.
        self.strengths = ((self.means.square() @ members.mean(0)).sqrt() / design.sd).nan_to_num(0, 0)

    def _shrunken(self, size: int) -> Tensor:
        """The means of the first `size` features, soft-thresholded unless that is all of them."""
        if size == len(self.means):
            return self.means
        threshold = self.strengths[: SHRINKING_RANK * size + 1][-1] * self.design.penalised[:size]
        return self.means[:size] * (1 - threshold / self.strengths[:size]).nan_to_num(1).clamp_min(0)[:, None]

    def optimum(self, size: int, ridge: float) -> Optimum:
        """The discriminant of the first `size` features. The kept ones are not shrunk and pay no ridge."""
        design = self.design
        ridges = (ridge * design.penalised[:size]).clamp_min(LEAST_RIDGE)
        weights = torch.linalg.solve(self.covariance[:size, :size] + ridges.diag(), self._shrunken(size))
        offsets = -(self.means[:size] * weights).sum(0) / 2
        if design.y.shape[1] == 1:
            weights, offsets = weights.diff(), offsets.diff()
        else:
            weights = weights - weights.mean(1, keepdim=True)
        intercept = design.intercept + offsets
        loss = design.weights @ design.family.loss(self.x[:, :size] @ weights + intercept, design.y)
        history = (HistoryPoint(0, float(loss) / len(design), size),)
        return Optimum(torch.arange(size, device=design.device), weights, intercept, Stop.CONVERGED, history)
