"""The penalty of a problem and its optimality conditions, as `Shares` states them."""

import math
from typing import Any

import numpy as np

from ....compiling import subroutine
from ..subproblem import BARRED, L1, L2, ROUNDING, TOLERANCE, Shares
from .quadratic import Active

#: Of its penalty: the gradient at which a zero group becomes a candidate, or takes part in a step.
NEAR = 0.9
#: The largest curvature of a standardised feature, which is the squared error's.
CURVATURE = 2.0


@subroutine
def _l1(share: float, strength: float) -> float:
    return share * strength if share < BARRED else BARRED


@subroutine
def _excess(gradient: float, share: float, strength: float) -> float:
    """The size of a gradient beyond what the ℓ₁ penalty holds at zero."""
    return max(abs(gradient) - _l1(share, strength), 0.0)


@subroutine
def screen(
    shares: Shares, strengths: Any, gradient: Any, used: Any, is_candidate: Any, share: float
) -> tuple[Any, Any, int]:
    """Mark further candidates, and return them all, their inputs, and the number that is new.

    Those are the groups that are `used`, and those whose gradient exceeds this `share` of their penalty.
    """
    starts, strength, added = shares.starts, strengths[L1] * share, 0
    for k in range(len(gradient)):
        own, l1_shares = gradient[k], shares.l1[min(k, len(shares.l1) - 1)]
        if len(is_candidate) == len(own):
            # Without groups, the processor takes many inputs at once.
            for j in range(len(own)):
                is_wanted = used[j] | (_excess(own[j], l1_shares[j], strength) > 0)
                added += is_wanted & ~is_candidate[j]
                is_candidate[j] |= is_wanted
            continue
        for group in range(len(is_candidate)):
            first, end = np.uint64(starts[group]), np.uint64(starts[group + 1])
            pull, is_wanted = 0.0, False
            for j in range(first, end):
                pull += _excess(own[j], l1_shares[j], strength) ** 2
                is_wanted |= used[j]
            is_wanted |= pull > (strength * shares.length[first]) ** 2
            added += is_wanted & ~is_candidate[group]
            is_candidate[group] |= is_wanted
    groups, members, count, size = np.empty(len(is_candidate), np.int64), np.empty(len(used), np.int64), 0, 0
    for group in range(len(is_candidate)):
        if is_candidate[group]:
            groups[count], count = group, count + 1
            for j in range(starts[group], starts[group + 1]):
                members[size], size = j, size + 1
    return groups[:count], members[:size], added


@subroutine
def penalty(shares: Shares, strengths: Any, weights: Any, groups: Any) -> float:
    """The penalty on weights that are zero outside these groups."""
    total = 0.0
    for k in range(len(weights)):
        l1_shares = shares.l1[min(k, len(shares.l1) - 1)]
        for group in groups:
            squares = 0.0
            for j in range(np.uint64(shares.starts[group]), np.uint64(shares.starts[group + 1])):
                size = abs(weights[k, j])
                if size > 0:
                    total += size * (
                        _l1(l1_shares[j], strengths[L1]) + strengths[L2] * shares.l2[j] * size / 2
                    )
                    squares += size * size
            if squares > 0:
                total += strengths[L1] * shares.length[shares.starts[group]] * math.sqrt(squares)
    return total


@subroutine
def check(
    shares: Shares, strengths: Any, weights: Any, gradients: Any, groups: Any, room: Active
) -> tuple[float, Active]:
    """Among these groups: the worst violation of an optimality condition, as a multiple of its limit, and
    those that are nonzero or nearly so, which are written into the start of `room`."""
    starts, strength, tolerance = shares.starts, strengths[L1], strengths[TOLERANCE]
    worst, count, taken, l2_gradient = 0.0, 0, 0, 0.0
    for k in range(len(weights) if strengths[L2] else 0):
        for group in groups:
            for j in range(starts[group], starts[group + 1]):
                l2_gradient = max(l2_gradient, strengths[L2] * shares.l2[j] * abs(weights[k, j]))
    room.starts[0] = 0
    for k in range(len(weights)):
        gradient, l1_shares = gradients[k], shares.l1[min(k, len(shares.l1) - 1)]
        for group in groups:
            first, end = np.uint64(starts[group]), np.uint64(starts[group + 1])
            squares, pull, near_pull, length = 0.0, 0.0, 0.0, strength * shares.length[first]
            for j in range(first, end):
                squares += weights[k, j] ** 2
                pull += _excess(gradient[j], l1_shares[j], strength) ** 2
                near_pull += _excess(gradient[j], l1_shares[j], NEAR * strength) ** 2
            if squares == 0 and near_pull <= (NEAR * length) ** 2:
                continue
            for j in range(first, end):
                weight, l1, l2 = weights[k, j], _l1(l1_shares[j], strength), strengths[L2] * shares.l2[j]
                is_intercept = j == len(gradient) - 1
                limit = max(
                    tolerance * shares.reference[j] * (1.0 if is_intercept else strength),
                    0.0 if is_intercept else shares.noise,
                )
                if weight == 0:
                    violation = _excess(gradient[j], l1_shares[j], strength)
                    if squares == 0 and pull > 0:
                        violation *= 1 - length / math.sqrt(pull)
                else:
                    smooth = weight * (l2 + length / math.sqrt(squares))
                    violation = abs(gradient[j] + smooth + math.copysign(l1, weight))
                    violation -= ROUNDING * CURVATURE * abs(weight)  # too small to move its last digit
                    if l2 > 0:
                        limit += tolerance * l2_gradient
                worst = max(worst, violation / limit)
                each = room.coordinates[count]
                each.input, each.vector, each.gradient, each.rate = j, j, gradient[j], 1 / limit
                each.value = each.start = weight
                each.l1, each.l2, each.length = l1, l2, length
                count += 1
            taken += 1
            room.starts[taken] = count
        room.output_starts[k + 1] = taken
    return worst, Active(room.coordinates[:count], room.starts[: taken + 1], room.output_starts)
