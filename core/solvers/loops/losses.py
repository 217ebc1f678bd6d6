"""The losses of the usual families as compiled loops. Tests hold their optima to the gradients of each
`Family`.

The Hessian by the outputs is diag(curvature)·(I − A). A is zero unless the loss ties outputs together: a
softmax ties the classes of a row, and a partial likelihood the rows of a risk set.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...compiling import subroutine
from ...families.categorical import Binomial, Multinomial
from ...families.cox import Cox
from ...families.family import Family
from ...families.gaussian import Gaussian
from ...families.risk_sets import EVENT, SLOT, STRATUM, TIED
from .arithmetic import NOUGHT, ONE, falling_exp, log_one_plus

GAUSSIAN, BINOMIAL, MULTINOMIAL, COX = range(4)
#: The families that have a compiled loss. FISTA solves any other.
KINDS: dict[type[Family], int] = {Gaussian: GAUSSIAN, Binomial: BINOMIAL, Multinomial: MULTINOMIAL, Cox: COX}
#: Of a row, in the quadratic model. A smaller one would be lost in float32 rounding.
LEAST_CURVATURE = np.float32(1e-6)
TINY = np.float32(1e-30)  # keeps the division by a padding row's curvature finite


class RiskSets(NamedTuple):
    """The slots of `families/risk_sets.py`: a risk set is a running sum over those of its stratum."""

    slot: Any  # [rows]
    tied: Any  # [rows]
    opens: Any  # [slots]: whether a stratum starts there


class Loss(NamedTuple):
    """A training set's loss."""

    kind: int
    y: Any  # [outputs, rows]; for Cox, whether the row is an event
    row_weights: Any  # [rows], summing to 1
    risk_sets: RiskSets  # empty but for Cox


class Expansion(NamedTuple):
    """A loss to second order at some outputs. The first two are [outputs, rows], with the rows' weights."""

    gradient: Any
    curvature: Any
    odds: Any  # [outputs, rows]: a softmax's probabilities, or the hazards
    at_risk: Any  # [rows]: for an event, the inverse of its risk set's total hazard; otherwise 0
    carried: Any  # for each slot: the factor by which the sum over the slots before counts at each


@subroutine
def loss_of(kind: int, targets: Any, row_weights: Any) -> Loss:
    """The loss of a family's targets, [their columns, rows]."""
    rows = targets.shape[1] if kind == COX else 0
    slot, tied, strata = np.empty(rows, np.uint32), np.empty(rows, np.float32), np.zeros(rows + 1, np.float32)
    slots = 1  # the first is for padding
    for i in range(rows):
        slot[i], tied[i] = targets[SLOT, i], targets[TIED, i]
        strata[slot[i]], slots = targets[STRATUM, i], max(slots, int(targets[SLOT, i]) + 1)
    opens = np.empty(slots, np.bool_)
    for place in range(slots):
        opens[place] = place < 2 or strata[place] != strata[place - 1]
    y = targets[EVENT : EVENT + 1] if kind == COX else targets
    return Loss(kind, y, row_weights, RiskSets(slot, tied, opens))


@subroutine
def empty_expansion(loss: Loss) -> Expansion:
    """Room for `expand` to write in, also for another batch of as many rows."""
    shape = loss.y.shape
    return Expansion(
        np.empty(shape, np.float32),
        np.empty(shape, np.float32),
        np.empty(shape),
        np.empty(shape[1]),
        np.empty(shape[1] + 1),
    )


@subroutine
def expand(loss: Loss, out: Any, into: Expansion) -> float:
    """The mean loss of these outputs, [outputs, rows]. Its derivatives are written `into` an expansion."""
    if loss.kind == COX:
        return _cox(loss, out[0], into)
    if loss.kind == MULTINOMIAL:
        return _multinomial(loss, out, into)
    y, weights, gradient, curvature = loss.y[0], loss.row_weights, into.gradient[0], into.curvature[0]
    total = 0.0
    if loss.kind == GAUSSIAN:
        # A panel of many classes is selected by least squares, with an output for each class.
        for k in range(len(out)):
            for i in range(len(y)):
                error = out[k, i] - loss.y[k, i]
                total += weights[i] * error * error
                into.gradient[k, i], into.curvature[k, i] = 2 * weights[i] * error, 2 * weights[i]
        return total
    for i in range(len(y)):
        logit = out[0, i]
        odds = falling_exp(logit)  # of the less likely class
        unlikely = odds / (ONE + odds)
        total += weights[i] * (log_one_plus(odds) + (ONE - y[i] if logit > 0 else NOUGHT - y[i]) * logit)
        gradient[i] = weights[i] * (ONE - y[i] - unlikely if logit > 0 else unlikely - y[i])
        curvature[i] = weights[i] * max(unlikely * (ONE - unlikely), LEAST_CURVATURE)
    return total


