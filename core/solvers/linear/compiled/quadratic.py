"""Minimise a loss's quadratic model with the penalty, by sweeps of coordinate descent with momentum."""

import math
from typing import Any, NamedTuple

import numpy as np

from ....compiling import subroutine
from ...loops.arithmetic import ZERO, add_multiple
from ...loops.losses import COX, MULTINOMIAL, Expansion, Loss, tied_change
from .active_set import solve_support
from .hessian import KeptHessian, cost_in_sweeps, hessian_of
from .sweep import sweep

MOST_SWEEPS = ZERO + 2000
MOST_VISITS = 4 * 10**8  # to a row, in the sweeps of one model
#: With up to this many weights, a sweep by the Hessian is the cheaper however few the rows are.
FEW_WEIGHTS = 128
#: An exact solve costs about this many sweeps by the Hessian, and one more for each so many of its entries.
SOLVE_SWEEPS, ENTRIES_FOR_EACH_SWEEP = 6, 700


class Active(NamedTuple):
    """The groups that take part in a Newton step, one output after another."""

    coordinates: Any
    starts: Any  # [groups + 1]: each group's first coordinate
    output_starts: Any  # [outputs + 1]: each output's first group


@subroutine
def minimise(
    active: Active, x: Any, loss: Loss, at: Expansion, kept: KeptHessian, goal: float, expected_sweeps: int
) -> int:
    """Move the coordinates' values until no violation is above `goal`, and return the sweeps that it took.

    Sweeps by the Hessian are the cheaper if there are fewer weights than rows. It is formed once those by
    rows have cost as much as it does, or at once if they are expected to. In the same way, the support is
    solved exactly whenever sweeps by the Hessian have cost as much as that does.
    """
    coordinates, (outputs, rows) = active.coordinates, loss.y.shape
    count = len(coordinates)
    row_sweeps = min(MOST_SWEEPS, 10 + MOST_VISITS // (count * rows))
    has_hessian = outputs == 1 and count < max(rows, FEW_WEIGHTS)
    if has_hessian:
        row_sweeps = cost_in_sweeps(coordinates, kept)
        if expected_sweeps > row_sweeps:
            row_sweeps = 0
    if row_sweeps:
        _measure_curvatures(active, x, at)
        changes = np.zeros((outputs, rows), np.float32)
        sweeps = _descend(active, x, at.curvature, changes, loss, at, goal, row_sweeps)
        if sweeps <= row_sweeps or not has_hessian:
            return sweeps
    hessian, size = hessian_of(coordinates, x, loss, at, kept)
    changes = np.zeros((1, size), np.float32)
    for place in range(count):
        each = coordinates[place]
        each.curvature = max(hessian[each.vector, each.vector], 1e-12)
        if each.value != each.start:
            add_multiple(changes[0], each.value - each.start, hessian, each.vector)
    groups, no_rows = len(active.starts) - 1, np.empty((1, 0), np.float32)
    # A group's penalty is not linear within its signs, so it has no exact solve.
    turn = MOST_SWEEPS if groups < count else SOLVE_SWEEPS + count * count // ENTRIES_FOR_EACH_SWEEP
    for done in range(row_sweeps, row_sweeps + MOST_SWEEPS, turn):
        if done > row_sweeps:
            solve_support(coordinates, hessian, changes[0])
        sweeps = _descend(active, hessian, no_rows, changes, loss, at, goal, turn)
        if sweeps <= turn:
            break
    return done + sweeps


@subroutine
def _measure_curvatures(active: Active, x: Any, at: Expansion) -> None:
    for k in range(len(at.curvature)):
        for place in range(
            active.starts[active.output_starts[k]], active.starts[active.output_starts[k + 1]]
        ):
            each, curvature = active.coordinates[place], np.float32(1e-12)
            j = np.uint64(each.input)
            for i in range(x.shape[1]):
                curvature += x[j, i] * x[j, i] * at.curvature[k, i]
            each.curvature = curvature


@subroutine
def _descend(
    active: Active,
    vectors: Any,
    row_curvature: Any,
    changes: Any,
    loss: Loss,
    at: Expansion,
    goal: float,
    most_sweeps: int,
) -> int:
    """The number of sweeps that reached the goal, or one more than `most_sweeps`."""
    coordinates, starts, output_starts = active
    is_tied = row_curvature.shape[1] > 0 and (loss.kind in (COX, MULTINOMIAL))
    scratch, tied = np.empty((1, changes.shape[1]), np.float32), np.zeros((1, changes.shape[1]), np.float32)
    before, changes_before, objective = np.zeros(len(coordinates)), np.zeros_like(changes), np.inf
    order, seed, since_restart = np.arange(len(starts) - 1), ZERO + 1, 0
    for sweeps in range(1, most_sweeps + 1):
        worst = 0.0
        for k in range(len(changes)):
            own = order[output_starts[k] : output_starts[k + 1]]
            seed = _shuffle(own, seed)
            if is_tied:
                tied_change(loss, at, changes, k, tied[0])
                add_multiple(changes[k], -1.0, tied, ZERO)
            worst = max(
                worst, sweep(coordinates, starts, own, vectors, row_curvature[k], changes[k], scratch)
            )
            if is_tied:
                add_multiple(changes[k], 1.0, tied, ZERO)
        if worst <= goal or not np.isfinite(worst):
            return sweeps
        if sweeps == most_sweeps:
            break

        # Momentum is restarted when it has raised the objective (O'Donoghue and Candès 2015).
        last, objective = objective, _penalised_slope(coordinates, starts)
        for k in range(len(changes)):
            if is_tied:
                tied_change(loss, at, changes, k, tied[0])
            objective += _quadratic_term(coordinates, row_curvature[k], changes[k], tied[0])
        since_restart = since_restart + 1 if objective < last else 0
        momentum = max(since_restart - 1, 0) / (since_restart + 2)
        for place in range(len(coordinates)):
            each = coordinates[place]
            before[place], each.value = each.value, each.value + momentum * (each.value - before[place])
        for k in range(len(changes)):
            for i in range(changes.shape[1]):
                reached = changes[k, i]
                changes[k, i] += np.float32(momentum) * (reached - changes_before[k, i])
                changes_before[k, i] = reached
    return most_sweeps + 1


@subroutine
def _penalised_slope(coordinates: Any, starts: Any) -> float:
    """The penalty and the model's linear term."""
    total = 0.0
    for group in range(len(starts) - 1):
        squares = 0.0
        for place in range(starts[group], starts[group + 1]):
            each = coordinates[place]
            total += each.gradient * (each.value - each.start) + each.l1 * abs(each.value)
            total += each.l2 * each.value**2 / 2
            squares += each.value**2
        if coordinates[starts[group]].length > 0:
            total += coordinates[starts[group]].length * math.sqrt(squares)
    return total


@subroutine
def _quadratic_term(coordinates: Any, row_curvature: Any, change: Any, tied: Any) -> float:
    total = 0.0
    if len(row_curvature):
        for i in range(len(change)):
            total += np.float64(row_curvature[i] * change[i]) * (change[i] - tied[i])
    else:
        for place in range(len(coordinates)):
            each = coordinates[place]
            total += (each.value - each.start) * change[each.vector]
    return total / 2


@subroutine
def _shuffle(order: Any, seed: int) -> int:
    """In a fixed order correlated features converge many times more slowly, so each sweep is shuffled."""
    for turn in range(len(order)):
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        other = turn + (seed * (len(order) - turn) >> 31)
        order[turn], order[other] = order[other], order[turn]
    return seed
