"""Newton steps with a line search, for each problem of a stretch of a path in turn."""

import math
from typing import Any, NamedTuple

import numpy as np

from ....compiling import subroutine
from ...loops.jit import entry_point
from ...loops.losses import GAUSSIAN, Expansion, Loss, empty_expansion, expand, loss_of
from .quadratic import Active, minimise
from ...loops.arithmetic import ZERO, add_multiple
from .sweep import COORDINATE, soft_threshold

MOST_STEPS, MOST_HALVINGS = 50, 12
NEAR = 0.9  # of its penalty: the gradient at which a zero weight takes part in a step
#: A step aims at this share of the worst violation. Far from the optimum its model is not worth more.
PROGRESS = 0.03
LEAST_GOAL = 0.5  # of the limit


class Stretch(NamedTuple):
    """Problems on one working set, from the sparsest down, as in a `Subproblem`.

    The intercept is a last input without a penalty. The solver overwrites `weights`, and fills the last
    three.
    """

    x: Any  # [inputs, rows]
    starts: Any  # [groups + 1]: each group's first input
    l1: Any  # [problems, 1 or outputs, inputs]
    length: Any  # [problems, inputs]
    l2: Any  # [problems, inputs]
    limit: Any  # [problems, inputs]: of a violation, without the share that the ℓ₂ penalty adds
    strengths: Any  # [problems]
    tolerance: Any  # [problems]
    rounding: float  # the gradient, for each unit of a weight, that is too small to act on it
    fresh: bool
    weights: Any  # [problems, outputs, inputs]
    output_gradient: Any  # [problems, outputs, rows]
    objectives: Any  # [problems]
    solved: Any  # [problems]


@entry_point
def solve_stretch(stretch: Stretch, kind: int, targets: Any, row_weights: Any) -> int:
    """Solve each problem, and return the number of steps. A fresh one starts from the solutions before it."""
    problems, outputs, inputs = stretch.weights.shape
    loss = loss_of(kind, targets, row_weights)
    at, out = empty_expansion(loss), np.empty(loss.y.shape, np.float32)
    room = Active(
        np.empty(outputs * inputs, COORDINATE),
        np.zeros(outputs * inputs + 1, np.int64),
        np.zeros(outputs + 1, np.int64),
    )
    steps = sweeps = ZERO
    for problem in range(problems):
        weights = stretch.weights[problem]
        if stretch.fresh and problem:
            _continue_path(stretch, problem)
        before, best, halvings, first_step = weights.copy(), np.inf, 0, steps
        while True:
            _multiply(weights, stretch.x, out)
            objective = expand(loss, out, at) + _penalty(stretch, problem)
            if not objective <= best * (1 + 1e-6) and halvings < MOST_HALVINGS:
                for k in range(outputs):
                    for j in range(inputs):
                        weights[k, j] = (weights[k, j] + before[k, j]) / 2
                halvings += 1
                continue
            worst, active = _check(stretch, problem, at, room)
            if not worst > 1 or steps - first_step == MOST_STEPS:  # a NaN ends a problem too
                break
            before, best, halvings, steps = weights.copy(), objective, 0, steps + 1
            goal = LEAST_GOAL if loss.kind == GAUSSIAN else max(PROGRESS * worst, LEAST_GOAL)
            sweeps = minimise(active, stretch.x, loss, at, goal, sweeps)
            for k in range(outputs):
                first, end = active.output_starts[k], active.output_starts[k + 1]
                for each in active.coordinates[active.starts[first] : active.starts[end]]:
                    weights[k, each.input] = each.value
        stretch.objectives[problem], stretch.solved[problem] = objective, not worst > 1
        for k in range(outputs):
            for i in range(out.shape[1]):
                stretch.output_gradient[problem, k, i] = at.gradient[k, i]
    return steps


