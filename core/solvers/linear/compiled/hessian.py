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


class KeptHessian(NamedTuple):
    """The Hessian's entries among some inputs, each of which has a slot."""

    entries: Any  # [slots, slots]
    slots: Any  # of each input, or −1
    inputs: Any  # in each slot
    filled: Any  # [1]: the number of slots in use

    @classmethod
    def for_inputs(cls, family: Family, inputs: int, rows: int) -> "KeptHessian":
        """An empty one. It has no slots unless the loss is quadratic."""
        size = min(inputs, 3 * rows, MOST_KEPT) if family.quadratic else 0
        slots = np.full(inputs if size else 0, -1)
        return cls(np.empty((size, size), np.float32), slots, np.empty(size, np.int64), np.zeros(1, np.int64))


@subroutine
def cost_in_sweeps(coordinates: Any, kept: KeptHessian) -> int:
    """About how many sweeps by rows cost as much as the Hessian of these coordinates."""
    if len(coordinates) > len(kept.inputs):
        return 3 + len(coordinates) // WEIGHTS_FOR_EACH_SWEEP
    return _missing(coordinates, kept) // (WEIGHTS_FOR_EACH_SWEEP * REUSES)


@subroutine
def _missing(coordinates: Any, kept: KeptHessian) -> int:
    count = 0
    for place in range(len(coordinates)):
        count += kept.slots[coordinates[place].input] < 0
    return count


@subroutine
def hessian_of(coordinates: Any, x: Any, loss: Loss, at: Expansion, kept: KeptHessian) -> tuple[Any, int]:
    """The Hessian of a loss with one output, and the number of its rows that are in use. Each coordinate's
    `vector` becomes its place there."""
    count = len(coordinates)
    if count > len(kept.inputs):
        inputs = np.empty(count, np.int64)
        for place in range(count):
            inputs[place], coordinates[place].vector = coordinates[place].input, place
        return _products(inputs, count, x, loss, at), count
    if kept.filled[0] + _missing(coordinates, kept) > len(kept.inputs):
        kept.slots[:], kept.filled[0] = -1, 0
    old = end = kept.filled[0]
    for place in range(count):
        each = coordinates[place]
        if kept.slots[each.input] < 0:
            kept.slots[each.input], kept.inputs[end], end = end, each.input, end + 1
        each.vector = kept.slots[each.input]
    if end > old:
        block, kept.filled[0] = _products(kept.inputs[:end], end - old, x, loss, at), end
        for slot in range(end):
            for new in range(old, end):
                kept.entries[slot, new] = kept.entries[new, slot] = block[slot, new - old]
    return kept.entries, end


@subroutine
def _products(inputs: Any, last: int, x: Any, loss: Loss, at: Expansion) -> Any:
    """The Hessian's entries between some inputs and the `last` few of them."""
    curvature, rows, first = at.curvature[0], _telling_rows(loss, at), len(inputs) - last
    features, products = _gathered(x, inputs, rows), np.empty((last, len(rows)), np.float32)
    if loss.kind == BINOMIAL:
        curvature = _gathered(at.curvature, np.zeros(1, np.int64), rows)[0]
    own, tied = features[first:], np.zeros(len(rows), np.float32)
    for place in range(last):
        if loss.kind == COX:
            tied_change(loss, at, own, place, tied)
        for i in range(len(rows)):
            products[place, i] = curvature[i] * (own[place, i] - tied[i])
    result = np.empty((len(inputs), last), np.float32)
    np.dot(features, products.T, result)
    for place in range(last):
        # Rounding must not leave collinear features a direction of negative curvature.
        result[first + place, place] += 1e-6 * abs(result[first + place, place]) + 1e-12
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
