"""What every solver reports: its progress, its history, and why it stopped."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

#: Told, as work is done, what share of the whole call it was.
Advance = Callable[[float], None]


def part(advance: Advance, share: float) -> Advance:
    """The progress callback of a step that is `share` of its caller's work."""
    return lambda done: advance(done * share)


class Stop(Enum):
    """Why a fit ended, from the best reason to the worst."""

    CONVERGED = "converged"
    SCHEDULE = "schedule"  # it took the steps that were planned
    LIMIT = "limit"  # it ran out of steps while it was still improving
    DIVERGED = "diverged"


@dataclass(frozen=True)
class HistoryPoint:
    """The state of a fit after some steps."""

    step: int
    objective: float
    support: int
    passed: float | None = None  # the share of gradients that the mask let through


History = tuple[HistoryPoint, ...]
