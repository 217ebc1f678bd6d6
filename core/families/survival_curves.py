"""Estimates from times to an event: hazards, Kaplan–Meier curves and concordance."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..arrays import Flags, Floats, Rows

SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


@dataclass(frozen=True)
class Steps:
    """A function of time that is `start` at first, and takes each of its values from that value's time on."""

    times: Floats
    values: Floats
    start: float

    def at(self, times: Floats) -> Floats:
        """Its value at these times."""
        return np.append(self.start, self.values)[np.searchsorted(self.times, times, "right")]

    def before(self, times: Floats) -> Floats:
        """Its value just before these times."""
        return np.append(self.start, self.values)[np.searchsorted(self.times, times, "left")]


def _hazards(time: Floats, event: Flags, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct times, and at each the number of events over the weight of the rows at risk."""
    times, place = np.unique(time, return_inverse=True)
    return times, np.bincount(place, event) / np.bincount(place, weights)[::-1].cumsum()[::-1]


def cumulative_hazard(time: Floats, event: Flags, risk: Floats | float = 0.0) -> Steps:
    """Breslow's estimate for a row with a risk of 0, from rows with these log relative hazards.

    Without risks it is the Nelson–Aalen estimate.
    """
    times, hazards = _hazards(time, event, np.exp(np.broadcast_to(risk, time.shape)))
    return Steps(times, hazards.cumsum(), 0.0)


def kaplan_meier(time: Floats, event: Flags) -> Steps:
    """The share of the rows that is still without the event."""
    times, hazards = _hazards(time, event, np.ones(len(time)))
    return Steps(times, (1 - hazards).cumprod(), 1.0)


def has_pairs(time: Floats, event: Flags) -> bool:
    """Whether some row is known to outlast another's event."""
    stages = _stages(time, event)
    return bool((stages[event] < stages.max()).any())


def pairs_of_rows(time: Floats, event: Flags, risk: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """For each row, the weight of its pairs whose risks are in the right order, and that of all its pairs.

    A pair is an event and a row that outlasts it, and has the event's weight. A tie in risk counts half.
    """
    stages, ranks = _stages(time, event), np.unique(risk, return_inverse=True)[1]
    own = weights * event
    as_event = _earlier_and_higher(-stages, ranks.max() - ranks, np.ones(len(time)))
    as_outlasting = _earlier_and_higher(stages, ranks, own)
    return own * as_event[0] + as_outlasting[0], own * as_event[1] + as_outlasting[1]


def uno_weights(time: Floats, event: Flags) -> Floats:
    """One over the squared chance of staying uncensored until each row's time (Uno et al. 2011)."""
    return np.asarray(kaplan_meier(time, ~event).before(time) ** -2.0)


def _stages(time: Floats, event: Flags) -> Rows:
    """The order of the times. A row that is censored at the time of an event has outlasted it."""
    return np.asarray(2 * np.unique(time, return_inverse=True)[1] + ~event)


def _earlier_and_higher(stages: Rows, ranks: Rows, weights: Floats) -> tuple[Floats, Floats]:
    """For each row, the weight of the rows at an earlier stage with a higher rank, and of all earlier rows.

    Equal ranks count half. Sorted by stage, the earlier rows are a few blocks whose lengths are powers of
    two, as in a Fenwick tree, and each block is searched in the order of its ranks.
    """
    order, count = np.argsort(stages), len(stages)
    ends, lower = np.searchsorted(stages[order], stages), np.zeros(count)
    for bit in range(count.bit_length()):
        keys = (np.arange(count) >> bit) * count + ranks[order]
        by_key, block = np.argsort(keys), np.maximum((ends >> bit) - 1, 0)
        sums = np.append(0, weights[order][by_key].cumsum())
        below, up_to = (np.searchsorted(keys[by_key], block * count + ranks, side) for side in SIDES)
        lower += np.where((ends >> bit) & 1, (sums[below] + sums[up_to]) / 2 - sums[block << bit], 0)
    earlier = np.append(0, weights[order].cumsum())[ends]
    return earlier - lower, earlier
