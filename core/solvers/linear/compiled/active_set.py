"""The exact minimum of a quadratic model over the weights that are nonzero, each of which keeps its sign.

Coordinate descent soon finds which weights those are, but among correlated features it nears their values
slowly.
"""

import math
from typing import Any

import numpy as np

from ....compiling import subroutine
from ...loops.arithmetic import ZERO, add_multiple

#: A weight stays as it is if the others leave it less than this share of its curvature, which is rounding.
LEAST_PIVOT = 5e-6


@subroutine
def solve_support(coordinates: Any, hessian: Any, change: Any) -> None:
    """Move the values, and the `change` of the gradient with them. A weight that reaches zero on the way
    stays."""
    places, vectors, size = np.empty(len(coordinates), np.int64), np.empty(len(coordinates), np.int64), 0
    for place in range(len(coordinates)):
        places[size], vectors[size] = place, coordinates[place].vector
        size += coordinates[place].value != 0
    # Pivots on all of its entries turn the Hessian into minus its inverse, and a second one takes an entry
    # out.
    table = np.empty((size, size))
    for i in range(size):
        for j in range(size):
            table[i, j] = hessian[vectors[i], vectors[j]]
        table[i, i] += coordinates[places[i]].l2
    free, row = np.zeros(size, np.bool_), np.empty(size)
    for i in range(size):
        free[i] = table[i, i] > LEAST_PIVOT * hessian[vectors[i], vectors[i]]
        if free[i]:
            _pivot(table, i, row)
    slopes, moves = np.zeros(size), np.zeros(size)
    for i in range(size):
        each = coordinates[places[i]]
        if free[i]:
            slopes[i] = (
                each.gradient + change[vectors[i]] + each.l2 * each.value + math.copysign(each.l1, each.value)
            )
    while True:
        reach, first = 1.0, ZERO - 1
        for i in range(size):
            move, each = 0.0, coordinates[places[i]]
            if free[i]:
                for j in range(size):
                    move += table[i, j] * slopes[j]
            moves[i] = move
            if each.l1 > 0 and (each.value + reach * move) * each.value < 0:
                reach, first = -each.value / move, i
        for i in range(size):
            each = coordinates[places[i]]
            each.value = 0.0 if i == first else each.value + reach * moves[i]
            add_multiple(change, reach * moves[i], hessian, vectors[i])
            slopes[i] *= 1 - reach
        if first < 0:
            return
        free[first], slopes[first] = False, 0.0
        _pivot(table, first, row)


@subroutine
def _pivot(table: Any, place: int, row: Any) -> None:
    """The sweep operator (Goodnight 1979) on a symmetric table. `row` is room for one of its rows."""
    inverse = 1 / table[place, place]
    for j in range(len(row)):
        row[j] = table[place, j]
    for i in range(len(row)):
        factor = row[i] * inverse
        for j in range(len(row)):
            table[i, j] -= factor * row[j]
        table[i, place] = factor
    for j in range(len(row)):
        table[place, j] = row[j] * inverse
    table[place, place] = -inverse
