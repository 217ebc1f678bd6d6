"""Proximal Newton for many classes and many rows, on the CPU.

A gradient then costs a pass over a large matrix, and FISTA needs hundreds because the features are
correlated. Here each class's correlations go into a small Hessian, over its weights that are in play and
from a sample of the rows that bear on it. What links the classes is left to momentum.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .coordinate import compiled
from .iterate import Batch
from .restricted import Restricted, Solution

MOST_STEPS = 400
SAMPLED = 12  # rows for each weight of a Hessian
DAMPING = 0.05  # of the exact diagonal, for what the sample misses
MOMENTUM = 0.6
NEAR = 0.8  # of its penalty: the gradient at which a zero weight is in play
REFRESH = (0, 1, 2, 4, 7, 12, 20, 40, 80, 160)  # the steps that form every Hessian anew


def descend(part: Restricted) -> Solution:
    """The problems in turn. A fresh one starts at the solution of the one before."""
    found: list[Solution] = []
    squares = part.x.T.square()
    for at in range(len(part.weights)):
        one = slice(at, at + 1)
        start = (
            (found[-1].weights, found[-1].intercept)
            if found and part.fresh
            else (part.weights[one], part.intercept[one])
        )
        own = replace(
            part,
            weights=start[0],
            intercept=start[1],
            level=part.level[one],
            l2=part.l2[one],
            tolerance=part.tolerance[one],
        )
        found.append(_Newton(own, squares).solve())
    return Solution(
        torch.cat([each.weights for each in found]),
        torch.cat([each.intercept for each in found]),
        torch.cat([each.slope for each in found]),
        [each.objectives[0] for each in found],
        sum(each.steps for each in found),
        [each.solved[0] for each in found],
    )


class _Newton(Batch):
    """One problem. In its own matrices, [classes, features + 1], the intercept is a last feature."""

    def __init__(self, part: Restricted, squares: Tensor) -> None:
        super().__init__([part])
        self.squares = squares
        self.l1s, self.l2s = (
            pad(each.expand_as(self.weights)[0, 0], (0, 1)) for each in (self.level, self.l2)
        )
        self.diagonal = torch.ones_like(self.l1s)
        self.hessians: dict[int, tuple[Tensor, Tensor]] = {}  # by class, with their columns

    def solve(self) -> Solution:
        move, age, objective = torch.zeros_like(self.l1s), 0, self.objective()
        for steps in range(MOST_STEPS + 1):
            slope = self.slope(self.out)
            gradient = self.gradient(slope)
            solved = bool(self.solved(slope, gradient, 1 / self.diagonal[:, :-1]))
            if solved or steps == MOST_STEPS:
                break
            point = torch.cat([self.weights, self.intercept], -1)[0, 0]
            gradient = torch.cat([gradient, slope.sum(-1, keepdim=True)], -1)[0, 0]
            self._update_hessians(point, gradient, steps in REFRESH)
            target = point.clone()
            for label, (columns, hessian) in self.hessians.items():
                ahead = point[label] + min(MOMENTUM, age / (age + 3)) * move[label]
                rows = (gradient[label], ahead, self.l1s[label], self.l2s[label])
                target[label, columns] = torch.from_numpy(
                    _sweeps(hessian.numpy(), *(row[columns].double().numpy() for row in rows))
                ).float()
            move, out, size = target - point, self.out, 1.0
            effect = self.product(move[None, None, :, :-1].contiguous()).add_(move[:, -1:])
            while True:
                self.weights, self.intercept = point.lerp(target, size)[None, None].tensor_split([-1], -1)
                self.out = out.add(effect, alpha=size)
                if (reached := self.objective()) <= objective * (1 + 1e-6) or size < 1e-3:
                    break
                size /= 2
            age, objective = (age + 1) * (size == 1), reached
        return Solution(
            self.weights[0], self.intercept[0, ..., 0], slope[0], [float(objective)], steps, [solved]
        )

    def _update_hessians(self, point: Tensor, gradient: Tensor, every: bool) -> None:
        """Or else those of the classes that want a weight which their Hessian lacks."""
        wanted = (point != 0) | (gradient.abs() > self.l1s)
        stale = [
            label
            for label, own in enumerate(wanted)
            if every or own.index_fill(0, self.hessians[label][0], False).any()
        ]
        if not stale:
            return
        curvature = self.loss.curvature(self.out, dim=2).clamp_min_(1e-6).mul_(self.row_weights)[0, 0]
        self.diagonal = torch.cat([curvature @ self.squares, curvature.sum(1, keepdim=True)], 1).clamp_min_(
            1e-12
        )
        for label in stale:
            columns = (wanted[label] | (gradient[label].abs() >= NEAR * self.l1s[label])).nonzero()[:, 0]
            exact, count = (
                self.diagonal[label, columns],
                min(max(SAMPLED * len(columns), 500), len(self.squares)),
            )
            # Evenly spaced in cumulative curvature, so that every sampled row has the same weight.
            marks = (torch.arange(count) + 0.5) * (exact[-1] / count)
            rows = torch.searchsorted(curvature[label].cumsum(0), marks).clamp_max_(len(self.squares) - 1)
            sample = pad(
                self.x[0].index_select(0, rows).gather(1, columns[:-1].expand(count, -1)), (0, 1), value=1
            )
            hessian = (sample.T @ sample).mul_(exact[-1] / count)
            hessian.diagonal().copy_(hessian.diagonal().maximum(exact) + DAMPING * exact)
            self.hessians[label] = columns, hessian


@compiled  # type: ignore[untyped-decorator]
def _sweeps(hessian: Any, gradient: Any, point: Any, l1: Any, l2: Any) -> Any:
    """Coordinate descent on the quadratic model around `point`, until its steps are 1% of the largest."""
    largest = 0.0
    for _ in range(100):
        worst = 0.0
        for j in range(len(point)):
            pull = hessian[j, j] * point[j] - gradient[j]
            new = np.sign(pull) * max(abs(pull) - l1[j], 0.0) / (hessian[j, j] + l2[j])
            change, point[j] = new - point[j], new
            if change != 0:
                worst = max(worst, abs(change) * hessian[j, j])
                for i in range(len(point)):
                    gradient[i] += change * hessian[j, i]
        largest = max(largest, worst)
        if worst <= 0.01 * largest:
            break
    return point
