"""Proximal Newton with compiled coordinate descent, for small working sets.

With few rows a coordinate's update takes nanoseconds, far less than one call into torch.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .newton import LEAST_CURVATURE, ProximalNewton, compiled, coordinate_minimum
from .subproblem import Subproblem

MOST_UPDATES = 10**8  # rows visited in one quadratic model
NEAR = 0.9  # of its penalty: the gradient at which a zero weight takes part in a step


class CoordinateDescent(ProximalNewton):
    """The subproblems of a batch are shared out among `threads`."""

    most_steps = 50

    def __init__(self, parts: Sequence[Subproblem], threads: Executor) -> None:
        super().__init__(parts)
        self.x, self.threads, self.fresh = self.x.contiguous(), threads, all(part.fresh for part in parts)

    def step_sizes(self) -> float:
        return 0.5  # for the squared error on standardised features; other losses curve less

    def target(self) -> tuple[Tensor, Tensor]:
        family, weights, intercept = self.family, self.weights.clone(), self.intercept.clone()
        coupling = family.coupling(self.out, dim=2)
        coupling = self.out[:, :, :0] if coupling is None else coupling
        # Far from the optimum the quadratic model is not worth solving exactly.
        goals = (self.worst * (0.001 if family.quadratic else 0.03)).clamp_min_(0.2).mul_(self.worst > 1)
        tensors = (
            *(self.x, self.row_weights[:, 0, 0], weights, intercept, self.output_gradient, self.gradient),
            *(
                family.curvature(self.out, dim=2).clamp_min_(LEAST_CURVATURE),
                coupling,
                self.strength,
                self.l2,
                self.limit,
            ),
            *(self.intercept_limit, goals),
        )
        arrays = [tensor.contiguous().numpy() for tensor in tensors]
        chained = self.fresh and not self.steps

        def minimise(places: range) -> None:
            for place in places:
                _minimise(chained, *(array[place] for array in arrays))

        count = min(torch.get_num_threads(), len(weights))
        own, *others = (range(first, len(weights), count) for first in range(count))
        waiting = self.threads.map(minimise, others)
        minimise(own)
        list(waiting)
        return weights, intercept


@compiled  # type: ignore[untyped-decorator]
def _minimise(
    chained: bool,
    x: Any,
    row_weights: Any,
    weights: Any,
    intercepts: Any,
    output_gradient: Any,
    gradient: Any,
    curvature: Any,
    coupling: Any,
    l1: Any,
    l2: Any,
    limit: Any,
    intercept_limit: Any,
    goals: Any,
) -> None:
    """Minimise each problem's quadratic model in place, until no update is over `goal` times its limit.

    A row's Hessian is diag(curvature + v²) − vvᵀ, where v is its `coupling`. If the problems are `chained`,
    each starts at the minimum of the one before.
    """
    (problems, outputs, features), rows = weights.shape, np.flatnonzero(row_weights)[-1] + 1
    rows = min(len(row_weights), rows + -rows % 16)  # the others are padding
    # The weights in play. The intercept is a last feature, without a penalty.
    columns = np.ones((features + 1, rows), np.float32)
    columns[:features] = x[:, :rows]
    places, terms = np.empty((outputs * (features + 1), 2), np.int64), np.empty((outputs * (features + 1), 6))
    for p in range(problems):
        if goals[p] == 0:
            continue
        count, before, own_curvature = 0, p - 1 if chained and p else p, curvature[p] * row_weights
        for k in range(outputs):
            for j in range(features + 1):
                if j == features:
                    now, start = intercepts[p, k, 0], intercepts[before, k, 0]
                    strength, ridge, bound = 0.0, 0.0, intercept_limit[p, 0, 0]
                else:
                    now, start = weights[p, k, j], weights[before, k, j]
                    strength, ridge = l1[p, min(k, l1.shape[1] - 1), j], l2[p, 0, j]
                    bound = limit[p, min(k, limit.shape[1] - 1), j]
                    if now == 0 and start == 0 and abs(gradient[p, k, j]) <= NEAR * strength:
                        continue
                total = np.float32(1e-12)
                for i in range(rows):
                    total += columns[j, i] * columns[j, i] * own_curvature[k, i]
                places[count, 0], places[count, 1] = k, j
                terms[count, 0], terms[count, 1], terms[count, 2] = now, start, total
                terms[count, 3], terms[count, 4], terms[count, 5] = strength, ridge, (total + ridge) / bound
                count += 1
        linked = coupling[p] * row_weights
        diagonal = own_curvature + linked * coupling[p] if len(linked) else own_curvature
        _sweeps(
            columns, places[:count], terms, output_gradient[p].copy(), diagonal, coupling[p], linked, goals[p]
        )
        for at in range(count):
            k, j = places[at, 0], places[at, 1]
            if j < features:
                weights[p, k, j] = terms[at, 0]
            else:
                intercepts[p, k, 0] = terms[at, 0]


@compiled  # type: ignore[untyped-decorator]
def _sweeps(
    x: Any, places: Any, terms: Any, moved: Any, diagonal: Any, coupling: Any, linked: Any, goal: float
) -> None:
    """Coordinate descent on the weights at `places`, each an output and a feature.

    A weight's `terms` are its value, which is updated, the value to start from, its curvature, l1, l2, and
    the factor that turns its change into a multiple of its limit. The model's gradient by the outputs is
    `moved` − `linked`·`shared`.
    """
    count, rows, coupled = len(places), x.shape[1], len(coupling) > 0
    shared, order, seed = np.zeros(rows, np.float32), np.arange(count), 1
    for sweep in range(MOST_UPDATES // (rows * count) + 2):  # sweep 0 only moves to the start
        worst = 0.0
        for turn in range(count):
            # In a fixed order correlated features converge many times more slowly, so each sweep is shuffled.
            seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
            other = turn + (seed * (count - turn) >> 31)
            order[turn], order[other] = order[other], order[turn]
            at = order[turn]
            k, j, new = np.uint64(places[at, 0]), np.uint64(places[at, 1]), terms[at, 1]
            if sweep:
                total = np.float32(0)
                if coupled:
                    for i in range(rows):
                        total += x[j, i] * (moved[k, i] - linked[k, i] * shared[i])
                else:
                    for i in range(rows):
                        total += x[j, i] * moved[k, i]
                new = coordinate_minimum(terms[at, 0], total, terms[at, 2], terms[at, 3], terms[at, 4])
            change = np.float32(new - terms[at, 0])
            if change == 0:
                continue
            terms[at, 0], worst = new, max(worst, abs(change) * terms[at, 5])
            for i in range(rows):
                moved[k, i] += change * x[j, i] * diagonal[k, i]
            if coupled:
                for i in range(rows):
                    shared[i] += change * x[j, i] * coupling[k, i]
        if not goal < worst < np.inf and sweep:
            return
