"""Proximal Newton for many classes and many rows, on the CPU.

A gradient then costs a pass over a large matrix, and FISTA needs hundreds because the features are
correlated. Here each class's correlations go into a small Hessian, over its active weights and
from a sample of the rows that bear on it. What links the classes is left to momentum.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..loops.jit import entry_point
from ..loops.losses import LEAST_CURVATURE
from .batch import Batch
from .compiled.newton import MOST_HALVINGS
from .compiled.sweep import coordinate_minimum
from .subproblem import Solution, Subproblem

SAMPLED, LEAST_SAMPLED = 12, 500  # rows for each weight of a Hessian, and for a whole Hessian
DAMPING = 0.05  # of the exact diagonal, for what the sample misses
MOMENTUM = 0.6
NEAR = 0.8  # of its penalty: the gradient at which a zero weight is active
REFRESH = (0, 1, 2, 4, 7, 12, 20, 40, 80, 160)  # the steps that form every Hessian anew


def solve_in_turn(part: Subproblem) -> Solution:
    """Solve one problem after another. A fresh one starts at the solution of the one before."""
    found: list[Solution] = []
    by_row = part.x.T.contiguous()
    squares = by_row[:, :-1].square()
    by_problem = ("weights", "intercept", "strengths")
    for at in range(len(part.weights)):
        own = replace(part, **{name: getattr(part, name)[at : at + 1] for name in by_problem})
        if found and part.fresh:
            own = replace(own, weights=found[-1].weights, intercept=found[-1].intercept)
        found += _SampledHessian(own, by_row, squares).solve()
    return Solution(
        np.concatenate([each.weights for each in found]),
        np.concatenate([each.intercept for each in found]),
        torch.cat([each.output_gradient for each in found]),
        [each.objectives[0] for each in found],
        sum(each.steps for each in found),
        [each.solved[0] for each in found],
    )


class _SampledHessian(Batch):
    """One problem. In its own matrices, [classes, features + 1], the intercept is a last feature."""

    most_steps = 400

    def __init__(self, part: Subproblem, by_row: Tensor, squares: Tensor) -> None:
        super().__init__([part])
        self.x = by_row[None, :, :-1].mT
        self.by_row, self.squares = by_row, squares
        self.l1s, self.l2s = (pad(each.expand_as(self.weights)[0, 0], (0, 1)) for each in (self.l1, self.l2))
        self.diagonal = torch.ones_like(self.l1s)  # of the exact Hessian
        self.velocity, self.since_restart = torch.zeros_like(self.l1s), -1
        self.hessians: dict[int, tuple[Tensor, Tensor]] = {}  # by class, with their columns
        self.reached = self.objective()
        self.whole_step = True  # whether the last step went all the way to its target

    def step_sizes(self) -> Tensor:
        return 1 / self.diagonal[:, :-1]

    def advance(self) -> None:
        """Step towards the minimum of the quadratic model, with a backtracking line search."""
        old_weights, old_intercept, old_out, before = self.weights, self.intercept, self.out, self.reached
        self.weights, self.intercept = self._target()
        self.out = self.product(self.weights).add_(self.intercept)
        self.steps, self.whole_step = self.steps + 1, True
        for _ in range(MOST_HALVINGS):
            self.reached = self.objective()
            if not self.reached > before * (1 + 1e-6):
                break
            self.weights = self.weights.lerp(old_weights, 0.5)
            self.intercept = self.intercept.lerp(old_intercept, 0.5)
            self.out, self.whole_step = self.out.lerp(old_out, 0.5), False

    def _target(self) -> tuple[Tensor, Tensor]:
        point = torch.cat([self.weights, self.intercept], -1)[0, 0]
        gradient = torch.cat([self.gradient, self.intercept_gradient], -1)[0, 0]
        self._update_hessians(point, gradient, self.steps in REFRESH)
        self.since_restart = self.since_restart + 1 if self.whole_step else 0
        momentum = min(MOMENTUM, self.since_restart / (self.since_restart + 3))
        target, extrapolated = point.clone(), point + momentum * self.velocity
        for label, (columns, hessian) in self.hessians.items():
            own_gradient, start, l1, l2 = (
                each[label, columns].double().numpy() for each in (gradient, extrapolated, self.l1s, self.l2s)
            )
            minimum = _descend(hessian.numpy(), own_gradient, start, l1, l2)
            target[label, columns] = torch.from_numpy(minimum).float()
        self.velocity = target - point
        return target[None, None, :, :-1], target[None, None, :, -1:]

    def _update_hessians(self, point: Tensor, gradient: Tensor, every: bool) -> None:
        """Form `every` class's Hessian anew, or only those that lack a weight which is now wanted."""
        wanted = (point != 0) | (gradient.abs() > self.l1s)
        stale = [
            label
            for label, own in enumerate(wanted)
            if every or own.index_fill(0, self.hessians[label][0], False).any()
        ]
        if not stale:
            return
        curvature = self.family.curvature(self.out, self.y, dim=2).clamp_min_(float(LEAST_CURVATURE))
        curvature = curvature.mul_(self.row_weights)[0, 0]
        diagonal = torch.cat([curvature @ self.squares, curvature.sum(1, keepdim=True)], 1)
        self.diagonal = diagonal.clamp_min_(1e-12)
        for label in stale:
            columns = (wanted[label] | (gradient[label].abs() >= NEAR * self.l1s[label])).nonzero()[:, 0]
            hessian = self._sampled(columns, curvature[label], self.diagonal[label, columns])
            self.hessians[label] = columns, hessian

    def _sampled(self, columns: Tensor, curvature: Tensor, diagonal: Tensor) -> Tensor:
        """One class's Hessian over these columns, from its rows' curvature and its exact diagonal."""
        count = min(max(SAMPLED * len(columns), LEAST_SAMPLED), len(curvature))
        # Rows are evenly spaced in cumulative curvature, so that each stands for the same share of the
        # total. That total is the intercept's entry of the diagonal.
        share = diagonal[-1] / count
        marks = (torch.arange(count) + 0.5) * share
        rows = torch.searchsorted(curvature.cumsum(0), marks).clamp_max_(len(curvature) - 1)
        features = self.by_row.index_select(0, rows).gather(1, columns[:-1].expand(count, -1))
        sample = pad(features, (0, 1), value=1)
        hessian = (sample.T @ sample).mul_(share)
        hessian.diagonal().copy_(hessian.diagonal().maximum(diagonal) + DAMPING * diagonal)
        return hessian


@entry_point
def _descend(hessian: Any, gradient: Any, point: Any, l1: Any, l2: Any) -> Any:
    """Coordinate descent on the quadratic model around `point`, until its steps are 1% of the largest."""
    largest = 0.0
    for _ in range(100):
        worst = 0.0
        for j in range(len(point)):
            new = coordinate_minimum(point[j], gradient[j], hessian[j, j], l1[j], l2[j])
            change, point[j] = new - point[j], new
            if change != 0:
                worst = max(worst, abs(change) * hessian[j, j])
                for i in range(len(point)):
                    gradient[i] += change * hessian[j, i]
        largest = max(largest, worst)
        if worst <= 0.01 * largest:
            break
    return point