@subroutine
def _multinomial(loss: Loss, out: Any, into: Expansion) -> float:
    classes, rows = out.shape
    total = 0.0
    for i in range(rows):
        top, odds, weight = out[0, i], 0.0, loss.row_weights[i]
        for k in range(classes):
            top = max(top, out[k, i])
        for k in range(classes):
            into.odds[k, i] = math.exp(out[k, i] - top)
            odds += into.odds[k, i]
        total += weight * math.log(odds)
        for k in range(classes):
            probability = into.odds[k, i] = into.odds[k, i] / odds
            total += weight * loss.y[k, i] * (top - out[k, i])
            into.gradient[k, i] = weight * (probability - loss.y[k, i])
            into.curvature[k, i] = weight * max(probability * (1 - probability), LEAST_CURVATURE)
    return total


@subroutine
def _cox(loss: Loss, out: Any, into: Expansion) -> float:
    """The curvature is a row's expected number of events, which bounds the Hessian from above.

    The hazards at each slot are relative to the largest of its risk set, so that none overflows or vanishes
    however far apart the outputs are.
    """
    events, weights, hazards, at_risk = loss.y[0], loss.row_weights, into.odds[0], into.at_risk
    slot, _, opens = loss.risk_sets
    tops, total, cumulative = np.full(len(opens), -np.inf), 0.0, np.empty(len(out))
    for i in range(len(out)):
        tops[slot[i]] = max(tops[slot[i]], out[i])
    for place in range(len(opens)):
        if opens[place]:
            into.carried[place] = 0.0
        elif tops[place] > tops[place - 1]:
            into.carried[place] = math.exp(tops[place - 1] - tops[place])
        else:
            into.carried[place], tops[place] = 1.0, tops[place - 1]
    for i in range(len(out)):
        hazards[i] = math.exp(out[i] - tops[slot[i]]) if slot[i] else 0.0
    _over_risk_sets(loss, into.carried, hazards, at_risk)
    for i in range(len(out)):
        if events[i]:
            total += weights[i] * (math.log(at_risk[i]) + (tops[slot[i]] - out[i]))
        at_risk[i] = 1 / at_risk[i] if events[i] else 0.0
    _over_events(loss, into.carried, at_risk, cumulative)
    for i in range(len(out)):
        expected = hazards[i] * cumulative[i]
        into.gradient[0, i] = weights[i] * (expected - events[i])
        into.curvature[0, i] = weights[i] * max(expected, LEAST_CURVATURE)
    return total


@subroutine
def _over_risk_sets(loss: Loss, carried: Any, values: Any, into: Any) -> None:
    """For each event, the sum of the rows' values over its risk set, less Efron's share of its ties."""
    (slot, tied, opens), events = loss.risk_sets, loss.y[0]
    sums, total = np.zeros((2, len(opens))), 0.0
    for i in range(len(slot)):
        sums[0, slot[i]] += values[i]
        sums[1, slot[i]] += values[i] * events[i]
    for place in range(len(opens)):
        total = sums[0, place] = sums[0, place] + carried[place] * total
    for i in range(len(slot)):
        into[i] = sums[0, slot[i]] - tied[i] * sums[1, slot[i]]


@subroutine
def _over_events(loss: Loss, carried: Any, values: Any, into: Any) -> None:
    """The transpose: for each row, the sum of the values of the events whose risk sets hold it."""
    (slot, tied, opens), events = loss.risk_sets, loss.y[0]
    sums, total = np.zeros((2, len(opens))), 0.0
    for i in range(len(slot)):
        sums[0, slot[i]] += values[i]
        sums[1, slot[i]] += values[i] * tied[i]
    for place in range(len(opens) - 1, -1, -1):
        sums[0, place] += total
        total = carried[place] * sums[0, place]
    for i in range(len(slot)):
        into[i] = sums[0, slot[i]] - events[i] * sums[1, slot[i]]


@subroutine
def tied_change(loss: Loss, at: Expansion, changes: Any, output: int, into: Any) -> None:
    """Write A·changes for one output `into` a row. It is a weighted mean of the changes that are tied to
    it."""
    rows = len(into)
    if loss.kind == MULTINOMIAL:
        into[:] = 0
        for k in range(len(changes)):
            if k != output:
                for i in range(rows):
                    into[i] += np.float32(at.odds[k, i]) * changes[k, i]
        for i in range(rows):
            own = at.odds[output, i]
            into[i] *= own / max(own * (1 - own), LEAST_CURVATURE)
        return
    hazards, sums = at.odds[0], np.empty(rows)
    for i in range(rows):
        sums[i] = hazards[i] * changes[output, i]
    _over_risk_sets(loss, at.carried, sums, sums)
    for i in range(rows):
        sums[i] *= at.at_risk[i] ** 2
    _over_events(loss, at.carried, sums, sums)
    for i in range(rows):
        into[i] = np.float32(loss.row_weights[i] * hazards[i] * sums[i]) / max(at.curvature[0, i], TINY)
