"""Proximal Newton with coordinate descent, compiled, for small working sets on the CPU.

With few rows a coordinate's update takes nanoseconds, far less than one call into torch, and float64
carries it through the ill-conditioned end of a path.
"""

import math
from typing import Any

import numpy as np
import torch
from numba import njit

from .losses import Loss
from .restricted import BARRED, Restricted, Solution

SQUARED, LOGISTIC, SOFTMAX = range(3)
MOST_NEWTON_STEPS = 100
MOST_UPDATES = 3 * 10**9  # rows visited, before the caller looks at the other features again

compiled: Any = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


def descend(part: Restricted) -> Solution:
    count, outputs, features = part.weights.shape
    # The intercept is one more feature, without a penalty.
    x, weights = (
        np.ones((features + 1, part.x.shape[1]), np.float32),
        np.empty((count, outputs, features + 1)),
    )
    x[:-1], weights[..., :-1], weights[..., -1] = part.x.numpy(), part.weights.numpy(), part.intercept.numpy()
    l1, l2 = np.zeros_like(weights), np.zeros((count, len(x)))
    l1[..., :-1], l2[:, :-1] = part.level.numpy(), part.l2.numpy()[:, 0]
    y, row_weights = part.y.numpy().astype(np.float64, order="C"), part.row_weights.numpy().astype(np.float64)
    slope = np.empty((count, *y.shape))
    kind = list(Loss).index(part.loss)
    objectives, solved, steps = [], [], 0
    for at, tolerance in enumerate(part.tolerance.tolist()):
        if at and part.fresh:
            weights[at] = weights[at - 1]
        objective, done, sweeps = _solve(
            kind, x, y, row_weights, weights[at], l1[at], l2[at], tolerance, part.noise, slope[at]
        )
        objectives.append(objective)
        solved.append(done)
        steps += sweeps
    result = torch.from_numpy(weights.astype(np.float32))
    return Solution(
        result[..., :-1],
        result[..., -1],
        torch.from_numpy(slope.astype(np.float32)),
        objectives,
        steps,
        solved,
    )


@compiled  # type: ignore[untyped-decorator]
def _evaluate(
    kind: int, x: Any, y: Any, row_weights: Any, weights: Any, l1: Any, l2: Any, mean: Any
) -> float:
    """The objective. Leaves the predicted means or probabilities in `mean`."""
    outputs, rows = y.shape
    total = 0.0
    for k in range(outputs):
        for i in range(rows):
            mean[k, i] = 0.0
        for j in range(len(x)):
            w = weights[k, j]
            if w != 0:
                total += l1[k, j] * abs(w) + 0.5 * l2[j] * w * w
                for i in range(rows):
                    mean[k, i] += w * x[j, i]
    for i in range(rows):
        if kind == SQUARED:
            total += row_weights[i] * (mean[0, i] - y[0, i]) ** 2
            continue
        # Two classes are a softmax whose other logit is 0.
        top = 0.0 if kind == LOGISTIC else mean[0, i]
        for k in range(outputs):
            top = max(top, mean[k, i])
        loss, norm = top, math.exp(-top) if kind == LOGISTIC else 0.0
        for k in range(outputs):
            loss -= y[k, i] * mean[k, i]
            mean[k, i] = math.exp(mean[k, i] - top)
            norm += mean[k, i]
        for k in range(outputs):
            mean[k, i] /= norm
        total += row_weights[i] * (loss + math.log(norm))
    return total