@subroutine
def _continue_path(stretch: Stretch, problem: int) -> None:
    """Start at the last solution, moved on along the line from the one before it, up to zero."""
    last, earlier, reach = stretch.weights[problem - 1], stretch.weights[max(problem - 2, 0)], 0.0
    if problem > 1:
        first, second, third = stretch.strengths[problem - 2 : problem + 1]
        if first > second >= third > 0:
            reach = min(math.log(second / third) / math.log(first / second), 1.0)
    for k in range(len(last)):
        for j in range(last.shape[1]):
            ahead = last[k, j] + reach * (last[k, j] - earlier[k, j])
            stretch.weights[problem, k, j] = ahead if ahead * last[k, j] > 0 else 0.0


@subroutine
def _multiply(weights: Any, x: Any, out: Any) -> None:
    out[:] = 0
    for k in range(len(out)):
        own = out[k]
        for j in range(len(x)):
            if weights[k, j] != 0:
                add_multiple(own, weights[k, j], x, j)


@subroutine
def _penalty(stretch: Stretch, problem: int) -> float:
    weights, l1, l2, total = stretch.weights[problem], stretch.l1[problem], stretch.l2[problem], 0.0
    for k in range(len(weights)):
        for group in range(len(stretch.starts) - 1):
            squares = 0.0
            for j in range(stretch.starts[group], stretch.starts[group + 1]):
                size = abs(weights[k, j])
                total += size * (l1[min(k, len(l1) - 1), j] + l2[j] * size / 2)
                squares += size * size
            if squares > 0:
                total += stretch.length[problem, stretch.starts[group]] * math.sqrt(squares)
    return total


@subroutine
def _check(stretch: Stretch, problem: int, at: Expansion, room: Active) -> tuple[float, Active]:
    """The worst violation of an optimality condition, as a multiple of its limit, and the groups that are
    nonzero or nearly so, which are written into the start of `room`."""
    x, starts, weights, l2 = stretch.x, stretch.starts, stretch.weights[problem], stretch.l2[problem]
    lengths, limits, gradient = stretch.length[problem], stretch.limit[problem], np.empty(len(x))
    worst, count, groups, l2_gradient = 0.0, 0, 0, 0.0
    for k in range(len(weights)):
        for j in range(len(x)):
            l2_gradient = max(l2_gradient, l2[j] * abs(weights[k, j]))
    for k in range(len(weights)):
        l1 = stretch.l1[problem, min(k, stretch.l1.shape[1] - 1)]
        for j in range(len(x)):
            total = np.float32(0)
            for i in range(x.shape[1]):
                total += x[j, i] * at.gradient[k, i]
            gradient[j] = total
        for group in range(len(starts) - 1):
            first, end = starts[group], starts[group + 1]
            squares = pull = near_pull = 0.0
            for j in range(first, end):
                squares += weights[k, j] ** 2
                pull += soft_threshold(gradient[j], l1[j]) ** 2
                near_pull += soft_threshold(gradient[j], NEAR * l1[j]) ** 2
            if squares == 0 and near_pull <= (NEAR * lengths[first]) ** 2:
                continue
            for j in range(first, end):
                weight, limit = weights[k, j], limits[j]
                if weight == 0:
                    violation = abs(soft_threshold(gradient[j], l1[j]))
                    if squares == 0 and pull > 0:
                        violation *= 1 - lengths[j] / math.sqrt(pull)
                else:
                    smooth = weight * (l2[j] + lengths[j] / math.sqrt(squares))
                    violation = abs(gradient[j] + smooth + math.copysign(l1[j], weight))
                    violation -= stretch.rounding * abs(weight)
                    if l2[j] > 0:
                        limit += stretch.tolerance[problem] * l2_gradient
                worst = max(worst, violation / limit)
                curvature = np.float32(1e-12)
                for i in range(x.shape[1]):
                    curvature += x[j, i] * x[j, i] * at.curvature[k, i]
                each = room.coordinates[count]
                each.input, each.vector, each.gradient = j, j, gradient[j]
                each.value = each.start = weight
                each.curvature, each.rate = curvature, 1 / limit
                each.l1, each.l2, each.length = l1[j], l2[j], lengths[j]
                count += 1
            groups += 1
            room.starts[groups] = count
        room.output_starts[k + 1] = groups
    return worst, Active(room.coordinates[:count], room.starts[: groups + 1], room.output_starts)
