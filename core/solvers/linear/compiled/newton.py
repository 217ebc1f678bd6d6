"""Newton steps with a line search, for each problem of a stretch of a path in turn.

A problem is solved on its candidates: the groups that have been in use, and those whose gradient was near
their penalty. One pass over all inputs then shows whether any is missing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ....compiling import subroutine
from ...loops.arithmetic import ZERO, add_multiple
from ...loops.jit import entry_point
from ...loops.losses import GAUSSIAN, Expansion, empty_expansion, expand, loss_of
from ..subproblem import L1, Shares
from .hessian import KeptHessian
from .optimality import NEAR, check, penalty, screen
from .quadratic import Active, minimise
from .sweep import COORDINATE

MOST_HALVINGS = 12
#: A step aims at this share of the worst violation. Far from the optimum its model is not worth more.
PROGRESS = 0.03
LEAST_GOAL = 0.5  # of the limit


class Stretch(NamedTuple):
    """Problems from the sparsest down, as in a `Subproblem`. The intercept is a last input.

    The solver overwrites `weights` and `used`, and fills the others that follow.
    """

    strengths: Any
    fresh: bool  # whether each problem but the first is to start from the solutions before it
    most: int  # it ends with the first solution that has more inputs than this
    most_steps: int  # for one problem
    weights: Any  # [problems, outputs, inputs]
    used: Any  # [inputs]: whether any problem has a weight for it
    output_gradient: Any  # [problems, outputs, rows]
    objectives: Any
    solved: Any
    steps: Any
    sizes: Any  # the number of inputs that each solution has


@entry_point
def solve_stretch(
    stretch: Stretch, shares: Shares, kept: KeptHessian, x: Any, kind: int, targets: Any, row_weights: Any
) -> int:
    """Solve one problem after another on `x`, [inputs, rows], and return how many were reached."""
    (problems, outputs, inputs), loss = stretch.weights.shape, loss_of(kind, targets, row_weights)
    at, out = empty_expansion(loss), np.empty(loss.y.shape, np.float32)
    gradient, is_candidate = (
        np.empty((outputs, inputs), np.float32),
        np.zeros(len(shares.starts) - 1, np.bool_),
    )
    room = Active(
        np.empty(outputs * inputs, COORDINATE),
        np.empty(outputs * inputs + 1, np.int64),
        np.zeros(outputs + 1, np.int64),
    )
    stretch.used[-1], sweeps = True, ZERO
    everyone, members = np.arange(inputs), np.nonzero(stretch.used)[0]
    _multiply(stretch.weights[0], members, x, out)
    expand(loss, out, at)
    _gradient(everyone, x, at, gradient)
    for problem in range(problems):
        weights, strengths = stretch.weights[problem], stretch.strengths[problem]
        if stretch.fresh and problem:
            _continue_path(stretch, problem, members)
        is_candidate[:] = False
        groups, members, _ = screen(shares, strengths, gradient, stretch.used, is_candidate, NEAR)
        before, best, halvings, steps = _gathered(weights, members), np.inf, 0, 0
        while True:
            _multiply(weights, members, x, out)
            objective = expand(loss, out, at) + penalty(shares, strengths, weights, groups)
            if not objective <= best * (1 + 1e-6) and halvings < MOST_HALVINGS:
                _halve_step(weights, members, before)
                halvings += 1
                continue
            _gradient(members, x, at, gradient)
            worst, active = check(shares, strengths, weights, gradient, groups, room)
            if not worst > 1 and len(members) < inputs and math.isfinite(objective):
                _gradient(everyone, x, at, gradient)
                groups, members, added = screen(shares, strengths, gradient, stretch.used, is_candidate, 1.0)
                if added:
                    worst, active = check(shares, strengths, weights, gradient, groups, room)
            if not worst > 1 or steps == stretch.most_steps:  # a NaN ends a problem too
                break
            before, best, halvings, steps = _gathered(weights, members), objective, 0, steps + 1
            goal = LEAST_GOAL if loss.kind == GAUSSIAN else max(PROGRESS * worst, LEAST_GOAL)
            sweeps = minimise(active, x, loss, at, kept, goal, sweeps)
            _take_values(active, weights)
        stretch.objectives[problem], stretch.solved[problem] = objective, not worst > 1
        stretch.steps[problem], stretch.sizes[problem] = steps, _mark_used(weights, members, stretch.used)
        for k in range(outputs):
            for i in range(out.shape[1]):
                stretch.output_gradient[problem, k, i] = at.gradient[k, i]
        if stretch.sizes[problem] > stretch.most:
            return problem + 1
    return problems  # type: ignore[no-any-return]


@subroutine
def _continue_path(stretch: Stretch, problem: int, members: Any) -> None:
    """Start at the last solution, moved on along the line from the one before it, up to zero."""
    last, earlier, reach = stretch.weights[problem - 1], stretch.weights[max(problem - 2, 0)], 0.0
    if problem > 1:
        l1 = stretch.strengths[problem - 2 :, L1]
        if l1[0] > l1[1] >= l1[2] > 0:
            reach = min(math.log(l1[1] / l1[2]) / math.log(l1[0] / l1[1]), 1.0)
    for k in range(len(last)):
        for j in members:
            ahead = last[k, j] + reach * (last[k, j] - earlier[k, j])
            stretch.weights[problem, k, j] = ahead if ahead * last[k, j] > 0 else 0.0


@subroutine
def _gathered(weights: Any, members: Any) -> Any:
    result = np.empty((len(weights), len(members)))
    for k in range(len(weights)):
        for place in range(len(members)):
            result[k, place] = weights[k, members[place]]
    return result


@subroutine
def _halve_step(weights: Any, members: Any, before: Any) -> None:
    for k in range(len(weights)):
        for place in range(len(members)):
            weights[k, members[place]] = (weights[k, members[place]] + before[k, place]) / 2


@subroutine
def _take_values(active: Active, weights: Any) -> None:
    for k in range(len(weights)):
        first, end = active.output_starts[k], active.output_starts[k + 1]
        for each in active.coordinates[active.starts[first] : active.starts[end]]:
            weights[k, each.input] = each.value


@subroutine
def _mark_used(weights: Any, members: Any, used: Any) -> int:
    """Mark the inputs that have a weight, and return their number without the intercept."""
    count = 0
    for j in members[:-1]:
        has_weight = False
        for k in range(len(weights)):
            has_weight |= weights[k, j] != 0
        used[j] |= has_weight
        count += has_weight
    return count


@subroutine
def _multiply(weights: Any, members: Any, x: Any, out: Any) -> None:
    out[:] = 0
    for k in range(len(out)):
        own = out[k]
        for j in members:
            if weights[k, j] != 0:
                add_multiple(own, weights[k, j], x, j)


@subroutine
def _gradient(members: Any, x: Any, at: Expansion, into: Any) -> None:
    by_row = at.gradient
    for place in range(len(members)):
        j = np.uint64(members[place])
        for k in range(len(into)):
            total = np.float32(0)
            for i in range(x.shape[1]):
                total += x[j, i] * by_row[k, i]
            into[k, j] = total
