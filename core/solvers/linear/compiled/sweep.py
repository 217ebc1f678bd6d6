"""One sweep of coordinate descent over the weights of one output, for a quadratic model and a penalty.

The model's gradient by a weight is its `gradient` at the start, plus what the changes since then have added.
Those are held in one vector, `change`, to which a weight's move adds a multiple of the weight's own vector.
- By rows, a weight's vector is its feature, and `change` is that of the output.
- By the Hessian, a weight's vector is its row of the Hessian, and `change` is that of the gradient itself.
"""

import math
from typing import Any

import numpy as np

from ....compiling import subroutine
from ...loops.arithmetic import ZERO, add_multiple

#: A weight that takes part in a Newton step. `length` is the strength of the penalty on its group's length,
#: and `rate` turns its gradient into a multiple of the limit.
COORDINATE = np.dtype(
    [(name, np.int64) for name in ("input", "vector")]
    + [
        (name, np.float64)
        for name in ("value", "start", "gradient", "curvature", "l1", "l2", "length", "rate")
    ],
    align=True,
)


@subroutine
def soft_threshold(value: float, amount: float) -> float:
    """The value, moved towards zero by `amount` but not beyond."""
    return math.copysign(max(abs(value) - amount, 0.0), value)


@subroutine
def coordinate_minimum(weight: float, gradient: float, curvature: float, l1: float, l2: float) -> float:
    """The new value of one weight: the minimum of its quadratic model with the elastic net."""
    return soft_threshold(curvature * weight - gradient, l1) / (curvature + l2)


@subroutine
def _added_gradient(vectors: Any, which: int, row_curvature: Any, change: Any) -> float:
    if not len(row_curvature):
        return change[which]  # type: ignore[no-any-return]
    total = np.float32(0)
    for i in range(len(change)):
        total += vectors[which, i] * row_curvature[i] * change[i]
    return total  # type: ignore[return-value]


@subroutine
def sweep(
    coordinates: Any, starts: Any, order: Any, vectors: Any, row_curvature: Any, change: Any, scratch: Any
) -> float:
    """Update the groups in this `order`, and return the worst violation that was met, as a multiple of its
    limit.

    Group g has the coordinates from `starts[g]` up to the next. By the Hessian, `row_curvature` is empty.
    """
    worst = 0.0
    for group in order:
        first, end, ridge = starts[group], starts[group + 1], 0.0
        if coordinates[first].length > 0:
            length, violation = _rescale(coordinates, first, end, vectors, row_curvature, change, scratch)
            worst = max(worst, violation)
            if length == 0:
                continue
            # ‖w‖ ≤ (‖w‖²/length + length)/2, with equality here. So within the group its penalty is a ridge.
            ridge = coordinates[first].length / length
        for place in range(first, end):
            each = coordinates[place]
            gradient = each.gradient + _added_gradient(vectors, each.vector, row_curvature, change)
            new = coordinate_minimum(each.value, gradient, each.curvature, each.l1, each.l2 + ridge)
            if new != each.value:
                add_multiple(change, new - each.value, vectors, each.vector)
                worst = max(worst, abs(new - each.value) * (each.curvature + each.l2 + ridge) * each.rate)
                each.value = new
    return worst


@subroutine
def _rescale(
    coordinates: Any, first: int, end: int, vectors: Any, row_curvature: Any, change: Any, along: Any
) -> tuple[float, float]:
    """Move a group to the best multiple of its weights, which may be zero. Single weights cannot take it
    there, or away from there. A group that is zero moves along its steepest descent.

    The result is the group's new length, and the violation that the move removed.
    """
    squares = 0.0
    for place in range(first, end):
        squares += coordinates[place].value ** 2
    present = 1.0 if squares > 0 else 0.0  # the multiple of the direction that the weights are now
    if not present:
        for place in range(first, end):
            each = coordinates[place]
            gradient = each.gradient + _added_gradient(vectors, each.vector, row_curvature, change)
            each.value = -soft_threshold(gradient, each.l1)
            squares += each.value**2
    length, multiple, violation = math.sqrt(squares), 0.0, 0.0
    if present or length > coordinates[first].length:
        along[:] = 0
        slope, ridge = coordinates[first].length * length, 0.0
        for place in range(first, end):
            each = coordinates[place]
            add_multiple(along[0], each.value, vectors, each.vector)
            slope += each.value * each.gradient + each.l1 * abs(each.value)
            ridge += each.l2 * each.value**2
        if len(row_curvature):
            slope += _added_gradient(along, ZERO, row_curvature, change)
            curvature = np.float64(_added_gradient(along, ZERO, row_curvature, along[0]))
        else:
            curvature = np.float64(0)
            for place in range(first, end):
                each = coordinates[place]
                slope += each.value * change[each.vector]
                curvature += each.value * along[0, each.vector]
        curvature = np.maximum(curvature, 1e-12 * squares)
        multiple = max(curvature * present - slope, 0.0) / (curvature + ridge)
        add_multiple(change, multiple - present, along, ZERO)
        violation = abs(multiple - present) * (curvature + ridge) / (length * math.sqrt(end - first))
    for place in range(first, end):
        coordinates[place].value *= multiple
    return length * multiple, violation * coordinates[first].rate