@compiled  # type: ignore[untyped-decorator]
def _solve(
    kind: int,
    x: Any,
    y: Any,
    row_weights: Any,
    weights: Any,
    l1: Any,
    l2: Any,
    tolerance: float,
    noise: float,
    slope: Any,
) -> tuple[float, bool, int]:
    """Minimise in place.

    Returns the objective, whether it is solved, and the sweeps; `slope` is ∂L/∂outputs.
    """
    (outputs, rows), features = y.shape, len(x)
    mean, bend, moved = np.empty((outputs, rows)), np.empty((outputs, rows)), np.empty((outputs, rows))
    before, limit, curvature = (
        np.empty((outputs, features)),
        np.empty((outputs, features)),
        np.empty((outputs, features)),
    )
    objective = _evaluate(kind, x, y, row_weights, weights, l1, l2, mean)
    sweeps, stuck = 0, False
    for newton_step in range(MOST_NEWTON_STEPS + 1):
        ridge = 0.0
        for k in range(outputs):
            for j in range(features):
                before[k, j] = weights[k, j]
                ridge = max(ridge, l2[j] * abs(weights[k, j]))
            for i in range(rows):
                slope[k, i] = moved[k, i] = (
                    (2 if kind == SQUARED else 1) * row_weights[i] * (mean[k, i] - y[k, i])
                )
                bend[k, i] = row_weights[i] * (2 if kind == SQUARED else mean[k, i])
                if kind == LOGISTIC:
                    bend[k, i] *= 1 - mean[k, i]

        # Only the weights that are in use, or that should be, take part in this step.
        worst, least = 0.0, BARRED
        for k in range(outputs):
            for j in range(features):
                w, gradient = weights[k, j], l2[j] * weights[k, j]
                for i in range(rows):
                    gradient += x[j, i] * slope[k, i]
                least = min(least, l1[k, j]) if j < features - 1 else least
                pressure = (l1[k, j] if j < features - 1 else least) + (ridge if w != 0 else 0.0)
                limit[k, j] = max(noise, tolerance * pressure)
                off = abs(gradient) - l1[k, j] if w == 0 else abs(gradient + math.copysign(l1[k, j], w))
                worst = max(worst, off / limit[k, j])
                curvature[k, j] = 0.0
                if w != 0 or off > -0.1 * l1[k, j]:
                    total = 1e-12
                    for i in range(rows):
                        total += x[j, i] * x[j, i] * bend[k, i] * (1 - mean[k, i] if kind == SOFTMAX else 1)
                    curvature[k, j] = total
        if worst <= 1 or stuck or newton_step == MOST_NEWTON_STEPS:
            break

        # Far from the optimum the quadratic model is not worth solving exactly.
        goal = max(0.2, worst * (0.001 if kind == SQUARED else 0.03))
        taken, stuck = _sweep(kind == SOFTMAX, x, weights, l1, l2, limit, goal, curvature, bend, mean, moved)
        sweeps += taken
        for _ in range(30):
            reached = _evaluate(kind, x, y, row_weights, weights, l1, l2, mean)
            if reached <= objective * (1 + 1e-12):
                break
            for k in range(outputs):
                for j in range(features):
                    weights[k, j] = 0.5 * (weights[k, j] + before[k, j])
        objective = reached
    return objective, worst <= 1, sweeps


@compiled  # type: ignore[untyped-decorator]
def _sweep(
    coupled: bool,
    x: Any,
    weights: Any,
    l1: Any,
    l2: Any,
    limit: Any,
    goal: float,
    curvature: Any,
    bend: Any,
    mean: Any,
    moved: Any,
) -> tuple[int, bool]:
    """Coordinate descent on the quadratic model, whose slope by the outputs is `moved` − bend·`shared`.

    The softmax's Hessian is diag(p) − ppᵀ, and `shared` carries its second term. Returns the sweeps, and
    whether it gave up.
    """
    (outputs, rows), features = mean.shape, len(x)
    shared, order, count = np.zeros(rows), np.empty(outputs * features, np.int64), 0
    for k in range(outputs):
        for j in range(features):
            if curvature[k, j] > 0:
                order[count], count = k * features + j, count + 1
    state = 1
    for sweep in range(1, MOST_UPDATES // (rows * max(count, 1)) + 2):
        worst = 0.0
        for place in range(count):
            # In a fixed order correlated features converge many times more slowly, so each sweep is shuffled.
            state = (state * 48271) % 2147483647
            other = place + (state * (count - place) >> 31)
            order[place], order[other] = order[other], order[place]
            k, j = (order[place] // features, order[place] % features) if coupled else (0, order[place])
            column, slope, bent = x[j], moved[k], bend[k]
            gradient = 0.0
            if coupled:
                for i in range(rows):
                    gradient += column[i] * (slope[i] - bent[i] * shared[i])
            else:
                for i in range(rows):
                    gradient += column[i] * slope[i]
            pull = curvature[k, j] * weights[k, j] - gradient
            new = math.copysign(max(abs(pull) - l1[k, j], 0.0), pull) / (curvature[k, j] + l2[j])
            change = new - weights[k, j]
            if change == 0:
                continue
            weights[k, j] = new
            worst = max(worst, abs(change) * (curvature[k, j] + l2[j]) / limit[k, j])
            for i in range(rows):
                slope[i] += change * column[i] * bent[i]
            if coupled:
                for i in range(rows):
                    shared[i] += change * column[i] * mean[k, i]
        if worst <= goal:
            return sweep, False
    return sweep, True
