"""The Hessian of a Newton step. A squared error's never changes, so its entries are kept for the whole
path."""

from typing import Any, NamedTuple

import numpy as np

from ....compiling import subroutine
from ....families.family import Family
from ...loops.losses import BINOMIAL, COX, Expansion, Loss, tied_change

MOST_KEPT = 2048  # inputs
#: Forming the Hessian costs about one sweep by rows for each so many weights.
WEIGHTS_FOR_EACH_SWEEP = 8
#: An entry that is kept serves about this many steps.
REUSES = 5
#: A logistic Hessian leaves out the rows with less than this share of the mean curvature. They are fitted
#: well, and together hold less than this share of it.
SLIGHT = 0.03


class Gram(NamedTuple):
    """The Hessian's entries among some inputs, each of which has a slot."""

    entries: Any  # [slots, slots]
    slots: Any  # of each input, or −1
    inputs: Any  # in each slot
    filled: Any  # [1]: the number of slots in use

    @classmethod
    def for_inputs(cls, family: Family, inputs: int, rows: int) -> "Gram":
        """An empty one. It has no slots unless the loss is quadratic."""
        size = min(inputs, 3 * rows, MOST_KEPT) if family.quadratic else 0
        slots = np.full(inputs if size else 0, -1)
        return cls(np.empty((size, size), np.float32), slots, np.empty(size, np.int64), np.zeros(1, np.int64))


@subroutine
def cost_in_sweeps(coordinates: Any, gram: Gram) -> int:
    """About how many sweeps by rows cost as much as the Hessian of these coordinates."""
    if len(coordinates) > len(gram.inputs):
        return 3 + len(coordinates) // WEIGHTS_FOR_EACH_SWEEP
    return _missing(coordinates, gram) // (WEIGHTS_FOR_EACH_SWEEP * REUSES)


@subroutine
def _missing(coordinates: Any, gram: Gram) -> int:
    count = 0
    for place in range(len(coordinates)):
        count += gram.slots[coordinates[place].input] < 0
    return count


@subroutine
def hessian_of(coordinates: Any, x: Any, loss: Loss, at: Expansion, gram: Gram) -> Any:
    """The Hessian by these coordinates of a loss with one output."""
    count = len(coordinates)
    inputs = np.empty(count, np.int64)
    for place in range(count):
        inputs[place] = coordinates[place].input
    if count > len(gram.inputs):
        hessian = _products(inputs, inputs, x, loss, at)
    else:
        if gram.filled[0] + _missing(coordinates, gram) > len(gram.inputs):
            gram.slots[:], gram.filled[0] = -1, 0
        _extend(gram, inputs, x, loss, at)
        hessian, slots = np.empty((count, count), np.float32), np.empty(count, np.uint32)
        for place in range(count):
            slots[place] = gram.slots[inputs[place]]
        for place in range(count):
            for other in range(count):
                hessian[place, other] = gram.entries[slots[place], slots[other]]
    for place in range(count):
        # Rounding must not leave collinear features a direction of negative curvature.
        hessian[place, place] += 1e-6 * abs(hessian[place, place]) + 1e-12
    return hessian


@subroutine
def _extend(gram: Gram, inputs: Any, x: Any, loss: Loss, at: Expansion) -> None:
    """Give each of these inputs a slot."""
    old = end = gram.filled[0]
    for each in inputs:
        if gram.slots[each] < 0:
            gram.slots[each], gram.inputs[end], end = end, each, end + 1
    if end > old:
        block, gram.filled[0] = _products(gram.inputs[:end], gram.inputs[old:end], x, loss, at), end
        for slot in range(end):
            for new in range(old, end):
                gram.entries[slot, new] = gram.entries[new, slot] = block[slot, new - old]


@subroutine
def _products(first: Any, second: Any, x: Any, loss: Loss, at: Expansion) -> Any:
    """The Hessian's entries between some inputs and the `second`, which are their last few."""
    curvature, rows = at.curvature[0], _telling_rows(loss, at)
    features, products = _gathered(x, first, rows), np.empty((len(second), len(rows)), np.float32)
    if loss.kind == BINOMIAL:
        curvature = _gathered(at.curvature, np.zeros(1, np.int64), rows)[0]
    own, tied = features[len(first) - len(second) :], np.zeros(len(rows), np.float32)
    for place in range(len(second)):
        if loss.kind == COX:
            tied_change(loss, at, own, place, tied)
        for i in range(len(rows)):
            products[place, i] = curvature[i] * (own[place, i] - tied[i])
    result = np.empty((len(first), len(second)), np.float32)
    np.dot(features, products.T, result)
    return result


@subroutine
def _telling_rows(loss: Loss, at: Expansion) -> Any:
    curvature, total = at.curvature[0], 0.0
    for i in range(len(curvature)):
        total += curvature[i]
    least = SLIGHT * total / len(curvature) if loss.kind == BINOMIAL else 0.0
    rows, count = np.empty(len(curvature), np.uint32), 0
    for i in range(len(curvature)):
        rows[count] = i
        count += not curvature[i] < least
    return rows[:count]


@subroutine
def _gathered(x: Any, inputs: Any, rows: Any) -> Any:
    result = np.empty((len(inputs), len(rows)), np.float32)
    for place in range(len(inputs)):
        j = np.uint64(inputs[place])
        if len(rows) == x.shape[1]:
            for i in range(len(rows)):
                result[place, i] = x[j, i]
        else:
            for i in range(len(rows)):
                result[place, i] = x[j, rows[i]]
    return result
