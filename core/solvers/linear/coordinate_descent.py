"""Proximal Newton with compiled coordinate descent, for small working sets.

With few rows a coordinate's update takes nanoseconds, far less than one call into torch.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .newton import LEAST_CURVATURE, ProximalNewton, compiled, coordinate_minimum
from .subproblem import Subproblem

MOST_UPDATES = 10**8  # rows visited in one quadratic model
NEAR = 0.9  # of its penalty: the gradient at which a zero weight takes part in a step

#: A weight that takes part in a step. `violation_rate` turns its change into a multiple of its limit.
COORDINATE = np.dtype(
    [(name, np.uint64) for name in ("output", "feature")]
    + [(name, np.float64) for name in ("value", "start", "curvature", "l1", "l2", "violation_rate")],
    align=True,
)


class QuadraticModels(NamedTuple):
    """The second-order models of one subproblem's losses, with their penalties, as arrays.

    A row's Hessian by its outputs is diag(curvature + v²) − vvᵀ, where v is its `coupling`.
    """

    x: Any  # [features, rows]
    row_weights: Any  # [rows]
    weights: Any  # [problems, outputs, features]
    intercept: Any  # [problems, outputs, 1]
    gradient: Any  # by the weights
    output_gradient: Any  # [problems, outputs, rows]
    curvature: Any  # [problems, outputs, rows]
    coupling: Any  # [problems, outputs, rows], or with 0 outputs if they are not coupled
    l1: Any  # [problems, 1 or outputs, features]
    l2: Any  # [problems, 1, features]
    violation_limit: Any  # [problems, 1 or outputs, features]
    intercept_limit: Any  # [problems, 1, 1]
    goal: Any  # [problems]: the violation to get below, as a multiple of the limit; 0 for a solved problem


class CoordinateDescent(ProximalNewton):
    """Minimises the quadratic models one weight at a time. The subproblems are shared out among `threads`."""

    most_steps = 50

    def __init__(self, parts: Sequence[Subproblem], threads: Executor) -> None:
        super().__init__(parts)
        self.x, self.threads, self.fresh = self.x.contiguous(), threads, all(part.fresh for part in parts)

    def step_sizes(self) -> float:
        return 0.5  # for the squared error on standardised features; other losses curve less

    def target(self) -> tuple[Tensor, Tensor]:
        family, weights, intercept = self.family, self.weights.clone(), self.intercept.clone()
        coupling = family.coupling(self.out, dim=2)
        # Far from the optimum the quadratic model is not worth solving exactly.
        goal = (self.worst_violation * (0.001 if family.quadratic else 0.03)).clamp_min_(0.2)
        stacked = QuadraticModels(
            x=self.x,
            row_weights=self.row_weights[:, 0, 0],
            weights=weights,
            intercept=intercept,
            gradient=self.gradient,
            output_gradient=self.output_gradient,
            curvature=family.curvature(self.out, self.y, dim=2).clamp_min_(LEAST_CURVATURE),
            coupling=self.out[:, :, :0] if coupling is None else coupling,
            l1=self.strength,
            l2=self.l2,
            violation_limit=self.violation_limit,
            intercept_limit=self.intercept_limit,
            goal=goal.mul_(self.worst_violation > 1),
        )
        arrays = [tensor.contiguous().numpy() for tensor in stacked]
        by_subproblem = list(map(QuadraticModels, *arrays))
        chained = self.fresh and not self.steps

        def minimise(share: list[QuadraticModels]) -> None:
            for models in share:
                _minimise(models, chained)

        count = min(torch.get_num_threads(), len(weights))
        own, *others = (by_subproblem[first::count] for first in range(count))
        waiting = self.threads.map(minimise, others)
        minimise(own)
        list(waiting)
        return weights, intercept


@compiled  # type: ignore[untyped-decorator]
def _minimise(models: QuadraticModels, chained: bool) -> None:
    """Move each problem's weights and intercept to the minimum of its quadratic model, in place.

    If the problems are `chained`, each starts at the minimum of the one before.
    """
    problems, outputs, features = models.weights.shape
    rows = np.flatnonzero(models.row_weights)[-1] + 1
    rows = min(len(models.row_weights), rows + -rows % 16)  # the others are padding
    x = np.ones((features + 1, rows), np.float32)  # the intercept is a last feature
    x[:features] = models.x[:, :rows]
    room = np.empty(outputs * (features + 1), COORDINATE)
    for problem in range(problems):
        if models.goal[problem] == 0:
            continue
        start_from = problem - 1 if chained and problem else problem
        curvature = models.curvature[problem] * models.row_weights
        coordinates = _active_coordinates(models, problem, start_from, x, curvature, room)
        _descend(models, problem, x, curvature, coordinates)
        for each in coordinates:
            if each.feature < features:
                models.weights[problem, each.output, each.feature] = each.value
            else:
                models.intercept[problem, each.output, 0] = each.value


@compiled  # type: ignore[untyped-decorator]
def _active_coordinates(
    models: QuadraticModels, problem: int, start_from: int, x: Any, curvature: Any, room: Any
) -> Any:
    """The intercepts, and the weights that are nonzero or nearly so, written into the start of `room`."""
    weights, starts, gradient = models.weights[problem], models.weights[start_from], models.gradient[problem]
    l1, l2, limits = models.l1[problem], models.l2[problem, 0], models.violation_limit[problem]
    outputs, features = weights.shape
    count = 0
    for k in range(outputs):
        for j in range(features + 1):
            each = room[count]
            if j == features:
                each.value, each.start = models.intercept[problem, k, 0], models.intercept[start_from, k, 0]
                each.l1, each.l2, limit = 0.0, 0.0, models.intercept_limit[problem, 0, 0]
            else:
                strength = l1[min(k, len(l1) - 1), j]
                if weights[k, j] == 0 and starts[k, j] == 0 and abs(gradient[k, j]) <= NEAR * strength:
                    continue
                each.value, each.start = weights[k, j], starts[k, j]
                each.l1, each.l2, limit = strength, l2[j], limits[min(k, len(limits) - 1), j]
            total = np.float32(1e-12)
            for i in range(x.shape[1]):
                total += x[j, i] * x[j, i] * curvature[k, i]
            each.output, each.feature = k, j
            each.curvature, each.violation_rate = total, (total + each.l2) / limit
            count += 1
    return room[:count]


@compiled  # type: ignore[untyped-decorator]
def _descend(models: QuadraticModels, problem: int, x: Any, curvature: Any, coordinates: Any) -> None:
    """Update the coordinates' values in turn, until no update of a whole sweep is over the problem's goal.

    Once a row's outputs have changed by Δ, the model's gradient by them, before the row's weight, is
    g + diag(curvature + v²)Δ − v(vᵀΔ), where v is its coupling. `diagonal_gradient` holds the first two
    terms and `v_dot_change` holds vᵀΔ, so that an update touches one output only.
    """
    v, goal = models.coupling[problem], models.goal[problem]
    count, rows, coupled = len(coordinates), x.shape[1], len(v) > 0
    weighted_v = v * models.row_weights
    diagonal = curvature + weighted_v * v if coupled else curvature
    diagonal_gradient, v_dot_change = models.output_gradient[problem].copy(), np.zeros(rows, np.float32)
    order, seed = np.arange(count), 1
    for sweep in range(MOST_UPDATES // (rows * count) + 2):
        worst = 0.0
        for turn in range(count):
            # In a fixed order correlated features converge many times more slowly, so each sweep is shuffled.
            seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
            other = turn + (seed * (count - turn) >> 31)
            order[turn], order[other] = order[other], order[turn]
            each = coordinates[order[turn]]
            k, j = each.output, each.feature
            if sweep == 0:  # it only moves to the start
                new = each.start
            else:
                gradient = np.float32(0)
                if coupled:
                    for i in range(rows):
                        gradient += x[j, i] * (diagonal_gradient[k, i] - weighted_v[k, i] * v_dot_change[i])
                else:
                    for i in range(rows):
                        gradient += x[j, i] * diagonal_gradient[k, i]
                new = coordinate_minimum(each.value, gradient, each.curvature, each.l1, each.l2)
            change = np.float32(new - each.value)
            if change == 0:
                continue
            each.value, worst = new, max(worst, abs(change) * each.violation_rate)
            for i in range(rows):
                diagonal_gradient[k, i] += change * x[j, i] * diagonal[k, i]
            if coupled:
                for i in range(rows):
                    v_dot_change[i] += change * x[j, i] * v[k, i]
        if sweep > 0 and (worst <= goal or not np.isfinite(worst)):
            return
