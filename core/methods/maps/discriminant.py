"""Linear discriminant analysis with a ridge: the linear classifier for regions and for the strongest voxels.

    weights = (S + ridge·I)⁻¹·M,  for the covariance S within classes and the classes' means M

Neighbouring voxels share much of their noise. S learns that from every row, where a logistic fit has only the
rows near its boundary.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ...constants import DISCRIMINANT_RIDGES, LEAST_RIDGE
from ...grouping import grouped
from ...models.linear import LinearModel
from ...preprocess.design import Design
from ...solvers.linear.problem import Optimum
from ...solvers.results import Advance, HistoryPoint, Stop
from ..method import Method, Request, Setting

SIZES = (1, 3, 10, 30, 60, 100, 150, 250, 500, 1000)


@dataclass(frozen=True, order=True)
class Shrunk(Setting):
    """A fit on a design's first `level` features, or at level 0 on all of them, with this ridge."""

    ridge: float = 0.0

    def path_name(self) -> list[str]:
        return [f"ridge {self.ridge:g}"]


class Discriminant(Method[LinearModel, Shrunk]):
    """It takes all features or, if it `selects`, as many of the first as the inner folds choose."""

    calibrated, depths = True, (151, 501, math.inf)

    def __init__(self, selects: bool, most: int | None = None) -> None:
        self.selects, self.most = selects, most

    def grid(self, design: Design) -> list[Shrunk]:
        sizes = [0]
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
    """The classes' means of a design's first features, and the covariance of those within classes."""

    def __init__(self, design: Design, count: int) -> None:
        self.design, self.columns = design, torch.arange(count, device=design.device)
        self.x, y = design.features(self.columns), design.y
        members = torch.cat([1 - y, y], 1) if y.shape[1] == 1 else y
        self.means = members.T @ self.x / members.sum(0).clamp_min(1)[:, None]
        deviations = self.x - members @ self.means
        self.covariance = (deviations.T @ deviations).double() / len(design)

    def optimum(self, size: int, ridge: float) -> Optimum:
        """The discriminant of the first `size` features. The kept ones pay no ridge."""
        design, means = self.design, self.means[:, :size].double()
        ridges = (ridge * design.penalised[:size]).clamp_min(LEAST_RIDGE)
        weights = torch.linalg.solve(self.covariance[:size, :size] + ridges.diag(), means.T)
        offsets = -(means.T * weights).sum(0) / 2
        if design.y.shape[1] == 1:
            weights, offsets = weights.diff(), offsets.diff()
        else:
            weights = weights - weights.mean(1, keepdim=True)
        weights, intercept = weights.float(), design.intercept + offsets.float()
        loss = design.weights @ design.family.loss(self.x[:, :size] @ weights + intercept, design.y)
        history = (HistoryPoint(0, float(loss) / len(design), size),)
        return Optimum(self.columns[:size], weights, intercept, Stop.CONVERGED, history)
