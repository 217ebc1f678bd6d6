"""Sums over risk sets, for the Cox partial likelihood with Efron's handling of ties.

The risk set of an event holds the rows of its stratum whose time is at least as long. Each distinct time of a
stratum gets a slot, from the longest time down, so that one cumulative sum over the slots gives every risk
set. Sorting is the only step that costs more than O(n), and it is done once.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats

if TYPE_CHECKING:
    from torch import Tensor

#: The columns of a Cox model's targets. `SLOT` counts from 1, so a row of zeros is padding and is in no risk
#: set. `TIED` is k/d for the k-th of d tied events, counted from 0.
SLOT, STRATUM, EVENT, TIED = range(4)
#: exp(−GAP) is 0 in float64. Logarithms that are this far apart keep two strata out of each other's sums.
GAP = 1000.0


def slotted(time: NDArray[Any], event: NDArray[Any], stratum: NDArray[Any]) -> Floats:
    """The targets of these rows, [rows, 4]."""
    order = np.lexsort([event == 0, -time, stratum])
    times, events, strata = time[order], event[order].astype(np.float64), stratum[order]
    starts = np.ones(len(order), bool)
    starts[1:] = (times[1:] != times[:-1]) | (strata[1:] != strata[:-1])
    slots = starts.cumsum()
    place_in_slot = np.arange(len(order)) - np.flatnonzero(starts)[slots - 1]
    tied = events * place_in_slot / np.maximum(np.bincount(slots, events)[slots], 1)
    targets = np.empty((len(order), 4))
    targets[order] = np.column_stack([slots, np.unique(strata, return_inverse=True)[1], events, tied])
    return targets


class RiskSets:
    """The risk sets at some outputs, which are log relative hazards. Rows are on the last axis, in
    float64."""

    def __init__(self, out: Tensor, targets: Tensor, dim: int) -> None:
        """`dim` is the axis of the one output and of the targets' columns. The rows are the other of the last
        two axes."""
        out = out.double().squeeze(dim)
        slot, stratum, self.event, self.tied = (each.expand_as(out) for each in targets.double().unbind(dim))
        self.slot, self.offset = slot.long(), stratum * GAP
        self.log_hazard = out - out.amax(-1, keepdim=True).detach()
        self.hazard = self.log_hazard.exp() * (slot > 0)
        at_risk = self._accumulated(self.hazard, backwards=False)
        leaving = self.tied * self._in_slot(self.hazard * self.event)
        #: For an event, the hazard of its risk set, less Efron's share of the events that it is tied with.
        self.denominator = (at_risk - leaving).clamp_min(1e-300)

    def losses(self) -> Tensor:
        """Each event's term of the negative partial log-likelihood, and 0 for a censored row."""
        return self.event * (self.denominator.log() - self.log_hazard)

    def expected_events(self) -> Tensor:
        """Each row's hazard times the baseline hazard that it has lived through."""
        steps = self.event / self.denominator
        missed = self.event * self._in_slot(steps * self.tied)
        return self.hazard * (self._accumulated(steps, backwards=True) - missed)

    def _by_slot(self, values: Tensor) -> Tensor:
        return values.new_zeros(*values.shape[:-1], values.shape[-1] + 1).scatter_add(-1, self.slot, values)

    def _in_slot(self, values: Tensor) -> Tensor:
        return self._by_slot(values).gather(-1, self.slot)

    def _accumulated(self, values: Tensor, backwards: bool) -> Tensor:
        """For each row, the sum over its stratum's rows with a time as long or, `backwards`, as short."""
        totals, offset = self._by_slot(values), -self.offset if backwards else self.offset
        logs = totals.log() + totals.new_zeros(totals.shape).scatter(-1, self.slot, offset)
        # The slots that no row has are last, and hold nothing.
        sums = logs.flip(-1).logcumsumexp(-1).flip(-1) if backwards else logs.logcumsumexp(-1)
        return (sums.gather(-1, self.slot) - offset).exp()
